"""The administrator's pull of copies into Junk, or back.

It opens many mailboxes, so it runs in a thread, and one at a time. Only this process knows how far
it has got, but what it has moved is in the record.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from mailnb.admin.delivered.copies import Pull
from mailnb.delivery.log import complain, fault
from mailnb.web.site import Site

# A request waits this long for the end, so that a small site never sees the page of progress.
WAIT_SECONDS = 3
SHOWN_SECONDS = 600


@dataclass
class Run:
    # The identity of the message whose copies are moved.
    identity: bytes
    back: bool
    pull: Pull | None = None
    broke_off: bool = False
    ended_at: float | None = None


class Pulls:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._latest: Run | None = None
        self._lock = threading.Lock()

    def latest(self, identity: bytes) -> Run | None:
        run = self._latest
        over = run and run.ended_at and time.time() > run.ended_at + SHOWN_SECONDS
        return run if run and run.identity == identity and not over else None

    def start(self, run: Run, job: Callable[[Pull], None]) -> bool:
        """False while another is running."""
        with self._lock:
            if self._latest and not self._latest.ended_at:
                return False
            self._latest = run

        def work() -> None:
            try:
                with self._site.open() as spam_filter:
                    run.pull = Pull(spam_filter, self._site.accounts())
                    job(run.pull)
            except Exception as error:
                complain(f"a sweep failed: {fault(error)}")
                run.broke_off = True
            run.ended_at = time.time()

        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        thread.join(WAIT_SECONDS)
        return True
