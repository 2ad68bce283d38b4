"""Syncs many accounts, once or until stopped, on a bounded number of threads.

One account's failure is reported and holds up no other. While the database is away nothing is
learned and nothing is lost. The threads are daemons: a pass may be cut off at any point. One that
hangs cannot be ended alone, so `run` raises, and whoever started the process starts it again.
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
from mailnb.feedback.schedule.kept_open import LOOK_SECONDS, KeptOpen
from mailnb.feedback.schedule.queue import Queue, retry_delay
from mailnb.feedback.schedule.roster import Roster, by_key
from mailnb.mailboxes.accounts import Account
from mailnb.mailboxes.mailbox import Stop
from mailnb.printable import printable
from mailnb.settings import Settings
from mailnb.settings.location import MEMORY
from mailnb.spamfilter import SpamFilter
from mailnb.store.database import Database
from mailnb.store.factory import connect, stored_version
from mailnb.store.tables.leases import AccountKey

# How many SpamFilters the threads share. Each has a database connection and a cache of models.
FILTERS = 3
CACHE_BYTES = 12 << 20
# An account with a long backlog gives up its connection to the next one this often.
TURN_SECONDS = 20
# Work that gets no further in so many of [sync]'s timeouts has hung. One command may take ten.
HUNG_TIMEOUTS = 20
LEAST_HUNG_SECONDS = 120
PULSE_SECONDS = 1
STOP_SECONDS = 2
STEADY_SECONDS = 120

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, db: str, settings: Settings, *, dry_run: bool = False) -> None:
        self._db = MEMORY if dry_run and not stored_version(db) else db
        self._settings = settings
        self._dry_run = dry_run
        self._filters: LifoQueue[SpamFilter | None] = LifoQueue()
        for _ in range(FILTERS):
            self._filters.put(None)
        self._accounts: dict[AccountKey, Account] = {}
        self._kept_open = KeptOpen(settings.sync, self._close_idle)
        self._syncs: dict[AccountKey, AccountSync] = {}
        self._in_turn: set[AccountKey] = set()
        self._turn_begins = threading.Lock()
        # These three are on the monotonic clock.
        self._next_pass: dict[AccountKey, float] = {}
        self._shared_at = 0.0
        self._good_at = 0.0
        self._watchers: dict[AccountKey, threading.Event] = {}
        self._threads: list[threading.Thread] = []
        self._crash: Exception | None = None

    @contextmanager
    def borrow(self) -> Iterator[SpamFilter]:
        spam = self._filters.get()
        try:
            if spam is None:
                spam = SpamFilter(self._db, self._settings)
                spam.models.cache.memory_bytes = CACHE_BYTES
            yield spam
        finally:
            self._filters.put(spam)

    def close(self) -> None:
        for key in list(self._syncs):
            self._close_idle(key)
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
        pulse: Callable[[float], None] = lambda _: None,
    ) -> None:
        """Blocks until `stop` is set. `tell` is called from many threads.

        Without `accounts` it takes this host's share of those in the settings. `pulse` is called
        each second with the monotonic time of the last good pass, or 0.
        """
        queue = Queue(self._settings.sync.connections, self._drop)
        for _ in range(self._settings.sync.connections):
            self._start(lambda: self._poll(queue, stop, tell))
        self._start(lambda: self._kept_open.leave_room(stop))
        try:
            if accounts is None:
                self._start(lambda: self._take_share(queue, stop, tell, host))
            else:
                self._assign(by_key(accounts), queue, tell)
            while not stop.wait(PULSE_SECONDS):
                self._check_health()
                pulse(self._good_at)
        finally:
            queue.close()
            for watcher in list(self._watchers.values()):
                watcher.set()
            deadline = time.monotonic() + STOP_SECONDS
            for thread in self._threads:
                thread.join(max(0, deadline - time.monotonic()))

    def _check_health(self) -> None:
        if self._crash:
            raise self._crash
        seconds = max(LEAST_HUNG_SECONDS, HUNG_TIMEOUTS * self._settings.sync.timeout)
        since = time.monotonic() - seconds
        if 0 < self._shared_at < since:
            raise MailnbError(f"The sharing of accounts has hung for {seconds:g} s.")
        for sync in list(self._syncs.values()):
            if (active_at := sync.active_at) and active_at < since:
                where = printable(f"{sync.account.user} at {sync.account.location}", 1000)
                raise MailnbError(f"The pass over {where} has hung for {seconds:g} s.")

    def _take_share(
        self, queue: Queue, stop: Stop, tell: Callable[[Report], None], host: str | None
    ) -> None:
        seconds, roster = self._settings.sync.lease_seconds, Roster(self._settings)
        self._shared_at = time.monotonic()
        self._start(lambda: roster.keep_listing(stop))
        while not roster.listed.wait(0.05) and not stop.is_set():
            pass
        db: Database | None = None
        hosts, complaint = None, ""
        try:
            while not stop.is_set():
                accounts, self._shared_at = roster.accounts, time.monotonic()
                try:
                    db = db or connect(self._db)
                    hosts = hosts or Hosts(db, seconds, host)
                    held = hosts.renew(accounts)
                    self._assign({key: accounts[key] for key in held}, queue, tell)
                    complaint = ""
                    if accounts and not held:  # other hosts have them all
                        self._good_at = time.monotonic()
                except StoreError as error:
                    if complaint != (complaint := str(error)):
                        log.warning("sync is waiting for the database: %s", complaint)
                renew_at = time.monotonic() + min(seconds / 3, 5)
                while time.monotonic() < renew_at and accounts is roster.accounts:
                    if stop.wait(0.25):
                        break
        finally:
            if db and hosts:
                with closing(db), suppress(StoreError):
                    hosts.leave()

    def _assign(
        self, accounts: dict[AccountKey, Account], queue: Queue, tell: Callable[[Report], None]
    ) -> None:
        watched = {key for key, account in accounts.items() if account.watch}
        self._accounts = accounts
        self._kept_open.choose(accounts)
        queue.keep(accounts.keys() - watched)
        for key in self._watchers.keys() - watched:
            self._watchers.pop(key).set()
            self._syncs.pop(key, None)
        for key in watched - self._watchers.keys():
            stop = self._watchers[key] = threading.Event()
            self._start(partial(self._watch, self._sync(accounts[key]), stop, tell))

    def _poll(self, queue: Queue, stop: Stop, tell: Callable[[Report], None]) -> None:
        while key := queue.take():
            with self._turn_begins:
                self._in_turn.add(key)
            account = self._accounts.get(key)
            outcome = self._turn(key, account, stop, tell) if account else (1, None)
            self._in_turn.remove(key)
            if key not in self._kept_open:  # it may have been when its turn began
                self._close_idle(key)
            queue.give_back(key, *outcome)

    def _close_idle(self, key: AccountKey) -> None:
        with self._turn_begins:
            busy = key in self._in_turn or key in self._watchers
            if not busy and (sync := self._syncs.get(key)) and sync.active_at is None:
                sync.close()

    def _turn(
        self, key: AccountKey, account: Account, stop: Stop, tell: Callable[[Report], None]
    ) -> tuple[float, MailnbError | None]:
        """How long until the account's next turn, unless this one failed."""
        sync, keep_open, started = self._sync(account), key in self._kept_open, time.monotonic()
        interval = self._settings.sync.interval
        delay = min(interval, LOOK_SECONDS) if keep_open else interval
        # Asked first, since it also finds a connection that was dropped while it lay idle.
        if sync.is_quiet() and keep_open and started < self._next_pass.get(key, 0):
            return delay, None
        self._next_pass[key] = 0
        with closing(sync.passes(stop, keep_open=keep_open)) as passes:
            for report in passes:
                self._told(report, tell)
                if report.failure:
                    return delay, report.failure
                if report.backlog and (keep_open or time.monotonic() > started + TURN_SECONDS):
                    return 0, None
        self._next_pass[key] = time.monotonic() + interval
        return delay, None

    def _drop(self, key: AccountKey) -> None:
        self._next_pass.pop(key, None)
        if sync := self._syncs.pop(key, None):
            sync.close()

    def _told(self, report: Report, tell: Callable[[Report], None]) -> None:
        if not report.failure:
            self._good_at = time.monotonic()
        tell(report)

    def _watch(self, sync: AccountSync, stop: Stop, tell: Callable[[Report], None]) -> None:
        failures = 0
        while not stop.is_set():
            started = time.monotonic()
            for report in sync.passes(stop, watch=True):
                self._told(report, tell)
            if report.failure:
                # A connection that served for a while, and was then dropped, is no pattern.
                failures = 1 if time.monotonic() - started > STEADY_SECONDS else failures + 1
                stop.wait(retry_delay(report.failure, failures))

    def _sync(self, account: Account) -> AccountSync:
        key = (account.user, account.key)
        if key not in self._syncs or self._syncs[key].account != account:
            self._drop(key)
            self._syncs[key] = AccountSync(
                account, self._settings, self.borrow, dry_run=self._dry_run
            )
        return self._syncs[key]

    def _start(self, job: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                job()
            except Exception as error:
                self._crash = error

        thread = threading.Thread(target=guarded, name="mailnb-sync", daemon=True)
        thread.start()
        self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]
