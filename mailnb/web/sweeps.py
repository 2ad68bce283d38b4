"""The administrator's sweep. It opens every mailbox, so it runs in a thread, and one at a time.

What it found is known to this process alone, and not for long: a wave may end.
"""

import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from mailnb.admin.waves import Sweep
from mailnb.delivery.log import complain, fault
from mailnb.mailboxes.accounts import Account
from mailnb.spamfilter import SpamFilter
from mailnb.web.site import Site

# So long is waited for the end, which spares a small site the page of progress.
WAIT_SECONDS = 3
FRESH_SECONDS = 600


@dataclass
class Run:
    sweep: Sweep = field(default_factory=Sweep)
    # Ties the form that moves copies to the list that showed them.
    number: int = field(default_factory=time.time_ns)
    mailboxes: int = 0
    looked_at: int = 0
    moving: bool = False
    broke_off: bool = False
    ended_at: float | None = None


class Sweeps:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._latest: Run | None = None
        self._lock = threading.Lock()

    @property
    def latest(self) -> Run | None:
        run = self._latest
        return None if run and run.ended_at and time.time() > run.ended_at + FRESH_SECONDS else run

    def find(self) -> None:
        """Does nothing while one is running."""
        with self._lock:
            if self._latest and not self._latest.ended_at:
                return
            run = self._latest = Run()
        self._start(run, lambda spam_filter: run.sweep.find(spam_filter, self._counted(run)))

    def move(self, number: int) -> bool:
        """False unless that list is still the latest, and has not been moved."""
        with self._lock:
            run = self.latest
            if not run or run.number != number or run.moving or not run.ended_at:
                return False
            run.moving, run.ended_at = True, None
        self._start(run, run.sweep.move)
        return True

    def _counted(self, run: Run) -> Iterator[Account]:
        run.mailboxes = len(accounts := self._site.accounts())
        for account in accounts:
            yield account
            run.looked_at += 1

    def _start(self, run: Run, job: Callable[[SpamFilter], None]) -> None:
        def work() -> None:
            try:
                with self._site.open() as spam_filter:
                    job(spam_filter)
            except Exception as error:
                complain(f"a sweep failed: {fault(error)}")
                run.broke_off = True
            run.ended_at = time.time()

        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        thread.join(WAIT_SECONDS)
