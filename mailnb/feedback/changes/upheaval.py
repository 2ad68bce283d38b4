"""Tells what happened to whole folders from what a person did to messages. Pure functions.

A rename, a new role, a new UIDVALIDITY and a restored backup all make mail appear where it was
not, and none of them is a move.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mailnb.feedback.changes.look import Look, Newcomer, Reading
from mailnb.feedback.records import State
from mailnb.feedback.rules import Arrival, Memory, side_of
from mailnb.mailboxes.mailbox import DELETED

# This many messages that a folder suddenly holds twice are a backup copied on top of it.
RESTORED_TWINS = 3


class Upheaval(NamedTuple):
    """Folders are given by number."""

    # No old key means anything in these now.
    replaced: set[int]
    # Of those, the ones that are still there, in another role.
    recast: set[int]
    # Each is another folder under a new name, and was not on this side before.
    renamed: set[int]
    restored: bool

    def uproots(self, memory: Memory) -> bool:
        return any(copy.folder in self.replaced for copy in memory.copies)

    def disturbs(self, reading: Reading) -> bool:
        return self.restored or reading.scan.renumbered or reading.number in self.renamed

    def arrival(self, before: Memory, reading: Reading) -> Arrival:
        """How a message came to the folder of this reading."""
        with_folder = self.uproots(before) and (reading.new or reading.scan.renumbered)
        if reading.number in self.renamed or before.orphaned or with_folder:
            return Arrival.CARRIED
        if before.side and self.disturbs(reading):
            return Arrival.DOUBTFUL
        return Arrival.MOVED


def vanished(look: Look, state: State) -> dict[str, int]:
    """The folders that are gone, or no longer on their side."""
    sides = {folder.name: side_of(folder) for folder in look.folders}
    return {name: old.number for name, old in state.folders.items() if sides.get(name) != old.side}


def find_upheaval(
    look: Look,
    state: State,
    messages: Mapping[int, Memory],
    newcomers: Mapping[int, Sequence[Newcomer]],
) -> Upheaval:
    gone, readings = vanished(look, state), look.readings
    upheaval = Upheaval(
        replaced={*gone.values(), *(n for n, each in readings.items() if each.scan.renumbered)},
        recast={gone[folder.name] for folder in look.folders if folder.name in gone},
        renamed=_formerly_untaught(look, state),
        restored=any(map(_is_restored, readings.values())),
    )
    changed_sides = {
        reading.number
        for fingerprint, came in newcomers.items()
        if (before := messages.get(fingerprint)) and upheaval.uproots(before)
        for reading in (readings[each.copy.folder] for each in came)
        if reading.new and reading.side != before.side
    }
    return upheaval._replace(renamed=upheaval.renamed | changed_sides)


def _formerly_untaught(look: Look, state: State) -> set[int]:
    """A Trash that is renamed is full of spam that nobody rescued."""
    # Some servers give a renamed folder a new validity; 0 stands for one that is not known.
    gone = {old for name, old in state.unread_folders.items() if look.untaught.get(name) != old}
    return {
        number
        for number, reading in look.readings.items()
        if reading.new and (0 in gone or reading.scan.cursor.validity in gone)
    }


def _is_restored(reading: Reading) -> bool:
    if reading.scan.renumbered:
        return reading.scan.rewound
    staying = {
        each.fingerprint
        for key, each in reading.followed.items()
        if not reading.flags.get(key, DELETED) & DELETED
    }
    return sum(each.fingerprint in staying for each in reading.newcomers) >= RESTORED_TWINS
