"""One pass over one account: see what changed, learn what is due, and filter if asked to.

It may be killed at any point. A label is written in the same transaction as the state that says
it has been learned, and what is not yet learned stays due.
"""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from mailnb.feedback.bodies import Bodies
from mailnb.feedback.borrow import Borrow
from mailnb.feedback.changes import lazy_expunge
from mailnb.feedback.changes.compare import Comparison, after_look, is_quiet
from mailnb.feedback.changes.look import Look
from mailnb.feedback.changes.reading import Reader
from mailnb.feedback.moving.imap_filter import ImapFilter
from mailnb.feedback.report import PERHAPS_RESCUED, UNREADABLE, Report
from mailnb.feedback.requests import record_requests
from mailnb.feedback.sent import SentReader
from mailnb.feedback.teaching.teacher import Teacher
from mailnb.feedback.tracker import Tracker
from mailnb.feedback.trash import TrashReader
from mailnb.mail.verdict_headers import believed
from mailnb.mailboxes.imap.mailbox import Imap
from mailnb.mailboxes.locate import junk_folder
from mailnb.mailboxes.mailbox import Cursor, Folder, Mailbox
from mailnb.mailboxes.roles import Role
from mailnb.settings.sync import SyncSettings

# A longer backlog takes several passes, so that a move need not wait for its end.
PASS_SECONDS = 2


@dataclass
class Pass:
    mailbox: Mailbox
    tracker: Tracker
    sent: SentReader
    settings: SyncSettings
    borrow: Borrow
    report: Report
    # Called at each step, to show that the pass has not hung.
    alive: Callable[[], None]
    dry_run: bool

    def run(self, folders: list[Folder]) -> dict[Folder, Cursor]:
        """Returns the folders in which a change calls for the next pass at once."""
        tracker, report, now = self.tracker, self.report, time.time()
        tracker.mind_the_clock(now, self.settings.kept_seconds)
        report.first |= not tracker.state.started_at
        tracker.state.filtered |= report.account.filter
        in_first_sync = not tracker.state.started_at or bool(tracker.state.unfinished)
        look = self._look(folders, now)
        self._record_requests(look)
        self._compare(look, now)
        report.backlog = 0
        if look.failure:
            report.backlog = len(look.postponed)
            self._save()
            raise look.failure
        # After the inbox, so that whatever a reply there answers has been seen.
        sent_problems = self.sent.read(self.mailbox, look.folders, tracker.state)
        report.errors += sent_problems + self._read_trash(look)
        bodies = Bodies(self.mailbox, tracker, look.folders, self.alive)
        teacher = Teacher(bodies, tracker, self.borrow, report)
        now = time.time()  # what has just come due was dated after the reading
        if tracker.state.due <= now:
            if in_first_sync:
                self._save()  # or a failure while fetching would lose all that was read
            teacher.teach(now, time.monotonic() + PASS_SECONDS, dry_run=self.dry_run)
            report.errors += list(dict.fromkeys(bodies.problems))
        report.backlog += len(look.postponed)
        if not report.backlog and not self.dry_run:
            teacher.settle()
        if not report.backlog and report.account.filter:
            self._filter(look.folders, now)
        self._save()
        return self._to_watch(look, with_sent=not sent_problems)

    @cached_property
    def _believed(self) -> bool:
        """Whether a header that names mailnb is ours."""
        with self.borrow() as spam:
            return believed(spam.users, self.report.account.user, lone=self.tracker.state.filtered)

    def _look(self, folders: list[Folder], now: float) -> Look:
        """Read the folders, and again without any that turns out to be lazy_expunge's."""
        tracker, state, settings = self.tracker, self.tracker.state, self.settings

        def read() -> Look:
            reader = Reader(self.mailbox, tracker, now, believed=self._believed, alive=self.alive)
            return reader.look(lazy_expunge.set_aside(folders, state, settings))

        look = read()
        found = look.readings and lazy_expunge.new_folders(look, state, tracker.messages, settings)
        if not found:
            return look
        state.expunge_folders = state.expunge_folders + found
        self.report.warnings += map(lazy_expunge.warning, found)
        return read()

    def _record_requests(self, look: Look) -> None:
        """Not for a lone account, all of whose mail is recorded when it is filtered."""
        account = self.report.account
        for each in look.readings.values():
            if each.requests and not (self.dry_run or account.filter):
                record_requests(self.mailbox, each.folder, each.requests, account.user, self.borrow)

    def _compare(self, look: Look, now: float) -> None:
        tracker, report = self.tracker, self.report
        report.errors += look.problems.values()
        if is_quiet(look, tracker.state):
            tracker.state = after_look(look, tracker.state, now)
            return
        changes = Comparison(look, tracker.state, tracker.messages, time.time()).changes(
            self.settings
        )
        tracker.adopt(changes.state, changes.messages)
        spared = changes.perhaps_rescued if report.account.filter else 0
        report.skipped += Counter({UNREADABLE: changes.unreadable, PERHAPS_RESCUED: spared})
        look.readings.clear()  # they take more memory than all else in a first sync

    def _read_trash(self, look: Look) -> list[str]:
        """Only once Junk has been read, which shows what came from there."""
        junk = {folder.name for folder in look.folders if folder.role is Role.JUNK}
        if look.postponed or not junk.isdisjoint(look.problems):
            return []
        reader = TrashReader(self.mailbox, self.tracker, self.settings, self._believed, self.alive)
        return reader.read(look.folders, int(time.time()))

    def _filter(self, folders: Sequence[Folder], now: float) -> None:
        assert isinstance(self.mailbox, Imap)
        self._save()  # so that a refused move costs no more than itself
        junk_folder(folders, self.settings)  # its lack is reported even before there is spam
        if self.tracker.state.due <= now:
            imap_filter = ImapFilter(
                self.mailbox, self.tracker, folders, self.settings, self.report
            )
            imap_filter.run(self.sent.borrow, dry_run=self.dry_run)

    def _to_watch(self, look: Look, *, with_sent: bool) -> dict[Folder, Cursor]:
        """The inbox and Junk; and Sent, since a reply may come within seconds."""
        state = self.tracker.state
        watched = {
            folder: state.folders[folder.name].cursor
            for folder in look.folders
            if folder.name in state.folders and folder.name not in look.problems
            if folder.is_inbox or folder.role is Role.JUNK
        }
        sent = {each: state.sent[each.name] for each in look.folders if each.name in state.sent}
        return watched | sent if with_sent else watched

    def _save(self) -> None:
        if not self.dry_run and self.tracker.unsaved:
            self.tracker.commit()
