"""Reads an account over IMAP. Only `move`, `discard`, `refile` and `append` change anything."""

import imaplib
import random
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from typing import Any

from imapclient.datetime_util import parse_to_datetime
from imapclient.response_parser import parse_fetch_response

from mailnb.mailboxes.imap.client import Client, TruncatedError, explained
from mailnb.mailboxes.imap.connection import is_busy
from mailnb.mailboxes.mailbox import (
    HEADER_BYTES,
    MAX_MESSAGE_BYTES,
    TEXT_BYTES,
    Cursor,
    Folder,
    FolderError,
    Glimpse,
    Listed,
    Passed,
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
BATCH_BYTES = 2 << 20
# How many of a folder's unreadable messages one pass singles out. Each may cost a new login.
MAX_UNREADABLE = 50
# IDLE tells of one folder only, so the others are asked about this often.
WATCH_SECONDS = 3

_FIELDS = "MESSAGE-ID DATE FROM SUBJECT RECEIVED X-SPAM X-SPAM-STATUS X-SPAM-FLAG"
_COUNTERS = (b"UIDVALIDITY", b"UIDNEXT", b"HIGHESTMODSEQ")
# How Dovecot says that it hangs up over one message or folder.
_BROKEN = re.compile(r"FETCH failed|Internal error|\[SERVERBUG\]")
_DOVECOTS = "SNIPPET=FUZZY"
_GARBLED = (ValueError, LookupError, TypeError)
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
        self._unreadable: Counter[Folder] = Counter()

    def folders(self) -> list[Folder]:
        with self._talking():
            self._unselect()
            self._unreadable.clear()
            foreign = self._foreign_prefixes()
            listing = list(self._client.folders())
            check_folder_count(len(listing))
        marked, found = {}, []
        for attributes, delimiter, address in listing:
            levels = address.split(delimiter) if delimiter else [address]
            path = tuple(map(folder_name, levels))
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

    def subscriptions(self) -> list[str] | None:
        # A site may change the greeting, but not the name of Dovecot's own extension.
        if b"Dovecot" not in self._client.welcome and not self._client.has_capability(_DOVECOTS):
            return None
        with self._talking():
            return [folder_name(address) for _, _, address in self._client.folders("LSUB")]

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
                gaps = max(0, now.next_key - 1 - now.count)
                return Scan(now, flags, now.count, cursor is not None, passed=Passed(gaps, gaps))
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
            # One may have gone since they were counted.
            listed = sum(key >= cursor.next_key for key in arrivals) if came <= limit else came
            gaps = now.next_key - cursor.next_key - listed
            total = None if self._client.expunged() else now.count
            return Scan(now, flags, total, passed=Passed(gaps, gaps))

    def glimpse(self, folder: Folder, keys: Sequence[int]) -> Iterator[Glimpse]:
        dates = " SAVEDATE" if self._client.has_capability("SAVEDATE") else ""
        fields = "HEADER" if folder.role is Role.SENT else f"HEADER.FIELDS ({_FIELDS})"
        start = f"BODY.PEEK[{fields}]<0.{HEADER_BYTES}> BODY.PEEK[TEXT]<0.{TEXT_BYTES}>"
        for batch in self._batches(keys):
            asked = f"RFC822.SIZE INTERNALDATE {start}{dates}"
            for key, items in self._fetch(folder, batch, asked).items():
                header, text = _section(items, b"BODY[HEADER"), _section(items, b"BODY[TEXT")
                # Of one that has just been expunged, Dovecot gives the part that it has cached.
                if (header and text) or ((header or text) and not self._client.expunged()):
                    received, saved = _received(items), 0.0
                    with suppress(ValueError, TypeError, KeyError, AttributeError):
                        saved = parse_to_datetime(items[b"SAVEDATE"], False).timestamp()
                    size = items.get(b"RFC822.SIZE", 0)
                    yield Glimpse(key, header, text, size, received, saved or received, bool(saved))

    def fetch(self, folder: Folder, keys: Sequence[int]) -> Iterator[tuple[int, bytes]]:
        for batch in self._batches(keys):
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
            for batch in self._batches(list(flags))
            for key, items in self._fetch(folder, batch, "RFC822.SIZE INTERNALDATE").items()
        ]
        return sorted(listed, key=lambda each: each.received)

    def flags(self, folder: Folder, keys: Sequence[int]) -> dict[int, int]:
        return {
            key: _flags(b" ".join(items.get(b"FLAGS", ())))
            for batch in self._batches(keys)
            for key, items in self._fetch(folder, batch, "FLAGS").items()
        }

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

    def folder_id(self, folder: Folder) -> bytes:
        """What sets it apart from every other (RFC 8474), if the server will say."""
        item = b"MAILBOXID" if self._client.has_capability("OBJECTID") else b"X-GUID"
        with suppress(FolderError), self._talking(folder):
            return self._client.status(folder.address, [item]).get(item, b"")
        return b""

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
            except (imaplib.IMAP4.error, *_GARBLED) as error:
                if folder is None or not self._survives(error):
                    raise
                raise FolderError(
                    f"{self._address.host} refused a command in {printable(folder.name)} "
                    f"({printable(str(error))}). If this goes on, see the server's log."
                ) from error

    def _survives(self, error: Exception) -> bool:
        """Whether the fault lies with what was asked for, and the account can still be read."""
        if isinstance(error, OSError) or is_busy(str(error)):
            return False
        if isinstance(error, imaplib.IMAP4.abort):
            if not _BROKEN.search(str(error)):
                return False
            self.close()
            self._client, self._selected = self._connect(), None
        return True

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
        status = self._client.status(folder.address, (*asked, b"MESSAGES"))
        validity, next_key, version = (int(status.get(name, 0)) for name in _COUNTERS)
        return Cursor(validity, next_key, version, int(status[b"MESSAGES"]))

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
        if not self._client.message_limit:
            with suppress(TruncatedError):
                # `n:*` gives the last message even if its UID is below n.
                lines = self._client.fetch_unparsed(f"{key}:{now.next_key - 1}", "(UID)")
                uids = {int(uid[1]) for line in lines if (uid := _UID.search(line))}
                return sum(key <= uid < now.next_key for uid in uids)
        return sum(uid >= key for uid in self._last_flags(now, now.next_key - key))

    def _last_flags(self, now: Cursor, limit: int) -> dict[int, int]:
        if not min(limit, now.count):
            return {}
        # By number, not UID. An expunge announced since SELECT has shifted the numbers down.
        last = now.count - self._client.expunged()
        start = max(1, last - limit + 1)

        def pages() -> list[str]:
            size = (self._client.message_limit + 1) // 2  # the last has room for new arrivals
            firsts = range(start, max(start, last) + 1, size) if size else [start]
            return [f"{first}:{first + size - 1}" for first in firsts[:-1]] + [f"{firsts[-1]}:*"]

        found = self._flags_of(f"{start}:*", pages, "(UID FLAGS)", by_uid=False)
        return {key: flags for key, flags in found if key < now.next_key}

    def _known_flags(
        self, cursor: Cursor, now: Cursor, known: Mapping[int, int], *, intact: bool
    ) -> dict[int, int]:
        if not known or not now.count:
            return {}
        span = f"{min(known)}:{max(known)}"

        def pages() -> list[str]:
            return [_set(batch) for batch in self._batches(sorted(known))]

        if intact and cursor.version and now.version:
            since = f"(UID FLAGS) (CHANGEDSINCE {cursor.version})"
            changed = dict(self._flags_of(span, pages, since))
            return {key: changed.get(key, flags) for key, flags in known.items()}
        current = dict(self._flags_of(span, pages, "(UID FLAGS)"))
        return {key: current[key] for key in known if key in current}

    def _flags_of(
        self, messages: str, pages: Callable[[], list[str]], items: str, *, by_uid: bool = True
    ) -> list[tuple[int, int]]:
        """In `pages` if the server has a message limit: what it left out would pass for deleted."""
        fetch = partial(self._client.fetch_unparsed, items=items, by_uid=by_uid)
        if not self._client.message_limit:
            with suppress(TruncatedError):
                return _parse_flags(fetch(messages))
        return _parse_flags([line for page in pages() for line in fetch(page)])

    def _batches(self, keys: Sequence[int]) -> Iterator[Sequence[int]]:
        size = min(BATCH, self._client.message_limit or BATCH)
        return (keys[start : start + size] for start in range(0, len(keys), size))

    def _fetch(self, folder: Folder, keys: Sequence[int], items: str) -> dict[int, Any]:
        """No number of damaged messages keeps the rest from being read."""
        with self._talking(folder):
            if self._selected != (folder, False):
                self._select(folder)
            try:
                lines = self._client.fetch_unparsed(_set(keys), f"(UID {items})")
                answers = parse_fetch_response(lines or [None], normalise_times=False)
                return {key: answers[key] for key in keys if key in answers}
            except (imaplib.IMAP4.error, *_GARBLED) as error:
                if "[INUSE]" in str(error) or not self._survives(error):
                    raise
        self._unreadable[folder] += 1
        found: dict[int, Any] = {}
        # In a new order each time, so that those left over are reached by a later pass.
        for key in random.sample(keys, len(keys)) if len(keys) > 1 else ():
            if self._unreadable[folder] <= MAX_UNREADABLE:
                found |= self._fetch(folder, [key], items)
        return {key: found[key] for key in keys if key in found}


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
