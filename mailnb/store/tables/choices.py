"""What people have chosen for themselves: list entries and preferences."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from mailnb.settings.web import Digest
from mailnb.store.database import Database, marks


class Preferences(NamedTuple):
    """None leaves the choice to the settings."""

    threshold: float | None = None
    digest: Digest | None = None


class ListRow(NamedTuple):
    owner: str
    sender: str
    kind: Literal["allow", "block"]
    verify: int


def for_message(
    db: Database, users: Sequence[str], owners: Sequence[str], senders: Sequence[str]
) -> tuple[float | None, list[ListRow]]:
    """In one round trip: the first threshold among `users`, and `owners`' entries for `senders`."""
    senders = senders or [""]
    rows = db.rows(
        "SELECT owner, '', '', 0, threshold FROM preferences "
        f"WHERE owner IN ({marks(users)}) AND threshold IS NOT NULL UNION ALL "
        "SELECT owner, sender, kind, verify, NULL FROM list_entries "
        f"WHERE owner IN ({marks(owners)}) AND sender IN ({marks(senders)})",
        (*users, *owners, *senders),
    )
    rows.sort(key=lambda row: owners.index(row[0]))
    threshold = next((row[4] for row in rows if not row[2]), None)
    return threshold, [ListRow(*row[:4]) for row in rows if row[2]]


def list_rows(db: Database, owner: str) -> list[ListRow]:
    sql = "SELECT owner, sender, kind, verify FROM list_entries WHERE owner = ?"
    return sorted(map(ListRow._make, db.rows(sql, (owner,))))


def put_list_rows(db: Database, rows: Iterable[ListRow]) -> None:
    db.run_many(
        "INSERT INTO list_entries (owner, sender, kind, verify) VALUES (?, ?, ?, ?) "
        "ON CONFLICT (owner, sender) DO UPDATE SET kind = excluded.kind, verify = excluded.verify",
        rows,
    )


def drop_list_rows(db: Database, owner: str, senders: Iterable[str]) -> None:
    sql = "DELETE FROM list_entries WHERE owner = ? AND sender = ?"
    db.run_many(sql, [(owner, sender) for sender in senders])


def preferences(db: Database, owner: str) -> Preferences:
    rows = db.rows("SELECT threshold, digest FROM preferences WHERE owner = ?", (owner,))
    return Preferences(*rows[0]) if rows else Preferences()


def digests(db: Database) -> dict[str, Digest]:
    return dict(db.rows("SELECT owner, digest FROM preferences WHERE digest IS NOT NULL"))


def put_preferences(db: Database, owner: str, chosen: Preferences) -> None:
    """Call inside the owner's transaction."""
    db.rows("DELETE FROM preferences WHERE owner = ?", (owner,))
    if chosen != Preferences():
        sql = "INSERT INTO preferences (owner, threshold, digest) VALUES (?, ?, ?)"
        db.rows(sql, (owner, *chosen))
