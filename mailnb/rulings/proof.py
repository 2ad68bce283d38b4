"""What a trusted host's Authentication-Results (RFC 8601) say of the From domain. Never raises.

A sender can write the trusted host's name too, but only below the host's own fields.
"""

import re
from collections.abc import Collection, Iterator
from enum import Enum
from itertools import islice
from typing import NamedTuple

from mailnb.addresses import plain_domain
from mailnb.mail.author import Author
from mailnb.mail.headers import MAX_FIELD_BYTES, Fields, bare_text

MAX_RESULTS_FIELDS = 20

_RECEIVED_BY = re.compile(rb"(?:^|\s)by\s([\w.-]+)")
_QUOTED_HOST = re.compile(rb'^"([\w./-]+)"')
_AROUND_EQUALS = re.compile(r" ?= ?")
# What the same milters put between their results.
_BETWEEN_RESULTS = ("dkim-filter", "dmarc-filter", "arc-", "received-spf")


class Proof(Enum):
    """Each value completes "because …"."""

    PROVEN = "a trusted host proved who sent it"
    FAILED = "it failed DMARC, so its sender may be forged"
    AMBIGUOUS = "its From header does not name one sender plainly"
    NO_HOST = "nothing proves who sent it: the settings name no `trusted_authserv_ids`"
    NONE = "no trusted host found a DKIM or DMARC pass for its sender"


class _Result(NamedTuple):
    method: str
    outcome: str
    properties: dict[str, str]


def proof_of(author: Author, fields: Fields, trusted_ids: Collection[str]) -> Proof:
    """A DMARC pass or an aligned DKIM pass, by a trusted host that found no DMARC failure."""
    if not author.unmistakable:
        return Proof.AMBIGUOUS
    if not trusted_ids:
        return Proof.NO_HOST
    proof = Proof.NONE
    trusted = {name.strip().lower() for name in trusted_ids}
    for method, outcome, properties in _trusted_results(fields, trusted):
        if (method, outcome) == ("dmarc", "fail"):
            return Proof.FAILED
        vouched_for = {
            "dmarc": properties.get("header.from", author.domain),
            "dkim": properties.get("header.d") or properties.get("header.i", ""),
        }
        if outcome == "pass" and _aligned(vouched_for.get(method, ""), author.domain):
            proof = Proof.PROVEN
    return proof


def _trusted_results(fields: Fields, trusted: set[str]) -> Iterator[_Result]:
    """Those above the first Received, where no sender can write; or else the topmost field's.

    Upstream OpenDKIM and OpenDMARC each put a field just below that Received, DMARC's on top. So
    a topmost field with no word on DKIM may be followed at once by one that has it. Whatever
    follows may be the sender's, and is believed only where it speaks against them.
    """
    found = adjacent = awaits_dkim = False
    for name, value, below_received in islice(_own_fields(fields, trusted), MAX_RESULTS_FIELDS):
        if name != "authentication-results":
            adjacent = False
            continue
        text, sound = bare_text(_QUOTED_HOST.sub(rb"\1", value[: MAX_FIELD_BYTES + 3]))
        follows = found and below_received
        if not sound or (follows and not adjacent):
            return
        host, *clauses = text.split(";")
        # With AuthservIDWithJobID, the name is followed by a slash and the queue id.
        if not any({word, word.partition("/")[0]} & trusted for word in host.split()[:1]):
            continue
        results = [_result(clause) for clause in clauses if clause.strip()]
        methods = {result.method for result in results}
        for result in results:
            if not follows or result.outcome == "fail" or (awaits_dkim and result.method == "dkim"):
                yield result
        awaits_dkim = (awaits_dkim if follows else "dmarc" in methods) and "dkim" not in methods
        found, adjacent = True, below_received


def _own_fields(fields: Fields, trusted: set[str]) -> Iterator[tuple[str, bytes, bool]]:
    """Each field of results and the one after it, and whether a Received lies above them.

    They end at the hop before the trusted host.
    """
    received = reached = after_results = False
    for name, value in fields:
        if name == "received":
            by = _RECEIVED_BY.search(value, 0, MAX_FIELD_BYTES)
            host = by[1].decode().lower() if by else ""
            if reached and host not in trusted and host != "localhost":
                return
            received, reached = True, reached or host in trusted
        elif name.startswith(_BETWEEN_RESULTS):
            continue
        if after_results or name == "authentication-results":
            yield name, value, received
        after_results = name == "authentication-results"


def _result(clause: str) -> _Result:
    """From `dkim=pass header.d=example.org` (RFC 8601 §2.2)."""
    first, *pairs = _AROUND_EQUALS.sub("=", " ".join(clause.split())).split()
    method, _, outcome = first.partition("=")
    # Of two values the first counts: a later one may be part of the sender's selector.
    return _Result(method, outcome, dict(pair.partition("=")[::2] for pair in reversed(pairs)))


def _aligned(signer: str, domain: str) -> bool:
    signer = plain_domain(signer.rpartition("@")[2])
    shorter, longer = sorted((signer, domain), key=len)
    return "." in shorter and f".{longer}".endswith(f".{shorter}")
