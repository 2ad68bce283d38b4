"""Reads an account over IMAP. Only `move`, `discard`, `refile` and `append` change anything."""

import imaplib
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

from imapclient.datetime_util import parse_to_datetime
from imapclient.response_parser import parse_fetch_response

from mailnb.mailboxes.imap.client import Client, explained
from mailnb.mailboxes.mailbox import (
    HEADER_BYTES,
    MAX_MESSAGE_BYTES,
    TEXT_BYTES,
    Cursor,
    Folder,
    FolderError,
    Glimpse,
    Listed,
    MailboxError,
    Scan,
    Stop,
    check_folder_count,
    flags_from,
    folder_name,
)
from mailnb.mailboxes.roles import SPECIAL_USE, Role, roles_of
from mailnb.printable import printable
from mailnb.settings.sync import ImapAddress, SyncSettings

BATCH = 200
BATCH_BYTES = 8 << 20
MAX_UNREADABLE = 20
# IDLE tells of one folder only, so the others are asked about this often.
WATCH_SECONDS = 3

_FIELDS = "MESSAGE-ID DATE FROM SUBJECT RECEIVED X-SPAM-STATUS X-SPAM-FLAG"
_COUNTERS = (b"UIDVALIDITY", b"UIDNEXT", b"HIGHESTMODSEQ")
_FLAGS = re.compile(rb"(?i)\bFLAGS \(([^)]*)\)")
_UID = re.compile(rb"(?i)\bUID (\d+)")


