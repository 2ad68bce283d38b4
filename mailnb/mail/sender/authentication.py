"""What is proven about a message's sender. The model, the rules and learning all ask here.

Never raises, and asks nothing: it reads what mailnb or a trusted host wrote in the header.
"""

from enum import Enum
from operator import itemgetter
from typing import NamedTuple

from mailnb.addresses import plain_domain, registered_domain
from mailnb.mail.author import Author
from mailnb.mail.headers import Fields, first
from mailnb.mail.mime import Message
from mailnb.mail.sender import route
from mailnb.mail.sender.results import (
    FIELD,
    Result,
    dmarc_failures,
    own_results,
    trusted_results,
)
from mailnb.mail.sender.trust import Trust, relay_hash

# The method under which mailnb reports that a DNS list names the client or a link.
DNS_LIST = "x-dnsbl"
# The property of a DMARC failure that says what the domain wants done with such mail.
DMARC_POLICY = "policy.dmarc"

_RELAY_FIELDS = frozenset({"list-post", "x-forwarded-to", "x-forwarded-for", "resent-from"})


class Proof(Enum):
    """Each value completes "because …"."""

    PROVEN = "DKIM or DMARC proved who sent it"
    FAILED = "it failed DMARC, so its sender may be forged"
    RELAYED = "it fails DMARC, and came through a list or a forwarder that is new to you"
    AMBIGUOUS = "its From header does not name one sender plainly"
    NO_MEANS = "nothing proves who sent it: this site does not verify senders"
    NONE = "no DKIM or DMARC pass was found for its sender"


class Authentication(NamedTuple):
    proof: Proof
    # From is not plain, or some host saw it fail DMARC.
    may_be_forged: bool
    # The domains whose signatures count. None where they could not be checked, and so all do.
    signers: frozenset[str] | None = None
    # It failed DMARC: "" if it came directly, or the proven domain of the list or forwarder.
    failed_via: str | None = None
    # The site's own server took it from someone who had logged in.
    logged_in: bool = False
    # Each DNS list that names it, with what it names: "client" or "link".
    listings: frozenset[tuple[str, str]] = frozenset()
    # The proven domain of the list or forwarder that passed it on, or "".
    relay: str = ""


def authenticate(message: Message, trust: Trust) -> Authentication:
    fields, author = message.fields, message.author
    reported = FIELD in map(itemgetter(0), fields)
    own = own_results(fields) if reported and trust.own else []
    logged_in = any(result[:2] == ("auth", "pass") for result in own) or (
        trust.own_server and route.is_from_a_login(fields)
    )
    results = own + list(trusted_results(fields, trust)) if reported and trust.can_prove else own
    proof = (
        _proof(results, author) if trust.can_prove or not author.unmistakable else Proof.NO_MEANS
    )
    if logged_in:  # a server signs such mail and checks nothing, and the client's address fails SPF
        proof = Proof.NONE if proof is Proof.FAILED else proof
        return Authentication(proof, not author.unmistakable, logged_in=True)
    listings = frozenset(
        (r.properties.get("policy.zone", ""), r.properties.get("policy.listed", ""))
        for r in own
        if r[:2] == (DNS_LIST, "fail")
    )
    failures = [result for result in results if result.fails_dmarc]
    relay = _relay(results, fields, author, trust) if trust.can_prove else ""
    if not relay or proof in (Proof.PROVEN, Proof.AMBIGUOUS):
        dmarc_failed = reported and proof is not Proof.PROVEN and dmarc_failures(fields) > 0
        forged, signers = dmarc_failed or not author.unmistakable, _signers(results, bool(failures))
        return Authentication(
            proof, forged, signers, "" if failures else None, False, listings, relay
        )
    # The relay may have broken what was good, so the message is read as if nothing were checked.
    dmarc_failed = dmarc_failures(fields) > len(failures)
    known = Authentication(Proof.NONE, dmarc_failed, listings=listings, relay=relay)
    # But anyone can pose as a relay, and a domain that asks for it is protected from a new one.
    enforced = any(each.properties.get(DMARC_POLICY) != "none" for each in failures)
    if enforced and relay_hash(relay) not in trust.relays:
        return known._replace(proof=Proof.RELAYED, failed_via=relay)
    return known


def credited(address: str, failed_via: str | None) -> str:
    """Under whose name mail is remembered. What fails DMARC is not that address's own."""
    return f"{address} via {failed_via}" if address and failed_via is not None else address


def aligned(domain: str, other: str) -> bool:
    """RFC 7489 §3.1, relaxed: both belong to one organisation."""
    return "." in domain and registered_domain(domain) == registered_domain(other)


def _proof(results: list[Result], author: Author) -> Proof:
    if not author.unmistakable:
        return Proof.AMBIGUOUS
    if any(result.fails_dmarc for result in results):
        return Proof.FAILED
    for result in results:
        if result.outcome == "pass" and result.method in ("dkim", "dmarc"):
            unnamed = author.domain if result.method == "dmarc" else ""
            if aligned(_domain(result) or unnamed, author.domain):
                return Proof.PROVEN
    return Proof.NONE


def _signers(results: list[Result], failed: bool) -> frozenset[str] | None:
    """A signature whose key DNS did not give in time is taken as it would be with no resolver."""
    checks = [result for result in results if result.method == "dkim"]
    counted = frozenset(_domain(c) for c in checks if c.outcome in ("pass", "temperror"))
    return counted if failed or (checks and "" not in counted) else None


def _relay(results: list[Result], fields: Fields, author: Author, trust: Trust) -> str:
    """The domain of the list or forwarder that passed it on, if that is proven."""
    rewritten = b"srs" in first(fields, "return-path")[:320].lower().partition(b"=")[0]
    client = route.client_domain(fields) if trust.own_server else ""
    if rewritten or not _RELAY_FIELDS.isdisjoint(name for name, _ in fields):
        passed = [_domain(r) for m in ("spf", "dkim") for r in results if r[:2] == (m, "pass")]
    elif client and route.was_forwarded_by(client, fields):
        passed = []  # a plain forwarder keeps the envelope sender, so SPF says nothing of it
    else:
        return ""
    others = (each for each in (*passed, client) if each and not aligned(each, author.domain))
    return next(map(registered_domain, others), "")


def _domain(result: Result) -> str:
    """The one that this result is about, or ""."""
    names = {"dkim": ("header.d", "header.i"), "spf": ("smtp.mailfrom",), "dmarc": ("header.from",)}
    values = filter(None, map(result.properties.get, names.get(result.method, ())))
    return plain_domain(next(values, "").rpartition("@")[2])
