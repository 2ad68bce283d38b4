"""How a Maildir spells folders, flags and stored mail. Sync and the commands both read by this."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Mapping
from io import BufferedReader
from typing import Any

from mailnb.mailboxes.mailbox import flags_from, folder_name

# Mail goes from new to cur, so in this order none is missed.
PARTS = ("new", "cur")
NO_FOLDERS = (*PARTS, "tmp", "lost+found")
KEYWORDS_FILE = "dovecot-keywords"
UIDS_FILE = "dovecot-uidlist"
VALIDITY_FILE = "dovecot-uidvalidity"
SUBSCRIPTIONS_FILE = "subscriptions"
UNREADABLE = (OSError, EOFError, zlib.error, lzma.LZMAError)
# zstd, LZ4 in Dovecot's framing and the usual one, and Dovecot's mail_crypt.
SERVER_ONLY = (b"\x28\xb5\x2f\xfd", b"Dovecot-LZ4", b"\x04\x22\x4d\x18", b"CRYPTED")
SERVER_ONLY_REMEDY = "encrypted, or compressed with zstd or LZ4: sync it over IMAP"

_UNPACKERS: dict[bytes, Callable[[BufferedReader], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_SYSTEM_FLAGS = {"S": "\\Seen", "R": "\\Answered", "F": "\\Flagged", "T": "\\Deleted"}
_KEYWORD = re.compile(r"(?m)^(\d\d?) (\S+)")
_NEXT_UID = re.compile(rb"3 .*\bN(\d{1,10})\b")
_UID_LINE = re.compile(rb"(?m)^(\d{1,10}) [^:\n]*:([^:\n]+)")
# File systems that forbid a colon get a semicolon or an exclamation mark.
_INFO = re.compile(rb"[:;!]2,([A-Za-z]*)")


def levels(directory: bytes) -> list[str]:
    """Maildir++ writes a hierarchy as `.A.B`."""
    names = directory[1:].split(b".") if directory.startswith(b".") else [directory]
    return [folder_name(name) for name in names]


def flag_letters(keywords: bytes = b"") -> dict[int, int]:
    """Dovecot writes keywords as the letters a to z, and lists them in each folder."""
    listed = _KEYWORD.findall(keywords.decode("latin-1"))
    names = _SYSTEM_FLAGS | {chr(ord("a") + int(number)): name for number, name in listed}
    return {ord(letter): flags_from([name]) for letter, name in names.items()}


def flags_in(name: bytes, letters: Mapping[int, int]) -> int:
    found = _INFO.search(name)
    return sum({letters.get(letter, 0) for letter in found[1]}) if found else 0


def uids_in(uid_list: bytes) -> tuple[int, list[bytes]] | None:
    """How many UIDs Dovecot has given out, and the names that had one. None for another format."""
    header, _, lines = uid_list.partition(b"\n")
    if not (next_uid := _NEXT_UID.match(header)):
        return None
    listed = _UID_LINE.findall(lines)
    # Lines are added at the end, and the header is brought up to date later.
    given = max(int(next_uid[1]) - 1, int(listed[-1][0]) if listed else 0)
    return given, [name for _, name in listed]


def subscribed_in(listing: bytes) -> list[str]:
    """Dovecot's list: since 2.3 after a version and an empty line, with tabs between levels."""
    names = listing.removeprefix(b"V\t2\n\n").replace(b"\t", b"/").splitlines()
    return [folder_name(name) for name in names]


def unpacked(file: BufferedReader) -> BufferedReader:
    """The file itself, unless it is compressed."""
    start = file.peek(8)
    return next((un(file) for magic, un in _UNPACKERS.items() if start.startswith(magic)), file)
