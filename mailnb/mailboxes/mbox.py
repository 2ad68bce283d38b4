"""Cuts a stream into messages, holding one at a time."""

import re
from collections.abc import Callable, Iterator

CHUNK_BYTES = 1 << 20

# Thunderbird may write nothing after "From ". Prose that an exporter left unquoted has no clock
# time, or no header under it, and so starts no message.
_SEPARATOR = re.compile(
    rb"\n(?:\xef\xbb\xbf)?From (?:-? ?|[^\n]{0,400}\d:\d\d[^\n]{0,99})\r?\n(?=[!-9;-~]{1,99}:)"
)
_LONGEST_SEPARATOR = 1000
_QUOTED_FROM = re.compile(rb"\n>(>*From )")


def split_mbox(head: bytes, read: Callable[[int], bytes], limit: int) -> Iterator[bytes | None]:
    """Each message with its `From ` line, or None for one of over `limit` bytes."""
    pending = bytearray(head)
    searched = 0
    too_large = False
    while True:
        while found := _SEPARATOR.search(pending, searched):
            end = found.start() + 1
            yield None if too_large or end > limit else _unquoted(pending[:end])
            del pending[:end]
            searched, too_large = 0, False
        if len(pending) > limit + _LONGEST_SEPARATOR:
            del pending[:-_LONGEST_SEPARATOR]
            too_large = True
        searched = max(0, len(pending) - _LONGEST_SEPARATOR)
        if not (chunk := read(CHUNK_BYTES)):
            break
        pending += chunk
    yield None if too_large or len(pending) > limit else _unquoted(pending)


def _unquoted(entry: bytearray) -> bytes:
    # The blank line before the next message belongs to the mbox.
    if entry.endswith((b"\n\n", b"\n\r\n")):
        del entry[-2 if entry.endswith(b"\r\n") else -1 :]
    return _QUOTED_FROM.sub(rb"\n\1", entry)
