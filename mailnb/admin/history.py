"""Picks changes of label out of the history."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter

from mailnb.addresses import plain_domain
from mailnb.admin.users import names_in_use
from mailnb.learning.lesson import MAX_NOTE_CHARS
from mailnb.mail.author import address_in
from mailnb.spamfilter import SpamFilter
from mailnb.store.database import Database
from mailnb.store.tables.history import Event, Query, latest_of_all

__all__ = ["Event", "Selection", "every", "latest"]

EVENTS_HELD = 10_000
_IN_TIME = attrgetter("at", "position")


@dataclass(frozen=True)
class Selection:
    """Every condition that is given must hold. `since` is in the span, and `until` is not."""

    user: str | None = None
    since: float | None = None
    until: float | None = None
    sender: str | None = None
    folder: str | None = None
    # Any of these.
    sources: tuple[str, ...] = ()
    message_id: str | None = None
    # With `user`, one event.
    position: int | None = None

    @property
    def everyones_span(self) -> tuple[float, float] | None:
        """The period, if it is the only condition. One query can then answer for all users."""
        if self != Selection(None, self.since, self.until):
            return None
        return self.since or 0.0, math.inf if self.until is None else self.until

    def users(self, spam_filter: SpamFilter) -> list[str]:
        if self.user is None:
            return names_in_use(spam_filter)
        return [spam_filter.users.resolve(self.user)]

    def query(self, db: Database, user: str) -> Query:
        query = Query(db, user).between(self.since, self.until)
        query.positions(self.position, self.position)
        if sources := {source.casefold() for source in self.sources}:
            query.matching("source", lambda source: source.casefold() in sources)
        if (folder := self.folder) is not None:
            query.matching("folder", lambda note: _is_note_of(_folder(note), _folder(folder)))
        if (wanted := self.message_id) is not None:
            query.matching("message_id", lambda note: _is_note_of(_bare(note), _bare(wanted)))
        if (sender := self.sender) is not None:
            query.matching("sender", lambda header: _is_from(header, sender))
        return query


def every(spam_filter: SpamFilter, selection: Selection) -> Iterator[Event]:
    """The oldest comes first. A site may have millions, so few are held at a time."""
    queries = [selection.query(spam_filter.db, user) for user in selection.users(spam_filter)]
    streams = (query.stream(max(10, EVENTS_HELD // len(queries))) for query in queries)
    return heapq.merge(*streams, key=_IN_TIME)


def latest(spam_filter: SpamFilter, selection: Selection, limit: int) -> list[Event]:
    """The newest comes first."""
    found: list[Event] = []
    with spam_filter.db.snapshot():
        users = selection.users(spam_filter)
        if span := selection.everyones_span:
            everyones = latest_of_all(spam_filter.db, *span, limit)
            if {event.owner for event in everyones}.issubset(users):
                return everyones
        for user in users:
            found += selection.query(spam_filter.db, user).events(limit)
            found = _newest_first(found)[:limit]
    return found


def _newest_first(events: list[Event]) -> list[Event]:
    return sorted(events, key=_IN_TIME, reverse=True)


def _is_note_of(note: str, wanted: str) -> bool:
    """Whether the history's note is this value. Of a long value it keeps only the two ends."""
    start, cut, end = note.partition("…")
    if cut and len(wanted) > MAX_NOTE_CHARS // 2:
        return wanted.startswith(start) and wanted.endswith(end)
    return note == wanted


def _is_from(header: str, wanted: str) -> bool:
    """`wanted` is an address, or a domain with its subdomains. A display name does not count."""
    address, wanted = address_in(header), address_in(wanted) or plain_domain(wanted)
    if "@" in (wanted := wanted.removeprefix("@")):
        return address == wanted
    return address.endswith((f"@{wanted}", f".{wanted}"))


def _folder(name: str) -> str:
    return name.removeprefix("./").rstrip("/").casefold()


def _bare(message_id: str) -> str:
    return message_id.strip().strip("<>")
