"""The waves that are being flagged now, and the sweep of their copies from every inbox."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from itertools import islice
from operator import eq
from typing import NamedTuple

from mailnb.admin.delivered.mail_log import ID_BYTES
from mailnb.delivery.decision import Decision
from mailnb.errors import MailnbError
from mailnb.feedback.moving.sweep import Sweeper
from mailnb.mailboxes.accounts import Account
from mailnb.spamfilter import SpamFilter
from mailnb.store.tables import sketches
from mailnb.store.tables.delivered.stops import Example

MAX_WAVES = 100


class Wave(NamedTuple):
    # The copy that was junked last. Its `at` is the time of that.
    example: Example
    # The users who junked a copy, the copies that they junked, and when the first did so.
    users: list[str]
    identities: list[bytes]
    first_at: float

    @property
    def id(self) -> str:
        return self.example.identity[:ID_BYTES].hex()


def current_waves(spam_filter: SpamFilter) -> list[Wave]:
    """The latest first."""
    if not spam_filter.settings.site_model:
        return []
    waves = []
    for labels in islice(spam_filter.rulings.waves.current(), MAX_WAVES):
        last = labels[0]
        heading = sketches.description(spam_filter.db, last)
        example = Example(last.identity, last.at, last.sketch, *heading)
        users, identities = sorted(e.owner for e in labels), [e.identity for e in labels]
        waves.append(Wave(example, users, identities, labels[-1].at))
    return waves


def wave_with(waves: Iterable[Wave], start: bytes) -> Wave | None:
    """The one with a junked copy whose identity starts so."""
    return next((w for w in waves if any(each.startswith(start) for each in w.identities)), None)


class Sweep:
    """First `find`, then `move` for each wave. A mailbox that fails does not stop the rest."""

    def __init__(self, waves: Sequence[Wave]) -> None:
        self.moved = 0
        # Each names a mailbox and the cause.
        self.failures: list[str] = []
        self._waves = waves
        self._found: list[tuple[Account, dict[int, Decision]]] = []

    def copies(self, wave: Wave) -> list[Decision]:
        return [copy for _, found in self._found for copy in self._of(wave, found).values()]

    def find(self, spam_filter: SpamFilter, accounts: Iterable[Account]) -> None:
        sync = spam_filter.settings.sync
        for account in accounts:
            with self._reported(account), closing(account.open(sync)) as mailbox:
                if found := _sweeper(spam_filter, account).find(mailbox, mailbox.folders()):
                    self._found.append((account, found))

    def move(self, spam_filter: SpamFilter, wave: Wave) -> None:
        sync = spam_filter.settings.sync
        for account, found in self._found:
            if copies := self._of(wave, found):
                with self._reported(account), closing(account.open(sync)) as mailbox:
                    sweeper = _sweeper(spam_filter, account)
                    self.moved += len(sweeper.move(mailbox, mailbox.folders(), copies))

    def _of(self, wave: Wave, found: dict[int, Decision]) -> dict[int, Decision]:
        """A copy belongs to the wave that it is most like."""

        def nearest(sketch: bytes) -> Wave:
            return max(self._waves, key=lambda w: sum(map(eq, sketch, w.example.sketch or b"")))

        return {f: copy for f, copy in found.items() if nearest(copy.sketch or b"") is wave}

    @contextmanager
    def _reported(self, account: Account) -> Iterator[None]:
        try:
            yield
        except MailnbError as error:
            self.failures.append(f"{account.user} at {account.location}: {error}")


def _sweeper(spam_filter: SpamFilter, account: Account) -> Sweeper:
    return Sweeper(account, spam_filter.settings, lambda: nullcontext(spam_filter))
