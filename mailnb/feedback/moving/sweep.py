"""Finds a wave's copies that lie unread in an inbox, and moves them to Junk. That teaches nothing.

Mail that a person has read, starred or moved is never touched.
"""

import time
from collections.abc import Mapping, Sequence

from mailnb.delivery.decision import Decision, Heading, decide
from mailnb.delivery.stamp import Recipient, acts
from mailnb.feedback.borrow import Borrow
from mailnb.feedback.fingerprint import read_fingerprint
from mailnb.feedback.memory import Called, Side
from mailnb.feedback.moving.imap_filter import record_decisions
from mailnb.feedback.moving.own_moves import move_unlearned
from mailnb.feedback.tracker import Tracker
from mailnb.mail.mime import MAX_READ_BYTES, parse
from mailnb.mailboxes.accounts import Account
from mailnb.mailboxes.locate import inbox_of, junk_or_new
from mailnb.mailboxes.mailbox import JUNK_KEYWORD, NOT_JUNK_KEYWORD, Folder, Glimpse, Mailbox, Scan
from mailnb.rulings.case import Letter
from mailnb.rulings.waves import LASTS_SECONDS, SETTLES_SECONDS
from mailnb.settings import Settings
from mailnb.spamfilter import SpamFilter
from mailnb.store.tables.delivered import record
from mailnb.verdict import Verdict

# How many of an inbox's latest messages are looked at.
MAX_MESSAGES = 500
_SURELY_HAM = -1000.0
# Mail programs set these by themselves, on mail that nobody has looked at.
_SET_UNSEEN = JUNK_KEYWORD | NOT_JUNK_KEYWORD


class Sweeper:
    """For one account. It remembers what it has read, so that each message is fetched once."""

    def __init__(self, account: Account, settings: Settings, borrow: Borrow) -> None:
        self._account = account
        self._settings = settings
        self._borrow = borrow
        self._swept_at = 0.0
        self._sketches: dict[int, bytes | None] = {}

    def is_due(self) -> bool:
        """Whether a wave has begun or grown since the last sweep."""
        if not self._settings.site_model:
            return False
        with self._borrow() as spam:
            grown_at = spam.rulings.waves.grown_at()
        return grown_at is not None and grown_at + SETTLES_SECONDS > self._swept_at

    def find(self, mailbox: Mailbox, folders: Sequence[Folder]) -> dict[int, Decision]:
        """The copies, by fingerprint."""
        self._swept_at = time.time()
        inbox, _, unread = self._unread(mailbox, folders)
        known = self._sketches = {f: s for f, s in self._sketches.items() if f in unread}
        with self._borrow() as spam:
            in_wave = {f for f, sketch in known.items() if sketch and spam.rulings.waves.of(sketch)}
            trust = spam.trust(self._account.user)
        wanted = {one.key: f for f, one in unread.items() if f in in_wave or f not in known}
        found = {}
        for key, raw in mailbox.fetch(inbox, list(wanted)):
            letter = Letter(raw, parse(raw), self._settings, trust)
            known[wanted[key]] = letter.sketch
            with self._borrow() as spam:
                if verdict := self._as_wave(spam, letter):
                    received = unread[wanted[key]].received
                    found[wanted[key]] = self._decision(letter, verdict, received)
        return found

    def move(
        self, mailbox: Mailbox, folders: Sequence[Folder], found: Mapping[int, Decision]
    ) -> set[int]:
        """Move those that are still unread and in a wave. It makes any loaded `Tracker` stale."""
        with self._borrow() as spam:
            found = {f: d for f, d in found.items() if d.sketch and spam.rulings.waves.of(d.sketch)}
        if not found:
            return set()
        inbox, scan, unread = self._unread(mailbox, folders)
        if moved := unread.keys() & found.keys():
            move_unlearned(
                self._account,
                self._borrow,
                mailbox,
                source=inbox,
                cursor=scan.cursor,
                keys=[unread[fingerprint].key for fingerprint in moved],
                target=junk_or_new(mailbox, folders, self._settings.sync),
                mover="sweep",
            )
            self._record([found[fingerprint] for fingerprint in moved])
        return moved

    def _unread(
        self, mailbox: Mailbox, folders: Sequence[Folder]
    ) -> tuple[Folder, Scan, dict[int, Glimpse]]:
        """Each recent message that is as it was delivered, by fingerprint."""
        inbox = inbox_of(folders)
        scan = mailbox.scan(inbox, None, {}, MAX_MESSAGES)
        keys = [key for key, flags in scan.flags.items() if not flags & ~_SET_UNSEEN]
        tracker, oldest = Tracker(self._account, self._borrow), time.time() - LASTS_SECONDS
        unread = {}
        for glimpse in mailbox.glimpse(inbox, keys):
            fingerprint, called = read_fingerprint(glimpse)
            memory = tracker.messages.get(fingerprint)
            # Sync may not have learned the rescue yet.
            rescued = memory is not None and (memory.crossed or memory.side is Side.JUNK)
            readable = glimpse.received >= oldest and glimpse.size <= MAX_READ_BYTES
            if readable and called is Called.NOT_SPAM and not rescued:
                unread[fingerprint] = glimpse
        return inbox, scan, unread

    def _as_wave(self, spam: SpamFilter, letter: Letter) -> Verdict | None:
        """Only the rules are asked, since a sweep must move nothing that is not in a wave."""
        user = self._account.user
        verdict = spam.rulings.decide(
            user, letter, lambda at: Verdict(_SURELY_HAM, 0.0, at, model=spam.model_for(user))
        ).verdict
        flags = acts(verdict, spam.users.policy(user).mode, shadow=self._settings.shadow)
        return verdict if flags and verdict.rule == "wave" else None

    def _decision(self, letter: Letter, verdict: Verdict, received: float) -> Decision:
        user = self._account.user
        heading = Heading.of(letter.raw, letter.message)
        made = decide(heading, Recipient(user, user, "flag"), verdict, flagged=True, via="sweep")
        return made._replace(at=received, sketch=letter.sketch)

    def _record(self, swept: Sequence[Decision]) -> None:
        """A delivery stays in the record as it was. Only one that is missing there is added."""
        with self._borrow() as spam:
            names = record.recorded_as(spam.db, self._account.user)
            keys = [(name, each.identity) for name in names for each in swept]
            known = {each.identity: each for each in record.read(spam.db, keys)}
            for each in swept:
                if (old := known.get(each.identity)) and each.fingerprint and not old.fingerprint:
                    record.set_fingerprint(spam.db, old[:2], each.fingerprint)
        missing = [
            each._replace(
                verdict="skipped", score=None, model=None, rule=None, flagged=0, reason=""
            )
            for each in swept
            if each.identity not in known
        ]
        record_decisions(missing, self._borrow)
