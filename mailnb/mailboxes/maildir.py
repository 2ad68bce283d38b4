"""Reads a Maildir, in the Maildir++ or the nested layout.

Only `refile`, `discard`, `append` and `create` write.
"""

import os
import re
import secrets
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from mailnb.mail.headers import first, read_fields
from mailnb.mail.splice import BLANK_LINE
from mailnb.mailboxes import links
from mailnb.mailboxes import maildir_disk as disk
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
)
from mailnb.mailboxes.maildir_format import (
    SERVER_ONLY,
    SERVER_ONLY_REMEDY,
    SUBSCRIPTIONS_FILE,
    UNREADABLE,
    VALIDITY_FILE,
    flags_in,
    subscribed_in,
)
from mailnb.mailboxes.maildir_scan import scan_folder
from mailnb.mailboxes.roles import FolderPath, Role, roles_of
from mailnb.settings.sync import SyncSettings

WATCH_SECONDS = 1
MAX_SUBSCRIPTIONS_BYTES = 1 << 20

_TOP_NAMES = ("cur", "new", "inbox", ".inbox", ".junk")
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
            # A directory above the Maildir is refused, since it may hold other people's mail.
            if not any(entry.name.lower() in _TOP_NAMES for entry in root.iterdir()):
                raise MailboxError(
                    f"{self._root} is not a Maildir. Give the directory that holds cur and new."
                )
            for path, directory in disk.walk((), os.fsencode(root)):
                name = "/".join(path) or "INBOX"
                while name in found:  # both layouts at once
                    name += "/"
                found[name] = path or ("INBOX",), directory
                check_folder_count(len(found))
        except OSError as error:
            raise MailboxError(disk.cannot_read(error)) from error
        roles = roles_of([path for path, _ in found.values()], self._settings)
        return [Folder(name, roles[path], directory) for name, (path, directory) in found.items()]

    def subscriptions(self) -> list[str] | None:
        try:
            disk.server_file(root := self._top(), VALIDITY_FILE, 0)  # only Dovecot writes it
        except OSError:
            return None
        with suppress(*UNREADABLE):
            return subscribed_in(
                disk.server_file(root, SUBSCRIPTIONS_FILE, MAX_SUBSCRIPTIONS_BYTES)
            )
        return []

    def unchanged(self, folder: Folder, cursor: Cursor) -> bool:
        now = disk.times_of(folder)
        return now[:3] == (cursor.validity, cursor.next_key, cursor.version) and cursor.count >= 0

    def scan(
        self, folder: Folder, cursor: Cursor | None, known: Mapping[int, int], limit: int
    ) -> Scan:
        return scan_folder(folder, cursor, known, limit, partial(self._list, folder, again=True))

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
        files, letters = self._list(folder, again=True), disk.letters_of(folder)
        return [
            Listed(key, received, flags_in(files[key], letters), size)
            for key, (received, size) in disk.latest_of(folder, files, list(files), limit)
        ]

    def flags(self, folder: Folder, keys: Sequence[int]) -> dict[int, int]:
        files, letters = self._list(folder, again=True), disk.letters_of(folder)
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
            # The file gets a new name, since Dovecot warns of one that comes back. It loses its
            # keywords, the small letters, since each folder gives those its own meanings.
            kept = bytes(filter(lambda flag: chr(flag).isupper(), flags))
            new_name = _new_name() + b"".join(_SIZES.findall(base)) + b":2," + kept
            with disk.writing(source, part) as here, disk.writing(target, b"cur") as there:
                os.rename(name, new_name, src_dir_fd=here, dst_dir_fd=there)

    def discard(self, folder: Folder, cursor: Cursor, keys: Sequence[int]) -> None:
        files = self._list(folder, again=True)
        for key in filter(files.__contains__, keys):
            part, _, name = files[key].partition(b"/")
            with disk.writing(folder, part) as directory:
                os.unlink(name, dir_fd=directory)

    def append(self, folder: Folder, raw: bytes) -> None:
        name = _new_name()
        with disk.writing(folder, b"tmp") as drafts, disk.writing(folder, b"new") as new:
            descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=drafts)
            with os.fdopen(descriptor, "wb") as file:
                disk.hand_over(descriptor, new)
                file.write(raw)
                file.flush()
                os.fsync(descriptor)
            os.rename(name, name, src_dir_fd=drafts, dst_dir_fd=new)

    def create(self, name: str) -> None:
        folders, root = self.folders(), self._top()
        below = [each.address.removeprefix(root.address) for each in folders]
        # Maildir++ is the usual layout, so only folders without its dot speak for the other.
        nested = any(below) and not any(each.startswith(b"/.") for each in below)
        with disk.writing(root, b".") as top:
            disk.make_folder(top, os.fsencode(name if nested else f".{name}"))
        # The folder is of use even if the list cannot be changed just now.
        with suppress(FolderError, *UNREADABLE):
            _subscribe(root, name)

    def close(self) -> None:
        self._listed = None

    def _top(self) -> Folder:
        directory = links.follow(self._root, self._logins).real
        return Folder("INBOX", Role.ORDINARY, os.fsencode(directory))

    def _list(self, folder: Folder, *, again: bool = False) -> dict[int, bytes]:
        if again or not self._listed or self._listed[0] != folder:
            files: dict[int, bytes] = {}
            # A file renamed while its directory is being read may be missed.
            for _ in range(3):
                before = disk.times_of(folder)
                files.update(disk.files_in(folder))
                if disk.times_of(folder) == before:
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
                    data, status = disk.contents(folder, files[key], limit)
                except FileNotFoundError:
                    renamed.append(key)
                except PermissionError as error:
                    error.filename = folder.address
                    problems.append(disk.cannot_read(error))
                except UNREADABLE:
                    continue
                else:
                    if data.startswith(SERVER_ONLY):
                        problems.append(f"Mail in {disk.shown(folder)} is {SERVER_ONLY_REMEDY}.")
                    else:
                        yield key, data, status
            if not (keys := renamed):
                break
        if problems and len(problems) == asked:
            raise FolderError(problems[0])


def _subscribe(root: Folder, name: str) -> None:
    """As Dovecot does it: the new list is written to the lock file, which then replaces the old."""
    lock = f"{SUBSCRIPTIONS_FILE}.lock"
    with disk.writing(root, b".") as top:
        descriptor = os.open(lock, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=top)
        try:
            with os.fdopen(descriptor, "wb") as file:
                disk.hand_over(descriptor, top)
                listing = b""
                with suppress(FileNotFoundError):
                    listing = disk.server_file(root, SUBSCRIPTIONS_FILE, MAX_SUBSCRIPTIONS_BYTES)
                added = [] if name in subscribed_in(listing) else [name.encode()]
                file.write(b"\n".join([*listing.splitlines(), *added, b""]))
            os.rename(lock, SUBSCRIPTIONS_FILE, src_dir_fd=top, dst_dir_fd=top)
        except BaseException:
            os.unlink(lock, dir_fd=top)
            raise


def _new_name() -> bytes:
    return f"{int(time.time())}.R{secrets.token_hex(12)}.mailnb".encode()
