# ruff: noqa: F811 - fixtures are imported
import time
from email.utils import formatdate
from unittest.mock import Mock

import pytest

from mailnb import SpamFilter
from mailnb.mail.headers import read_fields
from mailnb.rulings import case
from mailnb.rulings.correspondents import BENEFIT
from mailnb.settings import Settings
from mailnb.store.tables import ties
from testbed.fakes.stand_in import scoring
from testbed.mail import ALICE, BOB, NO_STARTER, message
from testbed.samples.correspondence import OUTSIDE, SAM, SENT_ID, bounce, reply, sent
from testbed.servers.postgresql import location, postgresql  # noqa: F401

SETTINGS = Settings(trusted_authserv_ids=("mx",), aliases={"sales@example.org": ALICE})
DMARC = "Authentication-Results: mx; dmarc={}\r\n"
FAILED, PASSED = DMARC.format("fail").encode(), DMARC.format("pass").encode()


def opened(db=":memory:", *written, score=50):
    spam_filter = scoring(SpamFilter(db, SETTINGS), score)
    spam_filter.rulings.note_sent(ALICE, map(read_fields, written or [sent()]))
    return spam_filter


@pytest.fixture
def spam_filter():
    with opened() as spam_filter:
        yield spam_filter


def outcome(spam_filter, raw, user=ALICE, sender=None):
    [verdict] = spam_filter.score_each([user], raw, sender)
    return verdict.rule if verdict.name == "ham" else verdict.name


def test_a_reply_is_never_flagged_until_its_sender_is_junked(location):
    with opened(location) as spam_filter:
        assert outcome(spam_filter, reply()) == "reply"
        assert "answers a message that you sent" in spam_filter.explain(ALICE, reply()).sentence
        assert outcome(spam_filter, reply(), BOB) == "spam"
        spam_filter.learn(ALICE, reply("One."), "spam", strong=False)
        assert outcome(spam_filter, reply()) == "reply"
        spam_filter.learn(ALICE, reply("One."), "spam")
        assert outcome(spam_filter, reply()) == "spam"
        assert "you have junked" in spam_filter.explain(ALICE, reply()).notes[0]
        spam_filter.learn(ALICE, reply("One."), "ham")
        assert outcome(spam_filter, reply()) == "reply"


@pytest.mark.parametrize(
    "written",
    [
        sent(to=f'"Lee, Sam" <{SAM.upper()}>'),
        sent(to="other@example.net", cc=f"x@example.net,\r\n {SAM}"),
        sent(to="undisclosed-recipients:;", bcc=SAM),
        sent(to="sam+invoices@example.com"),
        sent(Auto_Submitted="no"),
        b"Received: from 1234 named unknown by api.example.org with HTTPREST\r\n" + sent(),
        b"Received: from pc ([192.0.2.7]) by smtp.example.org with ESMTPSA id 1\r\n" + sent(),
        b"Received: from web (localhost [127.0.0.1]) by mx with ESMTP id 1\r\n" + sent(),
    ],
)
def test_any_recipient_may_reply(written):
    with opened(":memory:", written) as spam_filter:
        later = reply(In_Reply_To="<x@example.com>", references=f"{SENT_ID}\r\n <x@example.com>")
        assert outcome(spam_filter, reply()) == outcome(spam_filter, later) == "reply"


@pytest.mark.parametrize(
    "raw",
    [
        reply(from_="stranger@example.com"),
        reply(from_=f'"{SAM}" <stranger@example.net>'),
        reply(from_=f"stranger@example.net, {SAM}"),
        reply(from_="stranger@example.net", Reply_To=SAM),
        reply(In_Reply_To="<another@example.org>"),
        FAILED + reply(),
    ],
)
def test_quoting_a_message_id_gains_nothing(spam_filter, raw):
    assert outcome(spam_filter, raw) == "spam"


