"""Reads a Maildir, in the Maildir++ or the nested layout. Only `refile` and `append` write.

Its owner may be able to put anything in it, so no link below the root is followed, and only
plain files are read. `links` decides about those that lead to the root.
"""

import math
import os
import re
import secrets
import stat
import time
from array import array
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path

from xxhash import xxh3_64_intdigest

from mailnb.mail.headers import first, read_fields
from mailnb.mail.splice import BLANK_LINE
from mailnb.mailboxes import links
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
    Passed,
    Scan,
    Stop,
    check_folder_count,
)
from mailnb.mailboxes.maildir_format import (
    KEYWORDS_FILE,
    NO_FOLDERS,
    PARTS,
    SERVER_ONLY,
    SERVER_ONLY_REMEDY,
    SUBSCRIPTIONS_FILE,
    UIDS_FILE,
    UNREADABLE,
    VALIDITY_FILE,
    flag_letters,
    flags_in,
    levels,
    subscribed_in,
    uids_in,
    unpacked,
)
from mailnb.mailboxes.roles import FolderPath, Role, roles_of
from mailnb.printable import printable
from mailnb.settings.sync import SyncSettings

MAX_DEPTH = 20
# A directory's clock may be this coarse, so one changed more recently may change again unnoticed.
CLOCK_TICK_SECONDS = 2
WATCH_SECONDS = 1
RESTORE_SAMPLE = 3
# A clock that was set back may have caught up by this much before the next pass.
CATCH_UP_SECONDS = 60
MAX_UID_LIST_BYTES = 256 << 20
MAX_SUBSCRIPTIONS_BYTES = 1 << 20

_UNSURE = -1
_TOP_NAMES = ("cur", "new", "inbox", ".inbox", ".junk")
_PARTS = [part.encode() for part in PARTS]
# A directory on the way need not be readable, where the system can open it without.
_PASS_THROUGH = getattr(os, "O_PATH", 0)
_SIZES = re.compile(rb",[SW]=\d+")


