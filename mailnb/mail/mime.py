"""A message's MIME tree, flattened. Never raises; what lies past a limit is not read.

The standard library's parser reads every line of every attachment, and overflows the stack on
deep nesting. This one jumps from boundary to boundary and decodes only what is asked for.
"""

import binascii
import re
from functools import lru_cache

from msgspec import Struct

from mailnb.mail.author import Author, read_author
from mailnb.mail.headers import (
    MAX_VALUE_BYTES,
    Fields,
    as_stored,
    first,
    header_text,
    split_header,
)
from mailnb.mail.text.decoding import decode_base64, decode_text

# More than Postfix accepts by default, so that text is found behind any picture that it lets in.
MAX_READ_BYTES = 12 << 20
# Counted without carriage returns, so that the delivered and the stored copy are cut alike.
MAX_BODY_BYTES = 10 << 20
MAX_PARTS = 100
MAX_PART_FIELDS = 1000
MAX_DEPTH = 12
MAX_TEXT_BYTES = 512 << 10

_KIND = re.compile(rb"\s*([\w.+-]{1,40}/[\w.+-]{1,80})")
_CHARSET = re.compile(rb"""(?i)charset\s{0,9}=\s{0,9}(?:3D)?["']?([\w.:-]{1,40})""")
_VALUE = rb'\s{0,9}(?:(\*)|=\s{0,9}(?:"([^"]{1,1000})"|([^\s;"]{1,1000})))'
_PARAMETERS = {
    "boundary": re.compile(rb"(?i)boundary" + _VALUE),
    "filename": re.compile(rb"(?i);\s*+filename" + _VALUE),
    "name": re.compile(rb"(?i);\s*+name" + _VALUE),
}
_BOUNDARY_END = re.compile(rb"(--)?[ \t\v\f]{0,999}+(?:\n|\Z)")
# What a mail program takes a file for when it was sent without its type.
_KIND_BY_ENDING = {
    **dict.fromkeys(("htm", "html", "shtml", "xhtml"), "text/html"),
    "svg": "image/svg+xml",
    "ics": "text/calendar",
    "eml": "message/rfc822",
}
_SAME_KIND = {
    "application/xhtml+xml": "text/html",
    "application/ics": "text/calendar",
    "message/global": "message/rfc822",
}


class Part(Struct):
    fields: Fields
    body: bytes
    kind: str
    charset: str
    encoding: str
    # It is in an alternative that mail programs do not show, so a sender can fill it with anything.
    passed_over: bool = False

    @classmethod
    def of(cls, fields: Fields, body: bytes) -> "Part":
        kind, charset = _kind_and_charset(first(fields, "content-type")[:MAX_VALUE_BYTES])
        encoding = first(fields, "content-transfer-encoding")[:40].strip().decode("latin-1").lower()
        return cls(fields, body, kind, charset, encoding)

    @property
    def attached(self) -> bool:
        return first(self.fields, "content-disposition")[:10].lower() == b"attachment"

    @property
    def filename(self) -> str:
        name = self._parameter("content-disposition", "filename")
        return header_text(name or self._parameter("content-type", "name"), self.charset)

    @property
    def opens_as(self) -> str:
        """The MIME type that a mail program opens it as."""
        if self.kind == "application/octet-stream":
            return _KIND_BY_ENDING.get(self.filename.rpartition(".")[2].lower(), self.kind)
        return _SAME_KIND.get(self.kind, self.kind)

    def content(self, limit: int = MAX_TEXT_BYTES) -> bytes:
        """What the first `limit` bytes decode to."""
        data = self.body[:limit]
        if self.encoding == "base64":
            return decode_base64(data)
        return binascii.a2b_qp(data) if self.encoding == "quoted-printable" else data

    def text(self, limit: int = MAX_TEXT_BYTES) -> str:
        data = self.content(limit)
        if self.charset or self.kind == "text/plain":
            return decode_text(data, self.charset)
        return decode_text(data, _ascii_based(_charset_in(data[:2048])))

    def enclosed(self) -> bytes:
        """The message in a part that opens as one."""
        # Some programs label a message base64 and leave it as it was.
        if self.encoding == "base64" and b":" in self.body[:100]:
            return self.body
        return as_stored(self.content(len(self.body)))

    def pieces(self) -> list[bytes]:
        """What lies between the boundaries of a multipart."""
        body, boundary = self.body, self._parameter("content-type", "boundary")
        mark = b"\n--" + boundary.replace(b"\n", b"").rstrip()
        pieces: list[bytes] = []
        start = None
        at = -1 if body.startswith(mark[1:]) else _next(mark, body, 0)
        for _ in range(2 * MAX_PARTS if boundary else 0):
            if at == len(body):
                break
            # If more follows on the line, it is an inner boundary that only starts like this one.
            if line := _BOUNDARY_END.match(body, at + len(mark)):
                if start is not None:
                    pieces.append(body[start:at])
                if line[1]:
                    return pieces
                start = line.end()
            at = _next(mark, body, at + len(mark))
        return pieces if start is None else [*pieces, body[start:]]

    def _parameter(self, field: str, name: str) -> bytes:
        value = first(self.fields, field)[:MAX_VALUE_BYTES]
        if not (found := _PARAMETERS[name].search(value)):
            return b""
        return found[2] or found[3] or _extended_parameter(value, name)


