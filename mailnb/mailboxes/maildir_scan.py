"""Finds what has changed in a Maildir's folder, which has no counters such as IMAP's.

A cursor holds the folder's inode as its `validity`, and the times at which new and cur last changed
as its `next_key` and `version`.
"""

import math
import os
import time
from array import array
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import islice

from xxhash import xxh3_64_intdigest

from mailnb.mailboxes import maildir_disk as disk
from mailnb.mailboxes.mailbox import Cursor, Folder, Gaps, Scan
from mailnb.mailboxes.maildir_format import UIDS_FILE, UNREADABLE, flags_in, uids_in

# A directory's clock may be this coarse, so one changed more recently may change again unnoticed.
CLOCK_TICK_SECONDS = 2
# How many known files are checked for having been written again.
RESTORE_SAMPLE = 3
# A clock that was set back may have caught up by this much before the next pass.
CATCH_UP_SECONDS = 60
MAX_UID_LIST_BYTES = 256 << 20
# As a cursor's count, it says that the folder may change again within the same tick.
_NOT_AT_REST = -1


def scan_folder(
    folder: Folder,
    cursor: Cursor | None,
    known: Mapping[int, int],
    limit: int,
    list_files: Callable[[], dict[int, bytes]],
) -> Scan:
    """As `Mailbox.scan`."""
    started, times = time.time(), disk.times_of(folder)
    inode, new_time, cur_time = times
    # Nobody asks what passed through Trash or Sent, and in a large one it costs most of the time.
    counts_gaps = folder.role.label is not None
    # The UIDs come before the files, so that one delivered meanwhile does not seem to have gone.
    uids = _uids(folder) if counts_gaps else None
    files = list_files()
    earlier = set(array("q", cursor.keys if cursor else b""))
    rewound = bool(cursor and _is_rewound(folder, cursor))
    rewound |= bool(cursor and _rewritten(folder, files, earlier & known.keys(), cursor.read_at))
    renumbered = bool(cursor and (rewound or inode != cursor.validity))
    if renumbered or not cursor:
        cursor, earlier, known = None, set(), {}
    arrivals = disk.latest_of(folder, files, [key for key in files if key not in earlier], limit)
    followed = [key for key in known if key in files] + [key for key, _ in arrivals]
    letters = disk.letters_of(folder)
    flags = {key: flags_in(files[key], letters) for key in followed}
    at_rest = max(new_time, cur_time) / 1e9 < started - CLOCK_TICK_SECONDS
    now = Cursor(
        *times,
        count=len(files) if at_rest else _NOT_AT_REST,
        keys=array("q", sorted(files)).tobytes(),
        read_at=max([cursor.read_at if cursor else 0, *(at for _, (at, _) in arrivals)]),
        spent=uids[0] - len(uids[1] & files.keys()) if uids else 0,
        names=_digest(sorted(files.values()))
        if counts_gaps and disk.times_of(folder) == times
        else 0,
    )
    gaps = _gaps(cursor, now, len(earlier - files.keys()), counted=bool(uids))
    return Scan(now, flags, len(files), renumbered, rewound, gaps)


def _digest(names: Iterable[bytes]) -> int:
    return xxh3_64_intdigest(b"\0".join(names)) >> 1


def _uids(folder: Folder) -> tuple[int, set[int]] | None:
    """How many UIDs Dovecot has given out here, and the keys that had one."""
    with suppress(*UNREADABLE):
        if uids := uids_in(disk.server_file(folder, UIDS_FILE, MAX_UID_LIST_BYTES)):
            return uids[0], set(map(disk.key_of, uids[1]))
    return None


def _gaps(old: Cursor | None, now: Cursor, departed: int, *, counted: bool) -> Gaps:
    """Without Dovecot's UIDs, the only sign is that new/ has changed but holds the same files."""
    if old and (old.next_key, old.version) == (now.next_key, now.version):
        return Gaps(0, 0)
    at_least = int(bool(old and old.next_key != now.next_key and old.names == now.names != 0))
    spent_before = old.spent if old else 0
    if not counted or spent_before is None:
        return Gaps(at_least, math.inf)
    gaps = max(at_least, (now.spent or 0) - spent_before - departed)
    return Gaps(gaps, gaps)


def _is_rewound(folder: Folder, cursor: Cursor) -> bool:
    """Whether a directory's time has gone back by a restore, and not merely with the clock."""
    for part, before in zip(disk.PART_NAMES, (cursor.next_key, cursor.version), strict=True):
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


def _rewritten(
    folder: Folder, files: Mapping[int, bytes], known: Iterable[int], since: float
) -> bool:
    """Mail is written only once. Known files with new times were restored from a backup."""
    sample = islice(filter(files.__contains__, known), RESTORE_SAMPLE)
    try:
        times = [os.lstat(folder.address + b"/" + files[key]).st_mtime for key in sample]
    except OSError:
        return False
    return bool(times) and since < min(times)
