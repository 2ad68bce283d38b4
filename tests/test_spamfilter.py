from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailnb import SpamFilter
from mailnb.errors import StoreError
from mailnb.learning import expiry, learner
from mailnb.learning.lesson import Lesson, Outcome
from mailnb.mail.mime import parse
from mailnb.model import tuning
from mailnb.model.counts import combined
from mailnb.settings import Override, Settings
from mailnb.store.tables import choices, history
from mailnb.store.tables.ledger import Ledger
from mailnb.store.tables.schema import SITE
from testbed.contents import assert_counts_are_the_ledgers_sum
from testbed.mail import ALICE, BOB, NO_STARTER, ham, message, new_spam, spam, train, trained_filter
from testbed.servers.postgresql import location, postgresql  # noqa: F401

POOL = [make(number) for number in range(8) for make in (ham, spam)]
lessons = st.lists(
    st.tuples(st.sampled_from(POOL[1:]), st.sampled_from(["spam", "ham"]), st.booleans()),
    min_size=1,
    max_size=20,
)


def taught(steps):
    spam_filter = SpamFilter(":memory:", NO_STARTER)
    for raw, label, strong in steps:
        spam_filter.learn(ALICE, raw, label, strong=strong)
    return spam_filter


def state(spam_filter):
    model = spam_filter.models.load(ALICE)[ALICE]
    return combined(model.segments).to_bytes(), spam_filter.score(ALICE, spam(99))


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["spam", "ham", "weak", "forget", "retrain"]),
            st.sampled_from(POOL),
            st.sampled_from([ALICE, BOB]),
        ),
        max_size=30,
    )
)
def test_the_counts_are_always_the_sum_of_the_ledger(steps):
    with taught([(POOL[0], "ham", True)]) as spam_filter:
        for action, raw, user in steps:
            if action == "forget":
                spam_filter.forget(user, raw)
            elif action == "retrain":
                spam_filter.retrain(user)
            else:
                spam_filter.learn(user, raw, action.replace("weak", "ham"), strong=action != "weak")
            assert_counts_are_the_ledgers_sum(spam_filter)


@given(lessons)
def test_learning_twice_equals_once(steps):
    with taught(steps) as once, taught(step for step in steps for _ in range(2)) as twice:
        assert state(once) == state(twice)


@given(lessons, st.integers(0, 20), st.sampled_from(["spam", "ham"]))
def test_learn_forget_retrain_equals_never_having_learned(steps, place, label):
    with (
        taught(steps) as never,
        taught([*steps[:place], (POOL[0], label, True), *steps[place:]]) as forgetful,
    ):
        assert forgetful.forget(ALICE, POOL[0])
        never.retrain(ALICE)
        forgetful.retrain(ALICE)
        assert state(forgetful) == state(never)


@pytest.fixture
def spam_filter():
    with trained_filter(":memory:", ALICE, BOB) as opened:
        yield opened


def test_a_trained_model_tells_spam_from_ham(spam_filter):
    assert not any(spam_filter.score(ALICE, ham(number)).is_spam for number in range(50))
    assert sum(spam_filter.score(ALICE, spam(number)).is_spam for number in range(50)) >= 47
    assert spam_filter.score(ALICE, ham()).probability < 0.1
    assert spam_filter.score(ALICE, spam()).probability > 0.9


def test_one_label_changes_the_next_verdict_for_that_user_alone(spam_filter):
    before = spam_filter.score(BOB, new_spam(1))
    assert not spam_filter.score(ALICE, new_spam(1)).is_spam
    spam_filter.learn(ALICE, new_spam(0), "spam")
    assert spam_filter.score(ALICE, new_spam(1)).is_spam
    assert spam_filter.score(BOB, new_spam(1)) == before


def test_weak_labels_yield_to_people(spam_filter):
    steps = [
        ("ham", False, Outcome.NEW, "ham"),
        ("spam", False, Outcome.RELABELLED, "spam"),
        ("spam", True, Outcome.KNOWN, "spam"),
        ("ham", False, Outcome.OVERRULED, "spam"),
        ("ham", True, Outcome.RELABELLED, "ham"),
    ]
    for label, strong, outcome, held in steps:
        assert spam_filter.learn(ALICE, ham(), label, strong=strong) == outcome
        assert spam_filter.label(ALICE, ham()) == held
    assert spam_filter.forget(ALICE, ham())
    assert not spam_filter.forget(ALICE, ham())
    assert spam_filter.learn(ALICE, ham(), "ham", strong=False) == Outcome.OVERRULED
    assert spam_filter.label(ALICE, ham()) is None


@pytest.mark.parametrize(
    ("raw", "label"), [(new_spam(), "spam"), (spam(), "ham")], ids=["junk", "rescue"]
)
def test_a_move_made_before_the_next_sync_is_weak_but_counted(spam_filter, monkeypatch, raw, label):
    monkeypatch.setattr(tuning, "MIN_LABELS", 2)
    assert spam_filter.score(ALICE, raw).name != label
    spam_filter.learn_many(ALICE, [Lesson.of(raw, label, strong=False)])
    assert spam_filter.score(ALICE, raw).name == label


