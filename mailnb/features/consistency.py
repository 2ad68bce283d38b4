"""Whether the parts of a message agree with each other. These carry over to unknown senders."""

import re
from functools import lru_cache

from mailnb.addresses import registered_domain
from mailnb.features.senders import Senders
from mailnb.features.sent import Sent
from mailnb.features.words import as_tokens
from mailnb.mail.content import Content
from mailnb.mail.dates import timestamp

_HOST = re.compile(r"(?<![a-z0-9.-])(?:[a-z0-9-]++\.)++[a-z]{2,}+")


def consistency_tokens(sent: Sent, senders: Senders, content: Content) -> list[bytes]:
    values, author = sent.values, senders.domain
    facts = [
        f"{name} at the author's domain: {author in _domains(values[name].rpartition(b'@')[2])}"
        if name in values
        else f"no {name}"
        for name in ("message-id", "reply-to", "to", "sender", "list-unsubscribe", "list-id")
    ]
    if signature := values.get("dkim-signature"):
        facts.append(f"signed by the author's domain: {author in _domains(signature)}")

    hops = [hop for hop in sent.hops if hop.sender and b"127.0.0.1" not in hop.sender]
    named = [_domains(hop.sender) for hop in hops]
    route = set().union(*named)
    minted = _domains(values.get("message-id", b"").rpartition(b"@")[2])
    on_route, id_on_route = author in route, minted[0] in route if minted else None
    facts.append(f"author on the route: {on_route}")
    facts.append(f"author, message-id on the route: {on_route}, {id_on_route}")
    ends = named if len(named) < 2 else (named[0], named[-1])
    for place, domains in zip(("last", "first"), ends, strict=False):
        agreement = f"names {len(domains)} hosts in {len(set(domains))} domains"
        facts += (f"a hop {agreement}", f"{place} hop {agreement}, author's: {author in domains}")
    for hop, later in zip(hops[1:], named, strict=False):
        receiver = _domains(hop.receiver.partition(b" ")[0])
        facts.append(f"hops join up: {bool(receiver) and receiver[0] in later}")

    recipients = (values.get("to", b"") + values.get("cc", b"")).lower()
    facts.append(f"recipients: {_roughly(recipients.count(b'@'))}")
    if meant := [hop.recipient.lower() for hop in hops if hop.recipient]:
        facts.append(f"recipient is named: {any(address in recipients for address in meant)}")
    facts.append(_delay(timestamp(values.get("date", b"")), hops[0].time if hops else None))
    is_reply = "in-reply-to" in values or "references" in values
    facts.append(f"Re:, reply: {values.get('subject', b'')[:3].lower() == b're:'}, {is_reply}")

    linked, text = senders.link_domains, content.text
    links = min(len(content.links), 20) + min(len(content.images), 10)
    quoted = text.count("\n>")
    facts += (
        f"links: {_roughly(links)}, to the author: {author in linked}",
        f"linked domains: {_roughly(len(linked))}",
        f"links, to the author, on route: {bool(linked)}, {author in linked}, {on_route}",
        f"characters: {_roughly(len(text))}",
        f"quoted lines: {_roughly(quoted)}",
        f"exclamation marks: {_roughly(text.count('!'))}",
    )
    return as_tokens(facts)


@lru_cache(maxsize=1024)
def _domains(text: bytes) -> list[str]:
    return list(map(registered_domain, _HOST.findall(text.lower().decode("latin-1"))))


def _delay(written: int | None, arrived: int | None) -> str:
    if written is None or arrived is None:
        return f"date, arrival readable: {written is not None}, {arrived is not None}"
    direction = "after" if written > arrived + 600 else "before"
    return (
        f"dated {direction} arrival by tens of minutes: {_roughly(abs(written - arrived) // 600)}"
    )


def _roughly(number: int) -> str:
    return f"under {1 << number.bit_length()}"
