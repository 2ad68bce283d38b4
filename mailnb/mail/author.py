"""Who a message says that it is from. Never raises."""

import re
from typing import NamedTuple

from mailnb.addresses import plain_address
from mailnb.mail.headers import MAX_FIELDS, Fields, bare_text, header_text
from mailnb.mail.text.invisible import as_shown

MAX_FROM_FIELDS = 5
MAX_ADDRESSES = 20
MAX_ADDRESS_LENGTH = 320

_WITH_AT_SIGN = re.compile(r"(?<![^\s<>(),;:])[^\s<>(),;:@]*+@[^\s<>(),;:]*+")
_BRACKETED = re.compile(r"<([^<>]*)>")
_ESCAPED = re.compile(r'\\(.)|"')


class Author(NamedTuple):
    """Addresses are spelled as `plain_address` does, and are never taken from a display name."""

    # "" where From has none.
    address: str
    # As it is shown, without invisible characters. "" where there is none.
    name: str
    # Every address that some mail program might show.
    addresses: tuple[str, ...]
    # Every mail program shows `address`, and no other. Trust nothing to it without this.
    unmistakable: bool

    @property
    def domain(self) -> str:
        return self.address.rpartition("@")[2]


def read_author(fields: Fields, charset: str = "") -> Author:
    """`charset` is the message's own, for a name in raw 8-bit text."""
    values = [value for name, value in fields if name == "from"][:MAX_FROM_FIELDS] or [b""]
    text, sound = bare_text(values[0])
    address = _address(text)
    for value in values[1:]:
        text, sound = f"{text} {bare_text(value)[0]}", False
    words = _with_at_sign(text)
    unmistakable = (
        sound
        and bool(address)
        and len(fields) < MAX_FIELDS
        and "".join(words).count("@") == 1
        and [word.strip() for word in _BRACKETED.findall(text)] in ([], words)
    )
    addresses = [plain_address(w) for w in words[:MAX_ADDRESSES] if len(w) <= MAX_ADDRESS_LENGTH]
    return Author(address, _name(values[0], charset), tuple(addresses), unmistakable)


def address_in(text: str) -> str:
    """`Author.address`, from a From that was kept as text, as in the history."""
    return _address(bare_text(text.encode(errors="replace"))[0])


def _address(bare: str) -> str:
    words = _with_at_sign(" ".join(_BRACKETED.findall(bare))) or _with_at_sign(bare)
    return plain_address(words[-1]) if words and len(words[-1]) <= MAX_ADDRESS_LENGTH else ""


def _with_at_sign(bare: str) -> list[str]:
    return list(dict.fromkeys(_WITH_AT_SIGN.findall(bare)))


def _name(value: bytes, charset: str) -> str:
    if b"<" in value:
        written = value.rpartition(b"<")[0]
    else:  # `alice@example.org (Alice)`, or a name alone
        written = value.partition(b"(")[2].rpartition(b")")[0] if b"@" in value else value
    name = header_text(written, charset)
    name = _ESCAPED.sub(r"\1", name) if "\\" in name else name.replace('"', "")
    return " ".join(as_shown(name).split())
