"""Checks the settings and the database. Creates and migrates nothing."""

import os
import pwd
import queue
import shlex
import shutil
import threading
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from rich.filesize import decimal

from mailnb.doctor.findings import Finding, Status
from mailnb.errors import StoreError
from mailnb.feedback.tracker import damaged_accounts, whose_state
from mailnb.learning import mending
from mailnb.settings import Settings
from mailnb.settings.location import is_url, name_of
from mailnb.spamfilter import SpamFilter
from mailnb.store.database import Database
from mailnb.store.factory import connect, stored_version
from mailnb.store.tables import rows
from mailnb.store.tables.schema import FORMAT_VERSION

LOW_DISK_BYTES = 200 << 20
# Reading a larger file through would make a monitoring system time out.
QUICK_CHECK_BYTES = 256 << 20
LOCK_SECONDS = 8


def check_settings(settings: Settings, path: Path | None) -> Iterator[Finding]:
    yield Finding("settings", Status.OK, str(path or "No settings file: all are at their default."))
    secrets = [settings.sync.server.password_file] if settings.sync.server else []
    for account in settings.sync.accounts:
        secrets.append(account.password_file)
        if account.oauth:
            secrets += [account.oauth.token_file, account.oauth.client_secret_file]
    for secret in dict.fromkeys(filter(None, secrets)):
        yield from _check_private("settings", secret)


def open_unchanged(location: str, settings: Settings) -> SpamFilter:
    if 0 < (version := stored_version(location)) < FORMAT_VERSION:
        raise StoreError(
            f"{name_of(location)} has the older format {version}. Back it up, then restart "
            "`mailnb serve` or run `mailnb stats` to upgrade it."
        )
    return SpamFilter(location, settings, create=False)


def check_database(db: Database, *, thorough: bool) -> Iterator[Finding]:
    about = f"{db.name}: format {FORMAT_VERSION}, {decimal(db.size())}"
    if not thorough and db.size() > QUICK_CHECK_BYTES:
        yield Finding("database", Status.OK, f"{about}. Add --thorough to read it all for damage.")
    else:
        _check_for_damage(db)
        yield Finding("database", Status.OK, f"{about}, undamaged.")
    if is_url(db.name):
        return
    path = Path(db.name)
    if not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
        raise StoreError(f"{path} or its folder is read-only. Run mailnb as {_owner(path)}.")
    if (free := shutil.disk_usage(path).free) < LOW_DISK_BYTES:
        text = f"Its disk has {decimal(free)} left, and learning stops when it is full. Free some."
        yield Finding("database", Status.WARNING, text)
    yield from _check_private("database", path)


def _check_for_damage(db: Database) -> None:
    db.check_pages()
    damaged = [mending.whose_model(owner) for owner in mending.damaged_owners(db)]
    damaged += [whose_state(owner) for owner, _ in damaged_accounts(db)]
    if damaged:
        others = f" and {len(damaged) - 1:,} more" * (len(damaged) > 1)
        raise StoreError(
            f"Damage in {db.name} has reached {damaged[0]}{others}. "
            "Run `mailnb retrain`, and check the disk."
        )


def check_writable(location: str, *owners: str) -> None:
    """Find a lock that stops learning but not reading. A write waits long, so a thread tries."""
    answers: queue.SimpleQueue[StoreError | None] = queue.SimpleQueue()

    def write_nothing() -> None:
        try:
            with closing(connect(location, create=False)) as db, db.transaction(*owners):
                rows.try_writing(db)
        except StoreError as error:
            answers.put(error)
        else:
            answers.put(None)

    threading.Thread(target=write_nothing, daemon=True).start()
    try:
        if failure := answers.get(timeout=LOCK_SECONDS):
            raise failure
    except queue.Empty:
        raise StoreError(
            f"{name_of(location)} has been locked by another process for {LOCK_SECONDS} s, and "
            "nothing can be learned meanwhile. Let that process finish, or end it."
        ) from None


def _check_private(check: str, path: Path) -> Iterator[Finding]:
    with suppress(OSError):  # whatever needs the file says so
        if path.is_file() and path.stat().st_mode & 0o006:
            text = f"{path} is open to every user. Run: chmod o-rw {shlex.quote(str(path))}"
            yield Finding(check, Status.WARNING, text)


def _owner(path: Path) -> str:
    try:
        return pwd.getpwuid(path.stat().st_uid).pw_name
    except KeyError:
        return "its owner"
