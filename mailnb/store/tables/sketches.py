"""Sketches of users' latest labels, by which near copies are found across users."""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from mailnb.store.database import Database, Query, Row
from mailnb.verdict import Label

# Of each label. No user can crowd the others out.
MAX_PER_USER = 100


class Sketched(NamedTuple):
    owner: str
    identity: bytes
    label: Label
    at: float
    sketch: bytes


def put(db: Database, owner: str, rows: Sequence[Sketched], oldest: float) -> None:
    """Call inside the owner's transaction."""
    db.run_many(
        "INSERT INTO sketches (owner, identity, label, at, sketch) VALUES (?, ?, ?, ?, ?) "
        "ON CONFLICT (owner, identity) DO UPDATE SET label = excluded.label, at = excluded.at",
        rows,
    )
    for label in sorted({row.label for row in rows}):
        db.rows(
            "DELETE FROM sketches WHERE owner = ? AND label = ? AND identity NOT IN (SELECT "
            "identity FROM sketches WHERE owner = ? AND label = ? AND at >= ? "
            "ORDER BY at DESC LIMIT ?)",
            (owner, label, owner, label, oldest, MAX_PER_USER),
        )


def query_for_latest(label: Label, oldest: float, most: int) -> Query:
    """In columns that can ride along with `Models.load_with`."""
    sql = (
        "SELECT owner, identity, NULL, NULL, NULL, NULL, sketch, 'sketch', label, at FROM "
        "(SELECT * FROM sketches WHERE label = ? AND at >= ? ORDER BY at DESC LIMIT ?) AS latest"
    )
    return Query(sql, (label, oldest, most))


def latest(rows: list[Row]) -> list[Sketched]:
    """Everyone's, the latest first. Some may no longer stand."""
    found = [Sketched(r[0], r[1], r[8], r[9], r[6]) for r in rows if r[7] == "sketch"]
    return sorted(found, key=attrgetter("at"), reverse=True)


def stands(db: Database, row: Sketched) -> bool:
    """It has not been undone, forgotten, relabelled or erased. Only a person's spam counts."""
    sql = "SELECT label, strong FROM ledger WHERE owner = ? AND identity = ?"
    found = db.rows(sql, (row.owner, row.identity))
    return any(label == row.label and (strong or label == "ham") for label, strong in found)


def description(db: Database, row: Sketched) -> tuple[str, str]:
    """The From and Subject that the history has for it."""
    found = db.rows(
        "SELECT h.sender, h.subject FROM ledger l JOIN history h ON h.owner = l.owner "
        "AND h.position = l.position WHERE l.owner = ? AND l.identity = ?",
        (row.owner, row.identity),
    )
    return (found[0][0], found[0][1]) if found else ("", "")
