"""Where a message began, by its Received fields. Never raises.

A sender can add such fields but not take away the receiving server's, so every one must agree.
"""

import re
from itertools import pairwise

from mailnb.mail.headers import Fields, bare_text

MAX_HOPS = 50
MAX_HOP_BYTES = 2000

# RFC 3848: after a login, the name ends in A.
_WITHOUT_LOGIN = re.compile(r"(?:e|utf8)?smtps?")
_ON_THIS_HOST = re.compile(r"(?:utf8)?lmtps?a?|local")
_ADDRESS = re.compile(rb"\[(?:IPv6:)?([0-9a-fA-F.:]{2,45})\]")


def began_here(fields: Fields) -> bool:
    """The receiving server wrote it itself: no client handed it over."""
    hops = [_protocols(value) for value in _hops(fields)]
    return bool(hops) and all(_ON_THIS_HOST.fullmatch(name) for hop in hops for name in hop)


def came_from_outside(fields: Fields) -> bool:
    """Another host handed it over without logging in."""
    return any(
        any(map(_WITHOUT_LOGIN.fullmatch, _protocols(value))) and not _is_loopback(value)
        for value in _hops(fields)
    )


def _hops(fields: Fields) -> list[bytes]:
    """What lies past a limit is an empty field, which says nothing and so is doubted."""
    hops = [value for name, value in fields if name == "received"][: MAX_HOPS + 1]
    return [v if n < MAX_HOPS and len(v) <= MAX_HOP_BYTES else b"" for n, v in enumerate(hops)]


def _protocols(received: bytes) -> list[str]:
    """How a client handed the message over. In any doubt, that is by plain SMTP."""
    text, sound = bare_text(received)
    words = text.replace(";", " ").split()
    if sound and words[:1] == ["by"]:
        return []
    named = [word for before, word in pairwise(words) if before == "with"]
    return named if sound and named else ["smtp"]


def _is_loopback(received: bytes) -> bool:
    # A client may greet with any address, but the server writes the real one too.
    addresses = _ADDRESS.findall(received)
    return bool(addresses) and all(a == b"::1" or a.startswith(b"127.") for a in addresses)
