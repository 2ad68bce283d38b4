"""Runs every check on one message, and writes the value of mailnb's Authentication-Results."""

from mailnb.addresses import plain_domain
from mailnb.mail.content import read_content
from mailnb.mail.headers import first
from mailnb.mail.mime import Message
from mailnb.mail.sender import route
from mailnb.mail.sender.authentication import DMARC_POLICY, DNS_LIST
from mailnb.mail.sender.results import trusted_results
from mailnb.mail.sender.trust import OWN_NAME, trust_at_delivery
from mailnb.settings import Settings
from mailnb.verification import dns_lists
from mailnb.verification.answers import Cache, Gathered, Lookup, Unanswered
from mailnb.verification.dkim_check import DOMAIN, Signatures
from mailnb.verification.dmarc_check import DmarcPolicy
from mailnb.verification.spf_check import check_spf

# A list is asked about the links in this much of the text, which is more than the model reads.
LINKS_WITHIN_CHARS = 6000
# More would add nothing to the score, and the field must fit in one line of 998 bytes.
MAX_LISTINGS = 2
MAX_ADDRESS_CHARS = 320

_PROPERTIES = {"dkim": "header.d", "spf": "smtp.mailfrom", "dmarc": "header.from"}


class Verifier:
    """For one process. It keeps the answers that it is given, and so seldom needs a second run."""

    def __init__(self, settings: Settings) -> None:
        self._zones = settings.dns_lists
        self._trust = trust_at_delivery(settings)
        self._cache = Cache()

    def report(
        self, raw: bytes, message: Message, sender: str | None, gathered: Gathered, *, whole: bool
    ) -> str | Unanswered:
        """It is empty where there is nothing to add to what a trusted host has reported.

        `sender` is MAIL FROM, if it is known. `raw` is not `whole` if the message goes on after it.
        """
        if route.is_from_a_login(message.fields):
            return f"{OWN_NAME}; auth=pass"
        lookup = Lookup(self._cache, gathered)
        client = route.outside_client(message.fields, self._trust.hosts)
        reports = trusted_results(message.fields, self._trust) if self._trust.hosts else ()
        clauses = []
        if not any(result.method in ("dkim", "dmarc") for result in reports):
            clauses = _sender_clauses(raw, message, sender, client, lookup, whole=whole)
        if self._zones and client:
            # Reading the links is costly, so the runs that only follow SPF's includes skip it.
            skipped = bool(gathered.answers and lookup.open)
            found = dns_lists.listings(
                self._zones,
                client.address,
                lambda: [] if skipped else read_content(message, LINKS_WITHIN_CHARS).links,
                lookup,
            )
            for zone, what in list(found)[:MAX_LISTINGS]:
                clauses.append(f"{DNS_LIST}=fail policy.zone={zone} policy.listed={what}")
        if lookup.open:
            return Unanswered(list(lookup.open))
        return "; ".join([OWN_NAME, *clauses]) if clauses else ""


def _sender_clauses(
    raw: bytes,
    message: Message,
    sender: str | None,
    client: route.Client | None,
    lookup: Lookup,
    *,
    whole: bool,
) -> list[str]:
    author = message.author
    signatures = Signatures(raw, message, lookup, whole=whole)
    policy = DmarcPolicy(author.domain, lookup) if author.unmistakable else None
    spf = _spf(_envelope_sender(message, sender), client, lookup)
    if lookup.open:
        return []
    if lookup.all_failed:  # the message is then judged as it would be with no resolver
        return [f"{method}=temperror" for method in _PROPERTIES]
    checks = [("dkim", *signed) for signed in signatures.verify()] + ([spf] if spf else [])
    outcome = policy.outcome(checks) if policy else "permerror"
    # DMARC fails only if SPF does too, and so nothing can be said where that was not checked.
    if spf or outcome != "fail":
        checks.append(("dmarc", outcome, author.domain))
    clauses = [
        f"{method}={outcome}" + f" {_PROPERTIES[method]}={domain}" * bool(DOMAIN.fullmatch(domain))
        for method, outcome, domain in checks
    ]
    if spf and outcome == "fail" and policy and policy.asks_for_nothing:
        clauses[-1] += f" {DMARC_POLICY}=none"
    return clauses


def _spf(
    sender: str | None, client: route.Client | None, lookup: Lookup
) -> tuple[str, str, str] | None:
    """None where the client is unknown. If a sender could have made it up, it can only fail."""
    if sender is None or client is None:
        return None
    local, at, host = sender[-MAX_ADDRESS_CHARS:].rpartition("@")
    domain = plain_domain(host if at else client.greeting)
    outcome = check_spf(client.address, f"{local}@{domain}" if at else "", client.greeting, lookup)
    return ("spf", outcome, domain) if client.certain or outcome != "pass" else None


def _envelope_sender(message: Message, sender: str | None) -> str | None:
    if sender is None and (path := first(message.fields, "return-path")):
        return path.decode(errors="replace").strip().strip("<>")
    return sender
