"""The SQLite store: one private file in WAL mode, which any number of processes may share.

A file that is not ours, or is too new, is refused before any write. Every failure is a StoreError.
"""

import sqlite3
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path

from mailnb.errors import StoreError
from mailnb.settings.location import MEMORY
from mailnb.store import transactions
from mailnb.store.database import Row, Value
from mailnb.store.sqlite import file as sqlite_file
from mailnb.store.sqlite import replacement
from mailnb.store.tables import schema

# Features and counts are blobs of kilobytes, and each page of one costs a system call.
PAGE_BYTES = 8192
MAX_WAL_BYTES = 32 << 20

# SQLite waits for a lock this long at a time, and cannot be interrupted meanwhile.
_BUSY_SECONDS = 0.25
_FAILURES = (sqlite3.Error, OverflowError, UnicodeError)


class SqliteDatabase(transactions.Transactions):
    def __init__(self, path: str, *, create: bool = True) -> None:
        self.name = path
        self._path = None if path == MEMORY else Path(path)
        self._wal_limit = MAX_WAL_BYTES
        self._watch: replacement.Watch | None = None
        self._changes = 0
        version = 0
        try:
            if self._path:
                self._watch = replacement.Watch(self._path.resolve())
                self._watch.check()
                if create:
                    sqlite_file.create_private(self._path)
                if not (version := sqlite_file.stored_version(self._path)) and not create:
                    raise transactions.missing(path)
                self._path = self._path.resolve()
                self._connection = sqlite_file.open_connection(self._path, "mode=rw", _BUSY_SECONDS)
            else:
                self._connection = sqlite3.connect(
                    MEMORY, isolation_level=None, check_same_thread=False
                )
        except sqlite3.Error as error:
            raise sqlite_file.failure(path, error) from error
        try:
            self._prepare(version, create)
        except BaseException:
            self.close()
            raise

    def _prepare(self, version: int, create: bool) -> None:
        if not version:
            if self._path:
                with suppress(PermissionError):  # someone else made it for us
                    self._path.chmod(0o600)
            self.rows(f"PRAGMA page_size = {PAGE_BYTES}")
            self.rows("PRAGMA auto_vacuum = FULL")  # the file shrinks as evidence expires
        seconds = transactions.READ_SECONDS if version else transactions.WRITE_SECONDS
        if create:  # a backup that is merely read stays a backup
            self._run("PRAGMA journal_mode = WAL", (), seconds)
        for setting in (
            "synchronous = NORMAL",  # a power cut may undo the last commits, but damages nothing
            f"journal_size_limit = {MAX_WAL_BYTES // 2}",
            "secure_delete = FAST",
        ):
            self._run(f"PRAGMA {setting}", (), seconds)
        if version < schema.FORMAT_VERSION:
            self._migrate()
            # Write the cookie into the file itself, where replacement.py looks for it.
            self.rows("PRAGMA wal_checkpoint")
        if self._watch:
            # Any read creates the WAL if there is none, and the check below needs it.
            self.rows("PRAGMA schema_version")
            self._watch.check()

    def _migrate(self) -> None:
        from mailnb.store.sqlite.migrations import migrate
        from mailnb.store.tables.rows import respell_owners

        # If two processes migrate at once, the second finds nothing left to do.
        with self.transaction():
            if not self.rows("PRAGMA user_version")[0][0]:
                self.rows(f"PRAGMA schema_version = {replacement.first_cookie()}")
            try:
                migrate(self._connection)
            except sqlite3.Error as error:
                raise sqlite_file.failure(self.name, error) from error
            respell_owners(self)
            self.rows(f"PRAGMA application_id = {sqlite_file.APPLICATION_ID}")
            self.rows(f"PRAGMA user_version = {schema.FORMAT_VERSION}")

    def rows(self, sql: str, values: Sequence[Value] = ()) -> list[Row]:
        hurried = not self._depth and transactions.is_read(sql)
        if self._watch and not hurried and not self._depth:
            self._watch.check()
        return self._run(
            sql, values, transactions.READ_SECONDS if hurried else transactions.WRITE_SECONDS
        )

    def transaction(self, *owners: str) -> AbstractContextManager[None]:
        return self._scope(self._begin)

    def exclusive(self) -> AbstractContextManager[None]:
        return self.transaction()

    def snapshot(self) -> AbstractContextManager[None]:
        return self._scope(lambda: self.rows("BEGIN"), writes=False)

    def revision(self) -> object:
        if self._depth:  # what has been written so far may yet be rolled back
            return object()
        by_others = self._run("PRAGMA data_version", (), transactions.READ_SECONDS)
        return by_others, self._connection.total_changes

    def size(self) -> int:
        pages: int = self.rows("PRAGMA page_count")[0][0] * self.rows("PRAGMA page_size")[0][0]
        return pages

    def check_pages(self) -> None:
        if (state := self.rows("PRAGMA quick_check(1)")[0][0]) != "ok":
            raise StoreError(f"{self.name} {transactions.DAMAGED}. ({state})")

    def scrub(self) -> None:
        self.rows("VACUUM")
        deadline = time.monotonic() + transactions.WRITE_SECONDS
        while not self._empty_wal():
            if time.monotonic() > deadline:
                raise StoreError(
                    f"A long read, such as a backup, keeps deleted rows in {self.name}-wal. "
                    "Try again once it has finished."
                )
            time.sleep(0.05)

    def close(self) -> None:
        watch, self._watch = self._watch, None
        try:
            if watch:
                watch.check()
        except StoreError:
            self._close_leaving_the_log()
        self._connection.close()

    def _close_leaving_the_log(self) -> None:
        """Close without writing the WAL into a file that has been replaced.

        The last connection to close would do that, unless it is read-only. So a read-only one is
        opened to be the last.
        """
        assert self._path
        with suppress(sqlite3.Error), closing(sqlite_file.open_untouched(self._path)) as last:
            with suppress(sqlite3.Error):
                last.execute("PRAGMA schema_version")
            self._connection.close()

    def _run(self, sql: str, values: Sequence[Value], seconds: float) -> list[Row]:
        deadline = time.monotonic() + seconds
        while True:
            try:
                self._check_still_open()
                return self._connection.execute(sql, values).fetchall()
            except _FAILURES as error:
                busy = sqlite_file.error_code(error) == sqlite3.SQLITE_BUSY
                # A write that is busy inside a transaction comes from a snapshot. No amount of
                # waiting would let it through.
                if not busy or time.monotonic() > deadline or (self._depth and _writes(sql)):
                    raise sqlite_file.failure(self.name, error) from error
            time.sleep(0.005)

    def _run_many(self, sql: str, rows: list[Sequence[Value]]) -> None:
        try:
            self._check_still_open()
            self._connection.executemany(sql, rows)
        except _FAILURES as error:
            raise sqlite_file.failure(self.name, error) from error

    def _check_still_open(self) -> None:
        # On a full disk SQLite rolls back by itself. What follows must not be stored without it.
        if self._depth and not self._connection.in_transaction:
            raise self._broken_off()

    def _begin(self) -> None:
        # A deferred transaction that reads first would fail at once beside another writer.
        self.rows("BEGIN IMMEDIATE")
        self._changes = self._connection.total_changes
        transactions.refuse_newer(self.name, self.rows("PRAGMA user_version")[0][0])

    def _commit(self) -> None:
        if self._watch and self._connection.total_changes != self._changes:
            self._watch.check()
            # Raise the cookie at the first write after each checkpoint, so that the file differs
            # from any earlier copy of it. replacement.py relies on that.
            if (cookie := self._watch.cookie) and self.rows("PRAGMA schema_version") == [(cookie,)]:
                self.rows(f"PRAGMA schema_version = {replacement.next_cookie(cookie)}")
        self.rows("COMMIT")
        self._depth = 0
        with suppress(OSError, StoreError):  # the commit stands
            self._bound_wal()

    def _roll_back(self) -> None:
        with suppress(sqlite3.Error):
            self._connection.rollback()

    def _bound_wal(self) -> None:
        """Empty a WAL that has grown too large. By itself SQLite does so only if nobody reads."""
        size = Path(f"{self._path}-wal").stat().st_size if self._path else 0
        if size <= MAX_WAL_BYTES:
            self._wal_limit = MAX_WAL_BYTES
        elif size > self._wal_limit and not self._empty_wal():
            self._wal_limit = size + MAX_WAL_BYTES // 4  # a long read must not slow every commit

    def _empty_wal(self) -> bool:
        return not self.rows("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]


def _writes(sql: str) -> bool:
    return not transactions.is_read(sql) and sql != "COMMIT"
