"""Reads mail from files: one message, an mbox, a Maildir, or a tree of any of them.

A file is known by its content, not its name. Nothing is written, and one message is in memory at
a time. What cannot be read as mail comes out as `Skipped`; only a missing path is an error.
"""

import bz2
import gzip
import lzma
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from io import BufferedReader
from pathlib import Path
from typing import Any, cast

from mailnb.errors import MailnbError
from mailnb.mail.headers import Fields, first, header_text, read_fields
from mailnb.mailboxes.mbox import CHUNK_BYTES, split_mbox
from mailnb.printable import printable

MAX_MESSAGE_BYTES = 128 << 20
STDIN = "-"

_NOT_MAIL = "not mail"
_DELETED = "marked as deleted"
_COMPRESSED: dict[bytes, Callable[[BufferedReader], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an Outlook .msg file: save the message as .eml",
    rb"!BDN": "an Outlook .pst file: convert it to mbox, as readpst does",
    rb"PK\x03\x04|(?s:.{257})ustar": "an archive: unpack it first",
    rb"\x28\xb5\x2f\xfd|Dovecot-LZ4|CRYPTED": "zstd, LZ4 or encrypted: sync it over IMAP",
    rb"\xff\xfe|\xfe\xff": "UTF-16 text: save the message again as .eml, without converting it",
    rb"[ -~]+\r[^\n]+\r[^\n]*\Z": "its lines end in CR alone: save it with LF or CRLF",
    rb"\Z": "empty",
}
_PADDING = re.compile(rb"(?:\xef\xbb\xbf)?(?:[ \t]*\r?\n)*+")
_FIELD_NAME = re.compile(rb"[!-9;-~]{1,998}[ \t]*:|>?From ")
_FROM_LINE = re.compile(rb"(?:\xef\xbb\xbf)?>?From (?![ \t]*:)([^\n]*)\n")
_EMLX_LENGTH = re.compile(rb"(\d{1,10}) *\n")  # Apple Mail's: the length, the message, a plist
_BLANK_LINE = re.compile(rb"\n\r?\n")
_MAIL_FIELDS = {"from", "to", "subject", "received", "message-id", "return-path", "delivered-to"}
_MAILDIR_NAME = re.compile(r"(\d{9,10})\.")
_MAILDIR_DELETED = re.compile(r"[:;!]2,[A-Z]*T[A-Za-z]*$")


class SourceError(MailnbError):
    """A path that was given for mail has none to read."""


@dataclass(frozen=True, slots=True)
class Mail:
    """`name` is the path, with `#N` for an mbox's Nth message from the second on. Escape it."""

    raw: bytes
    name: str
    # The folders between the path that was given and the message: ("Archive", "2024").
    folder: tuple[str, ...] = ()
    # Google Takeout keeps all folders in one mbox, and names each message's in a header.
    gmail_labels: tuple[str, ...] = ()
    # The time on its `From ` line or in its Maildir name, and its file's.
    filed: float | None = None
    modified: float | None = None

    @property
    def arrived(self) -> float | None:
        """Seconds since 1970, from the best witness: the sender's Date comes late in the list."""
        fields = _fields(self.raw)
        received = _timestamp(first(fields, "received").rpartition(b";")[2])
        return received or self.filed or _timestamp(first(fields, "date")) or self.modified


@dataclass(frozen=True, slots=True)
class Skipped:
    name: str
    reason: str
    # Mail may have been missed: the file was unreadable or damaged, not merely something else.
    fault: bool = False


def read_mail(path: str | os.PathLike[str]) -> Iterator[Mail | Skipped]:
    """Everything at a path, in order of name, or on standard input for "-".

    A missing path raises at once, not at the first message.
    """
    if os.fspath(path) == STDIN:
        return _read_stream(cast(BufferedReader, sys.stdin.buffer), Mail(b"", STDIN), whole=False)
    try:
        os.stat(path)  # noqa: PTH116 - Path("") would mean the working directory
    except OSError as error:
        name = printable(os.fspath(path), 1000)
        raise SourceError(f"Cannot read '{name}': {error.strerror}. Check the path.") from error
    return _read_tree(Path(path)) if Path(path).is_dir() else _read_file(Path(path), ())


def _read_tree(root: Path) -> Iterator[Mail | Skipped]:
    waiting: list[tuple[Path, tuple[str, ...]]] = [(root, ())]
    visited = set()
    while waiting:
        directory, folder = waiting.pop()
        try:
            if (real := directory.resolve()) in visited:  # a link to where we have been
                continue
            visited.add(real)
            names = sorted(os.listdir(directory))  # noqa: PTH208 - names are a tenth the size
        except OSError as error:
            yield Skipped(str(directory), f"unreadable: {error.strerror}", fault=True)
            continue
        is_maildir = "cur" in names or "new" in names
        below = []
        for name in names:
            path = directory / name
            if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises where access is denied
                if not is_maildir or name not in ("cur", "new", "tmp"):
                    below.append((path, (*folder, *folder_names(name))))
                elif name != "tmp":
                    below.append((path, folder))
            elif _MAILDIR_DELETED.search(name):
                yield Skipped(str(path), _DELETED)
            else:
                yield from _read_file(path, folder, found_in_tree=True)
        waiting += reversed(below)


def folder_names(name: str) -> list[str]:
    """Maildir++ writes a hierarchy as `.A.B`; Thunderbird keeps A's children in `A.sbd`."""
    if name.startswith("."):
        return name[1:].split(".")
    return [re.sub(r"(?i)(\.(sbd|mbox|mbx|gz|bz2|xz))+$", "", name)]


def _read_file(
    path: Path, folder: tuple[str, ...], *, found_in_tree: bool = False
) -> Iterator[Mail | Skipped]:
    in_maildir = path.parent.name in ("cur", "new")
    named = _MAILDIR_NAME.match(path.name) if in_maildir else None
    try:
        modified = path.stat().st_mtime
        if found_in_tree and not path.is_file():  # a pipe would never end
            yield Skipped(str(path), _NOT_MAIL)
            return
        place = Mail(b"", str(path), folder, (), named and float(named[1]), modified)
        with path.open("rb") as file:
            whole = in_maildir or path.suffix.lower() == ".eml"
            mbox_folder = folder_names(path.name) if found_in_tree else []
            yield from _read_stream(file, place, whole=whole, mbox_folder=tuple(mbox_folder))
    except OSError as error:
        yield Skipped(str(path), f"unreadable: {error.strerror}", fault=True)


def _read_stream(
    file: BufferedReader, place: Mail, *, whole: bool, mbox_folder: tuple[str, ...] = ()
) -> Iterator[Mail | Skipped]:
    """`whole` says that this is one message, whatever `From ` lines it holds."""
    try:
        if hasattr(file, "peek"):
            start = file.peek(8)
            file = next((un(file) for m, un in _COMPRESSED.items() if start.startswith(m)), file)
        head = file.read(CHUNK_BYTES)
        head = head[padding.end() :] if (padding := _PADDING.match(head)) else head
        if reason := next((r for p, r in _OTHER_FORMATS.items() if re.match(p, head[:4096])), ""):
            yield Skipped(place.name, reason)
        elif _FROM_LINE.match(head) and not whole:
            for number, entry in enumerate(split_mbox(head, file.read, MAX_MESSAGE_BYTES), 1):
                name = place.name if number == 1 else f"{place.name}#{number}"
                yield _message(entry, name, place, mbox_folder)
        elif (length := _EMLX_LENGTH.match(head)) or _FIELD_NAME.match(head):
            raw = _rest(head, file)
            entry = raw[length.end() :][: int(length[1])] if raw and length else raw
            yield _message(entry, place.name, place, None)
        else:
            yield Skipped(place.name, _NOT_MAIL)
    except (OSError, EOFError, zlib.error, lzma.LZMAError):
        yield Skipped(place.name, "damaged or cut short: copy it again", fault=True)


def _rest(head: bytes, file: BufferedReader) -> bytes | None:
    chunks, size = [head], len(head)
    while size <= MAX_MESSAGE_BYTES and (chunk := file.read(CHUNK_BYTES)):
        chunks.append(chunk)
        size += len(chunk)
    return b"".join(chunks) if size <= MAX_MESSAGE_BYTES else None


def _message(
    entry: bytes | None, name: str, place: Mail, mbox_folder: tuple[str, ...] | None
) -> Mail | Skipped:
    if entry is None:
        return Skipped(name, f"over {MAX_MESSAGE_BYTES >> 20} MiB")
    raw, filed = entry, place.filed
    if from_line := _FROM_LINE.match(entry):
        raw, filed = entry[from_line.end() :], _timestamp(from_line[1].partition(b" ")[2]) or filed
    fields = _fields(raw)
    if not any(field in _MAIL_FIELDS for field, _ in fields):
        return Skipped(name, _NOT_MAIL)
    if mbox_folder is None:
        return Mail(raw, name, place.folder, (), filed, place.modified)
    if first(fields, "x-imap") and b"FOLDER INTERNAL DATA" in first(fields, "subject"):
        return Skipped(name, _NOT_MAIL)
    if _is_deleted(fields):
        return Skipped(name, _DELETED)
    labels = header_text(first(fields, "x-gmail-labels")).split(",")
    gmail_labels = tuple(label.strip() for label in labels if label)
    return Mail(raw, name, (*place.folder, *mbox_folder), gmail_labels, filed, place.modified)


def _is_deleted(fields: Fields) -> bool:
    """Until an mbox is compacted, it still holds what was deleted or moved to another folder."""
    with suppress(ValueError):
        expunged = int(first(fields, "x-mozilla-status") or b"0", 16) & 0x8
        if expunged or int(first(fields, "x-mozilla-status2") or b"0", 16) & 0x200000:
            return True
    return bool(re.fullmatch(rb"[AFTR]*D[AFTR]*\s*", first(fields, "x-status")))


def _fields(raw: bytes) -> Fields:
    return read_fields(raw[: found.end()] if (found := _BLANK_LINE.search(raw)) else raw)


def _timestamp(text: bytes) -> float | None:
    # Takeout writes "Mon Jan 01 10:00:00 +0000 2024", which parsedate_tz also reads.
    with suppress(ValueError, OverflowError, IndexError):
        if date := parsedate_tz(text[:200].decode("latin-1")):
            return float(mktime_tz(date))
    return None
