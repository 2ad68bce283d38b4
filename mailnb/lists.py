"""Allow and block lists, and the GTUBE test string: what decides in place of the model.

Never raises, whatever the message. Where its sender is in any doubt, it is not allowed.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from mailnb.addresses import plain_domain
from mailnb.mail.author import read_author
from mailnb.mail.headers import MAX_FIELD_BYTES, Fields, bare_text
from mailnb.mail.mime import Message, Part
from mailnb.settings import Override, Policy, Settings
from mailnb.settings.lists import as_table, entry_key
from mailnb.verdict import Verdict

# In two halves, so that mail which quotes this file is not flagged.
_GTUBE_HALVES = (b"XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-", b"STANDARD-ANTI-UBE-TEST-EMAIL*C.34X")
GTUBE = b"".join(_GTUBE_HALVES)
# SpamAssassin's scores for the same rules. No threshold is above 100.
GTUBE_SCORE = 1000.0
BLOCK_SCORE = 100.0
ALLOW_SCORE = -100.0

MAX_RESULTS_FIELDS = 20

_RECEIVED_BY = re.compile(rb"(?:^|\s)by\s([\w.-]+)")
_QUOTED_HOST = re.compile(rb'^"([\w.-]+)"')
_AROUND_EQUALS = re.compile(r" ?= ?")


def ruling(message: Message, policy: Policy, settings: Settings) -> Verdict | None:
    """The user's lists come first, then the domain's, then the site's."""
    if any(_holds_gtube(part) for part in message.parts):
        return Verdict(GTUBE_SCORE, 1.0, policy.threshold, rule="GTUBE")
    levels = [level for level in policy.levels if level.allow or level.block]
    if not levels:
        return None
    author = read_author(message.fields)
    delimiters = settings.recipient_delimiter
    keys = [key for sender in author.addresses for key in _keys(sender, delimiters)]
    for level in levels:
        allowed, blocked = _index(level)
        for key in keys:
            if (
                key in allowed
                and author.unmistakable
                and (not allowed[key] or _proven(author.domain, message.fields, settings))
            ):
                return Verdict(ALLOW_SCORE, 0.0, policy.threshold, rule=f"allow {key}")
            if key in blocked:
                return Verdict(BLOCK_SCORE, 1.0, policy.threshold, rule=f"block {key}")
    return None


def _holds_gtube(part: Part) -> bool:
    if not part.kind.startswith("text/"):
        return False
    # A soft line break cuts the string once at most, so only base64 can hide both halves.
    if part.encoding != "base64" and not any(half in part.body for half in _GTUBE_HALVES):
        return False
    return GTUBE in part.body or GTUBE in part.content()


@lru_cache(maxsize=4096)
def _index(level: Override) -> tuple[dict[str, bool], frozenset[str]]:
    """What is allowed, with whether it needs proof, and what is blocked."""
    allowed: dict[str, bool] = {}
    for entry in map(as_table, level.allow):
        key = entry_key(entry.sender)
        allowed[key] = entry.verify and allowed.get(key, True)
    return allowed, frozenset(map(entry_key, level.block))


def _keys(sender: str, delimiters: str) -> Iterator[str]:
    """The entries that would match, the most particular first."""
    yield sender
    local, _, domain = sender.rpartition("@")
    for delimiter in delimiters:
        local = local.partition(delimiter)[0]
    yield f"{local}@{domain}"
    while domain:
        yield domain
        domain = domain.partition(".")[2]


def _proven(domain: str, fields: Fields, settings: Settings) -> bool:
    """A DMARC pass or an aligned DKIM pass, by a trusted host that found no DMARC failure."""
    proven = False
    trusted = {name.strip().lower() for name in settings.trusted_authserv_ids}
    for outcome, *pairs in _trusted_results(fields, trusted):
        # Of two values the first counts: a later one may be part of the sender's selector.
        properties = dict(pair.partition("=")[::2] for pair in reversed(pairs))
        if outcome == "dmarc=fail":
            return False
        if outcome == "dmarc=pass":
            proven |= _aligned(properties.get("header.from", domain), domain)
        elif outcome == "dkim=pass":
            proven |= _aligned(properties.get("header.d") or properties.get("header.i", ""), domain)
    return proven


def _trusted_results(fields: Fields, trusted: set[str]) -> Iterator[list[str]]:
    """Each result as its words, such as ["dkim=pass", "header.d=example.org"] (RFC 8601 §2.2).

    A sender can write the trusted host's name too, but only below the host's own field and below
    every Received line added here. So past the first Received, only the topmost field counts.
    """
    found = False
    for value, below_received in islice(_results_fields(fields, trusted), MAX_RESULTS_FIELDS):
        if found and below_received:
            return
        text, sound = bare_text(_QUOTED_HOST.sub(rb"\1", value[: MAX_FIELD_BYTES + 3]))
        if not sound:
            return
        host, *results = text.split(";")
        if trusted.intersection(host.split()[:1]):
            found = True
            for result in filter(str.strip, results):
                yield _AROUND_EQUALS.sub("=", " ".join(result.split())).split()


def _results_fields(fields: Fields, trusted: set[str]) -> Iterator[tuple[bytes, bool]]:
    """Down to the hop before the trusted host, each with whether a Received lies above it."""
    received = reached = False
    for name, value in fields:
        if name == "authentication-results":
            yield value, received
        elif name == "received":
            by = _RECEIVED_BY.search(value, 0, MAX_FIELD_BYTES)
            host = by[1].decode().lower() if by else ""
            if reached and host not in trusted and host != "localhost":
                return
            received, reached = True, reached or host in trusted


def _aligned(signer: str, domain: str) -> bool:
    signer = plain_domain(signer.rpartition("@")[2])
    shorter, longer = sorted((signer, domain), key=len)
    return "." in shorter and f".{longer}".endswith(f".{shorter}")
