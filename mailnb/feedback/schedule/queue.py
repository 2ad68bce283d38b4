"""Whose turn it is. Accounts that fail wait ever longer, and get only a few of the connections."""

import heapq
import threading
import time
from collections.abc import Callable, Iterable

from mailnb.errors import MailnbError
from mailnb.mailboxes.mailbox import BusyError, LoginError
from mailnb.store.tables.leases import AccountKey

FIRST_RETRY_SECONDS = 2
LAST_RETRY_SECONDS = 300
# Servers ban a host that keeps sending a wrong password.
FIRST_LOGIN_RETRY_SECONDS = 60
LAST_LOGIN_RETRY_SECONDS = 1800


def retry_delay(failure: MailnbError, failures: int) -> float:
    """After this many failures in a row."""
    doubling: int = 2 ** min(failures - 1, 20)
    if isinstance(failure, LoginError):
        return min(FIRST_LOGIN_RETRY_SECONDS * doubling, LAST_LOGIN_RETRY_SECONDS)
    delay = min(FIRST_RETRY_SECONDS * doubling, LAST_RETRY_SECONDS)
    asked = failure.retry_after if isinstance(failure, BusyError) else 0
    return max(delay, min(asked, LAST_LOGIN_RETRY_SECONDS))


class Queue:
    def __init__(
        self, connections: int, dropped: Callable[[AccountKey], None] = lambda _: None
    ) -> None:
        """`dropped` is told of an account that is no longer kept, once no thread has it."""
        self._dropped = dropped
        self._changed = threading.Condition()
        self._wanted: set[AccountKey] = set()
        self._booked: set[AccountKey] = set()
        self._failures: dict[AccountKey, int] = {}
        self._sound: list[tuple[float, AccountKey]] = []
        self._failing: list[tuple[float, AccountKey]] = []
        self._room_for_failing = max(1, connections // 4)
        self._closed = False

    def keep(self, accounts: Iterable[AccountKey]) -> None:
        """From now on, these and no others."""
        with self._changed:
            self._wanted = set(accounts)
            for key in self._wanted - self._booked:
                self._book(key, 0)

    def take(self) -> AccountKey | None:
        """Waits for an account that is due. None once closed."""
        with self._changed:
            while not self._closed:
                lanes = [self._sound, self._failing if self._room_for_failing else []]
                lane = min(filter(None, lanes), key=lambda each: each[0], default=None)
                if lane is None or lane[0][0] > time.monotonic():
                    self._changed.wait(lane[0][0] - time.monotonic() if lane else None)
                elif (key := heapq.heappop(lane)[1]) in self._wanted:
                    self._room_for_failing -= key in self._failures
                    return key
                else:
                    self._booked.remove(key)
                    self._failures.pop(key, None)
                    self._dropped(key)
        return None

    def give_back(self, key: AccountKey, delay: float, failure: MailnbError | None) -> None:
        with self._changed:
            self._room_for_failing += key in self._failures
            failures = self._failures.pop(key, 0) + 1
            if failure:
                self._failures[key] = failures
                delay = retry_delay(failure, failures)
            self._book(key, delay)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _book(self, key: AccountKey, delay: float) -> None:
        lane = self._failing if key in self._failures else self._sound
        heapq.heappush(lane, (time.monotonic() + delay, key))
        self._booked.add(key)
        self._changed.notify_all()