@pytest.mark.parametrize(("hams", "spams"), [(0, 0), (0, 60), (60, 0), (5, 60)])
def test_too_little_evidence_is_unsure(hams, spams):
    steps = [(ham(n), "ham", True) for n in range(hams)]
    with taught(steps + [(spam(n), "spam", True) for n in range(spams)]) as spam_filter:
        for raw in (ham(99), spam(99)):
            verdict = spam_filter.score(ALICE, raw)
            assert verdict.unsure and not verdict.is_spam
            assert verdict.shown_score < verdict.threshold


@pytest.mark.parametrize("first", ["ham", "spam"])
def test_one_class_after_the_other_gives_the_model_of_mixed_order(first):
    mixed = [(make(n), make.__name__, True) for n in range(60) for make in (ham, spam)]
    with taught(mixed) as one, taught(sorted(mixed, key=lambda step: step[1] != first)) as other:
        for number in range(100, 120):
            assert not other.score(ALICE, ham(number)).is_spam
            assert (
                other.score(ALICE, spam(number)).is_spam == one.score(ALICE, spam(number)).is_spam
            )
        one.retrain(ALICE)
        other.retrain(ALICE)
        assert state(one) == state(other)


def test_appended_ham_does_not_get_spam_through(spam_filter):
    padding = b" ".join(ham(number).partition(b"\r\n\r\n")[2] for number in range(10))
    plain = [raw for raw in map(spam, range(60)) if b"multipart" not in raw and b"html" not in raw]
    caught = [raw for raw in plain if spam_filter.score(ALICE, raw).score > 6.5]
    assert len(caught) > 5
    assert all(spam_filter.score(ALICE, raw + padding).is_spam for raw in caught)


@pytest.mark.parametrize("raw", [ham(), spam(), new_spam(), b""], ids=range(4))
def test_an_explanation_adds_up_to_the_score(spam_filter, raw):
    told = spam_filter.explain(ALICE, raw)
    assert told.verdict == spam_filter.score(ALICE, raw)
    assert told.base + sum(told.views.values()) + told.site == pytest.approx(told.verdict.score)
    parts = Counter(told.views)
    parts.update(told.site_views)
    for views in (["text words", "word pairs"], ["links"], ["sender"]):
        named = sum(reason.points for reason in told.reasons if reason.view == views[0])
        assert named == pytest.approx(sum(parts[view] for view in views), abs=1e-4)


def test_a_bare_login_serves_addresses_without_labels_of_their_own():
    with trained_filter(":memory:", "alice") as spam_filter:
        assert spam_filter.score("Alice+x@Example.ORG", spam()).model == "alice"
        spam_filter.learn("alice@example.net", ham(), "ham")
        assert spam_filter.model_for("alice@example.net") == "alice@example.net"
        assert spam_filter.model_for("alice@example.org") == "alice"


def test_scoring_stores_nothing(spam_filter):
    changes = spam_filter.db.rows("SELECT total_changes()")
    assert spam_filter.score("stranger@example.org", spam()).model is None
    spam_filter.retrain("stranger@example.org")
    assert spam_filter.db.rows("SELECT total_changes()") == changes


def test_a_label_counts_at_once_in_another_process(tmp_path):
    with trained_filter(tmp_path / "m.db") as learning, SpamFilter(tmp_path / "m.db") as scoring:
        assert not scoring.score(ALICE, new_spam(1)).is_spam
        learning.learn(ALICE, new_spam(0), "spam")
        assert scoring.score(ALICE, new_spam(1)).is_spam


def choose(spam_filter, owner, **preferences):
    with spam_filter.db.transaction(owner):
        choices.put_preferences(spam_filter.db, owner, choices.Preferences(**preferences))


@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_choice_counts_from_the_next_message(location, elsewhere):  # noqa: F811
    def decided():
        verdict = scorer.score(ALICE, b"From: carol@example.net\n\nHello.")
        return verdict.threshold, verdict.mode, bool(verdict.rule)

    with SpamFilter(location) as scorer, SpamFilter(location) as other:
        writer = other if elsewhere else scorer
        assert decided() == (5, None, False)
        choose(writer, "alice", threshold=7.5, mode="tag")
        assert decided() == (7.5, "tag", False)
        choose(writer, ALICE, threshold=3.0)
        assert decided() == (3, "tag", False)
        with pytest.raises(KeyError), scorer.db.transaction(ALICE):
            choose(scorer, ALICE, threshold=9.0)
            assert decided() == (9, "tag", False)
            raise KeyError
        assert decided() == (3, "tag", False)
        for owner in (ALICE, "alice", SITE):
            entry = choices.ListRow(owner, "carol@example.net", "block", 0)
            choices.put_list_rows(writer.db, [entry])
            assert decided() == (3, "tag", True)
            choices.drop_list_rows(writer.db, owner, ["carol@example.net"])
            assert decided() == (3, "tag", False)


