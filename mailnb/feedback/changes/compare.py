"""Compares what a pass has read with what was remembered, and gives what to remember next."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from mailnb.feedback import rules
from mailnb.feedback.changes import backlog, unseen
from mailnb.feedback.changes.look import Look, Newcomer, Reading
from mailnb.feedback.changes.upheaval import find_upheaval, vanished
from mailnb.feedback.fingerprint import content_of
from mailnb.feedback.memory import Cause, Copy, Memory, Side
from mailnb.feedback.rules import Arrival, Circumstances, Sighting
from mailnb.feedback.tracker import RETRY_UNREADABLE_SECONDS, STAMPS_NOTED, FolderState, State
from mailnb.mailboxes.mailbox import DELETED, JUNK_KEYWORD, SEEN, UNKNOWN, Gaps
from mailnb.settings.sync import SyncSettings


class Changes(NamedTuple):
    state: State
    messages: dict[int, Memory]
    # How many are newly found unreadable, and how many the IMAP filter is to leave alone.
    unreadable: int
    perhaps_rescued: int


def is_quiet(look: Look, state: State) -> bool:
    """Whether no message has changed, so that none need be loaded."""
    return not (look.readings or vanished(look, state) or state.unfinished)


def after_look(look: Look, state: State, now: float) -> State:
    """What every pass changes in the state, even a quiet one."""
    return replace(state, started_at=state.started_at or int(now), other_folders=look.other_folders)


class Comparison:
    """Changes none of its arguments. Messages are given by fingerprint, and folders by number."""

    def __init__(
        self, look: Look, state: State, messages: Mapping[int, Memory], now: float
    ) -> None:
        self._look, self._state, self._messages = look, state, messages
        self._readings = look.readings
        self._now = int(now)
        self._old = {old.number: old for old in state.folders.values()}
        self._sides = {n: each.side for n, each in self._old.items()}
        self._sides |= {n: each.side for n, each in look.readings.items()}
        self._newcomers = _by_message(look, messages)
        self._upheaval = find_upheaval(look, state, messages, self._newcomers)
        self._older = {
            number: backlog.older_part(reading, self._old.get(number), messages, now)
            for number, reading in look.readings.items()
        }
        self._shrunk = {self._sides[n] for n, part in self._older.items() if part.shrank}

    def changes(self, settings: SyncSettings) -> Changes:
        # The messages that this pass has news of, as they were remembered until now.
        before = {f: memory for f, memory in self._messages.items() if self._has_changed(f, memory)}
        before |= {f: self._unremembered(c) for f, c in self._newcomers.items() if f not in before}

        # Those that no pass has seen before may have been moved already, which only gaps can show.
        first_seen = {
            f: each
            for f, memory in before.items()
            if memory.side is None and (each := self._first_seen(f))
        }
        traffic = self._traffic(before)
        found = unseen.find_moves(list(first_seen.values()), traffic, self._state, self._now)

        # The rules say which label each is now owed.
        messages = dict(self._messages)
        for fingerprint, memory in before.items():
            given = Circumstances(
                self._now,
                settings.kept_seconds,
                perhaps_rescued=fingerprint in found.perhaps_rescued,
                ordinary_gap=traffic.ordinary.least > 0,
            )
            messages[fingerprint] = self._observed(fingerprint, memory, given)
        for fingerprint in found.moved & messages.keys():
            messages[fingerprint] = rules.moved_unseen(messages[fingerprint])

        # A lone account's new mail is marked for the IMAP filter, unless it may be a rescue.
        to_judge = self._to_judge(first_seen, messages)
        spared = unseen.likeliest_rescued(to_judge, traffic.junk.least)
        for fingerprint in {each.fingerprint for each in to_judge} - spared:
            messages[fingerprint] = replace(messages[fingerprint], unjudged=True)

        # Of the mail that was there already, only the latest is learned, once all has been read.
        waiting = self._state.found_so_far + [f for f in first_seen if self._is_old(messages[f])]
        if not self._look.postponed:
            surplus = backlog.not_worth_learning(waiting, messages, settings.first_sync, self._now)
            messages |= {f: rules.passed_over(messages[f]) for f in surplus}

        opened = any(_shows_junk_opened(memory, messages[f]) for f, memory in before.items())
        for fingerprint in backlog.long_gone(messages, self._now):
            del messages[fingerprint]
        stamped = [each for reading in self._readings.values() for each in reading.stamped]
        state = replace(
            after_look(self._look, self._state, self._now),
            folders=self._folders(),
            last_number=max([self._state.last_number, *self._readings]),
            unfinished=sorted(self._look.postponed),
            found_so_far=waiting if self._look.postponed else [],
            delivered_to_junk=found.delivered_to_junk,
            stamped=(self._state.stamped + stamped)[-STAMPS_NOTED:],
            unconfirmed_rescues=found.unconfirmed_rescues,
            others_file=found.others_file,
            gaps_at=found.gaps_at,
            junk_gaps=self._state.junk_gaps + self._junk_gaps(traffic),
            junk_opened_at=self._now if opened else self._state.junk_opened_at,
        )
        return Changes(state, messages, self._newly_unreadable(), len(spared))

    def _observed(self, fingerprint: int, before: Memory, given: Circumstances) -> Memory:
        after = rules.observe(before, self._sightings(fingerprint, before), given)
        if self._upheaval.uproots(before):
            # What a folder was about to teach in its old role is not taught.
            if before.folder in self._upheaval.recast and after.cause == before.cause:
                after = replace(after, cause=None, due=0)
            return after if after.copies else replace(after, orphaned=True)
        if not after.copies and all(map(self._is_let_go, before.copies)):
            return replace(after, touched=before.touched, let_go=True)
        return after

    def _has_changed(self, fingerprint: int, memory: Memory) -> bool:
        return fingerprint in self._newcomers or any(
            self._flags_now(copy) != copy.flags for copy in memory.copies
        )

    def _flags_now(self, copy: Copy) -> int | None:
        """None if the copy is gone, or is too old to be followed any further."""
        if copy.folder in self._upheaval.replaced:
            return None
        reading = self._readings.get(copy.folder)
        return reading.flags.get(copy.key) if reading else copy.flags

    def _is_let_go(self, copy: Copy) -> bool:
        return copy.folder in self._readings and copy.key in self._readings[copy.folder].let_go

    def _unremembered(self, came: Sequence[Newcomer]) -> Memory:
        """A blank memory for a new message. It has a side only if its copies show a move."""
        memory = Memory(min(self._now, int(came[0].received)), came[0].called)
        if any(self._upheaval.disturbs(self._readings[each.copy.folder]) for each in came):
            return memory
        origin = backlog.older_origin(came, self._look, self._state, self._shrunk)
        return replace(memory, side=origin or self._left_behind(came))

    def _left_behind(self, came: Sequence[Newcomer]) -> Side | None:
        """The side from which it was copied, if the original is marked deleted or is older."""
        if not (live := list(filter(_is_live, came))):
            return None
        last = max(live, key=lambda each: each.saved)
        reading = self._readings[last.copy.folder]
        watched = not self._state.in_first_sync(reading.folder)
        others = [each for each in came if self._sides[each.copy.folder] is not reading.side]
        left = all(
            not _is_live(each) or (watched and last.saved - each.saved >= 1) for each in others
        )
        ours = self._state.filtered and reading.side is Side.JUNK
        return self._sides[others[0].copy.folder] if others and left and not ours else None

    def _sightings(self, fingerprint: int, before: Memory) -> list[Sighting]:
        """The message's copies as they are now: those that have stayed, and then the new ones."""
        sightings = []
        # Clients undo a move by taking \Deleted off the original.
        undeleted = Arrival.PERHAPS_RESTORED if self._upheaval.restored else Arrival.MOVED
        for copy in before.copies:
            if (flags := self._flags_now(copy)) is not None:
                arrival = undeleted if copy.flags & ~flags & DELETED else None
                now = replace(copy, flags=flags)
                sightings.append(Sighting(now, self._sides[copy.folder], arrival))
        stayed = bool(rules.live(sightings))
        for each in self._newcomers.get(fingerprint, ()):
            reading = self._readings[each.copy.folder]
            arrival = self._upheaval.arrival(before, reading)
            if stayed and self._state.in_first_sync(reading.folder):
                arrival = Arrival.WITH_FOLDER  # the first sync has only now got this far
            sightings.append(Sighting(each.copy, reading.side, arrival, each.saved))
        return sightings

    def _first_seen(self, fingerprint: int) -> unseen.FirstSeen | None:
        came = [each for each in self._newcomers.get(fingerprint, ()) if _is_live(each)]
        if not came:
            return None
        readings = [self._readings[each.copy.folder] for each in came]
        in_junk = any(reading.side is Side.JUNK for reading in readings)
        # No gap is needed to explain mail that is on both sides, or has the junk keyword.
        mixed = in_junk and any(reading.side is not Side.JUNK for reading in readings)
        marked = not in_junk and any(each.copy.flags & JUNK_KEYWORD for each in came)
        old = any(
            self._state.in_first_sync(reading.folder) or self._upheaval.disturbs(reading)
            for reading in readings
        )
        in_inbox = any(reading.folder.is_inbox for reading in readings)
        newcomer = came[0]._replace(fingerprint=fingerprint)
        return unseen.FirstSeen(newcomer, in_junk, in_inbox, old or mixed or marked)

    def _traffic(self, before: Mapping[int, Memory]) -> unseen.Traffic:
        """Add up each side's gaps, and count the known mail that ordinary folders have lost."""
        gaps: dict[Side, list[Gaps]] = {side: [] for side in Side}
        for reading in self._readings.values():
            gaps[reading.side].append(self._gaps(reading))
        gaps[Side.JUNK].append(Gaps(0, self._look.later_junk_gaps))
        for folder in self._look.folders:
            # Mail is delivered to the inbox and Junk. If one was not read, its gaps are unknown.
            old = self._state.folders.get(folder.name)
            failed = old and folder.name in self._look.problems and old.number not in self._readings
            if old and failed and (folder.is_inbox or old.side is Side.JUNK):
                gaps[old.side].append(UNKNOWN)
        junk, ordinary = (
            Gaps(sum(each.least for each in gaps[side]), sum(each.most for each in gaps[side]))
            for side in (Side.JUNK, Side.ORDINARY)
        )
        lost = sum(
            self._sides[copy.folder] is Side.ORDINARY
            and self._flags_now(copy) is None
            and not self._is_let_go(copy)
            and all(each.copy.folder == copy.folder for each in self._newcomers.get(f, ()))
            for f, memory in before.items()
            for copy in memory.copies
        )
        return unseen.Traffic(junk, ordinary, lost)

    def _gaps(self, reading: Reading) -> Gaps:
        """The folder's new gaps, without those that mailnb's own moves have made."""
        # A folder that was only renamed would show the gaps of its whole life as new.
        if self._upheaval.disturbs(reading) or (reading.new and self._upheaval.replaced):
            return UNKNOWN
        old = self._old.get(reading.number)
        came = {each.fingerprint for each in reading.newcomers}
        ours = len(set(old.moved_here) - came) if old else 0
        # Listed by the last pass, but gone before it could be read.
        slipped = len(old.unreadable.keys() - reading.flags.keys()) if old else 0
        least, most = (max(0, count + slipped - ours) for count in reading.scan.gaps)
        # What cannot be read now may have just left.
        return Gaps(int(least), most + len(reading.pending))

    def _junk_gaps(self, traffic: unseen.Traffic) -> int:
        """How many messages have gone through Junk unseen, for trash.py.

        Where there are no UIDs, a Junk that has changed but holds the same mail counts as one.
        """
        if not self._state.started_at or self._state.unfinished:
            return 0  # a first sync sees the gaps of the folder's whole life
        touched = any(
            each.side is Side.JUNK
            and each.scan.gaps.most
            and each.flags == {key: old.flags for key, old in each.followed.items()}
            for each in self._readings.values()
        )
        return max(traffic.junk.least, touched)

    def _is_old(self, memory: Memory) -> bool:
        """Whether it came with its folder, and so is not new mail."""
        reading = self._readings.get(memory.folder)
        return bool(reading and (reading.new or self._upheaval.disturbs(reading)))

    def _to_judge(
        self, first_seen: Mapping[int, unseen.FirstSeen], messages: Mapping[int, Memory]
    ) -> list[Newcomer]:
        """The new mail for the IMAP filter. With a Gmail label, it is in other folders too."""
        return [
            each.newcomer
            for f, each in first_seen.items()
            if self._state.filtered and each.in_inbox and not each.in_junk
            if not messages[f].crossed and not self._is_old(messages[f])
        ]

    def _folders(self) -> dict[str, FolderState]:
        gone = vanished(self._look, self._state)
        folders = {name: old for name, old in self._state.folders.items() if name not in gone}
        for number, reading in self._readings.items():
            name, older = reading.folder.name, self._older[number]
            retry_at = self._now + RETRY_UNREADABLE_SECONDS if reading.pending else math.inf
            folders[name] = FolderState(
                number,
                reading.side,
                reading.scan.cursor,
                reading.pending,
                0 if name in self._look.postponed else retry_at,
                older.size,
                older.horizon,
            )
        return folders

    def _newly_unreadable(self) -> int:
        return sum(
            reading.new or key not in self._old[number].unreadable
            for number, reading in self._readings.items()
            if reading.folder.name not in self._look.postponed
            for key in reading.pending
        )


def _by_message(look: Look, messages: Mapping[int, Memory]) -> dict[int, list[Newcomer]]:
    """The new copies, by their message's fingerprint."""
    by_content: dict[int, int] | None = None
    found = defaultdict(list)
    for reading in look.readings.values():
        for each in reading.newcomers:
            fingerprint = each.fingerprint
            # Some programs upload a message without the headers that delivery gave it.
            if fingerprint == content_of(fingerprint) and fingerprint not in messages:
                if by_content is None:
                    by_content = {content_of(known): known for known in messages}
                fingerprint = by_content.get(fingerprint, fingerprint)
            found[fingerprint].append(each)
    return dict(found)


def _is_live(newcomer: Newcomer) -> bool:
    return not newcomer.copy.flags & DELETED


def _shows_junk_opened(before: Memory, after: Memory) -> bool:
    """Whether it was rescued, or was read while in Junk and not before it was moved there."""
    was_read, is_read = (any(c.flags & SEEN for c in each.copies) for each in (before, after))
    read_there = after.side is Side.JUNK and after.cause is not Cause.MOVED_TO_JUNK
    rescued = after.cause is Cause.RESCUED and before.cause is not Cause.RESCUED
    return rescued or (read_there and is_read and not was_read)
