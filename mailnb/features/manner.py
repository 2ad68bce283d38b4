"""The manner in which a message was written and sent. It carries over to unknown senders."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

from mailnb.addresses import registered_domain
from mailnb.features.senders import Senders, is_free_mail
from mailnb.features.sent import Sent
from mailnb.features.words import as_tokens, form_of, utf8
from mailnb.mail.content import Content

HOPS = 2
# Clocks that are set honestly differ by less.
CLOCK_SLACK_SECONDS = 300

_WORD = re.compile(r"[^\W\d_]{3,}")
_NUMBER = re.compile(r"\d+")


def manner_tokens(sent: Sent, senders: Senders, subject: str, content: Content) -> list[bytes]:
    facts = (
        *_route(sent),
        *_addresses(sent, senders),
        *_writing(subject, content),
    )
    return as_tokens(facts)


def _route(sent: Sent) -> Iterator[str]:
    hops = [hop for hop in sent.hops if hop.sender and not hop.internal]
    for number, hop in enumerate(hops[:HOPS]):
        yield from _client_facts(hop.greeting, hop.reverse_name, is_last=number == 0)
    times = [hop.time for hop in sent.hops if hop.time is not None]
    backwards = any(earlier > later + CLOCK_SLACK_SECONDS for later, earlier in pairwise(times))
    magnitude = (max(times) - min(times)).bit_length() // 3 if times else None
    yield f"time runs backwards, magnitude of time under way: {backwards}, {magnitude}"


@lru_cache(maxsize=1024)
def _client_facts(greeting: str, name: str, is_last: bool) -> tuple[str, ...]:
    """A mail server greets with its name. A hijacked home computer's name is its address."""
    place = "last" if is_last else "earlier"
    is_address = greeting.strip("[]").replace(".", "").isdigit()
    form = "an address" if is_address else "a host" if "." in greeting else "a word"
    if not name:
        return (f"{place} client has no name, and greets with {form}",)
    related = registered_domain(name) == registered_domain(greeting)
    return (
        f"{place} client greets with {form}, its name, its domain: {name == greeting}, {related}",
        f"numbers in the {place} client's name: {min(len(_NUMBER.findall(name)), 4)}",
    )


def _addresses(sent: Sent, senders: Senders) -> Iterator[str]:
    domain = senders.domain
    # The first hop's receiver is this site.
    receivers = [hop.receiver.partition(b" ")[0].decode("latin-1") for hop in sent.hops[1:]]
    relayed = domain in map(registered_domain, receivers)
    yield f"the author's domain sent it, relayed it: {senders.on_route}, {relayed}"

    reply_host = senders.reply_to.rpartition("@")[2]
    free = is_free_mail(domain), is_free_mail(registered_domain(reply_host))
    yield f"free mail in From, Reply-To: {free}, borne out: {senders.on_route or senders.signed}"

    local, words = senders.address.partition("@")[0], _WORD.findall(senders.name.lower())
    yield f"the name is in the address: {any(map(local.__contains__, words)) if words else None}"

    name, bracket, address = sent.values.get("to", b"").lower().partition(b"<")
    name, address = name.strip(b' "'), address.partition(b">")[0]
    if not bracket:
        yield f"To is a bare address: {b'@' in name}"
    elif not name:
        yield "To has no name"
    else:
        yield f"To's name only repeats the address: {name in (address, address.partition(b'@')[0])}"


def _writing(subject: str, content: Content) -> Iterator[str]:
    form = form_of(utf8(subject)).decode()
    yield f"subject starts like {form[:8]}"
    yield f"subject ends like {form[-3:]}"

    text, words = content.text.lower(), set(_WORD.findall(subject.lower()))
    thirds = round(3 * sum(map(text.__contains__, words)) / len(words)) if words else None
    yield f"thirds of the subject in the text: {thirds}"

    pictures = min(len(content.images).bit_length(), 3)
    length = min((len(text) // 100).bit_length(), 3)
    yield f"HTML, magnitude of pictures, of text: {bool(content.tags)}, {pictures}, {length}"
    yield f"magnitude of questions: {text.count('?').bit_length()}"
    yield f"magnitude of prices: {(text.count('$') + text.count('%')).bit_length()}"
