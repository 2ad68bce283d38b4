"""The history: a row for each change of label. Write inside the owner's transaction."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Self

from mailnb.store.database import Database, Value, marks
from mailnb.verdict import Label


class Event(NamedTuple):
    """`label` is None where the message was forgotten."""

    owner: str
    position: int
    identity: bytes
    at: float
    label: Label | None
    strong: int
    previous_label: Label | None
    previous_strong: int
    source: str = ""
    folder: str = ""
    sender: str = ""
    subject: str = ""
    message_id: str = ""
    undone: int = 0
    kept: int = 0
    previous_kept: int = 0


EVENT_COLUMNS = ", ".join(Event._fields)


def record(db: Database, event: Event) -> None:
    db.rows(f"INSERT INTO history ({EVENT_COLUMNS}) VALUES ({marks(event)})", event)


def backdate(db: Database, owner: str, since: float, to: float) -> None:
    """Move events back in time, for the demo, which plays a month in seconds."""
    for table in ("history", "sketches"):
        db.rows(f"UPDATE {table} SET at = ? WHERE owner = ? AND at >= ?", (to, owner, since))


def trim(db: Database, owner: str, before_position: int) -> None:
    db.rows("DELETE FROM history WHERE owner = ? AND position < ?", (owner, before_position))


def drop_details(db: Database, owner: str, before_position: int) -> None:
    """Older events keep only what undo selects by."""
    db.rows(
        "UPDATE history SET subject = '', message_id = '' "
        "WHERE owner = ? AND position < ? AND (subject <> '' OR message_id <> '')",
        (owner, before_position),
    )


class Query:
    """Some of one owner's events. The database narrows them down, so few need be read."""

    def __init__(self, db: Database, owner: str) -> None:
        self._db = db
        self._from = "FROM history WHERE owner = ?"
        self._values: list[Value] = [owner]

    def between(self, since: float | None, until: float | None) -> Self:
        """`since` is in the span, and `until` is not. None leaves that end open."""
        return self._where("at >= ?", since)._where("at < ?", until)

    def positions(self, first: int | None, last: int | None) -> Self:
        return self._where("position >= ?", first)._where("position <= ?", last)

    def not_undone(self) -> Self:
        return self._where("undone = ?", 0)

    def _where(self, condition: str, *values: Value) -> Self:
        """None for a value leaves the condition out."""
        if None not in values:
            self._from += f" AND {condition}"
            self._values += values
        return self

    def matching(self, column: str, test: Callable[[str], bool]) -> Self:
        """Filter in Python, where SQL has no portable test. Each distinct value is tested once."""
        found = self._db.rows(f"SELECT DISTINCT {column} {self._from}", self._values)
        values = [value for (value,) in found if test(value)]
        return self._where(f"{column} IN ({marks(values)})" if values else "1 = 0", *values)

    def extent(self) -> tuple[int, int]:
        """How many there are, and the position of the last."""
        sql = f"SELECT COUNT(*), COALESCE(MAX(position), 0) {self._from}"
        count, last = self._db.rows(sql, self._values)[0]
        return count, last

    def events(self, latest: int | None = None) -> list[Event]:
        """Oldest first."""
        limit = "" if latest is None else f" LIMIT {latest:d}"
        sql = f"SELECT {EVENT_COLUMNS} {self._from} ORDER BY position DESC{limit}"
        return list(map(Event._make, reversed(self._db.rows(sql, self._values))))

    def stream(self, at_once: int) -> Iterator[Event]:
        """Yield the events oldest first, holding no lock or cursor between batches."""
        sql = f"SELECT {EVENT_COLUMNS} {self._from} AND position > ? ORDER BY position LIMIT ?"
        position = -1
        while rows := self._db.rows(sql, [*self._values, position, at_once]):
            yield from map(Event._make, rows)
            position = Event._make(rows[-1]).position


def extents_not_undone(db: Database, since: float, until: float) -> dict[str, tuple[int, int]]:
    """`Query.extent` of what is not undone, for every owner at once."""
    sql = (
        "SELECT owner, COUNT(*), MAX(position) FROM history WHERE at + 0 >= ? AND at + 0 < ? "
        "AND undone = 0 GROUP BY owner"
    )
    return {owner: (count, last) for owner, count, last in db.rows(sql, (since, until))}


def latest_of_all(db: Database, since: float, until: float, limit: int) -> list[Event]:
    """Return everyone's events, newest first. Some may belong to names that are out of use."""
    sql = f"SELECT {EVENT_COLUMNS} FROM history WHERE at >= ? AND at < ? "
    found = db.rows(f"{sql} ORDER BY at DESC, position DESC LIMIT ?", (since, until, limit))
    return list(map(Event._make, found))


def events(db: Database, owner: str) -> list[Event]:
    return Query(db, owner).events()


def mark_undone(db: Database, owner: str, positions: Iterable[int]) -> None:
    sql = "UPDATE history SET undone = 1 WHERE owner = ? AND position = ?"
    db.run_many(sql, [(owner, position) for position in positions])
