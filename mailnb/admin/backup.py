"""Backs a database up, and restores it, while others use it.

A backup is a SQLite database, whichever store it was taken from. It is checked when it is made
and again before it replaces anything.
"""

from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from mailnb.errors import MailnbError, StoreError
from mailnb.feedback.tracker import damaged_accounts, whose_state
from mailnb.learning import mending
from mailnb.safe_file import new_file
from mailnb.settings.location import is_url
from mailnb.store.database import Database, Row
from mailnb.store.factory import connect
from mailnb.store.sqlite import backup as backup_file
from mailnb.store.sqlite.file import checked_version
from mailnb.store.tables import rows
from mailnb.store.tables.folders import AccountRows
from mailnb.store.tables.models import Models
from mailnb.store.tables.schema import (
    ENDED_SESSIONS,
    FEATURES,
    FORMAT_VERSION,
    SEGMENTS,
    SITE,
    SYNC_ACCOUNTS,
    SYNC_PAGES,
    WEB_SECRETS,
)

# These tables say which links and sessions are valid.
_ACCESS = (WEB_SECRETS, ENDED_SESSIONS)
_BACKED_UP = (*rows.EXPORTED, *_ACCESS)
# Rows of these that cannot be read are left out, and `_mend` notices that they are missing.
_MENDABLE = (SEGMENTS, FEATURES, SYNC_ACCOUNTS, SYNC_PAGES)


def back_up(db: Database, path: Path) -> list[str]:
    """An older backup at `path` is replaced, and no other file is.

    No damage is copied. Gives a warning for each part that had to be mended in the backup.
    """
    backup_file.check_replaceable(path)
    with new_file(path) as draft, backup_file.filling(draft) as copy, db.snapshot():
        _copy_rows(db, copy)
        mended = _mend(copy)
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
    with backup_file.opened(path) as backup, TemporaryDirectory(prefix="mailnb-") as folder:
        if not is_url(location) and Path(location).resolve() == path.resolve():
            raise MailnbError(f"{path} is the database itself. Give a backup of it.")
        before, access = _present(location)
        # A copy is migrated: never the backup, nor a database that a server is reading.
        copy = Path(folder, "copy")
        if is_url(location):
            backup_file.copy_pages(backup, copy)
            with closing(connect(copy)) as source, closing(connect(location)) as target:
                _replace_rows(source, target)
        elif checked_version(backup, str(path)) < FORMAT_VERSION:
            backup_file.copy_pages(backup, copy)
            connect(copy).close()
            with backup_file.opened(copy) as migrated:
                backup_file.copy_pages(migrated, Path(location))
        else:
            backup_file.copy_pages(backup, Path(location))
    with closing(connect(location)) as db:
        if not before:
            return None
        # So that links which were made since the backup still work, and revoked ones still do not.
        with db.exclusive():
            rows.clear(db, _ACCESS)
            for table, kept in zip(_ACCESS, access, strict=True):
                rows.insert(db, table, kept)
        return sorted(set(rows.owners(db)) - {SITE} - before)


def _present(location: str) -> tuple[set[str], list[list[Row]]]:
    """The users, and the rows of each table in `_ACCESS`, if the database can still be read."""
    try:
        with closing(connect(location, create=False)) as db:
            return set(rows.owners(db)) - {SITE}, [list(rows.read(db, t)) for t in _ACCESS]
    except StoreError:
        return set(), []


def _replace_rows(source: Database, target: Database) -> None:
    with target.exclusive():
        rows.clear(target, _BACKED_UP)
        _copy_rows(source, target)


def _copy_rows(source: Database, target: Database) -> None:
    for table in _BACKED_UP:
        read = rows.salvage if table in _MENDABLE else rows.read
        rows.insert(target, table, read(source, table))
