"""A scoring process: answers the server's jobs in order, and exits when the server has gone.

After any failure the database is opened anew for the next job, so scoring resumes by itself.
"""

import gc
import math
import os
import signal
import socket
import sys
import time
from contextlib import suppress
from typing import Any

from mailnb.delivery.log import fault
from mailnb.delivery.workers.frames import frame, read_frame
from mailnb.errors import StoreError
from mailnb.learning.lesson import Lesson, Outcome
from mailnb.settings import Settings
from mailnb.spamfilter import SpamFilter


class Worker:
    def __init__(self, db: str, settings: Settings) -> None:
        self._db = db
        self.settings = settings
        self._filter: SpamFilter | None = None
        self._trouble = ""
        self._resting_until = 0.0

    def answer(self, job: str, argument: Any, raw: bytes) -> tuple[bool, object]:
        """True and the result, or False and the cause."""
        began = time.monotonic()
        if job == "score" and began < self._resting_until:
            return False, self._trouble
        try:
            return True, self._do(job, argument, raw)
        except Exception as error:
            self.close()
            self._trouble = fault(error)
            if isinstance(error, StoreError):
                # A database that is slow to refuse must not make every message wait its turn.
                self._resting_until = began + 2 * (time.monotonic() - began)
            return False, self._trouble

    def close(self) -> None:
        if self._filter:
            with suppress(Exception):
                self._filter.close()
            self._filter = None

    def _do(self, job: str, argument: Any, raw: bytes) -> object:
        if job == "configure":
            self.close()
            self._db, self.settings = argument
        self._filter = self._filter or SpamFilter(self._db, self.settings)
        if job == "score":
            users, sender = argument
            return self._filter.score_each(users, raw, sender)
        if job == "teach":
            user, label = argument
            if label is None:
                return self._filter.forget(user, raw)
            [outcome] = self._filter.learn_many(user, [Lesson.of(raw, label, source="spamd")])
            return outcome in (Outcome.NEW, Outcome.RELABELLED)
        return None


def main() -> None:
    # A service manager may signal every process, but the server needs us until it has drained.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    server = socket.socket(fileno=os.dup(sys.stdin.fileno()))
    worker = Worker("", Settings())
    gc.freeze()
    with suppress(EOFError, OSError):
        server.sendall(frame((True, "loaded")))
        while True:
            (job, argument), raw = read_frame(sys.stdin.buffer)
            # The server ends a worker that hangs. The alarm ends one that has outlived it.
            signal.alarm(math.ceil(worker.settings.serve.score_timeout) + 120)
            server.sendall(frame(worker.answer(job, argument, raw)))
            signal.alarm(0)
    worker.close()


if __name__ == "__main__":
    main()
