"""Tells what happened to whole folders from what a person did to messages. Pure functions.

A rename, a new role, a new UIDVALIDITY and a restored backup all make mail appear where it was
not, and none of them is a move.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mailnb.feedback.changes.look import Look, Newcomer, Reading
from mailnb.feedback.memory import Memory, side_of
from mailnb.feedback.rules import Arrival
from mailnb.feedback.tracker import State
from mailnb.mailboxes.mailbox import DELETED

# This many messages that a folder suddenly holds twice are a backup copied on top of it.
RESTORED_TWINS = 3


class Upheaval(NamedTuple):
    """Folders are given by number."""

    # These are gone or renumbered, so that their old keys mean nothing.
    replaced: set[int]
    # Of those, the ones that are still there, in another role.
    recast: set[int]
    # These are the new names of folders that were on the other side, or on neither.
    renamed: set[int]
    restored: bool

    def uproots(self, memory: Memory) -> bool:
        """Whether the message had a copy in a folder that is gone or renumbered."""
        return any(copy.folder in self.replaced for copy in memory.copies)

    def disturbs(self, reading: Reading) -> bool:
        """Whether mail may have appeared in this folder without being delivered or moved."""
        return self.restored or reading.scan.renumbered or reading.number in self.renamed

    def arrival(self, before: Memory, reading: Reading) -> Arrival:
        """How a message came to the folder of this reading."""
        with_folder = self.uproots(before) and (reading.new or reading.scan.renumbered)
        if reading.number in self.renamed or before.orphaned or with_folder:
            return Arrival.WITH_FOLDER
        if before.side and self.disturbs(reading):
            return Arrival.PERHAPS_RESTORED
        return Arrival.MOVED


def vanished(look: Look, state: State) -> dict[str, int]:
    """The name and number of each folder that is gone, or whose role has changed."""
    sides = {folder.name: side_of(folder) for folder in look.folders}
    return {name: old.number for name, old in state.folders.items() if sides.get(name) != old.side}


def replaced(look: Look, state: State) -> set[int]:
    """The numbers of the folders that have vanished or are renumbered, as after a rename."""
    renumbered = {number for number, each in look.readings.items() if each.scan.renumbered}
    return {*vanished(look, state).values(), *renumbered}


def find_upheaval(
    look: Look,
    state: State,
    messages: Mapping[int, Memory],
    newcomers: Mapping[int, Sequence[Newcomer]],
) -> Upheaval:
    gone, readings = vanished(look, state), look.readings
    upheaval = Upheaval(
        replaced=replaced(look, state),
        recast={gone[folder.name] for folder in look.folders if folder.name in gone},
        renamed=_newly_followed(look, state),
        restored=any(map(_is_restored, readings.values())),
    )
    # A new folder that holds a vanished folder's mail is that folder under a new name.
    changed_sides = {
        reading.number
        for fingerprint, came in newcomers.items()
        if (before := messages.get(fingerprint)) and upheaval.uproots(before)
        for reading in (readings[each.copy.folder] for each in came)
        if reading.new and reading.side != before.side
    }
    return upheaval._replace(renamed=upheaval.renamed | changed_sides)


def _newly_followed(look: Look, state: State) -> set[int]:
    """Folders that were Trash or the like before a rename. Nobody rescued the spam in them."""
    # Some servers give a renamed folder a new validity; 0 stands for one that is not known.
    gone = {old for name, old in state.other_folders.items() if look.other_folders.get(name) != old}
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
