"""Reads what has changed in an account's folders. It decides nothing, and stores nothing.

A folder that cannot be read is left out. A first sync is read in slices, so that one that is cut
off keeps what it has.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property

from msgspec.structs import replace

from mailnb.feedback.changes.look import Followed, Look, Newcomer, Reading
from mailnb.feedback.fingerprint import read_fingerprint
from mailnb.feedback.memory import Called, Copy, Side, side_of
from mailnb.feedback.requests import is_request
from mailnb.feedback.rules import DELIBERATE
from mailnb.feedback.tracker import FolderState, Tracker
from mailnb.mail.headers import first, read_fields
from mailnb.mail.verdict_headers import read_stamp
from mailnb.mailboxes.mailbox import DELETED, Folder, FolderError, Glimpse, Mailbox, MailboxError
from mailnb.mailboxes.roles import Role
from mailnb.store.tables.web import NOTICE_DOMAIN

# How many messages are followed: in one folder, and in all Junk folders or all ordinary ones
# beside the inbox.
FOLDER_ROOM = 5000
SHARED_ROOM = 10_000
LEAST_ROOM = 20
# How many of a folder's arrivals one pass reads. Any may be a move, and `mailnb undo` can take
# back as many.
ARRIVALS_ROOM = 20_000
GLIMPSES_AT_ONCE = 200
SLICE_SECONDS = 3


class Reader:
    def __init__(
        self,
        mailbox: Mailbox,
        tracker: Tracker,
        now: float,
        *,
        believed: bool,
        alive: Callable[[], None],
    ) -> None:
        """`believed` says that headers naming mailnb are ours. `alive` is called at each step."""
        self._mailbox = mailbox
        self._tracker = tracker
        self._state = tracker.state
        self._now = now
        self._believed = believed
        self._alive = alive
        self._deadline = time.monotonic() + SLICE_SECONDS
        self._last_number = self._state.last_number

    def look(self, folders: Sequence[Folder]) -> Look:
        look = Look(list(folders))
        followed = {folder: side for folder in folders if (side := side_of(folder))}
        sharing = Counter(side for folder, side in followed.items() if not folder.is_inbox)
        look.postponed = {folder.name for folder in followed if self._state.in_first_sync(folder)}
        try:
            # Junk first: what has left it by then is sure to be found where it went.
            for folder in sorted(followed, key=lambda each: followed[each] is not Side.JUNK):
                share = FOLDER_ROOM if folder.is_inbox else SHARED_ROOM // sharing[followed[folder]]
                self._read(look, folder, followed[folder], min(FOLDER_ROOM, max(LEAST_ROOM, share)))
            self._confirm_doubles(look)
            self._count_latecomers(look)
            look.other_folders = self._other_folders(
                look, [each for each in folders if each not in followed]
            )
        except MailboxError as error:
            first = self._state.in_first_sync
            look.readings = {n: each for n, each in look.readings.items() if first(each.folder)}
            if not look.readings:
                raise
            look.other_folders, look.failure = self._state.other_folders, error
        return look

    def _read(self, look: Look, folder: Folder, side: Side, room: int) -> None:
        if self._is_time_up(look, folder):
            return
        old = self._state.folders.get(folder.name)
        old = old if old and old.side is side else None
        try:
            if not (
                old and self._now < old.retry_at and self._mailbox.unchanged(folder, old.cursor)
            ):
                reading = self._scan(folder, side, old, room)
                if reading.new and not folder.is_inbox and side is Side.ORDINARY:
                    look.subscriptions = self._subscriptions
                look.readings[reading.number] = reading
                if not self._glimpse(look, reading):
                    return
        except FolderError as error:
            look.problems[folder.name] = str(error)
        finally:
            self._alive()
        look.postponed.discard(folder.name)

    def _scan(self, folder: Folder, side: Side, old: FolderState | None, room: int) -> Reading:
        followed = self._followed[old.number] if old else {}
        known = {key: followed[key].flags for key in self._still_followed(followed, room)}
        if old:
            scan = self._mailbox.scan(folder, old.cursor, known | old.unreadable, ARRIVALS_ROOM)
        else:
            limit = room if self._state.in_first_sync(folder) else ARRIVALS_ROOM
            scan = self._mailbox.scan(folder, None, {}, limit)
            self._last_number += 1
        flags = dict(list(scan.flags.items())[-room:]) if scan.renumbered else scan.flags
        fresh = [key for key in flags if scan.renumbered or key not in known]
        # What failed before comes last, so that it cannot keep new mail from being read.
        fresh.sort(key=lambda key: bool(old and key in old.unreadable))
        return Reading(
            folder,
            old.number if old else self._last_number,
            side,
            scan,
            new=not old or self._state.in_first_sync(folder),
            flags=flags,
            followed=followed,
            let_go=set() if scan.renumbered else followed.keys() - known.keys(),
            pending={key: flags[key] for key in fresh},
        )

    def _glimpse(self, look: Look, reading: Reading) -> bool:
        """Read the start of each new copy, and add it to the newcomers. False if time ran out."""
        keys, failure = list(reading.pending), None
        for start in range(0, len(keys), GLIMPSES_AT_ONCE):
            if self._is_time_up(look, reading.folder):
                return False
            try:
                for each in self._mailbox.glimpse(reading.folder, keys[start:][:GLIMPSES_AT_ONCE]):
                    fingerprint, called = read_fingerprint(each)
                    called = called if self._believed else Called.NOT_SPAM
                    copy = Copy(reading.number, each.key, reading.pending.pop(each.key))
                    dates = each.received, each.saved, each.dated
                    reading.newcomers.append(Newcomer(fingerprint, called, *dates, copy))
                    if self._is_new_delivery(reading, each):
                        reading.stamped.append(_is_stamped(each))
                    is_arrival = reading.folder.is_inbox and not reading.new
                    if is_arrival and is_request(each) and not _is_stamped(each):
                        reading.requests[each.key] = each.received
            except FolderError as error:
                failure = error
            self._alive()
        if failure:
            if not reading.newcomers:
                del look.readings[reading.number]
            raise failure
        return True

    def _is_new_delivery(self, reading: Reading, message: Glimpse) -> bool:
        """Whether it should have passed mailnb. Mail that was moved or uploaded need not have."""
        is_new = not reading.new and message.received > self._state.started_at
        delivered = b"received:" in message.header.lower() and message.saved - message.received < 1
        is_digest = NOTICE_DOMAIN.encode() in message.header  # these go straight to the next hop
        return self._believed and reading.folder.is_inbox and is_new and delivered and not is_digest

    def _confirm_doubles(self, look: Look) -> None:
        """Mail that is new both in Junk and outside may have been rescued while we were reading.

        So look in Junk again, and take any copy that has gone since for a deleted one.
        """
        readings = [
            each for each in look.readings.values() if not self._state.in_first_sync(each.folder)
        ]
        outside = {n.fingerprint for r in readings if r.side is not Side.JUNK for n in r.newcomers}
        for junk in (each for each in readings if each.side is Side.JUNK):
            if keys := [each.copy.key for each in junk.newcomers if each.fingerprint in outside]:
                with suppress(FolderError):
                    gone = set(keys) - {
                        each.key for each in self._mailbox.glimpse(junk.folder, keys)
                    }
                    junk.newcomers = [
                        each._replace(copy=replace(each.copy, flags=DELETED))
                        if each.copy.key in gone
                        else each
                        for each in junk.newcomers
                    ]

    def _count_latecomers(self, look: Look) -> None:
        """Flagged mail may have been delivered and rescued after this pass had read Junk.

        If any outside Junk is that new, scan Junk again for the gap that it would have left.
        """
        if self._state.started_at and any(
            each.called.flagged and each.came_late and each.received >= int(self._now)
            for reading in look.readings.values()
            if reading.side is not Side.JUNK
            for each in reading.newcomers
        ):
            cursors = {name: old.cursor for name, old in self._state.folders.items()}
            cursors |= {each.folder.name: each.scan.cursor for each in look.readings.values()}
            for junk in (each for each in look.folders if side_of(each) is Side.JUNK):
                with suppress(FolderError):
                    scan = self._mailbox.scan(junk, cursors.get(junk.name), {}, FOLDER_ROOM)
                    look.later_junk_gaps += scan.gaps.most

    def _is_time_up(self, look: Look, folder: Folder) -> bool:
        """Only in a first sync, and never before this pass has read something."""
        return (
            folder.name in look.postponed
            and time.monotonic() > self._deadline
            and any(each.newcomers for each in look.readings.values())
        )

    def _other_folders(self, look: Look, folders: Sequence[Folder]) -> dict[str, int]:
        """A Trash's validity is asked for when it is new, or may have just been renamed."""
        known = self._state.other_folders
        appeared = any(reading.new for reading in look.readings.values())
        return {
            folder.name: self._validity(folder)
            if folder.role is Role.TRASH and (folder.name not in known or appeared)
            else known.get(folder.name, 0)
            for folder in folders
        }

    def _validity(self, folder: Folder) -> int:
        try:
            return self._mailbox.scan(folder, None, {}, 0).cursor.validity
        except FolderError:
            return 0

    @cached_property
    def _subscriptions(self) -> list[str] | None:
        return self._mailbox.subscriptions()

    @cached_property
    def _followed(self) -> dict[int, dict[int, Followed]]:
        by_folder: dict[int, dict[int, Followed]] = defaultdict(dict)
        for fingerprint, memory in self._tracker.messages.items():
            for copy in memory.copies:
                by_folder[copy.folder][copy.key] = Followed(fingerprint, copy.flags)
        return by_folder

    def _still_followed(self, followed: dict[int, Followed], room: int) -> list[int]:
        """The keys of the latest `room` copies, and of older ones whose move is not yet learned."""
        if len(followed) <= room:
            return list(followed)
        memories = {key: self._tracker.messages[each.fingerprint] for key, each in followed.items()}
        keys = sorted(memories, key=lambda k: (memories[k].touched, memories[k].received, k))
        return [key for key in keys[:-room] if memories[key].cause in DELIBERATE] + keys[-room:]


def _is_stamped(message: Glimpse) -> bool:
    """Whether it passed mailnb, even if it could not be scored there."""
    fields = read_fields(message.header)
    return bool(read_stamp(fields)) or first(fields, "x-spam").strip() == b"Unsure"
