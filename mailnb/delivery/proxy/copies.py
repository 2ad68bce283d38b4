"""Scores a message and hands each recipient's copy to the next hop."""

import time
from collections.abc import AsyncIterator, Callable

from mailnb.delivery.decision import Result, decide
from mailnb.delivery.nexthop.hop import Transaction
from mailnb.delivery.nexthop.smtp_client import Reply
from mailnb.delivery.service import Service
from mailnb.delivery.stamp import sealed
from mailnb.delivery.wire.envelope import Envelope
from mailnb.mail.verdict_headers import Headers

ABANDONED = Reply(451, ["4.3.0 Not delivered, try again later"])

_RESULTS: dict[int, Result] = {2: "passed", 4: "deferred", 5: "refused"}


async def deliver(
    service: Service,
    transaction: Transaction,
    envelope: Envelope,
    raw: bytes,
    *,
    via: str,
    wanted: Callable[[], bool],
) -> AsyncIterator[Reply]:
    """A reply for each recipient in turn, as soon as it is known.

    Once delivery is no longer `wanted`, no further copy goes out: the client will send the whole
    message again.
    """
    started = time.monotonic()
    stamper = service.stamper
    recipients = [stamper.recipient(mailbox.address) for mailbox in envelope.recipients]
    renamed = stamper.rename(raw) if any(r.local for r in recipients) else raw
    if all(r.local for r in recipients):
        raw = renamed
    sender = envelope.sender.address
    verdicts, heading = await service.score(recipients, renamed, sender)
    queue_id = envelope.forwarded.get("IDENT", "").removeprefix("[UNAVAILABLE]")

    kinds = [
        (sealed(stamper.headers(verdict, recipient.mode), raw), recipient.local)
        for recipient, verdict in zip(recipients, verdicts, strict=True)
    ]
    # Recipients whose copies would be the same bytes share one, but not in LMTP: there each copy
    # is acknowledged before the next goes out, so that an interruption duplicates at most one.
    sharers: dict[tuple[Headers, bool], list[int]] = {}
    for index, kind in enumerate(kinds):
        sharers.setdefault(kind, []).append(index)

    replies: dict[int, Reply] = {}
    for index, (headers, local) in enumerate(kinds):
        if index not in replies:
            group = [index] if via == "lmtp" else sharers[headers, local]
            mailboxes = [envelope.recipients[member] for member in group]
            if wanted():
                answers = await transaction.send(mailboxes, headers, renamed if local else raw)
            else:
                answers = [ABANDONED] * len(group)
            replies.update(zip(group, answers, strict=True))
        reply, recipient, verdict = replies[index], recipients[index], verdicts[index]
        decision = decide(
            heading,
            recipient,
            verdict,
            flagged=stamper.acts(verdict, recipient.mode),
            via=via,
            sender=sender,
            result=_RESULTS[reply.code // 100],
            queue_id=queue_id or heading.queue_id,
            reply=str(reply),
        )
        service.announce(decision, recipient, started)
        yield reply


def one_reply(replies: list[Reply]) -> Reply:
    """SMTP's single answer: 250 only if every copy was taken, and 4xx if a retry could help."""
    return min(replies, key=lambda reply: (reply.ok, reply.code // 100))