def test_the_lists_decide_even_if_no_model_can_be_read():
    with SpamFilter(":memory:", Settings(block=("carol@example.net",))) as spam_filter:
        spam_filter.db.rows("DROP TABLE segments")
        assert spam_filter.score(ALICE, b"From: carol@example.net\n\nHello.").is_spam
        with pytest.raises(StoreError):
            spam_filter.score(ALICE, ham())


def test_a_failed_transaction_leaves_no_trace(spam_filter):
    before = state(spam_filter)
    with pytest.raises(KeyboardInterrupt), spam_filter.learner(ALICE) as learning:
        learning.learn(Lesson.of(new_spam(), "spam"))
        raise KeyboardInterrupt
    assert state(spam_filter) == before
    assert spam_filter.label(ALICE, new_spam()) is None


def test_a_threshold_per_user():
    settings = Settings(users={BOB: Override(threshold=50)})
    with trained_filter(":memory:", ALICE, BOB, settings=settings) as spam_filter:
        assert [v.is_spam for v in spam_filter.score_each([ALICE, BOB], spam())] == [True, False]


def test_scoring_leaves_the_callers_message_alone(spam_filter):
    parsed = parse(spam())
    spam_filter.score_each([ALICE], spam(), "offers@example.net", parsed=parsed)
    assert parsed.fields == parse(spam()).fields


def test_many_are_scored_as_each_alone():
    with trained_filter(":memory:", ALICE) as spam_filter:
        assert spam_filter.score_many(ALICE, POOL) == [spam_filter.score(ALICE, r) for r in POOL]


def test_a_wrong_label_is_refused(spam_filter):
    with pytest.raises(ValueError, match="junk"):
        spam_filter.learn(ALICE, message(), "junk")


def test_old_evidence_expires_and_its_label_stays(monkeypatch):
    monkeypatch.setattr(expiry, "MAX_FEATURES", 60_000)
    monkeypatch.setattr(expiry, "RECENT", 5)
    with SpamFilter(":memory:") as spam_filter:
        spam_filter.learn(ALICE, ham(), "ham", strong=False)
        train(spam_filter, each=100)
        ledger = Ledger(spam_filter.db, ALICE)
        assert 40_000 < expiry.MIN_SIZE * len(ledger.all_features()) <= 60_000
        assert_counts_are_the_ledgers_sum(spam_filter)
        assert len(ledger.entries()) == 201
        assert spam_filter.learn(ALICE, ham(), "ham", strong=False) == Outcome.KNOWN
        assert spam_filter.score(ALICE, spam(1)).is_spam
        assert not spam_filter.score(ALICE, ham(1)).is_spam


def test_identities_and_history_level_off_too(monkeypatch):
    for name, value in (("MAX_FEATURES", 20_000), ("MAX_MESSAGES", 50), ("DETAILED_HISTORY", 10)):
        monkeypatch.setattr(expiry, name, value)
    monkeypatch.setattr(learner, "TRIM_EVERY", 10)
    with trained_filter(":memory:", each=100) as spam_filter:
        events = history.events(spam_filter.db, ALICE)
        assert len(events) == 51
        assert sum(bool(event.subject) for event in events) == 11
        assert all(event.sender for event in events)
        assert len(Ledger(spam_filter.db, ALICE).entries()) < 100


@given(lessons)
def test_a_batch_teaches_what_its_lessons_do_one_by_one(steps):
    def stored(spam_filter):
        events = [event._replace(at=0) for event in history.events(spam_filter.db, ALICE)]
        return Ledger(spam_filter.db, ALICE).entries(), events, state(spam_filter)

    batch = [Lesson.of(raw, label, strong=strong) for raw, label, strong in steps]
    batch = [each if each.strong or each.label == "spam" else each.as_kept() for each in batch]
    with SpamFilter(":memory:") as singly, SpamFilter(":memory:") as together:
        outcomes = [singly.learn_many(ALICE, [lesson])[0] for lesson in batch]
        assert together.learn_many(ALICE, batch) == outcomes
        assert stored(together) == stored(singly)


def test_a_batch_does_not_cost_a_statement_for_each_lesson(monkeypatch):
    with SpamFilter(":memory:") as spam_filter:
        db, sent = spam_filter.db, []
        for name, run in (("rows", db.rows), ("run_many", db.run_many)):
            monkeypatch.setattr(db, name, lambda *a, run=run: sent.append(a[0]) or run(*a))
        spam_filter.learn_many(ALICE, [Lesson.of(ham(n), "ham") for n in range(100)])
        assert len(Ledger(db, ALICE).entries()) == 100
        assert len(sent) < 50


def test_contradictory_labels_cannot_make_a_count_overflow(monkeypatch):
    monkeypatch.setattr("mailnb.model.model.MAX_COUNT", 100)
    lessons = [Lesson.of(message(f"Hello {n}"), "spam" if n % 3 else "ham") for n in range(200)]
    with SpamFilter(":memory:") as spam_filter:
        spam_filter.learn_many(ALICE, lessons)
        assert 80 < combined(spam_filter.models.load(ALICE)[ALICE].segments).pairs.max() <= 100
        assert_counts_are_the_ledgers_sum(spam_filter)
