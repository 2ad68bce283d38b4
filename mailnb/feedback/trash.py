"""Reads what has come into Trash, since mail that was read and then deleted counts as ham.

Trash is not followed as other folders are: each arrival is looked at once, and its place is noted
so that it can be fetched when its label is due. Mail that may have come from Junk teaches nothing.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from mailnb.feedback import rules
from mailnb.feedback.changes.backlog import long_gone
from mailnb.feedback.fingerprint import content_of, read_fingerprint
from mailnb.feedback.memory import Called, Copy, Memory
from mailnb.feedback.tracker import Tracker, TrashState
from mailnb.mailboxes.mailbox import Folder, FolderError, Mailbox
from mailnb.mailboxes.roles import Role
from mailnb.settings.sync import SyncSettings

# How many of a Trash's latest arrivals one pass reads.
MAX_ARRIVALS = 500


class _Deleted(NamedTuple):
    fingerprint: int
    called: Called
    received: int
    copy: Copy


@dataclass
class TrashReader:
    mailbox: Mailbox
    tracker: Tracker
    settings: SyncSettings
    # Headers that name mailnb are ours.
    believed: bool
    alive: Callable[[], None]

    def read(self, folders: Sequence[Folder], now: int) -> list[str]:
        """Call it once the other folders have been compared. Returns what went wrong."""
        state = self.tracker.state
        trash = {folder.name: folder for folder in folders if folder.role is Role.TRASH}
        state.trash = {name: old for name, old in state.trash.items() if name in trash}
        deleted: list[_Deleted] = []
        problems = []
        for folder in trash.values():
            try:
                deleted += list(self._arrivals(folder, now))
            except FolderError as error:
                problems.append(str(error))
        if deleted:
            self._note(deleted, now)
        if not problems:
            state.junk_gaps = 0
        return problems

    def _arrivals(self, folder: Folder, now: int) -> Iterator[_Deleted]:
        state, mailbox = self.tracker.state, self.mailbox
        old = state.trash.get(folder.name)
        if old and mailbox.unchanged(folder, old.cursor):
            return
        limit = MAX_ARRIVALS if old else min(MAX_ARRIVALS, self.settings.first_sync)
        scan = mailbox.scan(folder, old.cursor if old else None, {}, limit)
        if not old:
            state.last_number += 1
        number = old.number if old else state.last_number
        for each in mailbox.glimpse(folder, list(scan.flags)):
            self.alive()
            fingerprint, called = read_fingerprint(each)
            yield _Deleted(
                fingerprint,
                called if self.believed else Called.NOT_SPAM,
                min(now, int(each.received)),
                Copy(number, each.key, scan.flags[each.key]),
            )
        state.trash[folder.name] = TrashState(number, scan.cursor)

    def _note(self, deleted: Sequence[_Deleted], now: int) -> None:
        tracker = self.tracker
        # A gap in Junk's UIDs does not say which message made it. Unless new flagged mail
        # accounts for every gap, any of these may have been junked on its way to Trash.
        explained = sum(
            each.called.flagged and each.fingerprint not in tracker.messages for each in deleted
        )
        perhaps_junked = self.tracker.state.junk_gaps > explained
        for each in deleted:
            if memory := tracker.messages.get(each.fingerprint) or _first_memory(each):
                if perhaps_junked:
                    memory = replace(memory, no_weak_ham=True)
                memory = rules.trashed(memory, each.copy, self.settings.kept_seconds)
                tracker.remember(each.fingerprint, memory)
        tracker.forget(long_gone(tracker.messages, now))
        tracker.update_due()


def _first_memory(deleted: _Deleted) -> Memory | None:
    """For a message that sync has seen in no other folder. None if it is of no interest."""
    # Flagged mail teaches nothing here, but the record must not go on saying that it is in Junk.
    if deleted.called.flagged or was_let_in(deleted.fingerprint, deleted.called):
        return Memory(deleted.received, deleted.called, touched=deleted.received)
    return None


def was_let_in(fingerprint: int, called: Called) -> bool:
    """Whether it was delivered as wanted. Drafts and sent mail show no trace of a delivery."""
    return called is Called.NOT_SPAM and fingerprint != content_of(fingerprint)
