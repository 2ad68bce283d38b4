"""One pass over one account: see what changed, learn what is due, and filter if asked to.

It may be killed at any point. A label is written in the same transaction as the state that says
it has been learned, and what is not yet learned stays due.
"""

import threading
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext, suppress
from itertools import chain, zip_longest
from pathlib import Path

from msgspec.structs import replace

from mailnb.errors import MailnbError, StoreError
from mailnb.feedback.bodies import Bodies
from mailnb.feedback.changes import Survey
from mailnb.feedback.imap_filter import ImapFilter, junk_folder
from mailnb.feedback.records import RETRY_UNREADABLE_SECONDS, Borrow, Records
from mailnb.feedback.report import Report
from mailnb.feedback.rules import TEACHINGS, Cause, learned
from mailnb.feedback.status import note_pass
from mailnb.learning.lesson import Lesson, Outcome
from mailnb.mailboxes.accounts import Account
from mailnb.mailboxes.imap.mailbox import Imap
from mailnb.mailboxes.mailbox import Cursor, Folder, Mailbox, Stop
from mailnb.mailboxes.roles import Role
from mailnb.settings import Settings
from mailnb.spamfilter import SpamFilter
from mailnb.store.tables.folders import OvertakenError

LESSONS_AT_ONCE = 200
# A pass that learns this many has probably learned them out of order.
BULK = 20
ATTEMPTS = 5
# A longer backlog takes several passes, so that a move need not wait for its end.
PASS_SECONDS = 2
LEAST_PAUSE_SECONDS = 0.3

_UNREADABLE = "gone or unreadable just now; it will be tried again"
_PERHAPS_RESCUED = "not filtered, since it may have been rescued from Junk between two passes"


