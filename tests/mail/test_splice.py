import re

from hypothesis import given, settings
from hypothesis import strategies as st

from mailnb.mail.splice import add_headers, rename_headers

PIECES = [b"X-Spam", b"x-SPAM-Flag: YES", b"X-Spa", b"A: b", b"\n", b"\r\n", b"\r", b" ", b"\0\xff"]
messages = st.lists(st.sampled_from(PIECES) | st.binary(max_size=4), max_size=30).map(b"".join)


@settings(max_examples=300)
@given(messages)
def test_splicing_keeps_every_other_byte(raw):
    expected, in_header = [], True
    for line in re.findall(rb"[^\n]*\n|[^\n]+", raw):
        in_header &= line not in (b"\n", b"\r\n")
        forged = in_header and line.lower().startswith(b"x-spam")
        expected.append(line[:2] + b"Original-" + line[2:] if forged else line)
    ours, rest = add_headers(rename_headers(raw), [("X-Spam", "No")]).split(b"\n", 1)
    assert ours.rstrip(b"\r") == b"X-Spam: No"
    assert rest == b"".join(expected)


def test_new_headers_take_the_line_ends_of_the_message():
    assert add_headers(b"A: b\n\nc", [("X", "y")]) == b"X: y\nA: b\n\nc"
    assert add_headers(b"A: b\r\n\r\nc", [("X", "y")]) == b"X: y\r\nA: b\r\n\r\nc"


def test_a_header_of_megabytes_is_renamed_throughout():
    renamed = rename_headers(b"X-Spam: a\r\n" * 300_000 + b"\r\nX-Spam: body")
    assert renamed == b"X-Original-Spam: a\r\n" * 300_000 + b"\r\nX-Spam: body"
