"""Backs a database up, and restores it, while others use it.

A backup is a SQLite database, whichever store it was taken from. It is checked when it is made
and again before it replaces anything.
"""

import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from mailnb.errors import MailnbError, StoreError
from mailnb.feedback.records import damaged_accounts, whose_state
from mailnb.learning import mending
from mailnb.safe_file import new_file
from mailnb.settings.location import is_url
from mailnb.store import transactions
from mailnb.store.database import Database
from mailnb.store.factory import connect
from mailnb.store.sqlite import file as sqlite_file
from mailnb.store.sqlite.replacement import Watch
from mailnb.store.tables import rows
from mailnb.store.tables.folders import AccountRows
from mailnb.store.tables.models import Models
from mailnb.store.tables.schema import (
    FEATURES,
    FORMAT_VERSION,
    SEGMENTS,
    SITE,
    SYNC_ACCOUNTS,
    SYNC_PAGES,
)

# Rows of these that cannot be read are left out, and `_mend` notices that they are missing.
_MENDABLE = (SEGMENTS, FEATURES, SYNC_ACCOUNTS, SYNC_PAGES)


def back_up(db: Database, path: Path) -> list[str]:
    """An older backup at `path` is replaced, and no other file is.

    No damage is copied. Gives a warning for each part that had to be mended in the backup.
    """
    if path.exists():
        if Path(f"{path.resolve()}-wal").exists():
            raise MailnbError(f"{path} is a database in use. Back up to another path.")
        try:
            sqlite_file.stored_version(path)
        except StoreError as error:
            raise MailnbError(
                f"{path} exists, and is no backup that this mailnb reads. Give another name."
            ) from error
        if _has_served(path):
            raise MailnbError(
                f"{path} has been used as a database, so it is not replaced. Name the file to "
                "write after `backup`, and the database to copy with --db."
            )
    with new_file(path) as draft:
        with closing(connect(draft)) as copy, db.snapshot():
            copy.rows("PRAGMA journal_mode = OFF")  # nobody sees the draft unless it is whole
            with copy.transaction():
                _copy_rows(db, copy)
                mended = _mend(copy)
        with _opened(draft):  # which checks it
            pass
    return [
        f"In {db.name}, {part} is damaged, though not in the backup. "
        "Run `mailnb retrain`, and check the disk."
        for part in mended
    ]


def _mend(copy: Database) -> list[str]:
    models, damaged = Models(copy), mending.damaged_owners(copy)
    for owner in damaged:
        if owner == SITE:
            models.delete(SITE)  # whoever learns or serves next builds it
        else:
            models.save(owner, mending.rebuilt(copy, owner, models.summary(owner)))
    accounts = damaged_accounts(copy)
    for account in accounts:
        AccountRows(copy, *account).forget()
    return [*map(mending.whose_model, damaged), *(whose_state(owner) for owner, _ in accounts)]


def restore(path: Path, location: str) -> list[str] | None:
    """Replace all that the database at `location` holds, in one transaction.

    Gives the users whom it no longer had, or None where it was too empty or damaged to tell.
    """
    with _opened(path) as backup, tempfile.TemporaryDirectory(prefix="mailnb-") as folder:
        if not is_url(location) and Path(location).resolve() == path.resolve():
            raise MailnbError(f"{path} is the database itself. Give a backup of it.")
        before = _users_in(location)
        # A copy is migrated: never the backup, nor a database that a server is reading.
        copy = Path(folder, "copy")
        if is_url(location):
            _copy_pages(backup, copy)
            with closing(connect(copy)) as source, closing(connect(location)) as target:
                _replace_rows(source, target)
        elif sqlite_file.checked_version(backup, str(path)) < FORMAT_VERSION:
            _copy_pages(backup, copy)
            connect(copy).close()
            with _opened(copy) as migrated:
                _copy_pages(migrated, Path(location))
        else:
            _copy_pages(backup, Path(location))
    return sorted(_users_in(location) - before) if before else None


def _users_in(location: str) -> set[str]:
    try:
        with closing(connect(location, create=False)) as db:
            return set(rows.owners(db)) - {SITE}
    except StoreError:
        return set()


def _replace_rows(source: Database, target: Database) -> None:
    with target.exclusive():
        for table in rows.EXPORTED:
            target.rows(f"DELETE FROM {table.name}")
        _copy_rows(source, target)


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    advice = "Nothing was changed. Give a file that `mailnb backup` made"
    if not path.is_file():
        raise MailnbError(f"There is no file at {path}. {advice}.")
    try:
        connection = sqlite_file.open_untouched(path)
    except sqlite3.Error as error:
        raise sqlite_file.failure(str(path), error) from error
    with closing(connection):
        try:
            application = connection.execute("PRAGMA application_id").fetchone()[0]
            if application != sqlite_file.APPLICATION_ID:
                raise MailnbError(f"{path} is not a mailnb backup. {advice}.")
            sqlite_file.checked_version(connection, str(path))
            (state,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
            pages, page_bytes = connection.execute(
                "SELECT * FROM pragma_page_count, pragma_page_size"
            ).fetchone()
            # SQLite reads the missing end of a last page as zeros.
            if not Path(f"{path}-wal").exists() and path.stat().st_size < pages * page_bytes:
                state = "its end is missing"
        except sqlite3.Error as error:
            state = str(error)
        if state != "ok":
            raise MailnbError(
                f"{path} is damaged, or is no backup ({' '.join(state.split())}). {advice}; "
                "for an export, use `mailnb import`."
            )
        yield connection


def _has_served(path: Path) -> bool:
    """Opening a file as the store puts it in WAL mode, which its header records."""
    with suppress(OSError), path.open("rb") as file:
        return file.read(20)[18:] == b"\2\2"
    return False


def _copy_rows(source: Database, target: Database) -> None:
    for table in rows.EXPORTED:
        read = rows.salvage if table in _MENDABLE else rows.read
        rows.insert(target, table, read(source, table))


def _copy_pages(backup: sqlite3.Connection, path: Path) -> None:
    """Through SQLite's own locks, and without reading the old pages, which may be damaged."""
    deadline = time.monotonic() + transactions.WRITE_SECONDS

    def give_up_on_a_lock(status: int, *_: int) -> None:
        if status == sqlite3.SQLITE_BUSY and time.monotonic() > deadline:
            raise StoreError(f"{path} is locked by another process. End that, and try again.")

    Watch(path.resolve()).check()
    sqlite_file.create_private(path)
    sqlite_file.stored_version(path)
    try:
        with closing(sqlite_file.open_connection(path, "mode=rw", 0.25)) as target:
            target.execute("PRAGMA writable_schema = ON")  # accepts a file that was cut short
            backup.backup(target, progress=give_up_on_a_lock)
    except sqlite3.Error as error:
        raise sqlite_file.failure(str(path), error) from error
