from random import Random

import pytest

from mailnb import Verdict
from mailnb.evaluation.corpus import Sample
from mailnb.evaluation.results import USER, Results
from mailnb.evaluation.simulate import Habits, scratch_filter, simulate
from mailnb.learning.lesson import Lesson
from testbed.mail import ham, new_spam, spam

FLAGGED, PASSED = Verdict(9, 0.99), Verdict(0, 0.01)


def samples(*pairs):
    return [Sample(label, str(n), lambda raw=raw: raw) for n, (label, raw) in enumerate(pairs)]


def usual(each=30):
    return [pair for n in range(each) for pair in (("ham", ham(n)), ("spam", spam(n)))]


@pytest.mark.parametrize(
    ("habits", "taught"),
    [
        # Caught spam, missed spam, lost ham, delivered ham. Capitals are strong labels.
        (Habits(), "SPAM SPAM HAM HAM"),
        (Habits("kept"), "- SPAM HAM ham"),
        (Habits("corrections"), "- SPAM HAM -"),
        (Habits(wrong_labels=1), "HAM HAM SPAM SPAM"),
        (Habits("kept", wrong_labels=1), "HAM ham - SPAM"),
        (Habits(overlooked=1), "SPAM ham HAM HAM"),
        (Habits("kept", overlooked=1), "- ham HAM ham"),
        (Habits("corrections", overlooked=1), "- - HAM -"),
    ],
)
def test_what_each_kind_of_user_teaches(habits, taught):
    lessons = [
        habits.teach(Lesson.of(ham(), label), verdict, Random(0))
        for label in ("spam", "ham")
        for verdict in (FLAGGED, PASSED)
    ]
    words = ["-" if not x else x.label.upper() if x.strong else x.label for x in lessons]
    assert " ".join(words) == taught


def test_the_share_of_wrong_labels_is_as_asked():
    habits, chance, truth = Habits(wrong_labels=0.1), Random(0), Lesson.of(ham(), "ham")
    assert 160 < sum(habits.teach(truth, PASSED, chance).label == "spam" for _ in range(2000)) < 240


def test_each_message_is_scored_before_it_is_learned():
    mail = usual(20)
    with scratch_filter() as by_hand:
        expected = {"spam": [], "ham": []}
        for label, raw in mail:
            expected[label].append(by_hand.score(USER, raw).score)
            by_hand.learn(USER, raw, label)
    with scratch_filter() as spam_filter:
        results = simulate(spam_filter, samples(*mail))
    assert {label: results.scores(label).tolist() for label in expected} == expected


def test_late_labels_have_not_arrived_by_the_end():
    with scratch_filter() as spam_filter:
        simulate(spam_filter, samples(*usual(2)), Habits(delay=3))
        assert [spam_filter.label(USER, raw) for _, raw in usual(2)] == ["ham", None, None, None]


def test_the_worst_mistakes_are_explained_as_they_were_scored():
    mail = [*usual(), ("spam", new_spam(0)), ("spam", ham(500)), ("spam", new_spam(1))]
    with scratch_filter() as spam_filter:
        results = simulate(spam_filter, samples(*mail), warm_up=60, mistakes_kept=1)
    [worst] = results.mistakes["spam"]
    scores = results.scores("spam")[-3:]
    assert (worst.score, worst.name) == (scores.min(), str(60 + scores.argmin()))
    assert (results.spam_missed.errors, results.spam_missed.of) == (2, 3)
    assert sum(worst.views.values()) < 0
    assert max(reason.points for reason in worst.reasons) < 0
    named = {reason.view for reason in worst.reasons}
    assert worst.reasons[0].view == min(named, key=worst.views.get)


def test_warm_up_leaves_the_ranking_whole_and_unsure_mail_is_not_flagged():
    results = Results(5, warm_up=1)
    for label, verdict in (("ham", FLAGGED), ("ham", PASSED), ("spam", Verdict(1, 0.5, 5, True))):
        results.add(label, verdict)
    assert (results.ham_lost.percent, results.spam_missed.percent) == (0, 100)
    assert (results.roc_error, results.unsure) == (50, 1)
