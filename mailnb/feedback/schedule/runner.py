"""Syncs many accounts, once or until stopped, on a bounded number of threads.

One account's failure is reported and holds up no other. While the database is away nothing is
learned and nothing is lost. The threads are daemons: a pass may be cut off at any point.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from queue import Empty, LifoQueue, SimpleQueue

from mailnb.errors import MailnbError, StoreError
from mailnb.feedback.account_sync import AccountSync
from mailnb.feedback.report import Report
from mailnb.feedback.schedule.hosts import Hosts
from mailnb.feedback.schedule.queue import Queue, retry_delay
from mailnb.mailboxes.accounts import Account, all_accounts, single_accounts
from mailnb.mailboxes.mailbox import Stop
from mailnb.settings import Settings
from mailnb.spamfilter import SpamFilter
from mailnb.store.database import Database
from mailnb.store.factory import connect
from mailnb.store.tables.leases import AccountKey

# Each has a connection to the database and a cache of models.
FILTERS = 3
# An account with a long backlog gives up its connection to the next one this often.
TURN_SECONDS = 20
STOP_SECONDS = 2
STEADY_SECONDS = 120

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, db: str, settings: Settings, *, dry_run: bool = False) -> None:
        self._db = db
        self._settings = settings
        self._dry_run = dry_run
        self._filters: LifoQueue[SpamFilter | None] = LifoQueue()
        for _ in range(FILTERS):
            self._filters.put(None)
        self._accounts: dict[AccountKey, Account] = {}
        self._dry_runs: dict[AccountKey, AccountSync] = {}
        self._watchers: dict[AccountKey, threading.Event] = {}
        self._threads: list[threading.Thread] = []

    @contextmanager
    def borrow(self) -> Iterator[SpamFilter]:
        spam = self._filters.get()
        try:
            spam = spam or SpamFilter(self._db, self._settings)
            yield spam
        finally:
            self._filters.put(spam)

    def close(self) -> None:
        with suppress(Empty):
            while True:
                if spam := self._filters.get_nowait():
                    spam.close()

    def once(self, accounts: Sequence[Account]) -> Iterator[Report]:
        """Each pass as it ends. An account's last has no backlog, or has a failure."""
        waiting, stop = list(reversed(accounts)), threading.Event()
        reports: SimpleQueue[Report | None] = SimpleQueue()

        def work() -> None:
            try:
                while not stop.is_set():
                    for report in self._sync(waiting.pop()).passes(stop):
                        reports.put(report)
            except IndexError:
                return
            finally:
                reports.put(None)

        workers = min(len(accounts), self._settings.sync.connections)
        for _ in range(workers):
            self._start(work)
        try:
            for _ in range(workers):
                yield from iter(reports.get, None)
        finally:
            stop.set()

    def run(
        self,
        stop: Stop,
        tell: Callable[[Report], None],
        accounts: Sequence[Account] | None = None,
        host: str | None = None,
    ) -> None:
        """Blocks until `stop` is set. `tell` is called from many threads.

        Without `accounts` it takes this host's share of those in the settings.
        """
        queue = Queue(self._settings.sync.connections)
        for _ in range(self._settings.sync.connections):
            self._start(lambda: self._poll(queue, stop, tell))
        try:
            if accounts is None:
                self._take_share(queue, stop, tell, host)
            else:
                self._accounts = _by_key(accounts)
                self._assign(self._accounts, queue, tell)
                stop.wait()
        finally:
            queue.close()
            self._assign({}, queue, tell)
            deadline = time.monotonic() + STOP_SECONDS
            for thread in self._threads:
                thread.join(max(0, deadline - time.monotonic()))

    def _take_share(
        self, queue: Queue, stop: Stop, tell: Callable[[Report], None], host: str | None
    ) -> None:
        seconds = self._settings.sync.lease_seconds
        listed = threading.Event()
        self._start(lambda: self._list_accounts(stop, listed))
        while not listed.wait(0.05) and not stop.is_set():
            pass
        db: Database | None = None
        hosts, complaint = None, ""
        try:
            while not stop.is_set():
                accounts = self._accounts
                try:
                    db = db or connect(self._db)
                    hosts = hosts or Hosts(db, seconds, host)
                    held = hosts.renew(accounts)
                    self._assign({key: accounts[key] for key in held}, queue, tell)
                    complaint = ""
                except StoreError as error:
                    if complaint != (complaint := str(error)):
                        log.warning("sync is waiting for the database: %s", complaint)
                stop.wait(min(seconds / 3, 5))
        finally:
            if db and hosts:
                with closing(db), suppress(StoreError):
                    hosts.leave()

    def _list_accounts(self, stop: Stop, listed: threading.Event) -> None:
        """Apart from the leases, which a slow `users_command` must not let run out."""
        self._accounts = _by_key(single_accounts(self._settings))
        complaint = ""
        while True:
            try:
                self._accounts = _by_key(all_accounts(self._settings))
                if not self._accounts:
                    raise MailnbError("there are none. Check the pattern or list in [sync.server].")
                complaint = ""
            except MailnbError as error:
                if complaint != (complaint := str(error)):
                    log.error("sync cannot list the server's users: %s", complaint)
            listed.set()
            if not self._settings.sync.server or stop.wait(self._settings.sync.interval):
                return

    def _assign(
        self, accounts: dict[AccountKey, Account], queue: Queue, tell: Callable[[Report], None]
    ) -> None:
        watched = {key for key, account in accounts.items() if account.watch}
        queue.keep(accounts.keys() - watched)
        for key in self._watchers.keys() - watched:
            self._watchers.pop(key).set()
        for key in watched - self._watchers.keys():
            stop = self._watchers[key] = threading.Event()
            self._start(partial(self._watch, accounts[key], stop, tell))

    def _poll(self, queue: Queue, stop: Stop, tell: Callable[[Report], None]) -> None:
        while key := queue.take():
            delay, failure, started = self._settings.sync.interval, None, time.monotonic()
            if account := self._accounts.get(key):
                for report in self._sync(account).passes(stop):
                    tell(report)
                    failure = report.failure
                    if report.backlog and time.monotonic() > started + TURN_SECONDS:
                        delay = 0
                        break
            queue.give_back(key, delay, failure)

    def _watch(self, account: Account, stop: Stop, tell: Callable[[Report], None]) -> None:
        failures = 0
        while not stop.is_set():
            started = time.monotonic()
            for report in self._sync(account).passes(stop, watch=True):
                tell(report)
            if report.failure:
                # A connection that served for a while, and was then dropped, is no pattern.
                failures = 1 if time.monotonic() - started > STEADY_SECONDS else failures + 1
                stop.wait(retry_delay(report.failure, failures))

    def _sync(self, account: Account) -> AccountSync:
        sync = AccountSync(account, self._settings, self.borrow, dry_run=self._dry_run)
        key = (account.user, account.key)
        return self._dry_runs.setdefault(key, sync) if self._dry_run else sync

    def _start(self, job: Callable[[], None]) -> None:
        thread = threading.Thread(target=job, name="mailnb-sync", daemon=True)
        thread.start()
        self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]


def _by_key(accounts: Sequence[Account]) -> dict[AccountKey, Account]:
    return {(account.user, account.key): account for account in accounts}
