"""Requests and responses of SpamAssassin's spamd protocol, up to version 1.5."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from mailnb.verdict import Label

MAX_LINE_BYTES = 2048
MAX_LINES = 64

_VERBS = "CHECK|HEADERS|PING|PROCESS|REPORT|REPORT_IFSPAM|SKIP|SYMBOLS|TELL"
_FIRST_LINE = re.compile(rf"({_VERBS}) SPAMC/([0-9]{{1,3}})\.([0-9]{{1,3}})")
_LENGTH = re.compile("[0-9]{1,15}")


class Refusal(Exception):
    """A request that cannot be met. `text` goes on the wire, so it never quotes the client."""

    def __init__(self, text: str, code: int = os.EX_PROTOCOL) -> None:
        super().__init__(text)
        self.response = f"SPAMD/1.0 {code} {text}\r\n".encode()


@dataclass(frozen=True, slots=True)
class Request:
    verb: str
    version: tuple[int, int]
    # Names in lower case.
    headers: dict[str, str]
    # None: the message lasts until the client shuts its side down.
    length: int | None
    compressed: bool

    def names_local(self, header: str) -> bool:
        """Whether TELL's Set or Remove means our model. "remote" is for reporting services."""
        return "local" in self.headers.get(header, "").lower().replace(",", " ").split()

    def label(self) -> Label | None:
        """What TELL wants learned; None to forget."""
        if not self.names_local("set"):
            return None
        if self.names_local("remove"):
            raise Refusal("Cannot both set and remove a label", os.EX_USAGE)
        match self.headers.get("message-class", "").lower():
            case "spam":
                return "spam"
            case "ham":
                return "ham"
        raise Refusal("Message-class is neither spam nor ham", os.EX_USAGE)


def parse_first_line(line: bytes) -> tuple[str, tuple[int, int]]:
    if not (found := _FIRST_LINE.fullmatch(line.decode("latin-1").strip())):
        raise Refusal("Bad request line")
    return found[1], (int(found[2]), int(found[3]))


def parse_request(verb: str, version: tuple[int, int], lines: Sequence[bytes]) -> Request:
    headers: dict[str, str] = {}
    for line in lines:
        name, colon, value = line.decode(errors="replace").partition(":")
        if not colon:
            raise Refusal("Bad header line")
        headers[name.strip().lower()] = value.strip()
    length = headers.get("content-length")
    if length is not None and not _LENGTH.fullmatch(length):
        raise Refusal("Bad Content-length")
    if headers.get("compress", "zlib").lower() != "zlib":
        raise Refusal("Only zlib compression is supported")
    return Request(verb, version, headers, int(length) if length else None, "compress" in headers)


def success(*headers: str) -> bytes:
    return "".join(f"{line}\r\n" for line in ("SPAMD/1.1 0 EX_OK", *headers, "")).encode()
