"""Adds and renames headers in the received bytes, and leaves every other byte alone."""

import io
import re
from collections.abc import Iterable

BLANK_LINE = re.compile(rb"\n\r?\n")
_STEP_BYTES = 1 << 20
_FIRST_LINE_BYTES = 64 << 10


def rename_headers(raw: bytes, prefix: str = "X-Spam") -> bytes:
    """Turn each `X-Spam*` header into `X-Original-Spam*`; likewise for any other `X-` prefix.

    Covers everything up to the first blank line, since Sieve reads on past a malformed line.
    """
    if raw.startswith((b"\n", b"\r\n")):
        return raw
    end = found.start() if (found := BLANK_LINE.search(raw)) else len(raw)
    if b"\n" + prefix.lower().encode() not in (b"\n" + raw[:end]).lower():
        return raw
    name = rb"(?=(?i:" + re.escape(prefix[2:].encode()) + b"))"
    # In steps of whole lines, and with no group to expand: a header may have millions of them.
    renamed, start = io.BytesIO(), 0
    while start < end:
        stop = raw.find(b"\n", start + _STEP_BYTES, end) + 1 or end
        lines = b"\n" + raw[start:stop]
        for lead in (b"\nX-", b"\nx-"):
            lines = re.sub(lead + name, lead + b"Original-", lines)
        renamed.write(lines[1:])
        start = stop
    renamed.write(memoryview(raw)[end:])
    return renamed.getvalue()


def add_headers(raw: bytes, headers: Iterable[tuple[str, str]]) -> bytes:
    """Put headers at the very top, with the line ends that the message has."""
    first_line = raw[:_FIRST_LINE_BYTES].partition(b"\n")
    newline = "\n" if first_line[1] and not first_line[0].endswith(b"\r") else "\r\n"
    return "".join(f"{name}: {value}{newline}" for name, value in headers).encode("ascii") + raw