class Maildir:
    def __init__(self, root: Path, settings: SyncSettings, logins: Collection[str] = ()) -> None:
        self._logins = logins
        self._root = root
        self._settings = settings
        self._listed: tuple[Folder, dict[int, bytes]] | None = None

    def folders(self) -> list[Folder]:
        self._listed = None
        found: dict[str, tuple[FolderPath, bytes]] = {}
        try:
            root = links.follow(self._root, self._logins).real
            # Above one Maildir there may be other people's.
            if not any(entry.name.lower() in _TOP_NAMES for entry in root.iterdir()):
                raise MailboxError(
                    f"{self._root} is not a Maildir. Give the directory that holds cur and new."
                )
            for path, directory in _walk((), os.fsencode(root)):
                name = "/".join(path) or "INBOX"
                while name in found:  # both layouts at once
                    name += "/"
                found[name] = path or ("INBOX",), directory
                check_folder_count(len(found))
        except OSError as error:
            raise MailboxError(_cannot_read(error)) from error
        roles = roles_of([path for path, _ in found.values()], self._settings)
        return [Folder(name, roles[path], directory) for name, (path, directory) in found.items()]

    def subscriptions(self) -> list[str] | None:
        try:
            directory = os.fsencode(links.follow(self._root, self._logins).real)
            _own_file(root := Folder("INBOX", Role.ORDINARY, directory), VALIDITY_FILE, 0)
        except OSError:
            return None
        with suppress(*UNREADABLE):
            return subscribed_in(_own_file(root, SUBSCRIPTIONS_FILE, MAX_SUBSCRIPTIONS_BYTES))
        return []

    def unchanged(self, folder: Folder, cursor: Cursor) -> bool:
        now = _stamp(folder)
        return now[:3] == (cursor.validity, cursor.next_key, cursor.version) and cursor.count >= 0

    def scan(
        self, folder: Folder, cursor: Cursor | None, known: Mapping[int, int], limit: int
    ) -> Scan:
        started, stamp = time.time(), _stamp(folder)
        inode, new_time, cur_time = stamp
        uids = _uids(folder)  # before the files, so that one delivered meanwhile is not missing
        files = self._list(folder, again=True)
        earlier = set(array("q", cursor.keys if cursor else b""))
        rewound = bool(cursor and _put_back(folder, cursor))
        rewound |= bool(
            cursor and _rewritten(folder, files, earlier & known.keys(), cursor.read_at)
        )
        renumbered = bool(cursor and (rewound or inode != cursor.validity))
        if renumbered or not cursor:
            cursor, earlier, known = None, set(), {}
        arrivals = _latest(folder, files, [key for key in files if key not in earlier], limit)
        followed = [key for key in known if key in files] + [key for key, _ in arrivals]
        letters = _flag_letters(folder)
        flags = {key: flags_in(files[key], letters) for key in followed}
        settled = max(new_time, cur_time) / 1e9 < started - CLOCK_TICK_SECONDS
        now = Cursor(
            *stamp,
            count=len(files) if settled else _UNSURE,
            keys=array("q", sorted(files)).tobytes(),
            read_at=max([cursor.read_at if cursor else 0, *(at for _, (at, _) in arrivals)]),
            spent=uids[0] - len(uids[1] & files.keys()) if uids else 0,
            names=_digest(sorted(files.values())) if _stamp(folder) == stamp else 0,
        )
        passed = _passed(cursor, now, len(earlier - files.keys()), counted=bool(uids))
        return Scan(now, flags, len(files), renumbered, rewound, passed)

    def glimpse(self, folder: Folder, keys: Sequence[int]) -> Iterator[Glimpse]:
        for key, start, status in self._read(folder, keys, HEADER_BYTES + TEXT_BYTES):
            found = BLANK_LINE.search(b"\n" + start)  # the header may be empty
            end = found.end() - 1 if found else len(start)
            header, text = start[:end], start[end : end + TEXT_BYTES]
            yield Glimpse(key, header, text, status.st_size, status.st_mtime, status.st_ctime)

    def fetch(self, folder: Folder, keys: Sequence[int]) -> Iterator[tuple[int, bytes]]:
        for key, raw, _ in self._read(folder, keys, MAX_MESSAGE_BYTES + 1):
            if len(raw) <= MAX_MESSAGE_BYTES:
                yield key, raw

    def latest(self, folder: Folder, limit: int) -> list[Listed]:
        files, letters = self._list(folder, again=True), _flag_letters(folder)
        return [
            Listed(key, received, flags_in(files[key], letters), size)
            for key, (received, size) in _latest(folder, files, list(files), limit)
        ]

    def flags(self, folder: Folder, keys: Sequence[int]) -> dict[int, int]:
        files, letters = self._list(folder, again=True), _flag_letters(folder)
        return {key: flags_in(files[key], letters) for key in keys if key in files}

    def find(self, folder: Folder, message_id: str) -> list[int]:
        wanted = message_id.strip("<> ").encode(errors="replace")
        return [
            glimpse.key
            for glimpse in self.glimpse(folder, list(self._list(folder, again=True)))
            if wanted in glimpse.header
            and first(read_fields(glimpse.header), "message-id").strip(b"<> \t\n") == wanted
        ]

    def wait(self, watched: Mapping[Folder, Cursor], seconds: float, stop: Stop) -> None:
        deadline = time.monotonic() + seconds
        while not stop.wait(min(seconds, WATCH_SECONDS)) and time.monotonic() < deadline:
            with suppress(FolderError):
                if all(self.unchanged(folder, cursor) for folder, cursor in watched.items()):
                    continue
            return

    def refile(self, source: Folder, cursor: Cursor, keys: Sequence[int], target: Folder) -> None:
        files = self._list(source, again=True)
        for key in filter(files.__contains__, keys):
            part, _, name = files[key].partition(b"/")
            base, _, flags = name.partition(b":2,")
            # Dovecot warns of a name that comes back, and small letters are one folder's keywords.
            kept = bytes(filter(lambda flag: chr(flag).isupper(), flags))
            new_name = _new_name() + b"".join(_SIZES.findall(base)) + b":2," + kept
            with _writing(source, part) as here, _writing(target, b"cur") as there:
                os.rename(name, new_name, src_dir_fd=here, dst_dir_fd=there)

    def append(self, folder: Folder, raw: bytes) -> None:
        name = _new_name()
        with _writing(folder, b"tmp") as drafts, _writing(folder, b"new") as new:
            descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=drafts)
            with os.fdopen(descriptor, "wb") as file:
                if os.geteuid() == 0:  # or else the mail's owner could not read it
                    owner = os.fstat(new)
                    os.fchown(descriptor, owner.st_uid, owner.st_gid)
                file.write(raw)
                file.flush()
                os.fsync(descriptor)
            os.rename(name, name, src_dir_fd=drafts, dst_dir_fd=new)

    def close(self) -> None:
        self._listed = None

    def _list(self, folder: Folder, *, again: bool = False) -> dict[int, bytes]:
        if again or not self._listed or self._listed[0] != folder:
            files: dict[int, bytes] = {}
            # A file renamed while its directory is being read may be missed.
            for _ in range(3):
                before = _stamp(folder)
                files.update(_files(folder))
                if _stamp(folder) == before:
                    break
            self._listed = folder, files
        return self._listed[1]

    def _read(
        self, folder: Folder, keys: Sequence[int], limit: int
    ) -> Iterator[tuple[int, bytes, os.stat_result]]:
        problems, asked = [], len(keys)
        for again in (False, True):  # a change of flags renames the file
            files, renamed = self._list(folder, again=again), []
            for key in filter(files.__contains__, keys):
                try:
                    data, status = _contents(folder, files[key], limit)
                except FileNotFoundError:
                    renamed.append(key)
                except PermissionError as error:
                    error.filename = folder.address
                    problems.append(_cannot_read(error))
                except UNREADABLE:
                    continue
                else:
                    if data.startswith(SERVER_ONLY):
                        problems.append(f"Mail in {_shown(folder)} is {SERVER_ONLY_REMEDY}.")
                    else:
                        yield key, data, status
            if not (keys := renamed):
                break
        if problems and len(problems) == asked:
            raise FolderError(problems[0])


