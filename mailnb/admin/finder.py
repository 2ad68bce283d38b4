"""Finds a delivered message in its user's mailboxes, and tells the record where it is.

A mailbox that cannot be read is a MailboxError.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, closing, nullcontext, suppress
from typing import NamedTuple

from mailnb.admin.delivered.mail_log import Decision
from mailnb.delivery.decision import Heading
from mailnb.errors import MailnbError, StoreError
from mailnb.feedback.fingerprint import as_recorded
from mailnb.feedback.tracker import DamagedStateError, Tracker
from mailnb.feedback.whereabouts import place_of
from mailnb.mailboxes.accounts import Account
from mailnb.mailboxes.locate import Located, locate
from mailnb.mailboxes.mailbox import SEEN, Folder, Mailbox
from mailnb.spamfilter import SpamFilter
from mailnb.store.tables.delivered import places, record
from mailnb.store.tables.delivered.places import Whereabouts


class GoneError(MailnbError):
    """The message is in none of the user's folders."""


class Sought(NamedTuple):
    """What it takes to find a message again."""

    identity: bytes
    fingerprint: int | None
    message_id: str
    at: float

    @classmethod
    def of(cls, decision: Decision) -> "Sought":
        return cls(decision.identity, decision.fingerprint, decision.message_id, decision.at)


class OpenMailbox(NamedTuple):
    account: Account
    mailbox: Mailbox
    folders: list[Folder]
    # The keys of the copies that sync last saw: by the record's fingerprint, and then by folder.
    last_seen: dict[int | None, dict[str, list[int]]]


class Finder(ExitStack):
    """Each of the user's mailboxes is opened at most once. Use it in a `with`."""

    def __init__(self, spam_filter: SpamFilter, accounts: Sequence[Account]) -> None:
        super().__init__()
        self._filter, self._accounts = spam_filter, accounts
        self._opened: dict[str, OpenMailbox] = {}

    def read(self, decision: Decision) -> bytes:
        raw = self.find(Sought.of(decision))[1][0].raw
        if decision.fingerprint is None and (fingerprint := Heading.of(raw).fingerprint):
            record.set_fingerprint(self._filter.db, decision[:2], fingerprint)
        return raw

    def find(self, sought: Sought) -> tuple[OpenMailbox, list[Located]]:
        """The record is told what was found, since sync may not have seen it yet."""
        identity, fingerprint, message_id, at = sought
        failure: MailnbError | None = None
        for account in self._accounts:
            try:
                held = self._open(account)
                last_seen = held.last_seen.get(fingerprint, {})
                copies = locate(held.mailbox, held.folders, identity, message_id, at, last_seen)
            except StoreError:
                raise
            except MailnbError as error:
                failure = error
                continue
            if copies:
                self._note(account.user, sought, copies)
                return held, copies
        if self._accounts and not failure:
            self._note(self._accounts[0].user, sought, [])
        raise failure or GoneError("The message is no longer in the mailbox.")

    def _note(self, user: str, sought: Sought, copies: list[Located]) -> None:
        if sought.fingerprint is None or not self._filter.settings.record_days:
            return
        db, key = self._filter.db, (user, sought.fingerprint)
        seen = [
            Whereabouts(place_of(c.folder), c.folder.name, int(bool(c.flags & SEEN)), sought.at)
            for c in copies
        ]
        now = places.foremost([*seen, Whereabouts("gone", "", 0, sought.at)])
        known = places.read(db, [key]).get(key)
        if not known or known.folder != now.folder or known.opened < now.opened:
            with db.transaction(user):
                places.note_seen(db, user, {sought.fingerprint: now}, time.time())

    def _open(self, account: Account) -> OpenMailbox:
        if account.key not in self._opened:
            mailbox = self.enter_context(closing(account.open(self._filter.settings.sync)))
            held = OpenMailbox(account, mailbox, mailbox.folders(), self._last_seen(account))
            self._opened[account.key] = held
        return self._opened[account.key]

    def _last_seen(self, account: Account) -> dict[int | None, dict[str, list[int]]]:
        found: dict[int | None, dict[str, list[int]]] = defaultdict(dict)
        with suppress(DamagedStateError):
            tracker = Tracker(account, lambda: nullcontext(self._filter))
            folders = tracker.state.folders_by_number()
            for fingerprint, memory in tracker.messages.items():
                for copy in filter(None, (*memory.copies, memory.trashed)):
                    if folder := folders.get(copy.folder):
                        found[as_recorded(fingerprint)].setdefault(folder.name, []).append(copy.key)
        return found
