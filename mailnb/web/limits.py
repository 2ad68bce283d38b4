"""What one request, one person and all of them together may ask of the page."""

import threading
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager

from werkzeug.exceptions import ServiceUnavailable

THREADS = 8
MAX_CONNECTIONS = 200
IDLE_SECONDS = 30
MAX_HEADER_BYTES = 32 << 10
MAX_BODY_BYTES = 16 << 10
MAX_FIELD_CHARS = 512
REQUESTS_A_MINUTE = 240
LINK_FORMS_A_MINUTE = 60
# Fewer than THREADS, so that a mail server that hangs leaves the other pages working.
SLOW_JOBS, SLOW_JOBS_EACH = 5, 2


class Rate:
    """Limits the uses a minute for each key. No key is ever dropped, so they must be few."""

    def __init__(self, a_minute: int) -> None:
        self._most = a_minute
        self._times: dict[str, deque[float]] = {}
        self._lock = threading.Lock()

    def allows(self, key: str = "") -> bool:
        now = time.monotonic()
        with self._lock:
            times = self._times.setdefault(key, deque(maxlen=self._most))
            if len(times) == self._most and now - times[0] < 60:
                return False
            times.append(now)
            return True


class SlowJobs:
    """Admits work that waits for another server."""

    def __init__(self) -> None:
        self._running: Counter[str] = Counter()
        self._lock = threading.Lock()

    @contextmanager
    def admit(self, owner: str) -> Iterator[None]:
        with self._lock:
            if self._running.total() >= SLOW_JOBS or self._running[owner] >= SLOW_JOBS_EACH:
                raise ServiceUnavailable(
                    "The mail server is slow to answer. Try again in a minute.", retry_after=60
                )
            self._running[owner] += 1
        try:
            yield
        finally:
            with self._lock:
                self._running -= Counter([owner])