class Message(Struct):
    fields: Fields
    # This includes the multiparts, each before the parts that it holds.
    parts: list[Part]
    # The whole body, from which `identity` can work. None if it was cut or `fields` were changed.
    body: bytes | None = None
    _author: Author | None = None

    @property
    def author(self) -> Author:
        """It is kept, since both the features and the lists of senders ask for it."""
        if self._author is None:
            self._author = read_author(self.fields, self.charset)
        return self._author

    @property
    def charset(self) -> str:
        """What raw 8-bit headers are most likely written in."""
        for part in self.parts:
            if part.charset:
                return _ascii_based(part.charset)
        return ""

    def header(self, name: str) -> str:
        return header_text(first(self.fields, name), self.charset)


def parse(raw: bytes) -> Message:
    fields, body = split_header(as_stored(raw[:MAX_READ_BYTES]))
    message = Message(fields, [], body if len(raw) <= MAX_READ_BYTES else None)
    _walk(Part.of(message.fields, body[:MAX_BODY_BYTES]), 0, message.parts)
    return message


def _walk(part: Part, depth: int, parts: list[Part]) -> None:
    parts.append(part)
    multipart = part.kind.startswith("multipart/")
    if depth == MAX_DEPTH or not (multipart or part.opens_as == "message/rfc822"):
        part.body = part.body.rstrip()
        return
    pieces = part.pieces() if multipart else [part.enclosed()]
    if not pieces and len(parts) < MAX_PARTS:  # a multipart with no parts still shows its text
        parts.append(Part([], part.body.rstrip(), "text/plain", part.charset, part.encoding))
    part.body = b""
    children = []
    for piece in pieces:
        if (start := len(parts)) >= MAX_PARTS:
            break
        _walk(Part.of(*split_header(piece, MAX_PART_FIELDS)), depth + 1, parts)
        children.append(parts[start:])
    if part.kind == "multipart/alternative" and len(children) > 1:
        shown = max(reversed(children), key=_richness)  # RFC 2046 §5.1.4: the last is the best
        for child in children:
            for each in child if child is not shown else ():
                each.passed_over = each.kind != "text/calendar"


def _richness(parts: list[Part]) -> tuple[bool, bool]:
    kinds = [part.kind for part in parts if part.body]
    return "text/html" in kinds, "text/plain" in kinds


def _next(mark: bytes, body: bytes, start: int) -> int:
    # Base64 has no hyphen, and one byte is found many times faster than several.
    hyphen = body.find(b"-", start)
    at = body.find(mark, max(start, hyphen - 1)) if hyphen >= 0 else -1
    return len(body) if at < 0 else at


def _extended_parameter(value: bytes, name: str) -> bytes:
    """A parameter that is in pieces or has a charset (RFC 2231). Unless ASCII, an encoded word."""
    from email.message import Message as HeaderBag

    bag = HeaderBag()
    bag["field"] = value[:1000].decode("latin-1").replace("\n", "")
    try:
        found = bag.get_param(name, "", "field")
    except (TypeError, ValueError):  # pieces that make no sense
        return b""
    charset, _, text = found if isinstance(found, tuple) else ("", "", found)
    data = text.encode("latin-1", "replace")
    if not charset or data.isascii():
        return data
    return b"=?%s?b?%s?=" % (charset.encode(), binascii.b2a_base64(data, newline=False))


@lru_cache(maxsize=256)
def _kind_and_charset(content_type: bytes) -> tuple[str, str]:
    kind = found[1].decode().lower() if (found := _KIND.match(content_type)) else "text/plain"
    return kind, _charset_in(content_type)


def _charset_in(text: bytes) -> str:
    return found[1].decode().lower() if (found := _CHARSET.search(text)) else ""


def _ascii_based(charset: str) -> str:
    """The charset, or "" if it says nothing of text that has already been read as ASCII."""
    return (
        "" if charset.startswith(("utf-16", "utf-32", "unicode", "ucs-2", "us-ascii")) else charset
    )
