"""One account's rows in the folder tables. What the data means is for mailnb.feedback to say."""

import secrets
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mailnb.errors import StoreError
from mailnb.store.database import Database
from mailnb.store.tables.rows import look_up

_ACCOUNT = "WHERE owner = ? AND account = ?"


class OvertakenError(StoreError):
    """Another process changed the account's state since this one read it."""


class Status(NamedTuple):
    synced_at: float | None = None
    failed_at: float | None = None
    error: str | None = None


class Stored(NamedTuple):
    status: Status
    # Empty before the first sync.
    state: bytes


def stored_for(db: Database, keys: Sequence[tuple[str, str]]) -> list[Stored]:
    """For each owner and account, in a few queries however many they are."""
    found = look_up(db, "sync_status", "synced_at, failed_at, error", keys, second="account")
    statuses = {row[:2]: Status(*row[2:]) for row in found}
    states = {r[:2]: r[2] for r in look_up(db, "sync_accounts", "data", keys, second="account")}
    return [Stored(statuses.get(key, Status()), states.get(key, b"")) for key in keys]


def stored_accounts(db: Database) -> list[tuple[str, str]]:
    """Each owner and account that has any state."""
    keys = "SELECT owner, account FROM"
    return sorted(map(tuple, db.rows(f"{keys} sync_accounts UNION {keys} sync_pages")))


class AccountRows:
    def __init__(self, db: Database, owner: str, account: str) -> None:
        self._db = db
        self._key = (owner, account)

    def state(self) -> tuple[int | None, bytes]:
        """The revision and the data; None before the first sync."""
        rows = self._db.rows(f"SELECT revision, data FROM sync_accounts {_ACCOUNT}", self._key)
        return (rows[0][0], rows[0][1]) if rows else (None, b"")

    def pages(self) -> dict[int, bytes]:
        return dict(self._db.rows(f"SELECT page, data FROM sync_pages {_ACCOUNT}", self._key))

    def check_revision(self, revision: int | None) -> None:
        stored = self._db.rows(f"SELECT revision FROM sync_accounts {_ACCOUNT}", self._key)
        if (stored[0][0] if stored else None) != revision:
            raise OvertakenError("Another process is syncing this account. Leave it to that one.")

    def save(self, revision: int | None, state: bytes, pages: Mapping[int, bytes]) -> int:
        """Call inside the owner's transaction. Gives the new revision."""
        self.check_revision(revision)
        # The number is small enough for any JSON reader to read an export exactly.
        revision = secrets.randbits(52)
        self._db.rows(
            "INSERT INTO sync_accounts (owner, account, revision, data) VALUES (?, ?, ?, ?) "
            "ON CONFLICT (owner, account) DO UPDATE SET revision = excluded.revision, "
            "data = excluded.data",
            (*self._key, revision, state),
        )
        self._db.run_many(
            "INSERT INTO sync_pages (owner, account, page, data) VALUES (?, ?, ?, ?) "
            "ON CONFLICT (owner, account, page) DO UPDATE SET data = excluded.data",
            [(*self._key, page, data) for page, data in sorted(pages.items())],
        )
        return revision

    def forget(self) -> None:
        """Call inside the owner's transaction. The next sync is a first one."""
        for table in ("sync_accounts", "sync_pages"):
            self._db.rows(f"DELETE FROM {table} {_ACCOUNT}", self._key)

    def status(self) -> Status:
        sql = f"SELECT synced_at, failed_at, error FROM sync_status {_ACCOUNT}"
        return next((Status(*row) for row in self._db.rows(sql, self._key)), Status())

    def set_status(self, status: Status) -> None:
        self._db.rows(
            "INSERT INTO sync_status (owner, account, synced_at, failed_at, error) "
            "VALUES (?, ?, ?, ?, ?) ON CONFLICT (owner, account) DO UPDATE SET "
            "synced_at = excluded.synced_at, failed_at = excluded.failed_at, "
            "error = excluded.error",
            (*self._key, *status),
        )
