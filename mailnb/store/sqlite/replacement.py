"""Notices that the database file was replaced, by `mv` or `cp`, while its log was in use.

SQLite would apply the old file's log to the new one, and ruin it. A file is known by its inode and
by the schema cookie in its header, which starts at random and only ever creeps up. What was last
seen is noted in an extended attribute of the log, so that a process which starts later notices
too. Without such attributes, only those that had the file open do.
"""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from mailnb.errors import StoreError
from mailnb.store.sqlite import file as sqlite_file

# A writer raises the cookie this often, so that an older copy of the same file is known too.
AGEING_SECONDS = 60
# The cookie rises by less than this between two writes.
_CREEP = 10_000
_ATTRIBUTE = "user.mailnb.database"


class _Seen(NamedTuple):
    inode: int
    # 0 until a new file's first checkpoint.
    cookie: int

    def can_become(self, later: "_Seen") -> bool:
        crept = not self.cookie or 0 <= later.cookie - self.cookie < _CREEP
        return later.inode == self.inode and crept


def first_cookie() -> int:
    return 1 + (int.from_bytes(os.urandom(4)) >> 2)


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
        if not (before := self._seen or self._noted()):
            return
        if not state or not before.can_become(now := _Seen(state[0], self._cookie())):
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
