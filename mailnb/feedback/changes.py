"""Compares an account's folders with what is remembered of them, and applies the rules.

It changes the records in memory only. A folder that cannot be read is left as it was.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import median_high
from typing import NamedTuple

from msgspec.structs import replace

from mailnb.feedback import rules
from mailnb.feedback.fingerprint import content_of, read_fingerprint
from mailnb.feedback.records import RETRY_UNREADABLE_SECONDS, FolderState, Records
from mailnb.feedback.rules import Arrival, Called, Copy, Memory, Side, Sighting
from mailnb.mailboxes.mailbox import DELETED, Folder, FolderError, Mailbox
from mailnb.mailboxes.roles import Role
from mailnb.settings.sync import SyncSettings

# How many messages are followed: in one folder, in all Junk folders or all ordinary ones beside
# the inbox, and after they have left them all.
FOLDER_ROOM = 5000
SHARED_ROOM = 10_000
LEAST_ROOM = 20
GONE_ROOM = 5000
# This many messages that a folder suddenly holds twice are a backup copied on top of it.
RESTORED_TWINS = 3

SIDES = {Role.ORDINARY: Side.ORDINARY, Role.JUNK: Side.JUNK}


class _Newcomer(NamedTuple):
    fingerprint: int
    called: Called
    received: float
    saved: float
    copy: Copy


@dataclass
class _Reading:
    """What was found in one folder that has changed."""

    folder: Folder
    state: FolderState
    flags: dict[int, int]
    new: bool
    renumbered: bool
    newcomers: list[_Newcomer] = field(default_factory=list)
    # It is another folder under a new name, and was not on this side before.
    renamed: bool = False
    # One of the copies that are too old to be followed has left it.
    lost_older: bool = False
    # It is a lone account's Junk, and gave out UIDs to unknown mail that is gone again.
    passed_through: bool = False


class Survey:
    def __init__(
        self, mailbox: Mailbox, records: Records, settings: SyncSettings, now: float, trusted: bool
    ) -> None:
        """`trusted` says that X-Spam-Status headers naming mailnb are really ours."""
        self.problems: list[str] = []
        self.unreadable = 0
        self.perhaps_rescued = 0
        self._mailbox = mailbox
        self._records = records
        self._state = records.state
        self._settings = settings
        self._now = int(now)
        self._began = now
        self._trusted = trusted
        self._rewound = False
        self._readings: dict[int, _Reading] = {}
        self._held: dict[int, dict[int, tuple[int, int]]] | None = None
        self._horizons = {
            side: max(
                (f.horizon for f in self._state.folders.values() if f.side is side), default=0
            )
            for side in Side
        }

    def run(self, folders: Sequence[Folder]) -> None:
        taught = {folder.name: folder for folder in folders if folder.role in SIDES}
        vanished = {
            self._state.folders.pop(name).number
            for name, state in list(self._state.folders.items())
            if name not in taught or SIDES[taught[name].role] != state.side
        }
        sharing = Counter(folder.role for folder in taught.values() if not folder.is_inbox)
        for folder in taught.values():
            share = FOLDER_ROOM if folder.is_inbox else SHARED_ROOM // sharing[folder.role]
            try:
                self._read(folder, min(FOLDER_ROOM, max(LEAST_ROOM, share)))
            except FolderError as error:
                self.problems.append(str(error))
        self._follow_unread_folders([folder for folder in folders if folder.role not in SIDES])
        if self._readings or vanished:
            self._apply(vanished | {n for n, each in self._readings.items() if each.renumbered})
        self._state.started_at = self._state.started_at or self._now

    def _read(self, folder: Folder, room: int) -> None:
        old = self._state.folders.get(folder.name)
        if old and self._now < old.retry_at and self._mailbox.unchanged(folder, old.cursor):
            return
        held = self._copies_in(old.number) if old else {}
        known = {key: held[key][1] for key in self._latest(held, room)}
        retried = old.unreadable if old else {}
        limit = FOLDER_ROOM if old else room
        scan = self._mailbox.scan(folder, old.cursor if old else None, known | retried, limit)
        flags = dict(list(scan.flags.items())[-room:]) if scan.renumbered else scan.flags
        number = old.number if old else self._state.last_number + 1
        state = FolderState(number, SIDES[folder.role], scan.cursor)
        reading = _Reading(folder, state, flags, new=not old, renumbered=scan.renumbered)
        fresh = {key: flags[key] for key in flags if scan.renumbered or key not in known}
        for glimpse in self._mailbox.glimpse(folder, list(fresh)):
            fingerprint, called = read_fingerprint(glimpse)
            copy = Copy(number, glimpse.key, fresh.pop(glimpse.key))
            called = called if self._trusted else Called.NOT_SPAM
            reading.newcomers.append(
                _Newcomer(fingerprint, called, glimpse.received, glimpse.saved, copy)
            )
        if fresh:
            state.unreadable, state.retry_at = fresh, self._now + RETRY_UNREADABLE_SECONDS
        self.unreadable += len(fresh.keys() - retried.keys())
        staying = {held[key][0] for key in known if not flags.get(key, DELETED) & DELETED}
        twins = (
            0 if scan.renumbered else sum(each.fingerprint in staying for each in reading.newcomers)
        )
        self._rewound |= scan.rewound or twins >= RESTORED_TWINS
        state.older = max(0, scan.total - len(flags))
        if old and not scan.renumbered:
            if self._state.lone and state.side is Side.JUNK:
                came = len(flags.keys() - known.keys() - retried.keys())
                ours = len(set(old.moved_here) - {each.fingerprint for each in reading.newcomers})
                reading.passed_through = scan.cursor.next_key - old.cursor.next_key > came + ours
            self._note_older(reading, old, [held[key][0] for key in held.keys() - known.keys()])
        else:
            self._note_older(reading, None, [])
        self._state.last_number = max(self._state.last_number, number)
        self._state.folders[folder.name] = state
        self._readings[number] = reading

    def _note_older(self, reading: _Reading, old: FolderState | None, let_go: list[int]) -> None:
        """`let_go` are the fingerprints of the copies that are no longer followed."""
        state, expected = reading.state, (old.older if old else 0) + len(let_go)
        reading.lost_older = state.older < expected
        times = [old.horizon if old else 0]
        times += [self._records.messages[fingerprint].received + 1 for fingerprint in let_go]
        if state.older > expected and reading.newcomers:
            # Mail is filed out of order, so the earliest of those followed would be too early.
            times.append(median_high(each.received for each in reading.newcomers))
        state.horizon = min(max(times), self._began) if state.older else 0

    def _copies_in(self, number: int) -> dict[int, tuple[int, int]]:
        """The fingerprint and the flags that each key had after the last pass."""
        if self._held is None:
            self._held = defaultdict(dict)
            for fingerprint, memory in self._records.messages.items():
                for copy in memory.copies:
                    self._held[copy.folder][copy.key] = fingerprint, copy.flags
        return self._held[number]

    def _latest(self, held: dict[int, tuple[int, int]], room: int) -> Iterable[int]:
        def recency(key: int) -> tuple[int, int, int]:
            memory = self._records.messages[held[key][0]]
            return memory.touched, memory.received, key

        return held if len(held) <= room else sorted(held, key=recency)[-room:]

    def _follow_unread_folders(self, folders: Sequence[Folder]) -> None:
        """A Trash that is renamed is full of spam that nobody rescued."""
        before, after = self._state.unread_folders, {}
        for folder in folders:
            validity = before.get(folder.name, 0)
            appeared = any(reading.new for reading in self._readings.values())
            if folder.role is Role.TRASH and (folder.name not in before or appeared):
                try:
                    validity = self._mailbox.scan(folder, None, {}, 0).cursor.validity
                except FolderError:
                    validity = 0
            after[folder.name] = validity
        # Some servers give a renamed folder a new validity; 0 stands for one that is not known.
        gone = {v for name, v in before.items() if after.get(name, -1) != v}
        for reading in self._readings.values():
            if reading.new and (0 in gone or reading.state.cursor.validity in gone):
                reading.renamed = True
        self._state.unread_folders = after

    def _apply(self, replaced: set[int]) -> None:
        """`replaced` are the folders in which no old key means anything now."""
        messages = self._records.messages
        newcomers = self._newcomers_by_fingerprint()
        changed = set(newcomers)
        for number in replaced | self._readings.keys():
            current = {} if number in replaced else self._readings[number].flags
            held = self._copies_in(number).items()
            changed.update(
                fingerprint for key, (fingerprint, flags) in held if current.get(key) != flags
            )
        uprooted = {
            fingerprint
            for fingerprint in changed & messages.keys()
            if any(copy.folder in replaced for copy in messages[fingerprint].copies)
        }
        sides = {state.number: state.side for state in self._state.folders.values()}
        for fingerprint in uprooted:
            for each in newcomers.get(fingerprint, ()):
                reading = self._readings[each.copy.folder]
                reading.renamed |= reading.new and reading.state.side != messages[fingerprint].side

        seen: dict[int, tuple[Memory, list[Sighting]]] = {}
        for fingerprint in changed:
            came = newcomers.get(fingerprint, [])
            before = messages.get(fingerprint) or self._unremembered(came)
            sightings = self._remaining(before, replaced, sides)
            for each in came:
                arrival = self._arrival(each, before, fingerprint in uprooted)
                sightings.append(Sighting(each.copy, sides[each.copy.folder], arrival, each.saved))
            seen[fingerprint] = before, sightings

        kept_seconds = int(self._settings.kept_days * 86_400)
        given = rules.Circumstances(self._now, kept_seconds, self._count_landings(seen.values()))
        backlog = []
        rescue_unseen = any(each.passed_through for each in self._readings.values())
        for fingerprint, (before, sightings) in seen.items():
            memory = rules.observe(before, sightings, given)
            if fingerprint in uprooted and not sightings:
                memory = replace(memory, orphaned=True)
            if before.side is None and memory.side:
                reading = self._readings[memory.folder]
                if reading.new or reading.renumbered or self._rewound:
                    backlog.append(fingerprint)
                elif self._state.lone and not memory.crossed and self._came_to_inbox(sightings):
                    memory = replace(memory, unjudged=not rescue_unseen)
                    self.perhaps_rescued += rescue_unseen
            self._records.remember(fingerprint, memory)
        self._bound_backlog(backlog)
        self._drop_long_gone()

    def _unremembered(self, came: Sequence[_Newcomer]) -> Memory:
        """Its date may show that it comes from the older part of a folder on the other side."""
        first, readings = came[0], [self._readings[each.copy.folder] for each in came]
        memory = Memory(min(self._now, int(first.received)), first.called)
        if self._rewound or any(each.renamed or each.renumbered for each in readings):
            return memory
        origins = {side for side in Side if 0 < first.received <= self._horizons[side]}
        left = origins & {each.state.side for each in self._readings.values() if each.lost_older}
        # COPY leaves no gap. Nor does an import, which must be no rescue and no verdict of ours.
        copied = first.called is Called.NOT_SPAM and not any(each.new for each in readings)
        if not left and copied and origins == {Side.ORDINARY}:
            left = origins
        if len(left) == 1 and not any(each.state.side in left for each in readings):
            return replace(memory, side=left.pop())
        return memory

    def _came_to_inbox(self, sightings: Sequence[Sighting]) -> bool:
        """A new message may be in other folders too, as Gmail's are that have a label."""
        readings = (self._readings.get(each.copy.folder) for each in sightings)
        in_inbox = any(reading and reading.folder.is_inbox for reading in readings)
        return in_inbox and all(each.side is Side.ORDINARY for each in sightings)

    def _newcomers_by_fingerprint(self) -> dict[int, list[_Newcomer]]:
        messages = self._records.messages
        by_content: dict[int, int] | None = None
        found = defaultdict(list)
        for reading in self._readings.values():
            for each in reading.newcomers:
                fingerprint = each.fingerprint
                # Some programs upload a message without the headers that delivery gave it.
                if fingerprint == content_of(fingerprint) and fingerprint not in messages:
                    if by_content is None:
                        by_content = {content_of(known): known for known in messages}
                    fingerprint = by_content.get(fingerprint, fingerprint)
                found[fingerprint].append(each)
        return dict(found)

    def _remaining(
        self, before: Memory, replaced: set[int], sides: dict[int, Side]
    ) -> list[Sighting]:
        sightings = []
        for copy in before.copies:
            reading = self._readings.get(copy.folder)
            flags = reading.flags.get(copy.key) if reading else copy.flags
            if copy.folder in replaced or flags is None:
                continue
            # Clients undo a move by taking \Deleted off the original.
            undeleted = Arrival.DOUBTFUL if self._rewound else Arrival.MOVED
            arrival = undeleted if copy.flags & ~flags & DELETED else None
            sightings.append(Sighting(replace(copy, flags=flags), sides[copy.folder], arrival))
        return sightings

    def _arrival(self, each: _Newcomer, before: Memory, uprooted: bool) -> Arrival:
        reading = self._readings[each.copy.folder]
        if reading.renamed or before.orphaned or (uprooted and (reading.new or reading.renumbered)):
            return Arrival.CARRIED
        if before.side and (reading.renumbered or self._rewound):
            return Arrival.DOUBTFUL
        return Arrival.MOVED

    def _count_landings(self, seen: Iterable[tuple[Memory, list[Sighting]]]) -> bool:
        """Whether nearly all flagged mail reaches Junk, this pass's included."""
        first_seen = [
            (before.received, any(each.side is Side.JUNK for each in present))
            for before, sightings in seen
            if before.side is None and before.called is Called.FLAGGED
            if (present := rules.live(sightings))
        ]
        landings = self._state.landings + [in_junk for _, in_junk in sorted(first_seen)]
        self._state.landings = landings[-rules.LANDINGS :]
        whole_pass = landings[-max(rules.LANDINGS, len(first_seen)) :]
        return rules.reaches_junk(whole_pass) and rules.reaches_junk(self._state.landings)

    def _bound_backlog(self, fingerprints: Sequence[int]) -> None:
        """Of mail that was there before its folder was first read, only the latest is learned."""
        messages = self._records.messages
        by_label = defaultdict(list)
        for fingerprint in fingerprints:
            if (cause := messages[fingerprint].cause) and messages[fingerprint].due <= self._now:
                by_label[rules.TEACHINGS[cause].label].append(fingerprint)
        for same_label in by_label.values():
            same_label.sort(key=lambda fingerprint: messages[fingerprint].received, reverse=True)
            for fingerprint in same_label[self._settings.first_sync :]:
                self._records.remember(fingerprint, rules.learned(messages[fingerprint]))

    def _drop_long_gone(self) -> None:
        # What was last in Junk is kept longest: it can still be rescued from Trash.
        month = 30 * 86_400
        gone = [
            (memory.touched + month * (memory.side is Side.JUNK), fingerprint)
            for fingerprint, memory in self._records.messages.items()
            if not memory.copies
        ]
        for _, fingerprint in heapq.nsmallest(len(gone) - GONE_ROOM, gone):
            self._records.drop(fingerprint)
