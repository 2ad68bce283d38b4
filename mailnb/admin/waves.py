"""The waves that are being flagged now, and the sweep of their copies from every inbox."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from itertools import islice
from typing import NamedTuple

from mailnb.delivery.decision import Decision
from mailnb.errors import MailnbError
from mailnb.feedback.sweep import Sweeper
from mailnb.mailboxes.accounts import Account
from mailnb.spamfilter import SpamFilter
from mailnb.store.tables import sketches

MAX_WAVES = 100


class Wave(NamedTuple):
    """`sender` and `subject` are those of the copy last junked. They are a sender's text."""

    sender: str
    subject: str
    # Who junked a copy, and when the first and the last of them did.
    users: list[str]
    first_at: float
    last_at: float


def current_waves(spam_filter: SpamFilter) -> list[Wave]:
    """The latest first."""
    if not spam_filter.settings.site_model:
        return []
    return [
        Wave(
            *sketches.description(spam_filter.db, labels[0]),
            sorted(label.owner for label in labels),
            labels[-1].at,
            labels[0].at,
        )
        for labels in islice(spam_filter.rulings.waves.current(), MAX_WAVES)
    ]


class Sweep:
    """First `find`, then `move` if it is wanted. A mailbox that fails does not stop the rest."""

    def __init__(self) -> None:
        self.moved = 0
        # Each names a mailbox and the cause.
        self.failures: list[str] = []
        self._found: list[tuple[Account, dict[int, Decision]]] = []

    @property
    def copies(self) -> list[Decision]:
        return [copy for _, found in self._found for copy in found.values()]

    def find(self, spam_filter: SpamFilter, accounts: Iterable[Account]) -> None:
        sync = spam_filter.settings.sync
        for account in accounts:
            with self._reported(account), closing(account.open(sync)) as mailbox:
                if found := _sweeper(spam_filter, account).find(mailbox, mailbox.folders()):
                    self._found.append((account, found))

    def move(self, spam_filter: SpamFilter) -> None:
        sync = spam_filter.settings.sync
        for account, found in self._found:
            with self._reported(account), closing(account.open(sync)) as mailbox:
                sweeper = _sweeper(spam_filter, account)
                self.moved += len(sweeper.move(mailbox, mailbox.folders(), found))

    @contextmanager
    def _reported(self, account: Account) -> Iterator[None]:
        try:
            yield
        except MailnbError as error:
            self.failures.append(f"{account.user} at {account.location}: {error}")


def _sweeper(spam_filter: SpamFilter, account: Account) -> Sweeper:
    return Sweeper(account, spam_filter.settings, lambda: nullcontext(spam_filter))
