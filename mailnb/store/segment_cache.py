"""Keeps the segments of the models last used, so that a message need not fetch its recipient's.

They are kept in memory until that overflows. From then on, large ones are written to private files
named by their digests, and mapped: the kernel shares those among all workers, and drops them when
memory is short. A file is checked whenever it is mapped. Any may be deleted at any time, and where
none can be written, models are fetched as they are needed.
"""

import ctypes
import mmap
import os
import time
import weakref
from collections import OrderedDict
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple, cast

import numpy as np
from xxhash import xxh3_64_intdigest, xxh3_128_hexdigest

from mailnb.model.counts import Counts
from mailnb.safe_file import open_private
from mailnb.settings.location import MEMORY, is_url

MEMORY_BYTES = 48 << 20
SMALLEST_FILE_BYTES = 16 << 10
# No file is written to a disk with less room than this.
SPARE_DISK_BYTES = 1 << 30
# Files are mapped anew, and so checked again, this often.
RECHECK_SECONDS = 3600

# What an owner or a segment costs besides its arrays. It also keeps the number of mappings below
# the kernel's limit, 65,530.
_ENTRY_BYTES = 1000

Segments = dict[int, Counts]


def digest_of(data: bytes) -> int:
    return xxh3_64_intdigest(data) >> 1 | 1


class _Held(NamedTuple):
    segments: Segments
    mapped: frozenset[int] = frozenset()
    # Files have been tried for all that are large enough.
    filed: bool = False

    @property
    def cost(self) -> int:
        own = sum(len(each) for digest, each in self.segments.items() if digest not in self.mapped)
        return 8 * own + _ENTRY_BYTES * (1 + len(self.segments))


class SegmentCache:
    def __init__(self, db_name: str) -> None:
        self.memory_bytes = MEMORY_BYTES
        self._db_name = db_name
        self._held: OrderedDict[str, _Held] = OrderedDict()
        self._bytes = 0
        self._crowded = False
        self._recheck_at = time.monotonic() + RECHECK_SECONDS

    @cached_property
    def folder(self) -> Path:
        if is_url(self._db_name):
            import platformdirs

            return platformdirs.user_cache_path("mailnb") / _file_name(self._db_name)
        return Path(f"{Path(self._db_name).resolve()}-cache")

    def get(self, owner: str) -> Segments:
        """By digest. They may be out of date."""
        if held := self._held.get(owner):
            return held.segments
        if not self._crowded:
            return {}
        found = {digest: self._mapped(owner, digest) for digest in self._digests(owner)}
        segments = {digest: counts for digest, counts in found.items() if counts is not None}
        self._hold(owner, _Held(segments, frozenset(segments)))
        return segments

    def put(self, owner: str, segments: Segments, *, for_scoring: bool = False) -> None:
        """All that the owner has now. Files are written only `for_scoring`."""
        old = self._held.get(owner)
        filing = self._crowded and for_scoring
        if old and segments.keys() == old.segments.keys() and old.filed >= filing:
            self._held.move_to_end(owner)
            return
        old = old or _Held({})
        mapped = {digest: old.segments[digest] for digest in old.mapped & segments.keys()}
        if filing and (segments or old.segments):
            with suppress(OSError):
                for digest in self._digests(owner) - segments.keys():
                    self._path(owner, digest).unlink(missing_ok=True)
                for digest in segments.keys() - mapped.keys():
                    if (counts := self._filed(owner, digest, segments[digest])) is not None:
                        mapped[digest] = counts
        self._hold(owner, _Held(segments | mapped, frozenset(mapped), filing))

    def keep_only(self, owners: Iterable[str]) -> None:
        """Remove everyone else's segments, and their files, whichever process wrote them."""
        import shutil

        kept = set(owners)
        if time.monotonic() > self._recheck_at:
            self._recheck_at = time.monotonic() + RECHECK_SECONDS
            stale = list(self._held)
        else:
            stale = [owner for owner in self._held if owner not in kept]
        for owner in stale:
            self._bytes -= self._held.pop(owner).cost
        names = set(map(_file_name, kept))
        with suppress(OSError):
            for folder in self.folder.iterdir():
                if folder.name not in names:
                    shutil.rmtree(folder, ignore_errors=True)

    def _hold(self, owner: str, held: _Held) -> None:
        if old := self._held.pop(owner, None):
            self._bytes -= old.cost
        self._held[owner] = held
        self._bytes += held.cost
        while self._bytes > self.memory_bytes:
            self._bytes -= self._held.popitem(last=False)[1].cost
            self._crowded = self._db_name != MEMORY

    def _path(self, owner: str, digest: int) -> Path:
        return self.folder / _file_name(owner) / str(digest)

    def _digests(self, owner: str) -> set[int]:
        try:
            paths = list((self.folder / _file_name(owner)).iterdir())
        except OSError:
            return set()
        return {int(path.name) for path in paths if path.name.isdecimal()}

    def _filed(self, owner: str, digest: int, counts: Counts) -> Counts | None:
        if len(data := counts.to_bytes()) < SMALLEST_FILE_BYTES:
            return None
        if (found := self._mapped(owner, digest)) is not None:
            return found
        path = self._path(owner, digest)
        path.unlink(missing_ok=True)  # never rewritten in place: others may have it mapped
        with os.fdopen(open_private(path, os.O_EXCL), "wb") as file:
            disk = os.fstatvfs(file.fileno())
            if disk.f_bavail * disk.f_frsize > SPARE_DISK_BYTES:
                file.write(data)
        return self._mapped(owner, digest)

    def _mapped(self, owner: str, digest: int) -> Counts | None:
        try:
            data = _map(self._path(owner, digest))
        except OSError:
            return None
        return Counts.from_bytes(data) if digest_of(data) == digest else None


def _file_name(text: str) -> str:
    return xxh3_128_hexdigest(text.encode(errors="replace"))


def _map(path: Path) -> bytes:
    """Python's own mmap keeps a descriptor for each file, and a process may have only 1,024."""
    with path.open("rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        address = _libc().mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)
    if address == ctypes.c_void_p(-1).value:
        raise OSError(ctypes.get_errno(), f"cannot map {path}")
    view = _bytes_at(address, size)
    weakref.finalize(view, _libc().munmap, address, size).atexit = False
    return cast(bytes, view)


def _bytes_at(address: int, size: int) -> np.ndarray:
    """Read-only. A ctypes array would do, but makes a class of kilobytes for each size."""
    interface = {"data": (address, True), "shape": (size,), "typestr": "|u1", "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=interface))


@cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.restype = ctypes.c_void_p
    libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long)
    libc.munmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t)
    return libc
