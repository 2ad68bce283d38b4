"""Filters an account that no mail server of ours delivers to, by moving new spam to Junk.

A message is recorded as flagged and in Junk before it is moved. Whatever step a crash follows,
its arrival in Junk then teaches nothing, and its arrival anywhere else is a rescue.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from mailnb.delivery.decision import Decision, Heading, decide, keep
from mailnb.delivery.log import complain
from mailnb.delivery.stamp import Recipient, acts
from mailnb.errors import StoreError
from mailnb.feedback.bodies import Bodies
from mailnb.feedback.borrow import Borrow
from mailnb.feedback.memory import Called, Copy, Memory, Side
from mailnb.feedback.report import Junked, Report
from mailnb.feedback.tracker import Tracker
from mailnb.mail.mime import parse
from mailnb.mailboxes.imap.mailbox import Imap
from mailnb.mailboxes.imap.session import BATCH
from mailnb.mailboxes.locate import inbox_of, junk_folder
from mailnb.mailboxes.mailbox import DELETED, JUNK_KEYWORD, Folder, MailboxError
from mailnb.settings.sync import SyncSettings

# Mail that waited longer than this for the filter to run is left where it is.
MAX_AGE_SECONDS = 7 * 86_400
CLOCK_SKEW_SECONDS = 300


def record_decisions(decisions: list[Decision], borrow: Borrow) -> None:
    try:
        with borrow() as spam:
            keep(spam.db, spam.settings, decisions)
    except StoreError as error:
        complain(f"the record was not written: {error}")


class ImapFilter:
    def __init__(
        self,
        imap: Imap,
        tracker: Tracker,
        folders: Sequence[Folder],
        settings: SyncSettings,
        report: Report,
    ) -> None:
        self._imap = imap
        self._tracker = tracker
        self._report = report
        self._bodies = Bodies(imap, tracker, folders)
        self._junk = junk_folder(folders, settings)
        self._inbox = inbox_of(folders)
        try:
            self._inbox_state = tracker.state.folders[self._inbox.name]
            self._junk_state = tracker.state.folders[self._junk.name]
        except KeyError:
            raise MailboxError(
                "Filtering needs to read the inbox and Junk. Check `ignore` in [sync], and the "
                "account's rights."
            ) from None

    def run(self, borrow: Borrow, *, dry_run: bool) -> None:
        if not dry_run:
            self._resume()
        waiting = [
            fingerprint for fingerprint, memory in self._tracker.messages.items() if memory.unjudged
        ]
        for start in range(0, len(waiting), BATCH):
            decisions = self._judge(waiting[start : start + BATCH], borrow)
            spam = {fingerprint: one for fingerprint, one in decisions.items() if one.flagged}
            if not dry_run:
                self._move(list(spam))
                record_decisions(list(decisions.values()), borrow)
            self._report.junked += map(Junked.of, spam.values())

    def _judge(self, fingerprints: Sequence[int], borrow: Borrow) -> dict[int, Decision]:
        messages, user = self._tracker.messages, self._report.account.user
        # By the server's clock, which dates the mail, in case ours has jumped ahead.
        newest = max(memory.received for memory in messages.values())
        oldest = max(self._tracker.state.started_at - CLOCK_SKEW_SECONDS, newest - MAX_AGE_SECONDS)
        new = [
            m
            for m in fingerprints
            if messages[m].received >= oldest and self._untouched(messages[m])
        ]
        found, tagged = {}, set()
        for fingerprint, _, raw in self._bodies.fetch(new):
            with borrow() as spam:
                mode, verdict = spam.users.policy(user).mode, spam.score(user, raw)
                flagged = acts(verdict, mode, shadow=spam.settings.shadow)
                flagged = flagged and spam.label(user, raw) != "ham"
            if verdict.is_spam and not flagged:
                tagged.add(fingerprint)
            said = verdict if flagged or mode != "off" else None
            found[fingerprint] = decide(
                Heading.of(raw, parse(raw)),
                Recipient(user, user, mode),
                said,
                flagged=flagged,
                via="imap",
            )
        for fingerprint in fingerprints:
            memory = replace(messages[fingerprint], unjudged=False)
            if fingerprint in tagged:  # it stays in the inbox, but is no ham for being left there
                memory = replace(memory, called=Called.TAGGED, cause=None, due=0)
            self._tracker.remember(fingerprint, memory)
        return found

    def _move(self, fingerprints: Sequence[int]) -> None:
        messages = self._tracker.messages
        keys = [
            copy.key
            for fingerprint in fingerprints
            if (copy := self._original(messages[fingerprint]))
        ]
        if not keys:
            return
        next_key = self._imap.next_key(self._junk)
        for fingerprint in fingerprints:
            flagged = replace(
                messages[fingerprint], called=Called.FLAGGED, cause=None, no_weak_ham=True
            )
            self._tracker.remember(fingerprint, replace(flagged, side=Side.JUNK, moving=next_key))
        self._tracker.commit()
        self._imap.move(self._inbox, self._inbox_state.cursor, keys, self._junk)
        self._junk_state.moved_here += fingerprints
        self._finish(fingerprints, keys)

    def _finish(self, fingerprints: Sequence[int], keys: Sequence[int]) -> None:
        if keys:
            self._imap.discard(self._inbox, self._inbox_state.cursor, keys)
        for fingerprint in fingerprints:
            memory = self._tracker.messages[fingerprint]
            # Noted now, so that taking \Deleted off again is a rescue, however soon it comes.
            copies = tuple(
                replace(copy, flags=copy.flags | DELETED)
                if copy == self._original(memory)
                else copy
                for copy in memory.copies
            )
            self._tracker.remember(fingerprint, replace(memory, copies=copies, moving=0))
        self._tracker.commit()

    def _resume(self) -> None:
        """Complete the moves that a crash cut short, or give up those whose state is unclear."""
        copied, not_begun = {}, []
        for fingerprint, memory in list(self._tracker.messages.items()):
            if not memory.moving:
                continue
            original = self._original(memory)
            in_junk = any(
                copy.folder == self._junk_state.number and not copy.flags & DELETED
                for copy in memory.copies
            )
            if original and in_junk:
                copied[original.key] = fingerprint
            elif self._untouched(memory) and memory.moving == self._junk_state.cursor.next_key:
                not_begun.append(fingerprint)
            else:
                stayed = original and not original.flags & DELETED
                side = Side.ORDINARY if stayed else memory.side
                self._tracker.remember(fingerprint, replace(memory, moving=0, side=side))
        if copied:
            self._tracker.commit()
            self._finish(list(copied.values()), self._bodies.confirmed(self._inbox, copied))
        # These are scored again, since the model or the user may know better by now.
        for fingerprint in not_begun:
            waiting = replace(self._tracker.messages[fingerprint], moving=0, unjudged=True)
            unflagged = replace(
                waiting, side=Side.ORDINARY, called=Called.NOT_SPAM, no_weak_ham=False
            )
            self._tracker.remember(fingerprint, unflagged)

    def _original(self, memory: Memory) -> Copy | None:
        return next((c for c in memory.copies if c.folder == self._inbox_state.number), None)

    def _untouched(self, memory: Memory) -> bool:
        """Mail that was read or starred may have been rescued from the provider's own filter."""
        original = self._original(memory)
        return original is not None and not original.flags & ~JUNK_KEYWORD
