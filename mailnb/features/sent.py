"""The header as the sender and the relays wrote it, without what delivery and filters add."""

import re

from msgspec import Struct

from mailnb.addresses import plain_address
from mailnb.mail.dates import timestamp
from mailnb.mail.headers import Fields
from mailnb.mail.sender.route import MAX_OWN_HOPS, is_internal, unfolded

MAX_HOPS = 4
MAX_HOPS_WITH_INTERNAL = 7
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

_PARTICULARS = re.compile(rb" (?:for|id) [^ ]+")
_GREETING = re.compile(rb"[( ]helo[ =]([^ )]+)")
_BRACKETED_NAME = re.compile(rb"\((?:[^ @(]*+@)?([\w.-]++) \[")


class Hop(Struct):
    """A Received field: `from SENDER by RECEIVER; DATE`."""

    sender: bytes
    receiver: bytes
    recipient: bytes
    # What the client called itself, and what the receiver's reverse DNS did, if anything.
    greeting: str
    reverse_name: str
    time: int | None
    # Within one site, such as to and from a content filter. The first hop never is.
    internal: bool


class Sent(Struct):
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
            value = unfolded(value)
            internal = skipped < MAX_OWN_HOPS and is_internal(value)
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


def _hop(value: bytes, internal: bool) -> Hop:
    route, semicolon, date = value.rpartition(b";")
    if not semicolon:
        route, date = value, b""
    recipient = route.partition(b" for <")[2].partition(b">")[0]
    sender, _, receiver = _PARTICULARS.sub(b"", b" " + route).partition(b" by ")
    sender = sender[1:]
    return Hop(sender, receiver, recipient, *_client(sender, receiver), timestamp(date), internal)


def _client(sender: bytes, receiver: bytes) -> tuple[str, str]:
    """Most servers write `GREETING (NAME [ADDRESS])`. Exim and qmail put the name first."""
    sender = sender.lower()
    greeting = name = sender.partition(b" ")[2].partition(b" ")[0]
    if said := _GREETING.search(sender):
        greeting = said[1]
    elif b"(Exim " not in receiver:
        name = found[1] if (found := _BRACKETED_NAME.search(sender)) else b""
    name = name.rstrip(b".")
    is_a_host = b"." in name and name[-1:].isalpha()  # and not `unknown`, or an address
    return greeting.decode("latin-1"), name.decode("latin-1") if is_a_host else ""
