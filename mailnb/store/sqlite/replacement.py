"""Notices that the database file was replaced, by `mv` or `cp`, while its log was in use.

SQLite would apply the old file's log to the new one, and ruin it. A file is known by its inode and
by the schema cookie in its header, which starts at random and rises at each checkpoint. What was
last seen is noted in an extended attribute of the log, so that a process which starts later
notices too. Without such attributes, only those that had the file open do.
"""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from mailnb.errors import StoreError
from mailnb.store.sqlite import file as sqlite_file

# Cookies run from 1 to this, and then start over.
_LAST_COOKIE = (1 << 31) - 1
# The cookie rises by less than this between two writes, and so between two notes.
_CREEP = 1000
_ATTRIBUTE = "user.mailnb.database"


class _Seen(NamedTuple):
    inode: int
    # 0 until a new file's first checkpoint.
    cookie: int

    def can_become(self, later: "_Seen", most: int) -> bool:
        risen = not self.cookie or (later.cookie - self.cookie) % _LAST_COOKIE < most
        return later.inode == self.inode and risen


def first_cookie() -> int:
    return 1 + int.from_bytes(os.urandom(4)) % _LAST_COOKIE


class Watch:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._log = Path(f"{path}-wal")
        self._seen: _Seen | None = None
        self._unchanged: tuple[int, int, int] | None = None

    def check(self) -> None:
        """Call before opening the file, and before each write. Costs one `stat` as a rule."""
        try:
            status = self._path.stat()
            state = (status.st_ino, status.st_size, status.st_ctime_ns)
        except OSError:
            state = None
        if state and state == self._unchanged:
            return
        # In this order, since another process may note a later cookie at any moment.
        known = [(self._seen, _LAST_COOKIE // 2), (self._noted(), _CREEP)]
        if not any(before for before, _ in known):
            return
        now = state and _Seen(state[0], self._cookie())
        if not now or not all(before.can_become(now, most) for before, most in known if before):
            raise StoreError(
                f"{self._path} was replaced or removed while in use, and nothing has been written "
                f"to it. Stop mailnb, delete {self._log} and {self._path}-shm, and start it again. "
                "`mailnb restore` replaces a database safely."
            )
        self._seen, self._unchanged = now, state
        self._note(now)

    def start(self) -> None:
        """Call once the file is open, and so has its log."""
        if not self._seen:
            self._seen = _Seen(self._path.stat().st_ino, self._cookie())
            self._note(self._seen)

    def next_cookie(self, in_the_log: int) -> int | None:
        """What a writer must set it to, unless the log already has one that the file has not."""
        return (
            in_the_log % _LAST_COOKIE + 1
            if self._seen and self._seen.cookie == in_the_log
            else None
        )

    def _cookie(self) -> int:
        """As it is in the file itself, whatever the log says."""
        try:
            with closing(sqlite_file.open_connection(self._path, "mode=ro&immutable=1", 0)) as file:
                file.execute("PRAGMA writable_schema = ON")  # or a checkpoint may look like damage
                cookie: int = file.execute("PRAGMA schema_version").fetchone()[0]
        except sqlite3.Error as error:
            raise sqlite_file.failure(str(self._path), error) from error
        return cookie

    def _noted(self) -> _Seen | None:
        with suppress(OSError, AttributeError, ValueError):  # only Linux has getxattr
            log_inode, inode, cookie = map(int, os.getxattr(self._log, _ATTRIBUTE).split())
            if log_inode == self._log.stat().st_ino:  # or the whole folder has been copied
                return _Seen(inode, cookie)
        return None

    def _note(self, seen: _Seen) -> None:
        with suppress(OSError, AttributeError):
            os.setxattr(self._log, _ATTRIBUTE, b"%d %d %d" % (self._log.stat().st_ino, *seen))
