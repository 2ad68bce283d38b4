"""Finds the folder in which Dovecot keeps expunged mail, whatever it is called. Pure functions.

With Dovecot's lazy_expunge, deleting a message looks like moving it to one folder, and no command
tells the two apart. But Dovecot makes that folder without subscribing to it, and delivers nothing
there; and people do not rescue all of Junk at once. A folder with either sign is ambiguous from
then on, unless the settings call it ordinary.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from mailnb.feedback.changes.look import Look
from mailnb.feedback.changes.upheaval import replaced
from mailnb.feedback.memory import Memory, Side
from mailnb.feedback.tracker import State
from mailnb.mailboxes.mailbox import Folder
from mailnb.mailboxes.roles import Role, is_archive, is_named, top_of
from mailnb.printable import printable
from mailnb.settings.sync import SyncSettings

# A Junk folder with fewer messages may well hold only wanted ones.
LEAST_EMPTIED = 10


def new_folders(
    look: Look, state: State, messages: Mapping[int, Memory], settings: SyncSettings
) -> list[str]:
    """The folders in which this pass has found either sign."""
    found = _made_by_the_server(look, state, messages, settings)
    return list(dict.fromkeys(found + _given_all_junk(look, state, messages, settings)))


def _made_by_the_server(
    look: Look, state: State, messages: Mapping[int, Memory], settings: SyncSettings
) -> list[str]:
    """New, unsubscribed folders that have had mail, all of it moved there from other folders."""
    if look.subscriptions is None:
        return []
    own = [f for f in look.folders if _may_be_one(f, settings) or f.name in state.expunge_folders]
    tops = {top_of(folder.name) for folder in own if not is_archive(folder.name)}
    unsubscribed = tops - {*map(top_of, look.subscriptions)}
    if len(unsubscribed) > max(1, len(tops - unsubscribed)):
        return []  # this person's program does not subscribe
    # A folder that is renamed keeps its validity, but not its subscription.
    renamed = replaced(look, state)
    known = {old.cursor.validity for old in state.folders.values() if old.number in renamed}
    return [
        each.folder.name
        for each in look.readings.values()
        if each.new and _may_be_one(each.folder, settings)
        if each.scan.cursor.validity not in known
        if top_of(each.folder.name) in unsubscribed and (each.newcomers or each.scan.gaps.least)
        if all(n.came_late or not n.dated or n.fingerprint in messages for n in each.newcomers)
    ]


def _given_all_junk(
    look: Look, state: State, messages: Mapping[int, Memory], settings: SyncSettings
) -> list[str]:
    """The folders, other than the inbox, that have just received all of one Junk folder's mail."""
    came = {
        each.folder.name: {newcomer.fingerprint for newcomer in each.newcomers}
        for each in look.readings.values()
        if len(each.newcomers) >= LEAST_EMPTIED and not state.in_first_sync(each.folder)
        if _may_be_one(each.folder, settings)
    }
    junk = {old.number for old in state.folders.values() if old.side is Side.JUNK}
    junk -= replaced(look, state)
    held = [
        {f for f, memory in messages.items() if memory.folder == number and memory.copies}
        for number in (junk if came else ())
    ]
    return [name for name in came if any(len(h) >= LEAST_EMPTIED and h <= came[name] for h in held)]


def set_aside(folders: Sequence[Folder], state: State, settings: SyncSettings) -> list[Folder]:
    """The folders, with those that were found earlier made ambiguous."""
    return [
        replace(folder, role=Role.AMBIGUOUS)
        if folder.name in state.expunge_folders and _may_be_one(folder, settings)
        else folder
        for folder in folders
    ]


def warning(name: str) -> str:
    return (
        f"{printable(name)} looks like the folder where Dovecot's lazy_expunge keeps deleted mail, "
        "so it teaches nothing. Under [sync], name it in `ignore` or in `ordinary`."
    )


def _may_be_one(folder: Folder, settings: SyncSettings) -> bool:
    declared = is_named([folder.name], settings.ordinary)
    return folder.role is Role.ORDINARY and not folder.is_inbox and not declared
