"""A worker's side of a Pool: answers the server's jobs in order, and exits when it has gone.

After any failure the database is opened anew for the next job, so work resumes by itself.
"""

import math
import signal
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Any

from mailnb.child import Link
from mailnb.delivery.log import fault
from mailnb.errors import StoreError
from mailnb.garbage import collect_seldom
from mailnb.settings import Settings

# Each job's argument and message. Only "score" comes in batches of more than one.
Batch = list[tuple[Any, bytes]]
# A quicker failure may concern one message alone, and trying the others costs little.
SLOW_FAILURE_SECONDS = 0.25


class Worker(ABC):
    def __init__(self) -> None:
        self.db = ""
        self.settings = Settings()
        self._trouble = ""
        self._resting_until = 0.0

    @abstractmethod
    def do(self, kind: str, batch: Batch) -> Sequence[object]:
        """Return each job's result. "configure" says that `db` and `settings` are new."""

    @abstractmethod
    def close(self) -> None:
        """Close the database, if it is open."""

    def answer(self, kind: str, batch: Batch) -> list[tuple[bool, object]]:
        """For each job, return True and its result, or False and the cause of its failure."""
        began = time.monotonic()
        if kind == "score" and began < self._resting_until:
            return [(False, self._trouble)] * len(batch)
        if kind == "configure":
            self._close()
            [((self.db, self.settings), _)] = batch
        try:
            return [(True, result) for result in self.do(kind, batch)]
        except Exception as error:
            self._close()
            self._trouble = fault(error)
            seconds = time.monotonic() - began
            if isinstance(error, StoreError) and seconds > SLOW_FAILURE_SECONDS:
                # A database that is slow to refuse must not make every message wait its turn.
                self._resting_until = began + 2 * seconds
        if len(batch) == 1:
            return [(False, self._trouble)]
        # One message that cannot be scored must not leave the others unscored.
        return [self.answer(kind, [job])[0] for job in batch]

    def serve(self) -> None:
        # A service manager may signal every process, but the server needs us until it has drained.
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        server = Link.to_parent()
        collect_seldom()
        with suppress(OSError):
            server.send([(True, "loaded")])
            while True:
                (kind, arguments, sizes), mail = server.receive()
                each = (mail[start:end] for start, end in pairwise(accumulate(sizes, initial=0)))
                # The server ends a worker that hangs. The alarm ends one that has outlived it.
                signal.alarm(math.ceil(self.settings.serve.score_timeout) + 120)
                server.send(self.answer(kind, list(zip(arguments, each, strict=True))))
                signal.alarm(0)
        self._close()

    def _close(self) -> None:
        with suppress(Exception):
            self.close()
