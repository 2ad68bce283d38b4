"""Reads an account over IMAP. Only `move`, `discard`, `refile`, `append` and `create` write."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from imapclient.datetime_util import parse_to_datetime

from mailnb.mailboxes.imap.client import Client
from mailnb.mailboxes.imap.scanner import Scanner, flags_in
from mailnb.mailboxes.imap.session import Session, uid_set
from mailnb.mailboxes.mailbox import (
    HEADER_BYTES,
    MAX_MESSAGE_BYTES,
    TEXT_BYTES,
    Cursor,
    Folder,
    FolderError,
    Glimpse,
    Listed,
    Scan,
    Stop,
    check_folder_count,
    folder_name,
)
from mailnb.mailboxes.roles import SPECIAL_USE, Role, roles_of
from mailnb.printable import printable
from mailnb.settings.sync import ImapAddress, SyncSettings

BATCH_BYTES = 2 << 20
# IDLE tells of one folder only, so the others are asked about this often.
WATCH_SECONDS = 3

_FIELDS = "MESSAGE-ID DATE FROM SUBJECT RECEIVED X-SPAM X-SPAM-STATUS X-SPAM-FLAG"
_DOVECOT_ONLY = "SNIPPET=FUZZY"


class Imap:
    def __init__(
        self, address: ImapAddress, connect: Callable[[], Client], settings: SyncSettings
    ) -> None:
        self._settings = settings
        self._session = Session(address, connect, settings.timeout)
        self._foreign: tuple[bytes, ...] | None = None

    @property
    def _client(self) -> Client:
        return self._session.client

    def folders(self) -> list[Folder]:
        with self._session.talking():
            self._session.begin_pass()
            if self._foreign is None:
                self._foreign = self._client.foreign_prefixes()
            listing = list(self._client.folders())
            check_folder_count(len(listing))
        marked, found = {}, []
        for attributes, delimiter, address in listing:
            levels = address.split(delimiter) if delimiter else [address]
            path = tuple(map(folder_name, levels))
            for attribute in sorted(attributes & SPECIAL_USE.keys()):
                marked[path] = SPECIAL_USE[attribute]
            if not attributes & {"\\noselect", "\\nonexistent"}:
                shared = (address + (delimiter or b"")).startswith(self._foreign)
                found.append((address, path, shared and address.upper() != b"INBOX"))
        roles = roles_of([path for _, path, shared in found if not shared], self._settings, marked)
        return [
            Folder(folder_name(address), Role.IGNORED, address)
            if shared
            else Folder(folder_name(address), roles[path], address, path in marked)
            for address, path, shared in found
        ]

    def subscriptions(self) -> list[str] | None:
        # A site may change the greeting, but not the name of Dovecot's own extension.
        if not (b"Dovecot" in self._client.welcome or self._client.has_capability(_DOVECOT_ONLY)):
            return None
        with self._session.talking():
            return [folder_name(address) for _, _, address in self._client.folders("LSUB")]

    def unchanged(self, folder: Folder, cursor: Cursor) -> bool:
        # Without CONDSTORE nothing but reading them tells whether flags have changed.
        with self._session.talking(folder):
            return bool(cursor.version) and self._session.status(folder) == cursor

    def scan(
        self, folder: Folder, cursor: Cursor | None, known: Mapping[int, int], limit: int
    ) -> Scan:
        with self._session.talking(folder):
            return Scanner(self._session).scan(folder, cursor, known, limit)

    def glimpse(self, folder: Folder, keys: Sequence[int]) -> Iterator[Glimpse]:
        dates = " SAVEDATE" if self._client.has_capability("SAVEDATE") else ""
        fields = "HEADER" if folder.role is Role.SENT else f"HEADER.FIELDS ({_FIELDS})"
        start = f"BODY.PEEK[{fields}]<0.{HEADER_BYTES}> BODY.PEEK[TEXT]<0.{TEXT_BYTES}>"
        for batch in self._session.batches(keys):
            asked = f"RFC822.SIZE INTERNALDATE {start}{dates}"
            for key, items in self._session.fetch(folder, batch, asked).items():
                header, text = _section(items, b"BODY[HEADER"), _section(items, b"BODY[TEXT")
                # Of one that has just been expunged, Dovecot gives the part that it has cached.
                if (header and text) or ((header or text) and not self._client.expunged()):
                    received, saved = _received(items), 0.0
                    with suppress(ValueError, TypeError, KeyError, AttributeError):
                        saved = parse_to_datetime(items[b"SAVEDATE"], False).timestamp()
                    size = items.get(b"RFC822.SIZE", 0)
                    yield Glimpse(key, header, text, size, received, saved or received, bool(saved))

    def fetch(self, folder: Folder, keys: Sequence[int]) -> Iterator[tuple[int, bytes]]:
        for batch in self._session.batches(keys):
            sized = self._session.fetch(folder, batch, "RFC822.SIZE")
            sizes = {key: items.get(b"RFC822.SIZE", 0) for key, items in sized.items()}
            for group in _groups(sizes):
                # Exchange only estimates sizes.
                fetched = self._session.fetch(
                    folder, group, f"BODY.PEEK[]<0.{MAX_MESSAGE_BYTES + 1}>"
                )
                for key in list(fetched):
                    if 0 < len(raw := _section(fetched.pop(key), b"BODY[]")) <= MAX_MESSAGE_BYTES:
                        yield key, raw

    def latest(self, folder: Folder, limit: int) -> list[Listed]:
        with self._session.talking(folder):
            flags = Scanner(self._session).last_flags(self._session.select(folder), limit)
        listed = [
            Listed(key, _received(items), flags[key], items.get(b"RFC822.SIZE", 0))
            for batch in self._session.batches(list(flags))
            for key, items in self._session.fetch(folder, batch, "RFC822.SIZE INTERNALDATE").items()
        ]
        return sorted(listed, key=lambda each: each.received)

    def flags(self, folder: Folder, keys: Sequence[int]) -> dict[int, int]:
        return {
            key: flags_in(b" ".join(items.get(b"FLAGS", ())))
            for batch in self._session.batches(keys)
            for key, items in self._session.fetch(folder, batch, "FLAGS").items()
        }

    def find(self, folder: Folder, message_id: str) -> list[int]:
        wanted = message_id.strip("<> ")
        if not wanted.isprintable():
            return []
        with self._session.talking(folder):
            self._session.select(folder)
            return self._client.search_header("Message-ID", f"<{wanted}>".encode())

    def wait(self, watched: Mapping[Folder, Cursor], seconds: float, stop: Stop) -> None:
        deadline = time.monotonic() + seconds
        inbox = next((folder for folder in watched if folder.is_inbox), None)
        with suppress(FolderError), self._session.talking(inbox or next(iter(watched), None)):
            if inbox and self._session.select(inbox) != watched[inbox]:
                return
            self._client.has_news()
            while not stop.is_set() and (left := deadline - time.monotonic()) > 0:
                self._client.idle_for(min(left, WATCH_SECONDS), stop)
                others = (folder for folder in watched if folder != inbox)
                if (
                    any(self._session.status(f) != watched[f] for f in others)
                    or self._client.has_news()
                ):
                    return

    def folder_id(self, folder: Folder) -> bytes:
        """The folder's unique id (RFC 8474), or b"" if the server gives none."""
        item = b"MAILBOXID" if self._client.has_capability("OBJECTID") else b"X-GUID"
        with suppress(FolderError), self._session.talking(folder):
            return self._client.status(folder.address, [item]).get(item, b"")
        return b""

    def next_key(self, folder: Folder) -> int:
        with self._session.talking(folder):
            return self._session.status(folder).next_key

    def move(self, source: Folder, cursor: Cursor, keys: Sequence[int], target: Folder) -> None:
        """Without MOVE, copy; the caller then discards the originals."""
        with self._changing(source, cursor):
            moves = self._client.has_capability("MOVE")
            (self._client.move if moves else self._client.copy)(keys, target.address)

    def discard(self, folder: Folder, cursor: Cursor, keys: Sequence[int]) -> None:
        """Without UIDPLUS they stay, marked: a plain EXPUNGE would take other mail with them."""
        with self._changing(folder, cursor):
            if remaining := self._client.search(["UID", uid_set(keys)]):
                self._client.delete_messages(remaining, silent=True)
                if self._client.has_capability("UIDPLUS"):
                    self._client.uid_expunge(remaining)

    def refile(self, source: Folder, cursor: Cursor, keys: Sequence[int], target: Folder) -> None:
        self.move(source, cursor, keys, target)
        self.discard(source, cursor, keys)

    def append(self, folder: Folder, raw: bytes) -> None:
        with self._session.talking(folder):
            self._client.append(folder.address, raw)

    def create(self, name: str) -> None:
        with self._session.talking():
            address = self._client.own_prefix() + name.encode()
        with self._session.talking(folder := Folder(name, Role.ORDINARY, address)):
            if all(address != listed for _, _, listed in self._client.folders()):
                self._client.create_folder(address)
        # The folder is of use even on a server that keeps no subscriptions.
        with suppress(FolderError), self._session.talking(folder):
            self._client.subscribe_folder(address)

    def close(self) -> None:
        self._client.hang_up()

    @contextmanager
    def _changing(self, folder: Folder, cursor: Cursor) -> Iterator[None]:
        with self._session.talking(folder):
            if self._session.select(folder, writable=True).validity != cursor.validity:
                raise FolderError(f"{printable(folder.name)} has just been renumbered.")
            yield


def _section(items: Mapping[bytes, Any], prefix: bytes) -> bytes:
    """Servers differ in how they repeat a section's name."""
    found = (value for name, value in items.items() if name.startswith(prefix))
    return next((value for value in found if isinstance(value, bytes)), b"")


def _received(items: Mapping[bytes, Any]) -> float:
    return float(date.timestamp()) if (date := items.get(b"INTERNALDATE")) else time.time()


def _groups(sizes: Mapping[int, int]) -> Iterator[list[int]]:
    group: list[int] = []
    total = 0
    for key, size in sizes.items():
        if size > MAX_MESSAGE_BYTES:
            continue
        if group and total + size > BATCH_BYTES:
            yield group
            group, total = [], 0
        group.append(key)
        total += size
    if group:
        yield group
