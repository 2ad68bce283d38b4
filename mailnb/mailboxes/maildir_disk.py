"""Lists and opens the files of a Maildir's folders.

Its owner may be able to put anything in it, so no link below the root is followed, and only
plain files are read. `links` decides about those that lead to the root.
"""

import os
import stat
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress

from xxhash import xxh3_64_intdigest

from mailnb.mailboxes.mailbox import HEADER_BYTES, Folder, FolderError
from mailnb.mailboxes.maildir_format import (
    KEYWORDS_FILE,
    NO_FOLDERS,
    PARTS,
    UNREADABLE,
    flag_letters,
    levels,
    unpacked,
)
from mailnb.mailboxes.roles import FolderPath
from mailnb.printable import printable

MAX_DEPTH = 20
PART_NAMES = [part.encode() for part in PARTS]
# With O_PATH, a directory on the way need not be readable.
_PASS_THROUGH = getattr(os, "O_PATH", 0)


def walk(path: FolderPath, directory: bytes) -> Iterator[tuple[FolderPath, bytes]]:
    with os.scandir(directory) as entries:
        below = sorted(entry.name for entry in entries if entry.is_dir(follow_symlinks=False))
    if any(part in below for part in PART_NAMES):
        yield path, directory
    for name in below:
        if os.fsdecode(name) in NO_FOLDERS or name.startswith(b"..") or len(path) >= MAX_DEPTH:
            continue
        child = (*path, *levels(name)), directory + b"/" + name
        try:
            yield from walk(*child)
        except FileNotFoundError:
            continue
        except OSError:
            yield child  # reading it will say what is wrong


def times_of(folder: Folder) -> tuple[int, int, int]:
    """The folder's inode, and when new and cur last changed."""
    times = []
    try:
        for part in PART_NAMES:
            try:
                times.append(os.lstat(folder.address + b"/" + part).st_mtime_ns)
            except FileNotFoundError:
                times.append(0)
        return os.stat(folder.address).st_ino, times[0], times[1]  # noqa: PTH116 - a bytes path
    except OSError as error:
        raise FolderError(cannot_read(error)) from error


def files_in(folder: Folder) -> Iterator[tuple[int, bytes]]:
    for part in PART_NAMES:
        try:
            with _directory(folder, part) as directory:
                names = os.listdir(directory)  # noqa: PTH208 - a descriptor
        except FileNotFoundError:
            continue
        except OSError as error:
            raise FolderError(cannot_read(error)) from error
        prefix = part + b"/"
        # Encoded all at once, which is several times quicker. No name holds a slash.
        for name in os.fsencode("/".join(names)).split(b"/"):
            if name and not name.startswith(b"."):
                yield key_of(name), prefix + name


def key_of(name: bytes) -> int:
    return xxh3_64_intdigest(name.partition(b":")[0]) >> 1


def latest_of(
    folder: Folder, files: Mapping[int, bytes], keys: Sequence[int], limit: int
) -> list[tuple[int, tuple[float, int]]]:
    """Keys with their time and size. A file that has just been renamed counts as the latest."""
    dated = []
    for key in keys if limit else ():
        try:
            status = os.lstat(folder.address + b"/" + files[key])
        except OSError:
            dated.append((key, (time.time(), 0)))
            continue
        if stat.S_ISREG(status.st_mode):
            dated.append((key, (status.st_mtime, status.st_size)))
    dated.sort(key=lambda each: each[1])
    return dated[max(0, len(dated) - limit) :]


def letters_of(folder: Folder) -> dict[int, int]:
    with suppress(*UNREADABLE):
        return flag_letters(server_file(folder, KEYWORDS_FILE, HEADER_BYTES))
    return flag_letters()


def server_file(folder: Folder, name: str, limit: int) -> bytes:
    """Reads one of the IMAP server's own files, which lie beside cur and new."""
    return contents(folder, f"./{name}".encode(), limit)[0]


def contents(folder: Folder, file: bytes, limit: int) -> tuple[bytes, os.stat_result]:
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
    """Opens each directory on the path in turn, since any may now have become a link."""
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
def writing(folder: Folder, part: bytes) -> Iterator[int]:
    try:
        with _directory(folder, part) as directory:
            yield directory
            os.fsync(directory)
    except OSError as error:
        raise FolderError(
            f"Cannot change {shown(folder)}: {error.strerror}. "
            "mailnb's user must be able to write there: under systemd, add ReadWritePaths=."
        ) from error


def make_folder(top: int, name: bytes) -> None:
    """With the owner and mode of the directory that it is in."""
    with _made(name, top) as folder:
        for part in (b"tmp", *PART_NAMES):
            with _made(part, folder):
                pass
        os.fsync(folder)


@contextmanager
def _made(name: bytes, above: int) -> Iterator[int]:
    is_new = False
    with suppress(FileExistsError):
        os.mkdir(name, 0o700, dir_fd=above)
        is_new = True
    with _opened(name, os.O_DIRECTORY, above) as directory:
        if is_new:
            hand_over(directory, above)
            os.fchmod(directory, stat.S_IMODE(os.fstat(above).st_mode))
        yield directory


def hand_over(made: int, directory: int) -> None:
    """What root has made goes to the directory's owner, who could not read it otherwise."""
    if os.geteuid() == 0:
        owner = os.fstat(directory)
        os.fchown(made, owner.st_uid, owner.st_gid)


def shown(folder: Folder) -> str:
    return printable(os.fsdecode(folder.address), 1000)


def cannot_read(error: OSError) -> str:
    denied = isinstance(error, PermissionError)
    remedy = "Run mailnb as the user who owns the mail." if denied else "Check the path."
    path = printable(os.fsdecode(error.filename or ""), 1000)
    return f"Cannot read {path}: {error.strerror}. {remedy}"
