"""Finds a delivered message again. Only its identity settles it: a sender picks the Message-ID."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from mailnb.mail.identity import identity
from mailnb.mailboxes.mailbox import DELETED, Cursor, Folder, FolderError, Mailbox
from mailnb.mailboxes.roles import Role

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
    mailbox: Mailbox, folders: Sequence[Folder], wanted: bytes, message_id: str, delivered_at: float
) -> Located | None:
    """Looks in Junk and the inbox, then in other folders and Trash. Never in Sent or Drafts."""
    return next(_copies(mailbox, folders, wanted, message_id, delivered_at), None)


def inbox_of(folders: Sequence[Folder]) -> Folder:
    for folder in folders:
        if folder.is_inbox:
            return folder
    raise FolderError("The account shows no inbox. Check its path or its rights.")


def _copies(
    mailbox: Mailbox, folders: Sequence[Folder], wanted: bytes, message_id: str, at: float
) -> Iterator[Located]:
    def near(folder: Folder, limit: int, seconds: float) -> list[int]:
        listed = sorted(mailbox.latest(folder, limit), key=lambda each: abs(each.received - at))
        return [each.key for each in listed if abs(each.received - at) <= seconds]

    searched = [folder for folder in folders if folder.role in _ORDER]
    searched.sort(key=lambda folder: (_ORDER[folder.role], not folder.is_inbox))
    # A search by Message-ID may read every header in the folder, so the time is tried first.
    for folder in searched:
        if folder.is_inbox or folder.role is Role.JUNK:
            with suppress(FolderError):
                yield from _matching(mailbox, folder, near(folder, RECENT, AT_ONCE_SECONDS), wanted)
    for folder in searched:
        with suppress(FolderError):
            if message_id:
                keys = mailbox.find(folder, message_id)[::-1]
            else:
                keys = near(folder, MANY, DELAYED_SECONDS)
            yield from _matching(mailbox, folder, keys, wanted)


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
