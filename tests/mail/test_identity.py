import pytest

from mailnb.mail.identity import identity
from testbed.mail import message

RAW = message(b"one\0 two\r\nFrom here\r\n", Message_ID="<1@example.org>", Date="1 May 2024")


@pytest.mark.parametrize(
    "copy",
    [
        RAW.replace(b"\r\n", b"\n"),
        RAW.replace(b"\0", b"\x80"),
        RAW.replace(b"A note", b"A\r\n note").replace(b" two", b"\r\n two"),
        RAW.replace(b"\nFrom here", b"\n>From here"),
        RAW + b"\r\n\r\n",
        b"Return-Path: <a@example.org>\r\nX-Spam: No\r\nStatus: RO\r\n" + RAW,
        b"From a@example.org Wed May  1 10:00:00 2024\n" + RAW,
        b"X-Spam: No\r\n\xef\xbb\xbf" + RAW,
    ],
)
def test_storing_does_not_change_identity(copy):
    assert identity(copy) == identity(RAW)


@pytest.mark.parametrize("part", [b"two", b"<1@", b"May", b"carol", b"note"])
def test_other_mail_has_another_identity(part):
    assert identity(RAW.replace(part, part + b"x")) != identity(RAW)


def test_the_body_starts_at_a_malformed_line_as_in_postfix():
    assert identity(b"Subject: a\nno colon\nb\n") == identity(b"Subject: a\n\nno colon\nb\n")