def _walk(path: FolderPath, directory: bytes) -> Iterator[tuple[FolderPath, bytes]]:
    with os.scandir(directory) as entries:
        below = sorted(entry.name for entry in entries if entry.is_dir(follow_symlinks=False))
    if any(part in below for part in _PARTS):
        yield path, directory
    for name in below:
        if os.fsdecode(name) in NO_FOLDERS or name.startswith(b"..") or len(path) >= MAX_DEPTH:
            continue
        child = (*path, *levels(name)), directory + b"/" + name
        try:
            yield from _walk(*child)
        except FileNotFoundError:
            continue
        except OSError:
            yield child  # reading it will say what is wrong


def _stamp(folder: Folder) -> tuple[int, int, int]:
    """The folder's inode, and when new and cur last changed."""
    times = []
    try:
        for part in _PARTS:
            try:
                times.append(os.lstat(folder.address + b"/" + part).st_mtime_ns)
            except FileNotFoundError:
                times.append(0)
        return os.stat(folder.address).st_ino, times[0], times[1]  # noqa: PTH116 - a bytes path
    except OSError as error:
        raise FolderError(_cannot_read(error)) from error


def _files(folder: Folder) -> Iterator[tuple[int, bytes]]:
    for part in _PARTS:
        try:
            with _directory(folder, part) as directory:
                names = os.listdir(directory)  # noqa: PTH208 - a descriptor
        except FileNotFoundError:
            continue
        except OSError as error:
            raise FolderError(_cannot_read(error)) from error
        for name in map(os.fsencode, names):
            if not name.startswith(b"."):
                yield _key(name), part + b"/" + name


def _key(name: bytes) -> int:
    return xxh3_64_intdigest(name.partition(b":")[0]) >> 1


def _digest(names: Iterable[bytes]) -> int:
    return xxh3_64_intdigest(b"\0".join(names)) >> 1


def _uids(folder: Folder) -> tuple[int, set[int]] | None:
    """How many UIDs Dovecot has given out here, and the keys that had one."""
    with suppress(*UNREADABLE):
        if uids := uids_in(_own_file(folder, UIDS_FILE, MAX_UID_LIST_BYTES)):
            return uids[0], set(map(_key, uids[1]))
    return None


def _passed(old: Cursor | None, now: Cursor, departed: int, *, counted: bool) -> Passed:
    """Without Dovecot's UIDs, all that shows is that new/ changed and yet holds what it held."""
    if old and (old.next_key, old.version) == (now.next_key, now.version):
        return Passed(0, 0)
    traceless = int(bool(old and old.next_key != now.next_key and old.names == now.names != 0))
    spent_before = old.spent if old else 0
    if not counted or spent_before is None:
        return Passed(traceless, math.inf)
    gaps = max(traceless, (now.spent or 0) - spent_before - departed)
    return Passed(gaps, gaps)