class AccountSync:
    """A dry run writes nothing, and so keeps its records in memory from one pass to the next."""

    def __init__(
        self, account: Account, settings: Settings, borrow: Borrow, *, dry_run: bool = False
    ) -> None:
        self._account = account
        self._settings = settings
        self._borrow = borrow
        self._dry_run = dry_run
        self._dry_records: Records | None = None
        self._watched: dict[Folder, Cursor] = {}

    def passes(self, stop: Stop, *, watch: bool = False) -> Iterator[Report]:
        """On one connection, until nothing is due or, with `watch`, until stopped.

        A failure ends them, and is in the last report.
        """
        report = Report(self._account)
        try:
            with closing(self._account.open(self._settings.sync)) as mailbox:
                while True:
                    self._run(mailbox, report)
                    self._note(next(iter(report.errors), None), completed=True)
                    backlog = report.backlog
                    yield report
                    report = Report(self._account)
                    if not backlog and watch and not stop.wait(LEAST_PAUSE_SECONDS):
                        mailbox.wait(self._watched, self._settings.sync.interval, stop)
                    if stop.is_set() or not (backlog or watch):
                        return
        except MailnbError as error:
            report.failure = error
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            report.failure = MailnbError(
                f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}. "
                "This is a fault in mailnb: please report it."
            )
            report.failure.__cause__ = error
        report.errors.append(str(report.failure))
        with suppress(StoreError):
            self._note(str(report.failure), completed=False)
        yield report

    def _run(self, mailbox: Mailbox, report: Report) -> None:
        for attempt in range(1, ATTEMPTS + 1):
            records = self._dry_records or Records(self._account, self._borrow)
            self._dry_records = None
            try:
                self._pass(mailbox, records, report, time.monotonic() + PASS_SECONDS)
            except OvertakenError:
                if attempt == ATTEMPTS:
                    raise
            else:
                self._dry_records = records if self._dry_run else None
                return

    def _note(self, error: str | None, *, completed: bool) -> None:
        if not self._dry_run:
            with self._borrow() as spam:
                note_pass(spam.db, self._account, error, completed=completed)

    def _pass(self, mailbox: Mailbox, records: Records, report: Report, deadline: float) -> None:
        state, now = records.state, time.time()
        report.first |= not state.started_at
        state.lone |= self._account.filter
        folders = mailbox.folders()
        survey = Survey(mailbox, records, self._settings.sync, now, self._trusts(records))
        survey.run(folders)
        records.update_due()
        report.errors += survey.problems
        if survey.unreadable:
            report.skipped[_UNREADABLE] += survey.unreadable
        if survey.perhaps_rescued and self._account.filter:
            report.skipped[_PERHAPS_RESCUED] += survey.perhaps_rescued
        self._watched = {
            folder: state.folders[folder.name].cursor
            for folder in folders
            if folder.name in state.folders and (folder.is_inbox or folder.role is Role.JUNK)
        }
        report.backlog = 0
        if state.due <= now:
            self._learn(Bodies(mailbox, records, folders), records, report, now, deadline)
        if not report.backlog and not self._dry_run:
            self._settle(records, report)
        if self._account.filter and not report.backlog:
            self._filter(mailbox, records, folders, report, now)
        if records.unsaved and not self._dry_run:
            records.commit()

    def _trusts(self, records: Records) -> bool:
        """Only where delivery renames incoming X-Spam headers can no sender forge ours."""
        if records.state.lone or self._settings.shadow:
            return False
        with self._borrow() as spam:
            return spam.users.is_local(self._account.user)

    def _learn(
        self, bodies: Bodies, records: Records, report: Report, now: float, deadline: float
    ) -> None:
        due = _in_learning_order(records, now)
        report.backlog = len(due)
        for start in range(0, len(due), LESSONS_AT_ONCE):
            batch = dict(due[start : start + LESSONS_AT_ONCE])
            if self._dry_run:
                for fingerprint, cause in batch.items():
                    records.remember(fingerprint, learned(records.messages[fingerprint]))
                    report.taught[TEACHINGS[cause]] += 1
            else:
                self._learn_batch(bodies, records, report, batch, bulk=len(due) >= BULK)
            report.backlog -= len(batch)
            if time.monotonic() > deadline:
                break

    def _learn_batch(
        self,
        bodies: Bodies,
        records: Records,
        report: Report,
        batch: dict[int, Cause],
        *,
        bulk: bool,
    ) -> None:
        fetched = {}
        for fingerprint, folder, raw in bodies.fetch(batch):
            label, strong, source = TEACHINGS[batch[fingerprint]]
            lesson = Lesson.of(raw, label, strong=strong, source=source, folder=folder.name)
            fetched[fingerprint] = lesson.as_kept() if batch[fingerprint] is Cause.KEPT else lesson
        lessons = [fetched[fingerprint] for fingerprint in batch if fingerprint in fetched]
        state, retry_at = records.state, int(time.time()) + RETRY_UNREADABLE_SECONDS
        for fingerprint in batch:
            memory, done = (
                records.messages[fingerprint],
                fingerprint in fetched or fingerprint in bodies.refused,
            )
            records.remember(
                fingerprint, learned(memory) if done else replace(memory, due=retry_at)
            )
        if any(lesson.strong for lesson in lessons):
            state.last_move_at = time.time()
        if bulk or state.unsettled or report.first:
            state.unsettled += len(lessons)
        with self._borrow() as spam, spam.learner(self._account.user) as learner:
            records.save(spam.db)
            outcomes = [learner.learn(lesson) for lesson in lessons]
        report.outcomes += outcomes
        report.taught.update(TEACHINGS[batch[fingerprint]] for fingerprint in fetched)
        for fingerprint in batch.keys() - fetched.keys():
            report.skipped[bodies.refused.get(fingerprint, _UNREADABLE)] += 1

    def _settle(self, records: Records, report: Report) -> None:
        changed = Outcome.NEW in report.outcomes or Outcome.RELABELLED in report.outcomes
        if not changed and not records.state.unsettled:
            return
        with self._borrow() as spam:
            if records.state.unsettled:
                spam.settle(self._account.user)
                records.state.unsettled = 0
            spam.update_site_model()

    def _filter(
        self,
        mailbox: Mailbox,
        records: Records,
        folders: Sequence[Folder],
        report: Report,
        now: float,
    ) -> None:
        assert isinstance(mailbox, Imap)
        if records.unsaved and not self._dry_run:
            records.commit()  # so that a refused move costs no more than itself
        junk_folder(folders, self._settings.sync)
        if records.state.due <= now:
            imap_filter = ImapFilter(mailbox, records, folders, self._settings.sync, report)
            imap_filter.run(self._borrow, now, dry_run=self._dry_run)


def sync_once(spam: SpamFilter, account: Account) -> Report:
    """Learn all that is due, on the caller's thread. A failure is raised."""
    sync = AccountSync(account, spam.settings, lambda: nullcontext(spam))
    total = Report(account)
    for report in sync.passes(threading.Event()):
        total.add(report)
    if total.failure:
        raise total.failure
    return total


def _in_learning_order(records: Records, now: float) -> list[tuple[int, Cause]]:
    """Moves first; then spam and ham in turn, the latest first, so that any start is of use."""
    due = sorted(
        (-memory.received, fingerprint, memory.cause)
        for fingerprint, memory in records.messages.items()
        if memory.cause and memory.copies and memory.due <= now
    )
    groups: dict[str, list[tuple[int, Cause]]] = {"moves": [], "spam": [], "ham": []}
    for _, fingerprint, cause in due:
        teaching = TEACHINGS[cause]
        groups["moves" if teaching.strong else teaching.label].append((fingerprint, cause))
    in_turn = chain.from_iterable(zip_longest(groups["spam"], groups["ham"]))
    return groups["moves"] + [each for each in in_turn if each]
