"""Keeps bulk learning from holding up the database's other writers.

Threads share one interpreter, and a transaction gives it up at each statement. Beside seven busy
threads it would last many times as long. So they take turns, and the rest stand by meanwhile.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# After a turn the lock is left free for as long as it was held, and at most for this long. That is
# longer than a writer that waits for SQLite's lock sleeps between two tries.
PAUSE_SECONDS = 0.12
# A turn that lasts longer is itself waiting, and is no reason to stand by.
STAND_BY_SECONDS = 2


class Turns:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._free = threading.Event()
        self._free.set()
        self._changed_at = self._pause = 0.0

    @contextmanager
    def take(self) -> Iterator[None]:
        with self._lock:
            time.sleep(max(0, self._changed_at + self._pause - time.monotonic()))
            self._changed_at = time.monotonic()
            self._free.clear()
            try:
                yield
            finally:
                self._pause = min(time.monotonic() - self._changed_at, PAUSE_SECONDS)
                self._changed_at = time.monotonic()
                self._free.set()

    def stand_by(self) -> None:
        """Call it often while busy, and never with a transaction or a borrowed filter."""
        self._free.wait(max(0, self._changed_at + STAND_BY_SECONDS - time.monotonic()))


# One for the process, as the interpreter is.
turns = Turns()