class Imap:
    def __init__(
        self, address: ImapAddress, connect: Callable[[], Client], settings: SyncSettings
    ) -> None:
        self._address = address
        self._connect = connect
        self._settings = settings
        self._client = connect()
        self._selected: tuple[Folder, bool] | None = None
        self._foreign: list[bytes] | None = None
        self._unreadable = 0

    def folders(self) -> list[Folder]:
        with self._talking():
            self._unselect()
            self._unreadable = 0
            foreign = self._foreign_prefixes()
            listing = self._client.list_folders()
            check_folder_count(len(listing))
        marked, found = {}, []
        for flags, delimiter, name in listing:
            address = name if isinstance(name, bytes) else str(name).encode()
            levels = address.split(delimiter) if delimiter else [address]
            path = tuple(map(folder_name, levels))
            attributes = {flag.decode("latin-1").lower() for flag in flags}
            for attribute in sorted(attributes & SPECIAL_USE.keys()):
                marked[path] = SPECIAL_USE[attribute]
            if not attributes & {"\\noselect", "\\nonexistent"}:
                shared = (address + (delimiter or b"")).startswith(foreign)
                found.append((address, path, shared and address.upper() != b"INBOX"))
        roles = roles_of([path for _, path, shared in found if not shared], self._settings, marked)
        return [
            Folder(folder_name(address), Role.IGNORED, address)
            if shared
            else Folder(folder_name(address), roles[path], address, path in marked)
            for address, path, shared in found
        ]

    def unchanged(self, folder: Folder, cursor: Cursor) -> bool:
        # Without CONDSTORE nothing but reading them tells whether flags have changed.
        with self._talking(folder):
            return bool(cursor.version) and self._status(folder) == cursor

    def scan(
        self, folder: Folder, cursor: Cursor | None, known: Mapping[int, int], limit: int
    ) -> Scan:
        with self._talking(folder):
            now = self._select(folder)
            if cursor is None or cursor.validity != now.validity:
                flags = self._last_flags(now, limit)
                return Scan(now, flags, now.count, renumbered=cursor is not None)
            came = self._count_from(cursor.next_key, now)
            if (
                now.next_key < cursor.next_key
                or 0 < now.version < cursor.version
                or now.count - self._client.expunged() > cursor.count + came
            ):
                flags = self._last_flags(now, limit)
                return Scan(now, flags, now.count, renumbered=True, rewound=True)
            flags = self._known_flags(cursor, now, known, intact=now.count == cursor.count + came)
            arrivals = self._last_flags(now, min(came, limit))
            flags |= {k: f for k, f in arrivals.items() if k >= cursor.next_key}
            return Scan(now, flags, now.count)

    def glimpse(self, folder: Folder, keys: Sequence[int]) -> Iterator[Glimpse]:
        saved = " SAVEDATE" if self._client.has_capability("SAVEDATE") else ""
        fields = "HEADER" if folder.role is Role.SENT else f"HEADER.FIELDS ({_FIELDS})"
        start = f"BODY.PEEK[{fields}]<0.{HEADER_BYTES}> BODY.PEEK[TEXT]<0.{TEXT_BYTES}>"
        for batch in _batches(keys):
            asked = f"RFC822.SIZE INTERNALDATE {start}{saved}"
            for key, items in self._fetch(folder, batch, asked).items():
                header, text = _section(items, b"BODY[HEADER"), _section(items, b"BODY[TEXT")
                if header or text:
                    received = saved_at = _received(items)
                    with suppress(ValueError, TypeError, KeyError, AttributeError):
                        saved_at = parse_to_datetime(items[b"SAVEDATE"], False).timestamp()
                    size = items.get(b"RFC822.SIZE", 0)
                    yield Glimpse(key, header, text, size, received, saved_at)

    def fetch(self, folder: Folder, keys: Sequence[int]) -> Iterator[tuple[int, bytes]]:
        for batch in _batches(keys):
            sized = self._fetch(folder, batch, "RFC822.SIZE")
            sizes = {key: items.get(b"RFC822.SIZE", 0) for key, items in sized.items()}
            for group in _groups(sizes):
                # Exchange only estimates sizes.
                fetched = self._fetch(folder, group, f"BODY.PEEK[]<0.{MAX_MESSAGE_BYTES + 1}>")
                for key in list(fetched):
                    if 0 < len(raw := _section(fetched.pop(key), b"BODY[]")) <= MAX_MESSAGE_BYTES:
                        yield key, raw

    def latest(self, folder: Folder, limit: int) -> list[Listed]:
        with self._talking(folder):
            flags = self._last_flags(self._select(folder), limit)
        listed = [
            Listed(key, _received(items), flags[key], items.get(b"RFC822.SIZE", 0))
            for batch in _batches(list(flags))
            for key, items in self._fetch(folder, batch, "RFC822.SIZE INTERNALDATE").items()
        ]
        return sorted(listed, key=lambda each: each.received)

    def find(self, folder: Folder, message_id: str) -> list[int]:
        wanted = message_id.strip("<> ")
        if not wanted.isprintable():
            return []
        with self._talking(folder):
            self._select(folder)
            return self._client.search_header("Message-ID", f"<{wanted}>".encode())

    def wait(self, watched: Mapping[Folder, Cursor], seconds: float, stop: Stop) -> None:
        deadline = time.monotonic() + seconds
        inbox = next((folder for folder in watched if folder.is_inbox), None)
        with suppress(FolderError), self._talking(inbox or next(iter(watched), None)):
            if inbox and self._select(inbox) != watched[inbox]:
                return
            self._client.has_news()
            while not stop.is_set() and (left := deadline - time.monotonic()) > 0:
                self._client.idle_for(min(left, WATCH_SECONDS), stop)
                others = (folder for folder in watched if folder != inbox)
                if any(self._status(f) != watched[f] for f in others) or self._client.has_news():
                    return

    def next_key(self, folder: Folder) -> int:
        with self._talking(folder):
            return self._status(folder).next_key

    def move(self, source: Folder, cursor: Cursor, keys: Sequence[int], target: Folder) -> None:
        """Without MOVE, copy; the caller then discards the originals."""
        with self._changing(source, cursor):
            moves = self._client.has_capability("MOVE")
            (self._client.move if moves else self._client.copy)(keys, target.address)

    def discard(self, folder: Folder, cursor: Cursor, keys: Sequence[int]) -> None:
        """Without UIDPLUS they stay, marked: a plain EXPUNGE would take other mail with them."""
        with self._changing(folder, cursor):
            if remaining := self._client.search(["UID", _set(keys)]):
                self._client.delete_messages(remaining, silent=True)
                if self._client.has_capability("UIDPLUS"):
                    self._client.uid_expunge(remaining)

    def refile(self, source: Folder, cursor: Cursor, keys: Sequence[int], target: Folder) -> None:
        self.move(source, cursor, keys, target)
        self.discard(source, cursor, keys)

    def append(self, folder: Folder, raw: bytes) -> None:
        with self._talking(folder):
            self._client.append(folder.address, raw)

    def close(self) -> None:
        self._client.hang_up()

    @contextmanager
    def _talking(self, folder: Folder | None = None) -> Iterator[None]:
        with explained(self._address, self._settings.timeout):
            try:
                yield
            except imaplib.IMAP4.error as error:
                if folder is None or isinstance(error, imaplib.IMAP4.abort):
                    raise
                raise FolderError(
                    f"{self._address.host} refused a command in {printable(folder.name)} "
                    f"({printable(str(error))}). If this goes on, see the server's log."
                ) from error

    @contextmanager
    def _changing(self, folder: Folder, cursor: Cursor) -> Iterator[None]:
        with self._talking(folder):
            if self._select(folder, writable=True).validity != cursor.validity:
                raise FolderError(f"{printable(folder.name)} has just been renumbered.")
            yield

    def _foreign_prefixes(self) -> tuple[bytes, ...]:
        if self._foreign is None:
            spaces = self._client.namespace() if self._client.has_capability("NAMESPACE") else ()
            prefixes = (prefix for space in spaces[1:] for prefix, _ in space or ())
            self._foreign = [prefix for prefix in prefixes if prefix]
        return tuple(self._foreign)

    def _status(self, folder: Folder) -> Cursor:
        asked = _COUNTERS if self._client.has_capability("CONDSTORE") else _COUNTERS[:2]
        status = self._client.folder_status(folder.address, (*asked, b"MESSAGES"))
        validity, next_key, version = (status.get(name, 0) for name in _COUNTERS)
        return Cursor(validity, next_key, version, status[b"MESSAGES"])

    def _select(self, folder: Folder, *, writable: bool = False) -> Cursor:
        self._selected = None
        # RFC 7162 §3.1: asking for HIGHESTMODSEQ is what makes a server start to keep it.
        condstore = self._client.has_capability("CONDSTORE")
        if condstore and not self._client.keeps_modseq:
            self._status(folder)
            self._client.keeps_modseq = True
        answer = self._client.select_folder(folder.address, readonly=not writable)
        self._selected = folder, writable
        validity, next_key, version = (answer.get(name, 0) for name in _COUNTERS)
        next_key = next_key or self._status(folder).next_key  # RFC 3501 §6.3.1 lets it be missing
        return Cursor(validity, next_key, version if condstore else 0, answer[b"EXISTS"])

    def _unselect(self) -> None:
        # RFC 3501 §6.3.10: STATUS of the selected folder may be stale.
        if self._selected and self._client.has_capability("UNSELECT"):
            self._client.unselect_folder()
        elif self._selected:
            self._client.noop()
        self._selected = None

    def _count_from(self, key: int, now: Cursor) -> int:
        """How many of the folder's messages have this UID or a later one."""
        if not now.count or now.next_key <= key:
            return 0
        # `n:*` gives the last message even if its UID is below n.
        lines = self._client.fetch_unparsed(f"{key}:{now.next_key - 1}", "(UID)")
        uids = {int(uid[1]) for line in lines if (uid := _UID.search(line))}
        return sum(key <= uid < now.next_key for uid in uids)

    def _last_flags(self, now: Cursor, limit: int) -> dict[int, int]:
        if not min(limit, now.count):
            return {}
        # By number, not UID. An expunge announced since SELECT has shifted the numbers down.
        start = max(1, now.count - limit + 1 - self._client.expunged())
        lines = self._client.fetch_unparsed(f"{start}:*", "(UID FLAGS)", by_uid=False)
        return {key: flags for key, flags in _parse_flags(lines) if key < now.next_key}

    def _known_flags(
        self, cursor: Cursor, now: Cursor, known: Mapping[int, int], *, intact: bool
    ) -> dict[int, int]:
        if not known or not now.count:
            return {}
        span = f"{min(known)}:{max(known)}"
        if intact and cursor.version and now.version:
            since = f"(UID FLAGS) (CHANGEDSINCE {cursor.version})"
            changed = dict(_parse_flags(self._client.fetch_unparsed(span, since)))
            return {key: changed.get(key, flags) for key, flags in known.items()}
        current = dict(_parse_flags(self._client.fetch_unparsed(span, "(UID FLAGS)")))
        return {key: current[key] for key in known if key in current}

    def _fetch(self, folder: Folder, keys: Sequence[int], items: str) -> dict[int, Any]:
        """One damaged message must not keep the rest from being read."""
        with self._talking(folder):
            if self._selected != (folder, False):
                self._select(folder)
            try:
                lines = self._client.fetch_unparsed(_set(keys), f"(UID {items})")
                answers = parse_fetch_response(lines or [None], normalise_times=False)
                return {key: answers[key] for key in keys if key in answers}
            except imaplib.IMAP4.error as error:
                if isinstance(error, imaplib.IMAP4.abort):
                    if "FETCH failed" not in str(error):  # how Dovecot hangs up on such a message
                        raise
                    self.close()
                    self._client, self._selected = self._connect(), None
                self._unreadable += 1
                if self._unreadable > MAX_UNREADABLE:
                    raise MailboxError(
                        f"{self._address.host} cannot read many messages in "
                        f"{printable(folder.name)} ({printable(str(error))}). See its log."
                    ) from error
        singly = (self._fetch(folder, [key], items) for key in keys if len(keys) > 1)
        return {key: found for answer in singly for key, found in answer.items()}


def _parse_flags(lines: Sequence[bytes]) -> list[tuple[int, int]]:
    found = {}
    for line in lines:
        if (flags := _FLAGS.search(line)) and (uid := _UID.search(line.replace(flags[0], b""))):
            found[int(uid[1])] = _flags(flags[1])
    return sorted(found.items())


@lru_cache(maxsize=256)
def _flags(text: bytes) -> int:
    return flags_from(text.decode("latin-1").split())


def _section(items: Mapping[bytes, Any], prefix: bytes) -> bytes:
    """Servers differ in how they repeat a section's name."""
    found = (value for name, value in items.items() if name.startswith(prefix))
    return next((value for value in found if isinstance(value, bytes)), b"")


def _received(items: Mapping[bytes, Any]) -> float:
    return float(date.timestamp()) if (date := items.get(b"INTERNALDATE")) else time.time()


def _set(keys: Sequence[int]) -> str:
    return ",".join(map(str, keys))


def _batches(keys: Sequence[int]) -> Iterator[Sequence[int]]:
    return (keys[start : start + BATCH] for start in range(0, len(keys), BATCH))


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
