"""Tracks which folder a connection has selected, and keeps one bad folder from ending a pass.

When a server hangs up over a damaged message or folder, the session logs in again.
"""

import imaplib
import random
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from imapclient.response_parser import parse_fetch_response

from mailnb.mailboxes.imap.client import Client, explained, parsing
from mailnb.mailboxes.imap.connection import is_busy
from mailnb.mailboxes.mailbox import Cursor, Folder, FolderError
from mailnb.printable import printable
from mailnb.settings.sync import ImapAddress

BATCH = 200
# How many of a folder's unreadable messages one pass singles out. Each may cost a new login.
MAX_UNREADABLE = 50

_COUNTERS = (b"UIDVALIDITY", b"UIDNEXT", b"HIGHESTMODSEQ")
# How Dovecot says that it hangs up over one message or folder.
_BROKEN = re.compile(r"FETCH failed|Internal error|\[SERVERBUG\]")


class Session:
    def __init__(self, address: ImapAddress, connect: Callable[[], Client], timeout: float) -> None:
        self.client = connect()
        self._address = address
        self._connect = connect
        self._timeout = timeout
        # The folder, and whether it may be changed.
        self._selected: tuple[Folder, bool] | None = None
        self._unreadable: Counter[Folder] = Counter()

    @contextmanager
    def talking(self, folder: Folder | None = None) -> Iterator[None]:
        """A refusal that concerns only this folder becomes a FolderError."""
        with explained(self._address, self._timeout):
            try:
                yield
            except imaplib.IMAP4.error as error:
                if folder is None or not self._survives(error):
                    raise
                raise FolderError(
                    f"{self._address.host} refused a command in {printable(folder.name)} "
                    f"({printable(str(error))}). If this goes on, see the server's log."
                ) from error

    def _survives(self, error: Exception) -> bool:
        """Whether the fault lies with what was asked for, and the account can still be read."""
        if is_busy(str(error)):
            return False
        if isinstance(error, imaplib.IMAP4.abort):
            if not _BROKEN.search(str(error)):
                return False
            self.client.hang_up()
            self.client, self._selected = self._connect(), None
        return True

    def status(self, folder: Folder) -> Cursor:
        asked = _COUNTERS if self.client.has_capability("CONDSTORE") else _COUNTERS[:2]
        status = self.client.status(folder.address, (*asked, b"MESSAGES"))
        with parsing():
            validity, next_key, version = (int(status.get(name, 0)) for name in _COUNTERS)
            return Cursor(validity, next_key, version, int(status[b"MESSAGES"]))

    def select(self, folder: Folder, *, writable: bool = False) -> Cursor:
        self._selected = None
        # RFC 7162 §3.1: asking for HIGHESTMODSEQ is what makes a server start to keep it.
        condstore = self.client.has_capability("CONDSTORE")
        if condstore and not self.client.keeps_modseq:
            self.status(folder)
            self.client.keeps_modseq = True
        answer = self.client.select_folder(folder.address, readonly=not writable)
        self._selected = folder, writable
        validity, next_key, version = (answer.get(name, 0) for name in _COUNTERS)
        next_key = next_key or self.status(folder).next_key  # RFC 3501 §6.3.1 lets it be missing
        return Cursor(validity, next_key, version if condstore else 0, answer[b"EXISTS"])

    def begin_pass(self) -> None:
        self._unreadable.clear()
        # RFC 3501 §6.3.10: STATUS of the selected folder may be stale.
        if self._selected and self.client.has_capability("UNSELECT"):
            self.client.unselect_folder()
        elif self._selected:
            self.client.noop()
        self._selected = None

    def batches(self, keys: Sequence[int]) -> Iterator[Sequence[int]]:
        size = min(BATCH, self.client.message_limit or BATCH)
        return (keys[start : start + size] for start in range(0, len(keys), size))

    def fetch(self, folder: Folder, keys: Sequence[int], items: str) -> dict[int, Any]:
        """If the server fails on a batch, its messages are asked for one by one."""
        with self.talking(folder):
            if self._selected != (folder, False):
                self.select(folder)
            try:
                lines = self.client.fetch_unparsed(uid_set(keys), f"(UID {items})")
                with parsing():
                    answers = parse_fetch_response(lines or [None], normalise_times=False)
                return {key: answers[key] for key in keys if key in answers}
            except imaplib.IMAP4.error as error:
                if "[INUSE]" in str(error) or not self._survives(error):
                    raise
        self._unreadable[folder] += 1
        found: dict[int, Any] = {}
        # In a new order each time, so that those left over are reached by a later pass.
        for key in random.sample(keys, len(keys)) if len(keys) > 1 else ():
            if self._unreadable[folder] <= MAX_UNREADABLE:
                found |= self.fetch(folder, [key], items)
        return {key: found[key] for key in keys if key in found}


def uid_set(keys: Sequence[int]) -> str:
    return ",".join(map(str, keys))