@pytest.mark.parametrize("own", [ALICE, "alice+x@example.org", "sales@example.org", "al@home.test"])
def test_posing_as_the_user_gains_nothing(own):
    with opened(":memory:", sent(cc=own), sent(from_="al@home.test"), score=6) as spam_filter:
        assert outcome(spam_filter, reply(from_=own)) == "spam"


@pytest.mark.parametrize(
    "written",
    [
        OUTSIDE + sent(),
        OUTSIDE + b"Received: from pc by smtp.example.org with ESMTPSA id 1\r\n" + sent(),
        b"Received: from [127.0.0.1] (x [192.0.2.9]) by mx with ESMTP id 1\r\n" + sent(),
        sent(Auto_Submitted="auto-replied"),
        sent(X_Autoreply="yes"),
        sent(precedence="bulk"),
        sent(subject="Unsubscribe"),
        sent(Content_Type="multipart/report; report-type=disposition-notification"),
    ],
)
def test_what_the_user_did_not_write_makes_no_correspondent(written):
    with opened(":memory:", written, score=6) as spam_filter:
        assert outcome(spam_filter, reply()) == "spam"


@pytest.mark.parametrize(
    ("past_threshold", "top", "expected"),
    [
        (BENEFIT - 1, b"", "correspondent"),
        (BENEFIT + 1, b"", "spam"),
        (BENEFIT + 1, PASSED, "correspondent"),
        (2 * BENEFIT + 1, PASSED, "spam"),
        (1, FAILED, "spam"),
    ],
)
def test_other_mail_gets_the_benefit_of_the_doubt(past_threshold, top, expected):
    with opened(score=5 + past_threshold) as spam_filter:
        assert outcome(spam_filter, top + message(from_=SAM)) == expected
        spam_filter.learn(ALICE, message("Other.", from_=SAM), "spam", strong=False)
        assert outcome(spam_filter, top + message(from_=SAM)) == "spam"


def test_a_block_comes_before_a_reply(tmp_path):
    with scoring(SpamFilter(":memory:", Settings(block=(SAM,))), 0) as spam_filter:
        spam_filter.rulings.note_sent(ALICE, [read_fields(sent())])
        assert spam_filter.score(ALICE, reply()).rule == f"block {SAM}"


def test_a_bare_login_has_correspondents_for_its_addresses():
    with scoring(SpamFilter(":memory:"), 50) as spam_filter:
        spam_filter.rulings.note_sent("alice", [read_fields(sent())])
        assert outcome(spam_filter, reply()) == "reply"


@pytest.mark.parametrize("kind", ["message/rfc822", "text/rfc822-headers", "text/plain"])
def test_a_bounce_of_the_users_message_is_never_flagged(spam_filter, kind):
    assert outcome(spam_filter, bounce(kind=kind), sender="") == "bounce"
    assert outcome(spam_filter, b"Return-Path: <>\r\n" + bounce(kind=kind)) == "bounce"


def test_a_forged_bounce_needs_more_than_a_message_id(spam_filter):
    def forged(raw, sender=""):
        return outcome(spam_filter, raw, sender=sender)

    assert forged(bounce(), "offers@example.net") == "spam"
    assert forged(b"Return-Path: <>\r\n" + bounce(), "offers@example.net") == "spam"
    assert forged(bounce(sent(Message_ID="<another@example.org>"))) == "spam"
    assert forged(bounce().replace(SAM.encode(), b"other@example.com")) == "spam"
    assert forged(bounce(kind="application/zip")) == "spam"
    assert forged(bounce().replace(b"550 5.1.1 no such user", b"see https://pills.test/")) == "spam"
    assert forged(FAILED + bounce()) == "spam"
    with opened(":memory:", sent(date=formatdate(time.time() - 8 * 86_400))) as later:
        assert (outcome(later, bounce(), sender=""), outcome(later, reply())) == ("spam", "reply")


