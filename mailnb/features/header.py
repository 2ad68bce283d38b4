"""The header's words and form. No date is read, nor the name of the receiving host."""

import re
from functools import lru_cache

from mailnb.features.sent import Sent
from mailnb.features.words import form_of, utf8
from mailnb.mail.headers import header_text

MAX_WORDS_PER_FIELD = 12
RECEIVER_BYTES = 100

_DOT = ord(".")  # a number is found in bytes several times faster than b"." is
_SEPARATORS = bytes.maketrans(b'<>()[]",;:@=/', b" " * 13)
_NETWORK = re.compile(rb"[\[( ](((\d{1,3})\.\d{1,3})\.\d{1,3})\.\d")
_SIGNER = re.compile(rb"\b[dsa]=[^;]*")
_CHECK = re.compile(rb"; ?(spf|dkim|dmarc|arc)=(\w+)")


def header_words(sent: Sent, charset: str) -> list[bytes]:
    words = []
    for number, hop in enumerate(sent.hops):
        words += _of_hop(hop.sender, hop.receiver[:RECEIVER_BYTES] if number else b"")
    for name, value in sent.values.items():
        if name != "subject":
            words += _field(name, value, charset if name in ("from", "to") else None)
    return words


@lru_cache(maxsize=1024)
def _of_hop(sender: bytes, receiver: bytes) -> list[bytes]:
    words = _tagged(b"received: ", sender + b" " + receiver)
    for networks in _NETWORK.findall(sender):
        words += [b"network: " + network for network in networks]
    return words


@lru_cache(maxsize=1024)  # over half of all fields were seen a moment ago
def _field(name: str, value: bytes, charset: str | None) -> list[bytes]:
    """With a charset, its words are decoded."""
    value = _lasting_part(name, value)
    text = value if charset is None else utf8(header_text(value, charset))
    return _tagged(name.encode() + b": ", text)


def _lasting_part(name: str, value: bytes) -> bytes:
    """What a later message from the same source could share."""
    if name == "date":
        return b" ".join(value.split()[5:])  # the time zone
    if name in ("references", "in-reply-to"):
        return value[-80:]
    if name.endswith("-signature"):
        return b" ".join(_SIGNER.findall(value))
    if name == "authentication-results":
        return b" ".join(map(b"-".join, _CHECK.findall(b";" + value)))
    if name == "received-spf":
        return value.partition(b" ")[0]
    return b"" if name == "thread-index" else value


def _tagged(tag: bytes, text: bytes) -> list[bytes]:
    words = text.lower().translate(_SEPARATORS).split()[:MAX_WORDS_PER_FIELD]
    if not words:
        return []
    for word in words.copy():
        if _DOT in word:
            *_, second, last = word.rsplit(b".", 2)
            words += (b"." + last, second + b"." + last)
    # Joined and split again, which is several times as fast as a loop over the words.
    return (tag + (b"\n" + tag).join(words)).split(b"\n")


@lru_cache(maxsize=256)
def _order(names: tuple[str, ...]) -> list[bytes]:
    order = [name.encode() for name in names]
    return [*order, *map(b" before ".join, zip([b"top", *order], [*order, b"end"], strict=True))]


def header_form(sent: Sent) -> list[bytes]:
    names = [b"first received"] + [b"received"] * len(sent.hops)
    names[len(sent.hops) :] = map(str.encode, sent.values)
    values = [hop.sender[:100] for hop in sent.hops] + [each[:100] for each in sent.values.values()]
    forms = form_of(b"~" + b"\n~".join(values)).split(b"\n")
    return [
        b"%d hops" % len(sent.hops),
        *_order(tuple(sent.order)),
        *[name + b" like " + form[1:41] for name, form in zip(names, forms, strict=False)],
        b"message-id of %d bytes" % sent.values.get("message-id", b"").find(b"@"),
    ]
