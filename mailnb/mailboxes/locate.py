"""Finds an account's inbox, its Junk folder, and the copies of a delivered message.

A copy is known by its identity, and not by its Message-ID, which the sender picks.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from mailnb.mail.identity import identity
from mailnb.mailboxes.mailbox import DELETED, Cursor, Folder, FolderError, Mailbox, MailboxError
from mailnb.mailboxes.roles import Role, is_named
from mailnb.settings.sync import SyncSettings

# How many of a folder's latest messages are tried first, and if there is no Message-ID.
RECENT, MANY = 200, 5000
# The most that are read from one folder in each of the two rounds.
MAX_CANDIDATES = 20
AT_ONCE_SECONDS = 5
DELAYED_SECONDS = 86_400

_ORDER = {Role.JUNK: 0, Role.ORDINARY: 1, Role.TRASH: 2}


class Located(NamedTuple):
    folder: Folder
    cursor: Cursor
    key: int
    flags: int
    raw: bytes


def locate(
    mailbox: Mailbox,
    folders: Sequence[Folder],
    wanted: bytes,
    message_id: str,
    delivered_at: float,
    last_seen: Mapping[str, Sequence[int]] = {},
) -> list[Located]:
    """Its copies in Junk, the inbox, other folders and Trash. Never those in Sent or Drafts.

    `last_seen` gives keys that copies had, by their folder's name. If none is found and a folder
    could not be read, that is a FolderError, since the message may be there.
    """

    def near(folder: Folder, limit: int, seconds: float) -> list[int]:
        apart = {e.key: abs(e.received - delivered_at) for e in mailbox.latest(folder, limit)}
        return sorted((key for key in apart if apart[key] <= seconds), key=apart.__getitem__)

    def likely(folder: Folder) -> list[int]:
        delivered_to = folder.is_inbox or folder.role is Role.JUNK
        recent = near(folder, RECENT, AT_ONCE_SECONDS) if delivered_to else []
        return list(dict.fromkeys([*last_seen.get(folder.name, ()), *recent]))

    def searched(folder: Folder) -> list[int]:
        if message_id:
            return mailbox.find(folder, message_id)[::-1]
        return near(folder, MANY, DELAYED_SECONDS)

    eligible = [folder for folder in folders if folder.role in _ORDER]
    eligible.sort(key=lambda folder: (_ORDER[folder.role], not folder.is_inbox))
    found: list[Located] = []
    failure = None
    # A search by Message-ID may read every header in the folder, so it is the last resort.
    for candidates in (likely, searched):
        for folder in eligible:
            try:
                found += _matching(mailbox, folder, candidates(folder), wanted)
            except FolderError as error:
                failure = error
        if found:
            return found
    if failure:
        raise failure
    return []


def inbox_of(folders: Sequence[Folder]) -> Folder:
    for folder in folders:
        if folder.is_inbox:
            return folder
    raise FolderError("The account shows no inbox. Check its path or its rights.")


def junk_folder(folders: Sequence[Folder], settings: SyncSettings) -> Folder:
    def preference(folder: Folder) -> tuple[bool, bool, int, int]:
        name, depth = folder.name, folder.name.count("/") + folder.name.count(".")
        return not is_named([name], settings.junk[:1]), not folder.marked, depth, len(name)

    if candidates := [folder for folder in folders if folder.role is Role.JUNK]:
        return min(candidates, key=preference)
    raise MailboxError(
        "There is no Junk folder to move spam to. Create one, or name yours as `junk` in [sync]."
    )


def junk_or_new(mailbox: Mailbox, folders: Sequence[Folder], settings: SyncSettings) -> Folder:
    """Someone who has had no spam yet has no Junk. They get the one that junk.sieve would make."""
    if not any(folder.role is Role.JUNK for folder in folders):
        mailbox.create("Junk")
        folders = mailbox.folders()
    return junk_folder(folders, settings)


def _matching(
    mailbox: Mailbox, folder: Folder, keys: list[int], wanted: bytes
) -> Iterator[Located]:
    if not keys:
        return
    cursor = mailbox.scan(folder, None, {}, 0).cursor
    flags = mailbox.flags(folder, keys[:MAX_CANDIDATES])
    live = [key for key in flags if not flags[key] & DELETED]
    for key, raw in mailbox.fetch(folder, live):
        if identity(raw) == wanted:
            yield Located(folder, cursor, key, flags[key], raw)
