"""The header as the sender and the relays wrote it, without what delivery and filters add."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from mailnb.addresses import plain_address, registered_domain
from mailnb.mail.headers import Fields

MAX_HOPS = 6
MAX_HOPS_WITH_INTERNAL = 10
# Postfix takes 50 hops for a loop.
MAX_OWN_HOPS = 50
MAX_RECEIVED_BYTES = 2000
MAX_VALUE_BYTES = 600

# A list of what to read, since there is no end to the names that filters and clients invent.
READ = frozenset(
    """
    from to cc reply-to sender subject date message-id in-reply-to references organization
    mime-version content-type content-transfer-encoding content-disposition content-language
    content-class accept-language x-accept-language x-mailer user-agent x-mimeole thread-index
    x-priority x-msmail-priority importance precedence auto-submitted errors-to x-loop
    list-id list-post list-unsubscribe list-unsubscribe-post mailing-list feedback-id
    x-sender x-originating-ip x-authentication-warning
    dkim-signature domainkey-signature authentication-results received-spf
    """.split()  # noqa: SIM905
)

# Written by the receiving site, above or below its Received as the software and the moment have it.
_UNORDERED = ("authentication-results", "received-spf")

_IPV4 = re.compile(rb"[^\w.-](\d{1,3}\.\d{1,3})\.\d{1,3}\.\d{1,3}(?![\w.-])")
_PRIVATE_IPV4 = re.compile(
    rb"(?:10|127)\.|(?:192\.168|169\.254|172\.(?:1[6-9]|2\d|3[01])"
    rb"|100\.(?:6[4-9]|[7-9]\d|1[01]\d|12[0-7]))$"
)
# Those left out are Microsoft 365's mailbox servers, which hand each message on several times.
_PUBLIC_IPV6 = re.compile(rb"(?:[\[( ]|ipv6:)(?!2603:10[9a-d]6:)[23][0-9a-f]{3}:[0-9a-f]{0,4}:")
_INSIDE = re.compile(rb"^from localhost\b|[\[(](?:ipv6:)?(?:::1|f[c-e][0-9a-f]{2}:|2603:)")
_PROTOCOL = re.compile(rb" with (?:microsoft )?\w*?(smtp|lmtp|imap|pop3|local|mapi)")
# The name that the receiver found for the client's address, as against the one it greeted with.
_VERIFIED_NAME = re.compile(rb"from [^(]*\(([\w.-]+) \[[^\]]+\]\)")
_RECEIVER = re.compile(rb" by ([\w.-]+)")
_PARTICULARS = re.compile(rb" (?:for|id) [^ ]+")


class Hop(NamedTuple):
    """A Received field: `from SENDER by RECEIVER; DATE`."""

    sender: bytes
    receiver: bytes
    recipient: bytes
    date: bytes
    # Within one site, such as to and from a content filter. The first hop never is.
    internal: bool


@dataclass(slots=True)
class Sent:
    # The first of each name, unfolded.
    values: dict[str, bytes]
    # The latest first, from the one by which the message reached this site.
    hops: list[Hop]
    order: list[str]
    # The address in the topmost Return-Path, which is MAIL FROM: "" in a bounce, None if not known.
    return_path: str | None = None


def as_sent(fields: Fields) -> Sent:
    sent = Sent({}, [], [])
    values, hops, order = sent.values, sent.hops, sent.order
    between_sites = skipped = 0
    for name, value in fields:
        if name == "received":
            if between_sites == MAX_HOPS or len(hops) == MAX_HOPS_WITH_INTERNAL:
                continue
            whole = len(value) <= MAX_RECEIVED_BYTES and skipped < MAX_OWN_HOPS
            value = b" ".join(value[:MAX_RECEIVED_BYTES].split())
            internal = whole and _is_internal(value.lower())
            if internal and not hops:
                skipped += 1
            else:
                between_sites += not internal
                hops.append(_hop(value[:MAX_VALUE_BYTES], internal))
                order.append(name)
        elif name in READ:
            if name not in values:
                values[name] = b" ".join(value[:MAX_VALUE_BYTES].split())
                if name not in _UNORDERED:
                    order.append(name)
        elif name == "return-path" and sent.return_path is None:
            path = value[:MAX_VALUE_BYTES].rpartition(b"<")[2].partition(b">")[0]
            sent.return_path = plain_address(path.decode(errors="replace"))
    return sent


def _is_internal(received: bytes) -> bool:
    """Judged by this field alone, since a sender writes all that lies below it.

    Even here the client chooses its greeting and the addresses. So each test asks that nothing
    speaks against it: added words can make a hop look foreign, but never internal.
    """
    if not received.startswith(b"from "):
        return True
    protocols = _PROTOCOL.findall(received)
    if protocols and b"smtp" not in protocols:
        return True
    client = received.rpartition(b" by ")[0] or received
    networks = _IPV4.findall(client)
    if all(map(_PRIVATE_IPV4.match, networks)) and not _PUBLIC_IPV6.search(client):
        return bool(networks or _INSIDE.search(client))
    if not (verified := _VERIFIED_NAME.match(client)):
        return False
    hosts = [verified[1], *_RECEIVER.findall(received)]
    return 1 < len(hosts) < 5 and len({registered_domain(host.decode()) for host in hosts}) == 1


def _hop(value: bytes, internal: bool) -> Hop:
    route, _, date = value.rpartition(b";") if b";" in value else (value, b"", b"")
    recipient = route.partition(b" for <")[2].partition(b">")[0]
    sender, _, receiver = _PARTICULARS.sub(b"", b" " + route).partition(b" by ")
    return Hop(sender[1:], receiver, recipient, date, internal)
