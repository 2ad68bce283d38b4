"""What people have chosen for themselves: list entries and preferences."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Literal, NamedTuple

from mailnb.settings import Mode
from mailnb.settings.web import Digest
from mailnb.store.database import Database, marks
from mailnb.store.tables.schema import SITE


class Preferences(NamedTuple):
    """None leaves the choice to the settings."""

    threshold: float | None = None
    digest: Digest | None = None
    mode: Mode | None = None


class ListRow(NamedTuple):
    owner: str
    sender: str
    kind: Literal["allow", "block"]
    verify: int


class Choices(NamedTuple):
    """What scoring needs to know of a user, whatever the message."""

    threshold: float | None
    mode: Mode | None
    # Whether the user or the site has any list entry.
    has_entries: bool
    # Whether any of the user's sent mail has been noted.
    has_written: bool


def of_user(db: Database, names: Sequence[str]) -> Choices:
    """Each preference comes from the first of the user's names that has set it."""
    values = (*names, *names, *names, SITE, *names)
    threshold, mode, has_entries, has_written = db.rows(_sql_for(len(names)), values)[0]
    return Choices(threshold, mode, bool(has_entries), bool(has_written))


@cache
def _sql_for(names: int) -> str:
    def first(column: str) -> str:
        return f"COALESCE({f'(SELECT {column} FROM preferences WHERE owner = ?), ' * names}NULL)"

    ours = marks(range(names))
    return (
        f"SELECT {first('threshold')}, {first('mode')}, "
        f"EXISTS (SELECT 1 FROM list_entries WHERE owner IN ({ours}, ?)), "
        f"EXISTS (SELECT 1 FROM correspondence WHERE owner IN ({ours}))"
    )


def naming(db: Database, names: Sequence[str], senders: Sequence[str]) -> list[ListRow]:
    """The user's entries that name one of these senders, and then the site's."""
    owners = (*names, SITE)
    sql = (
        "SELECT owner, sender, kind, verify FROM list_entries "
        f"WHERE owner IN ({marks(owners)}) AND sender IN ({marks(senders)})"
    )
    rows = map(ListRow._make, db.rows(sql, (*owners, *senders)) if senders else ())
    return sorted(rows, key=lambda row: owners.index(row.owner))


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
    rows = db.rows("SELECT threshold, digest, mode FROM preferences WHERE owner = ?", (owner,))
    return Preferences(*rows[0]) if rows else Preferences()


def digests(db: Database) -> dict[str, Digest]:
    return dict(db.rows("SELECT owner, digest FROM preferences WHERE digest IS NOT NULL"))


def modes(db: Database) -> dict[str, Mode]:
    return dict(db.rows("SELECT owner, mode FROM preferences WHERE mode IS NOT NULL"))


def put_preferences(db: Database, owner: str, chosen: Preferences) -> None:
    """Call inside the owner's transaction."""
    db.rows("DELETE FROM preferences WHERE owner = ?", (owner,))
    if chosen != Preferences():
        sql = "INSERT INTO preferences (owner, threshold, digest, mode) VALUES (?, ?, ?, ?)"
        db.rows(sql, (owner, *chosen))
