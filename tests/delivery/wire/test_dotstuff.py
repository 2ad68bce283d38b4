import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailnb.delivery.wire import dotstuff
from mailnb.delivery.wire.dotstuff import DataDecoder, wire_chunks

awkward = st.lists(st.sampled_from([b"\r\n", b"\n", b"\r", b".", b"a", b"\0"])).map(b"".join)


def decode(wire, step):
    decoder, message = DataDecoder(), b""
    for start in range(0, len(wire), step):
        message += decoder.feed(wire[start : start + step])
        if decoder.rest is not None:
            return message, decoder.rest + wire[start + step :]
    return message, None


@pytest.mark.parametrize("step", [1, 2, 3, 100])
@pytest.mark.parametrize(
    ("wire", "message"),
    [
        (b".\r\n", b""),
        (b"..\r\n.\r\n", b".\r\n"),
        (b"a\r\n..b\r\n...\r\n.c\r\n.\r\n", b"a\r\n.b\r\n..\r\nc\r\n"),
        (b"a\n.\r\nb\n.\nc\r.\r\n.\r\n", b"a\n.\r\nb\n.\nc\r.\r\n"),
        (b"a\n..b\r\n.\r\n", b"a\n.b\r\n"),
    ],
)
def test_only_crlf_dot_crlf_ends_a_message(wire, message, step):
    assert decode(wire + b"QUIT\r\n", step) == (message, b"QUIT\r\n")


@settings(max_examples=300)
@given(awkward, st.integers(1, 7))
def test_where_the_packets_are_cut_makes_no_difference(data, step):
    wire = data + b"\r\n.\r\n"
    assert decode(wire, step) == decode(wire, len(wire))


@settings(max_examples=300)
@given(awkward, st.integers(1, 7))
def test_a_round_trip_changes_only_bare_lf(data, size):
    raw = data + b"\r\n"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dotstuff, "CHUNK_BYTES", size)
        wire = b"".join(wire_chunks(b"X: y\r\n", raw))
    assert wire.count(b"\n") == wire.count(b"\r\n")
    assert decode(wire, len(wire)) == (b"X: y\r\n" + re.sub(rb"\r?\n", b"\r\n", raw), b"")
