"""Reads the headers of what has come into Sent, so that replies to it are known.

The cursors are saved after what was read, so a crash only has it noted twice.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from mailnb.feedback.borrow import Borrow
from mailnb.feedback.tracker import State
from mailnb.mail.headers import read_fields
from mailnb.mailboxes.mailbox import Folder, FolderError, Mailbox
from mailnb.mailboxes.roles import Role
from mailnb.rulings.sent import facts_in
from mailnb.spamfilter import SpamFilter

# How many of a folder's latest messages one pass reads.
MAX_MESSAGES = 3000


class SentReader:
    """For one account. In a dry run it keeps what it reads in memory."""

    def __init__(self, user: str, borrow: Borrow, *, dry_run: bool) -> None:
        self._user = user
        self._borrow = borrow
        self._dry_run = dry_run
        self._unstored: dict[int, float] = {}

    def read(self, mailbox: Mailbox, folders: Sequence[Folder], state: State) -> list[str]:
        """Updates `state.sent`, and returns what went wrong. A failed folder is tried again."""
        sent = {folder.name: folder for folder in folders if folder.role is Role.SENT}
        state.sent = {name: cursor for name, cursor in state.sent.items() if name in sent}
        problems = []
        for name, folder in sent.items():
            try:
                if (cursor := state.sent.get(name)) and mailbox.unchanged(folder, cursor):
                    continue
                scan = mailbox.scan(folder, cursor, {}, MAX_MESSAGES)
                glimpses = mailbox.glimpse(folder, list(scan.flags))
                self._note(facts_in(read_fields(g.header) for g in glimpses))
                state.sent[name] = scan.cursor
            except FolderError as error:
                problems.append(str(error))
        return problems

    @contextmanager
    def borrow(self) -> Iterator[SpamFilter]:
        """A filter that knows all that has been read."""
        with self._borrow() as spam:
            spam.rulings.unstored = {self._user: self._unstored}
            try:
                yield spam
            finally:
                spam.rulings.unstored = {}

    def _note(self, facts: dict[int, float]) -> None:
        if self._dry_run:
            self._unstored |= facts
        else:
            with self._borrow() as spam:
                spam.rulings.note_facts(self._user, facts)
