"""Runs pass after pass over one account, on one connection, and reports how each went."""

import shlex
import time
import traceback
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path

from mailnb.errors import MailnbError, StoreError
from mailnb.feedback.borrow import Borrow
from mailnb.feedback.moving.sweep import Sweeper
from mailnb.feedback.one_pass import Pass
from mailnb.feedback.report import Junked, Report
from mailnb.feedback.schedule.turns import turns
from mailnb.feedback.sent import SentReader
from mailnb.feedback.status import note_pass
from mailnb.feedback.tracker import ATTEMPTS, DamagedStateError, Tracker
from mailnb.mailboxes.accounts import Account
from mailnb.mailboxes.mailbox import Cursor, Folder, Mailbox, Stop
from mailnb.settings import Settings
from mailnb.store.tables.folders import AccountRows, OvertakenError
from mailnb.store.tables.people import has_left

LEAST_PAUSE_SECONDS = 0.3


class _ErasedError(Exception):
    """The account's user was erased, perhaps in the middle of a pass."""


class AccountSync:
    """A dry run writes nothing, and so keeps its `Tracker` in memory from one pass to the next."""

    def __init__(
        self, account: Account, settings: Settings, borrow: Borrow, *, dry_run: bool = False
    ) -> None:
        self.account = account
        # On the monotonic clock, when the work in hand last got further. None between passes.
        self.active_at: float | None = None
        self._settings = settings
        self._borrow = borrow
        self._dry_run = dry_run
        self._dry_tracker: Tracker | None = None
        self._mailbox: Mailbox | None = None
        self._watched: dict[Folder, Cursor] = {}
        self._folders: list[Folder] = []
        self._told_of_erasure = False
        self._sent = SentReader(account.user, borrow, dry_run=dry_run)
        self._sweeper = Sweeper(account, settings, borrow) if settings.sync.sweep else None

    def passes(
        self, stop: Stop, *, watch: bool = False, keep_open: bool = False
    ) -> Generator[Report, None, None]:
        """On one connection, until nothing is due or, with `watch`, until stopped.

        A failure ends them, and is in the last report. `keep_open` leaves a sound connection for
        `is_quiet` and the next passes, until `close`.
        """
        report = Report(self.account)
        try:
            self._alive()
            self._stop_if_erased()
            mailbox = self._mailbox = self._mailbox or self.account.open(self._settings.sync)
            while True:
                self._run(mailbox, report)
                self._note(next(iter(report.errors), None), completed=True)
                backlog, self.active_at = report.backlog, None
                yield report
                report = Report(self.account)
                if not backlog and watch and not stop.wait(LEAST_PAUSE_SECONDS):
                    self.active_at = time.monotonic() + self._settings.sync.interval
                    mailbox.wait(self._watched, self._settings.sync.interval, stop)
                if stop.is_set() or not (backlog or watch):
                    return
        except _ErasedError:
            self.close()
            yield self._erased_report()
            if watch:
                self.active_at = None
                stop.wait(self._settings.sync.interval)
            return
        except Exception as error:
            report.failure = error if isinstance(error, MailnbError) else _own_fault(error)
        finally:
            self.active_at = None
            if report.failure or not keep_open:
                self.close()
        report.errors.append(str(report.failure))
        with suppress(StoreError):
            self._note(str(report.failure), completed=False)
        yield report

    def is_quiet(self) -> bool:
        """Whether the inbox, Junk and the list of folders are as the last pass left them.

        It needs no database. A connection that has been dropped meanwhile is no failure.
        """
        if not (mailbox := self._mailbox):
            return False
        try:
            self._alive()
            return mailbox.folders() == self._folders and all(
                mailbox.unchanged(folder, cursor) for folder, cursor in self._watched.items()
            )
        except Exception:  # if it is more than that, the pass will report it
            self.close()
            return False
        finally:
            self.active_at = None

    def close(self) -> None:
        mailbox, self._mailbox, self._folders, self._watched = self._mailbox, None, [], {}
        if mailbox:
            mailbox.close()

    def _alive(self) -> None:
        turns.stand_by()
        self.active_at = time.monotonic()

    def _stop_if_erased(self) -> None:
        with self._borrow() as spam:
            if has_left(spam.db, self.account.user):
                raise _ErasedError

    def _erased_report(self) -> Report:
        report, user = Report(self.account), shlex.quote(self.account.user)
        if not self._told_of_erasure:
            self._told_of_erasure = True
            report.warnings.append(
                f"{user} was erased, so their mailbox is not read. If it is in use again, run "
                f"`mailnb users admit {user}`."
            )
        return report

    def _run(self, mailbox: Mailbox, report: Report) -> None:
        for attempt in range(1, ATTEMPTS + 1):
            self._stop_if_erased()
            kept, self._dry_tracker = self._dry_tracker, None
            try:
                tracker = kept or Tracker(self.account, self._borrow)
                self._pass(mailbox, tracker, report)
            except DamagedStateError as error:
                if self._dry_run or attempt == ATTEMPTS:
                    raise
                with self._borrow() as spam, spam.db.transaction(self.account.user):
                    AccountRows(spam.db, self.account.user, self.account.key).forget()
                report.warnings.append(f"{self.account.user}: {error}")
            except OvertakenError:
                if attempt == ATTEMPTS:
                    raise
            else:
                self._dry_tracker = tracker if self._dry_run else None
                return

    def _note(self, error: str | None, *, completed: bool) -> None:
        if not self._dry_run:
            with self._borrow() as spam:
                if not has_left(spam.db, self.account.user):
                    note_pass(spam.db, self.account, error, completed=completed)

    def _pass(self, mailbox: Mailbox, tracker: Tracker, report: Report) -> None:
        self._alive()
        folders, settings, dry_run = mailbox.folders(), self._settings.sync, self._dry_run
        work = Pass(
            mailbox, tracker, self._sent, settings, self._borrow, report, self._alive, dry_run
        )
        self._folders, self._watched = folders, work.run(folders)
        if self._sweeper and not report.backlog and self._sweeper.is_due():
            self._alive()
            found = self._sweeper.find(mailbox, folders)
            moved = found.keys() if dry_run else self._sweeper.move(mailbox, folders, found)
            report.junked += (Junked.of(found[fingerprint]) for fingerprint in moved)


def _own_fault(error: Exception) -> MailnbError:
    place = traceback.extract_tb(error.__traceback__)[-1]
    fault = MailnbError(
        f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}. "
        "This is a fault in mailnb: please report it."
    )
    fault.__cause__ = error
    return fault
