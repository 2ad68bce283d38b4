"""A person's own mail as labelled mail: Junk is spam, and ordinary folders are ham. Read-only.

An archive is surveyed first and read afterwards, so that no message need be kept.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from mailnb.evaluation.corpus import CorpusError
from mailnb.evaluation.skips import Skips
from mailnb.mailboxes.files import STDIN, Mail, read_mail
from mailnb.mailboxes.mailbox import (
    ANSWERED,
    DELETED,
    JUNK_KEYWORD,
    SEEN,
    STARRED,
    Folder,
    FolderError,
    Mailbox,
)
from mailnb.mailboxes.roles import Role, role_of
from mailnb.settings.sync import SyncSettings
from mailnb.verdict import Label

_LABEL_OF_ROLE: dict[Role, Label] = {Role.JUNK: "spam", Role.ORDINARY: "ham"}
_NOT_RECEIVED = {Role.TRASH, Role.SENT, Role.DRAFTS}


class Item(NamedTuple):
    arrived: float
    label: Label
    folder: str
    # Where the archive finds it again.
    key: tuple[int, int | str]
    # Ham that was merely left where it is; and of that, what has not even been read.
    passive: bool = False
    unread: bool = False


class Archive(Protocol):
    def survey(self, limit: int) -> Iterator[Item]:
        """At least the latest `limit` of each folder."""

    def read(self, items: Iterable[Item]) -> Iterator[tuple[Item, bytes]]:
        """In the archive's own order, without those that have gone since the survey."""


class MailboxArchive:
    """An IMAP account or a Maildir."""

    def __init__(self, mailbox: Mailbox, skips: Skips) -> None:
        self._mailbox = mailbox
        self._skips = skips
        self._folders: list[Folder] = mailbox.folders()

    def survey(self, limit: int) -> Iterator[Item]:
        for number, folder in enumerate(self._folders):
            if not (label := _LABEL_OF_ROLE.get(folder.role)):
                continue
            try:
                listing = self._mailbox.latest(folder, limit)
            except FolderError as error:
                self._skips.add(folder.name, str(error))
                continue
            for each in listing:
                if label == "ham" and each.flags & JUNK_KEYWORD:
                    self._skips.add(f"a message in {folder.name}", "marked as junk, but not moved")
                elif not each.flags & DELETED:
                    passive = label == "ham" and not each.flags & (ANSWERED | STARRED)
                    unread, key = passive and not each.flags & SEEN, (number, each.key)
                    yield Item(each.received, label, folder.name, key, passive, unread)

    def read(self, items: Iterable[Item]) -> Iterator[tuple[Item, bytes]]:
        for number, wanted in _by_place(items).items():
            for key, raw in self._mailbox.fetch(self._folders[number], sorted(map(int, wanted))):
                yield wanted[key], raw


class FileArchive:
    """Mboxes and folders of mail. Where a path has no label, its folders' names give one."""

    def __init__(
        self, paths: Sequence[tuple[str, Label | None]], settings: SyncSettings, skips: Skips
    ) -> None:
        if any(path == STDIN for path, _ in paths):
            raise CorpusError("A trial reads its mail more than once. Give a file, not -.")
        self._paths = paths
        self._settings = settings
        self._skips = skips

    def survey(self, limit: int) -> Iterator[Item]:
        sources = [read_mail(path) for path, _ in self._paths]  # a wrong path fails at once
        for number, (path, given) in enumerate(self._paths):
            top = _folder_name(path)
            # "Junk.mbox" says what it holds. "Mail" or "Shared" is only where the folders are.
            named = role_of((top,), self._settings) in (Role.JUNK, *_NOT_RECEIVED)
            for mail in self._skips.sift(sources[number]):
                folder = (top, *mail.folder) if named or not mail.folder else mail.folder
                label = given or self._label(mail, folder if named else mail.folder)
                if label:
                    shown = "Spam" if mail.gmail_labels and label == "spam" else "/".join(folder)
                    passive = label == "ham" and not given
                    yield Item(mail.arrived or 0, label, shown, (number, mail.name), passive)

    def read(self, items: Iterable[Item]) -> Iterator[tuple[Item, bytes]]:
        for number, wanted in _by_place(items).items():
            for mail in read_mail(self._paths[number][0]):
                if isinstance(mail, Mail) and mail.name in wanted:
                    yield wanted[mail.name], mail.raw

    def _label(self, mail: Mail, folder: tuple[str, ...]) -> Label | None:
        if not mail.gmail_labels:
            # A mail program's profile has its accounts' folders deep down: Local Folders/Bulk.
            if role_of(folder[-1:], self._settings) is Role.JUNK:
                return "spam"
            return _LABEL_OF_ROLE.get(role_of(folder, self._settings))
        roles = {role_of(name.split("/"), self._settings) for name in mail.gmail_labels}
        return None if roles & _NOT_RECEIVED else "spam" if Role.JUNK in roles else "ham"


def _by_place(items: Iterable[Item]) -> dict[int, dict[int | str, Item]]:
    places: dict[int, dict[int | str, Item]] = defaultdict(dict)
    for item in items:
        place, key = item.key
        places[place][key] = item
    return places


def _folder_name(path: str) -> str:
    return re.sub(r"(?i)^\.|(\.(mbox|mbx|sbd|gz|bz2|xz))+$", "", Path(path).resolve().name)
