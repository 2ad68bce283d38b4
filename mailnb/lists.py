"""Which allow and block entries match a sender, and the GTUBE test string. Never raises."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from mailnb.addresses import without_detail
from mailnb.mail.mime import Message, Part
from mailnb.settings import Override
from mailnb.settings.lists import MAX_LABELS, as_table, entry_key
from mailnb.settings.root import Scope

# In two halves, so that mail which quotes this file is not flagged.
_GTUBE_HALVES = (b"XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-", b"STANDARD-ANTI-UBE-TEST-EMAIL*C.34X")
GTUBE = b"".join(_GTUBE_HALVES)

Kind = Literal["allow", "block"]
SCOPES: tuple[Scope, ...] = ("user", "domain", "site")


class Entry(NamedTuple):
    kind: Kind
    # An address or a domain, as `entry_key` spells it.
    sender: str
    # An allow entry counts only with proof of who sent the message.
    verify: bool
    scope: Scope
    # In the database, as against the settings file.
    stored: bool


def keys_for(addresses: Iterable[str]) -> list[str]:
    """The entries that would match, the most particular first."""
    keys = []
    for address in addresses:
        keys += [address, without_detail(address)]
        # No entry is more particular than this, and a sender can make up any number of labels.
        labels = address.rpartition("@")[2].split(".")[-MAX_LABELS:]
        keys += [".".join(labels[start:]) for start in range(len(labels))]
    return list(dict.fromkeys(keys))


def are_configured(levels: dict[Scope, Override]) -> bool:
    return any(level.allow or level.block for level in levels.values())


def matching(
    keys: Sequence[str], stored: Iterable[Entry], levels: dict[Scope, Override]
) -> list[Entry]:
    """The weightiest first: by scope, then the most particular, stored, and allow before block."""
    found = list(stored)
    for scope, level in levels.items():
        if level.allow or level.block:
            index = _index(scope, level)
            found += [entry for key in keys for entry in index.get(key, ())]
    return sorted(found, key=lambda entry: (SCOPES.index(entry.scope), keys.index(entry.sender)))


def configured(scope: Scope, level: Override) -> Iterator[Entry]:
    for allowed in map(as_table, level.allow):
        yield Entry("allow", entry_key(allowed.sender), allowed.verify, scope, False)
    for blocked in level.block:
        yield Entry("block", entry_key(blocked), False, scope, False)


def holds_gtube(message: Message) -> bool:
    return any(map(_holds_gtube, message.parts))


def _holds_gtube(part: Part) -> bool:
    if not part.kind.startswith("text/"):
        return False
    # A soft line break cuts the string once at most, so only base64 can hide both halves.
    start, end = _GTUBE_HALVES
    if part.encoding != "base64" and start not in part.body and end not in part.body:
        return False
    return GTUBE in part.body or GTUBE in part.content()


@lru_cache(maxsize=4096)
def _index(scope: Scope, level: Override) -> dict[str, tuple[Entry, ...]]:
    index: dict[str, tuple[Entry, ...]] = {}
    for entry in dict.fromkeys(configured(scope, level)):
        index[entry.sender] = (*index.get(entry.sender, ()), entry)
    return index
