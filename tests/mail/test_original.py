import base64

import pytest

from mailnb import MailnbError, SpamFilter
from mailnb.learning.lesson import Lesson
from mailnb.mail.identity import identity
from testbed.mail import ham, spam
from testbed.samples.wrappers import forward, report

OUTSIDE = b"Received: from a (out.example.net [192.0.2.7]) by mx.example.org with ESMTPS; today\r\n"
LOGIN = OUTSIDE.replace(b"ESMTPS", b"ESMTPSA")
DELIVERY = b"Received: from mx ([10.0.0.2]) by imap.example.org with LMTP; today\r\n"
SPAM = OUTSIDE + spam(1)


def learned(raw, label="spam", **how):
    lesson = Lesson.of(raw, label, **how)
    return lesson.refusal or (lesson.identity, lesson.features.tolist(), lesson.sender)


AS_FILE = b"Content-Type: application/octet-stream; name=a.eml\r\nContent-Transfer-Encoding: base64"


@pytest.mark.parametrize("label", ["spam", "ham"])
@pytest.mark.parametrize(
    "wrapped",
    [
        DELIVERY + report(SPAM),
        report(SPAM, b"text/plain"),
        DELIVERY + LOGIN + forward(SPAM),
        forward(base64.encodebytes(SPAM), part=AS_FILE, to=b"IT <report-phishing@example.org>"),
        forward(report(SPAM)),
    ],
    ids=["report_safe 1", "report_safe 2", "forward", "file", "forwarded report"],
)
def test_the_original_is_learned(wrapped, label):
    assert learned(wrapped, label) == learned(SPAM, label)


def test_a_large_original_keeps_its_identity():
    large = SPAM + b"more words\r\n" * 400_000
    assert Lesson.of(report(large), "spam").identity == identity(large)


@pytest.mark.parametrize("label", ["spam", "ham"])
@pytest.mark.parametrize("wrapper", [report(ham(1)), forward(ham(1)), forward(ham(1), ham(2))])
@pytest.mark.parametrize(
    "route",
    [
        DELIVERY + OUTSIDE,
        OUTSIDE + LOGIN,
        OUTSIDE.replace(b"from a", b"from a with ESMTPSA"),
        OUTSIDE.replace(b"out.example.net", b"out.example.org"),
    ],
    ids=["outside", "forged login", "greeting", "same provider"],
)
def test_a_wrapper_from_outside_is_learned_whole(route, wrapper, label):
    lesson = Lesson.of(route + wrapper, label)
    assert (lesson.identity, lesson.refusal) == (identity(wrapper), "")


def test_a_senders_wrapper_inside_the_sites_own_stays_shut():
    forged = OUTSIDE + report(ham(1))
    assert learned(report(forged)) == learned(forged)


def test_a_kept_forward_is_just_that_message():
    reported, shared = forward(SPAM), forward(SPAM, to=b"alice@example.org")
    assert learned(reported, "ham", strong=False)[0] == identity(reported)
    assert learned(shared, "ham")[0] == identity(shared)


def test_the_sites_own_bounce_is_just_that_message():
    bounce = forward(ham(1), to=b"alice@example.org").replace(b"/mixed", b"/report")
    assert learned(bounce)[0] == identity(bounce)


@pytest.mark.parametrize(
    "unclear", [forward(SPAM, spam(2)), forward(), forward(SPAM, to=b"alice@example.org")]
)
def test_an_unclear_forward_is_refused_with_the_remedy(unclear, tmp_path):
    with SpamFilter(tmp_path / "db") as spam_filter:
        with pytest.raises(MailnbError, match="by itself, as an attachment"):
            spam_filter.learn("alice", unclear, "spam")
        assert spam_filter.label("alice", unclear) is None


def test_the_wrapper_and_the_original_share_one_label(tmp_path):
    with SpamFilter(tmp_path / "db") as spam_filter:
        spam_filter.learn("alice", forward(SPAM), "spam")
        assert (
            spam_filter.label("alice", SPAM) == spam_filter.label("alice", report(SPAM)) == "spam"
        )
        assert spam_filter.forget("alice", forward(SPAM))
        assert spam_filter.label("alice", SPAM) is None