def _put_back(folder: Folder, cursor: Cursor) -> bool:
    """A directory's time goes back with a snapshot, with tar, rsync or cp, and with the clock."""
    for part, before in zip(_PARTS, (cursor.next_key, cursor.version), strict=True):
        try:
            status = os.lstat(folder.address + b"/" + part)
        except OSError:
            if before:
                return True
            continue
        clock_is_behind = time.time() < before / 1e9 + CATCH_UP_SECONDS
        set_by_clock = clock_is_behind and status.st_mtime_ns == status.st_ctime_ns
        if status.st_mtime_ns < before and not set_by_clock:
            return True
    return False


def _latest(
    folder: Folder, files: Mapping[int, bytes], keys: Sequence[int], limit: int
) -> list[tuple[int, tuple[float, int]]]:
    """Keys with their time and size. A file that has just been renamed counts as the latest."""
    dated = []
    for key in keys:
        try:
            status = os.lstat(folder.address + b"/" + files[key])
        except OSError:
            dated.append((key, (time.time(), 0)))
            continue
        if stat.S_ISREG(status.st_mode):
            dated.append((key, (status.st_mtime, status.st_size)))
    dated.sort(key=lambda each: each[1])
    return dated[max(0, len(dated) - limit) :]


def _rewritten(
    folder: Folder, files: Mapping[int, bytes], known: Iterable[int], since: float
) -> bool:
    """Mail is written once, so files that are written again are a backup without its times."""
    sample = islice(filter(files.__contains__, known), RESTORE_SAMPLE)
    try:
        times = [os.lstat(folder.address + b"/" + files[key]).st_mtime for key in sample]
    except OSError:
        return False
    return bool(times) and since < min(times)


def _flag_letters(folder: Folder) -> dict[int, int]:
    with suppress(*UNREADABLE):
        return flag_letters(_own_file(folder, KEYWORDS_FILE, HEADER_BYTES))
    return flag_letters()


def _own_file(folder: Folder, name: str, limit: int) -> bytes:
    """One of the server's, which lie beside cur and new."""
    return _contents(folder, f"./{name}".encode(), limit)[0]


def _contents(folder: Folder, file: bytes, limit: int) -> tuple[bytes, os.stat_result]:
    part, _, name = file.partition(b"/")
    with ExitStack() as stack:
        directory = stack.enter_context(_directory(folder, part))
        descriptor = stack.enter_context(_opened(name, os.O_NONBLOCK, directory))
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise OSError("not a plain file")
        stream = stack.enter_context(open(descriptor, "rb", closefd=False))
        plain = stack.enter_context(unpacked(stream))
        return plain.read(min(limit, status.st_size) if plain is stream else limit), status


@contextmanager
def _directory(folder: Folder, part: bytes) -> Iterator[int]:
    """One step at a time, since any of them may have been swapped for a link since the listing."""
    with ExitStack() as stack:
        above = None
        try:
            for name in (b"/", *filter(None, folder.address.split(b"/"))):
                above = stack.enter_context(_opened(name, os.O_DIRECTORY | _PASS_THROUGH, above))
            directory = stack.enter_context(_opened(part, os.O_DIRECTORY, above))
        except OSError as error:
            error.filename = folder.address + b"/" + part
            raise
        yield directory


@contextmanager
def _opened(path: bytes, flags: int, directory: int | None = None) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | flags, dir_fd=directory)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _writing(folder: Folder, part: bytes) -> Iterator[int]:
    try:
        with _directory(folder, part) as directory:
            yield directory
            os.fsync(directory)
    except OSError as error:
        raise FolderError(
            f"Cannot change {_shown(folder)}: {error.strerror}. "
            "mailnb's user must be able to write there: under systemd, add ReadWritePaths=."
        ) from error


def _new_name() -> bytes:
    return f"{int(time.time())}.R{secrets.token_hex(12)}.mailnb".encode()


def _shown(folder: Folder) -> str:
    return printable(os.fsdecode(folder.address), 1000)


def _cannot_read(error: OSError) -> str:
    denied = isinstance(error, PermissionError)
    remedy = "Run mailnb as the user who owns the mail." if denied else "Check the path."
    path = printable(os.fsdecode(error.filename or ""), 1000)
    return f"Cannot read {path}: {error.strerror}. {remedy}"
