"""Finds where deleted mail goes, whatever that folder is called. Pure functions.

With Dovecot's lazy_expunge, emptying Junk looks like rescuing all of it to one folder. People do
not do that, so such a folder is in doubt from then on, unless the settings call it ordinary.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from mailnb.feedback.changes.look import Look
from mailnb.feedback.changes.upheaval import vanished
from mailnb.feedback.records import State
from mailnb.feedback.rules import Memory, Side
from mailnb.mailboxes.mailbox import Folder
from mailnb.mailboxes.roles import Role, is_named
from mailnb.printable import printable
from mailnb.settings.sync import SyncSettings

# A Junk folder with fewer messages may well hold only wanted ones.
LEAST_EMPTIED = 10


def new_bins(
    look: Look, state: State, messages: Mapping[int, Memory], settings: SyncSettings
) -> list[str]:
    """The folders, but for the inbox, that have just got all that one Junk folder held."""
    came = {
        each.folder.name: {newcomer.fingerprint for newcomer in each.newcomers}
        for each in look.readings.values()
        if len(each.newcomers) >= LEAST_EMPTIED and not state.in_first_sync(each.folder)
        if _may_be_one(each.folder, settings)
    }
    renamed = {*vanished(look, state).values()}
    renamed |= {number for number, each in look.readings.items() if each.scan.renumbered}
    junk = {old.number for old in state.folders.values() if old.side is Side.JUNK} - renamed
    held = [
        {f for f, memory in messages.items() if memory.folder == number and memory.copies}
        for number in (junk if came else ())
    ]
    return [name for name in came if any(len(h) >= LEAST_EMPTIED and h <= came[name] for h in held)]


def doubted(folders: Sequence[Folder], state: State, settings: SyncSettings) -> list[Folder]:
    return [
        replace(folder, role=Role.DOUBTFUL)
        if folder.name in state.bins and _may_be_one(folder, settings)
        else folder
        for folder in folders
    ]


def warning(name: str) -> str:
    return (
        f"All of Junk went to {printable(name)} at once, as deleted mail does with lazy_expunge, "
        "so that folder teaches nothing. Under [sync], name it in `ignore` or in `ordinary`."
    )


def _may_be_one(folder: Folder, settings: SyncSettings) -> bool:
    declared = is_named([folder.name], settings.ordinary)
    return folder.role is Role.ORDINARY and not folder.is_inbox and not declared
