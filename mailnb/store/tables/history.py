"""The record of each change of label. Write inside the owner's transaction."""

from collections.abc import Iterable
from typing import NamedTuple

from mailnb.store.database import Database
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


EVENT_COLUMNS = ", ".join(Event._fields)


def record(db: Database, event: Event) -> None:
    db.rows(f"INSERT INTO history ({EVENT_COLUMNS}) VALUES ({', '.join('?' * len(event))})", event)


def trim(db: Database, owner: str, before_position: int) -> None:
    db.rows("DELETE FROM history WHERE owner = ? AND position < ?", (owner, before_position))


def drop_details(db: Database, owner: str, before_position: int) -> None:
    """Older events keep only what undo selects by."""
    db.rows(
        "UPDATE history SET subject = '', message_id = '' "
        "WHERE owner = ? AND position < ? AND (subject <> '' OR message_id <> '')",
        (owner, before_position),
    )


def events(
    db: Database, owner: str, since: float | None = None, until: float | None = None
) -> list[Event]:
    """Oldest first."""
    sql = f"SELECT {EVENT_COLUMNS} FROM history WHERE owner = ? AND at >= ? AND at < ?"
    period = (since or 0.0, float("inf") if until is None else until)
    return list(map(Event._make, db.rows(f"{sql} ORDER BY position", (owner, *period))))


def mark_undone(db: Database, owner: str, positions: Iterable[int]) -> None:
    sql = "UPDATE history SET undone = 1 WHERE owner = ? AND position = ?"
    db.run_many(sql, [(owner, position) for position in positions])
