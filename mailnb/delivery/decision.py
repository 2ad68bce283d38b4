"""Makes the one `Decision` for each recipient, from which log line, metrics and record all come."""

import re
import time
from collections.abc import Sequence
from typing import NamedTuple

from mailnb.addresses import plain_address
from mailnb.delivery.stamp import Recipient, mode_for
from mailnb.errors import RefusedValueError, StoreError
from mailnb.mail.fingerprint import content_fingerprint
from mailnb.mail.headers import Fields, as_stored, first, header_text, split_header
from mailnb.mail.identity import Identity
from mailnb.mail.mime import Message
from mailnb.settings import Settings
from mailnb.store.database import Database
from mailnb.store.tables.delivered import places, record, stops
from mailnb.store.tables.delivered.record import DAY, MAX_TEXT_CHARS, Decision, Result
from mailnb.verdict import Verdict

__all__ = ["Decision", "Heading", "Result", "decide", "keep"]

MAX_HEADER_BYTES = 64 << 10
MAX_REASON_CHARS = 500
_RECEIVED_FOR = re.compile(rb"\sfor\s{1,20}<([^<>]{1,320})>")
_QUEUE_ID = re.compile(rb"\sid ([\w.-]{1,60})")
_SHOWN = ("from", "subject", "message-id")


class LeftOutError(StoreError):
    """The database refused some verdicts for good. All the others were recorded."""

    def __init__(self, causes: Sequence[str]) -> None:
        super().__init__(f"Verdicts left out of the record: {len(causes)}. {causes[0]}")
        self.count = len(causes)


class Heading(NamedTuple):
    """What identifies a message: its hashes for mailnb, and its headers for a person."""

    identity: bytes
    author: str
    subject: str
    message_id: str
    # That of the topmost Received, for a protocol that does not pass one; or "".
    queue_id: str = ""
    fingerprint: int | None = None
    # Where it was sent, before the mail server expanded its aliases; or "".
    sent_to: str = ""

    @classmethod
    def of(cls, raw: bytes, parsed: Message | None = None, *, recorded: bool = True) -> "Heading":
        """Pass the `parsed` message if there is one. Unless `recorded`, only the ids are read."""
        if parsed and parsed.body is not None:
            fields, body = parsed.fields, parsed.body
        else:
            fields, body = split_header(as_stored(raw if recorded else raw[:MAX_HEADER_BYTES]))
        found = _QUEUE_ID.search(first(fields, "received"))
        queue_id = found[1].decode() if found else ""
        if not recorded:
            return cls(b"", "", "", _short(header_text(first(fields, "message-id"))), queue_id)
        charset = parsed.charset if parsed else ""
        texts = [_short(header_text(first(fields, name), charset)) for name in _SHOWN]
        author, subject, message_id = texts
        identity = Identity(fields, body).digest()
        fingerprint = content_fingerprint(fields, body)
        return cls(identity, author, subject, message_id, queue_id, fingerprint, _sent_to(fields))


def decide(
    heading: Heading,
    recipient: Recipient,
    verdict: Verdict | None,
    *,
    flagged: bool,
    via: str,
    sender: str | None = None,
    result: Result = "passed",
    queue_id: str = "",
    reply: str = "",
) -> Decision:
    """Make the Decision, timed at this moment. `flagged` is the result of `stamp.acts`."""
    address, off = _short(recipient.address), mode_for(verdict, recipient.mode) == "off"
    sketch = verdict.sketch if verdict else None
    if off and not flagged:
        verdict = None
    return Decision(
        recipient.user or address,
        heading.identity,
        time.time(),
        address,
        sender and _short(sender),
        heading.author,
        heading.subject,
        heading.message_id,
        verdict.name if verdict else "skipped" if off else "unscored",
        verdict.shown_score if verdict else None,
        verdict.model if verdict else None,
        verdict.rule if verdict else None,
        int(flagged),
        via,
        result,
        _short(queue_id),
        _short(reply),
        _short(verdict.reason, MAX_REASON_CHARS) if verdict else "",
        heading.fingerprint,
        sketch,
        heading.sent_to if heading.sent_to not in ("", address.lower()) else None,
    )


def keep(db: Database, settings: Settings, decisions: Sequence[Decision]) -> None:
    """Add to the record, and drop some of its expired rows.

    This may wait, or raise a StoreError, so call it only once the mail has gone on.
    """
    causes = _write(db, decisions) if decisions and settings.record_days else []
    since = kept_since(settings)
    if record.has_older(db, since) and not record.expire(db, since):
        expire_related(db, since)
    if causes:
        raise LeftOutError(causes)


def expire_related(db: Database, before: float) -> None:
    """Drop what goes with the verdicts from before this time, and the stops that have ended.

    It reads whole tables, so call it about once an hour.
    """
    places.expire(db, before)
    stops.expire(db, time.time() - stops.STOP_SECONDS)


def _write(db: Database, decisions: Sequence[Decision]) -> list[str]:
    """Write a batch, and return the cause for each row that was left out.

    A batch that is refused is tried again in halves, so that one bad row cannot stop the rest.
    """
    try:
        record.write(db, decisions)
    except Exception as error:
        if isinstance(error, StoreError) and not isinstance(error, RefusedValueError):
            raise  # the database is failing, and all of them can be tried again
        if half := len(decisions) // 2:
            return _write(db, decisions[:half]) + _write(db, decisions[half:])
        return [str(error) if isinstance(error, StoreError) else type(error).__name__]
    return []


def kept_since(settings: Settings) -> float:
    """Return the record's earliest time. It moves hourly, so few writes have anything to drop."""
    now = time.time()
    return now // 3600 * 3600 - settings.record_days * DAY if settings.record_days else now


def _sent_to(fields: Fields) -> str:
    """Find the address before aliases were expanded.

    Postfix notes it in Received for a single recipient, and may add X-Original-To for any.
    """
    received = _RECEIVED_FOR.search(first(fields, "received"))
    address = received[1] if received else first(fields, "x-original-to")
    return _short(plain_address(address.decode(errors="replace")))


def _short(text: str, most: int = MAX_TEXT_CHARS) -> str:
    """Make text fit for either database. Its end is kept too, since From has its address there."""
    if len(text) > most:
        text = f"{text[: most // 2 - 1]}…{text[-most // 2 :]}"
    if text.isprintable():
        return text
    return text.encode(errors="replace").decode().replace("\0", "\ufffd")