def test_the_users_own_server_needs_no_sent_folder_to_be_believed():
    own = b"Received: by mx.example.org (Postfix)\r\n\tid 4Xk; 1 Jan 2026 00:00 +0000\r\n"
    stored = b"Received: from mx.example.org by store with LMTP id 1\r\n" + own
    with scoring(SpamFilter(":memory:"), 50) as spam_filter:
        routes = {own: "bounce", stored: "bounce", OUTSIDE + own: "spam", b"": "spam"}
        routes |= {own * 60 + OUTSIDE: "spam", own.replace(b"4Xk", b"x" * 3000): "spam"}
        assert {r: outcome(spam_filter, bounce(route=r), sender="") for r in routes} == routes
        # Spam with the user's address as its sender, which this server then failed to pass on.
        assert outcome(spam_filter, bounce(OUTSIDE + sent(), route=own), sender="") == "spam"


def test_a_reply_is_ham_for_a_user_with_no_labels():
    with SpamFilter(":memory:", NO_STARTER) as spam_filter:
        spam_filter.rulings.note_sent(ALICE, [read_fields(sent())])
        assert outcome(spam_filter, reply()) == "reply"
        assert spam_filter.model_for(ALICE) is None


def test_only_the_latest_hashes_are_kept(location, monkeypatch):
    monkeypatch.setattr(ties, "MAX_FACTS", 21)
    start = time.time() - 100
    written = [sent(to=f"p{n}@example.com", date=formatdate(start + n)) for n in range(30)]
    with opened(location, *written) as spam_filter:
        rows = spam_filter.db.rows("SELECT * FROM correspondence")
        assert len(rows) == 21 and "example.com" not in repr(rows)
        got = [outcome(spam_filter, reply(from_=f"p{n}@example.com")) for n in (19, 20, 29)]
        assert got == ["spam", "reply", "reply"]


def test_ordinary_mail_costs_one_query_beside_the_models(monkeypatch):
    with opened(score=-5) as spam_filter:
        spam_filter.score(ALICE, reply())
        monkeypatch.setattr("mailnb.rulings.waves.REFRESH_SECONDS", 1000)
        spam_filter.learn(BOB, reply(), "ham")  # so that nothing is remembered
        spam_filter.rulings.waves.are_possible()
        asked, rows = [], spam_filter.db.rows
        monkeypatch.setattr(spam_filter.db, "rows", lambda *a: asked.append(a[0]) or rows(*a))
        assert spam_filter.score(ALICE, reply()).name == "ham"
        assert len(asked) == 2


@pytest.mark.parametrize("kind", ["message/rfc822", "message/global"])
def test_a_bounce_may_return_a_message_with_a_file(spam_filter, kind):
    returned = sent(Content_Type="application/pdf")
    assert outcome(spam_filter, bounce(returned, kind=kind), sender="") == "bounce"


def test_a_bounce_is_read_once_for_all_recipients(spam_filter, monkeypatch):
    monkeypatch.setattr(case, "read_bounce", reader := Mock(wraps=case.read_bounce))
    verdicts = spam_filter.score_each([BOB] * 49 + [ALICE], bounce(), "")
    assert [verdict.name for verdict in verdicts] == ["spam"] * 49 + ["ham"]
    assert reader.call_count == 1


def test_our_delimiter_does_not_cut_other_peoples_addresses():
    settings = Settings(recipient_delimiter="+-", block=("mary@example.net",))
    with scoring(SpamFilter(":memory:", settings), 50) as spam_filter:
        spam_filter.rulings.note_sent(ALICE, [read_fields(sent(to="sam-lee@example.com"))])
        assert outcome(spam_filter, reply(from_="sam-lee+x@example.com")) == "reply"
        assert outcome(spam_filter, reply(from_="sam-other@example.com")) == "spam"
        assert spam_filter.score(ALICE, message(from_="mary-ann@example.net")).rule is None
        assert spam_filter.score(ALICE, message(from_="mary+x@example.net")).rule
