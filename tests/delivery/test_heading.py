import pytest

from mailnb.delivery.decision import Heading
from mailnb.mail.identity import identity
from mailnb.mail.mime import parse
from testbed.mail import message


@pytest.mark.parametrize(
    "raw",
    [message("A line with \0 and > in it.\r\n" * 130_000), b"Subject: no body\r\n" * 4000, b""],
    ids=["several steps", "no blank line", "empty"],
)
def test_a_message_that_is_read_in_steps_has_the_heading_of_one_that_is_read_whole(raw):
    assert Heading.of(raw) == Heading.of(raw, parse(raw))
    assert Heading.of(raw).identity == identity(raw)
