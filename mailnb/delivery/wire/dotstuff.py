"""A message to and from its form on the wire, in bulk and whatever the length of its lines."""

import re
from collections.abc import Iterator

CHUNK_BYTES = 256 << 10

# RFC 5321 §4.5.2 strips a dot after CRLF. A client that sends bare LF doubles dots there too,
# but a single one after bare LF is the message's own.
_STUFFING = re.compile(rb"\n\.(?:(?<=\r\n\.)|(?=\.))")
_BARE_LF = re.compile(rb"\n(?<!\r\n)")


class DataDecoder:
    """Only CRLF "." CRLF ends a message, so that no second one can be smuggled inside it."""

    def __init__(self) -> None:
        self._held = b"\r\n"  # as though the DATA command's line end were still to be read
        self._skip = 2
        # What the client sent after the message. None until the message has ended.
        self.rest: bytes | None = None

    def feed(self, received: bytes | bytearray) -> bytes:
        """The next piece of the message."""
        data = self._held + received
        end = data.find(b"\r\n.\r\n")
        if end >= 0:
            data, self.rest = data[: end + 2], data[end + 5 :]
        else:
            # A line end is read together with the three bytes that follow it.
            cut = data.find(b"\n", -3)
            cut = len(data) if cut < 0 else cut
            cut -= data.endswith(b"\r", 0, cut)
            data, self._held = data[:cut], data[cut:]
        piece = _STUFFING.sub(b"\n", data)[self._skip :]
        if data:
            self._skip = 0
        return piece


def wire_chunks(header: bytes, raw: bytes) -> Iterator[bytes]:
    """All that follows 354. Bare LF becomes CRLF first: a next hop may take it for a line end."""
    start, before = 0, b"\r\n"
    while True:
        end = start + CHUNK_BYTES
        end += raw.startswith(b"\r\n", end - 1)
        chunk = _BARE_LF.sub(b"\r\n", raw[start:end]).replace(b"\n.", b"\n..")
        dot = b"." if before.endswith(b"\n") and chunk.startswith(b".") else b""
        if end >= len(raw):
            last = b".\r\n" if not chunk or chunk.endswith(b"\n") else b"\r\n.\r\n"
            yield b"".join((header, dot, chunk, last))
            return
        yield b"".join((header, dot, chunk))
        start, before, header = end, chunk, b""
