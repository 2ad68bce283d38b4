"""Makes glibc give freed memory back. With another C library nothing is done."""

import ctypes

from mailnb.delivery.limits import LARGE_BYTES

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8


def return_large_blocks() -> None:
    """Left alone, glibc moves blocks of up to 32 MiB into its heap, and keeps the holes."""
    _call("mallopt", M_MMAP_THRESHOLD, LARGE_BYTES)
    _call("mallopt", M_TRIM_THRESHOLD, 8 * LARGE_BYTES)


def share_among_threads() -> None:
    """Or each keeps as much as it ever needed. Call it before any is started."""
    _call("mallopt", M_ARENA_MAX, 1)


def trim() -> None:
    _call("malloc_trim", 0)


def _call(name: str, *arguments: int) -> None:
    if function := getattr(ctypes.CDLL(None), name, None):
        function(*arguments)
