"""One phish in many inboxes: who got a near copy, pulling those into Junk, and taking that back.

The copies are found in the record, so those that were read, moved or deleted are among them.
Pulling one teaches nothing.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from mailnb.admin.delivered import mail_log
from mailnb.admin.delivered.corrections import Mailboxes
from mailnb.admin.delivered.mail_log import Found, Search
from mailnb.admin.finder import GoneError
from mailnb.delivery.decision import kept_since
from mailnb.errors import MailnbError
from mailnb.mail.author import address_in
from mailnb.mailboxes.accounts import Account, owned_by
from mailnb.rulings.sketch import Sketches, is_whole
from mailnb.rulings.stops import is_copy
from mailnb.rulings.waves import LASTS_SECONDS
from mailnb.spamfilter import SpamFilter
from mailnb.store.tables.delivered import record, searches, stops
from mailnb.store.tables.delivered.stops import Example

__all__ = ["STOP_DAYS", "Copies", "Example", "Pull"]

STOP_DAYS = stops.STOP_SECONDS // 86_400
# The most copies that are found by their sender and subject alone.
MAX_SAME_SUBJECT = 5000


class Copies(NamedTuple):
    # Sorted by user.
    found: list[Found]
    # The time that was searched, and whether there was too much mail to search a week each way.
    since: float
    until: float
    cut_short: bool


def example_named(spam_filter: SpamFilter, start: bytes, user: str | None = None) -> Example | None:
    """The recorded or stopped message whose identity starts so. Its `user` makes that quick."""
    search = Search(None if user is None else (user,), id=start)
    for found in mail_log.find(spam_filter.db, spam_filter.settings, search, 1):
        one = found.decision
        return Example(one.identity, one.at, one.sketch, one.author, one.subject)
    return next((each for each in stopped(spam_filter) if each.identity.startswith(start)), None)


def copies_of(spam_filter: SpamFilter, example: Example, most: int = record.MAX_IN_ALL) -> Copies:
    """From a week before it to a week after, but of no more than `most` messages each way."""
    db, settings = spam_filter.db, spam_filter.settings
    since = max(example.at - LASTS_SECONDS, kept_since(settings))
    # A stop goes on flagging copies for a week from when it was made.
    last = max([example.at, *(each.at for each in stops_of(spam_filter, example))])
    whole = near = since, last + LASTS_SECONDS
    keys: set[record.Key] = set()
    with db.snapshot():
        if example.sketch and is_whole(example.sketch):
            nearby = searches.around(db, example.at, *whole, most)
            rows = [row for row in nearby.rows if is_whole(row[2])]
            places = Sketches([row[2] or b"" for row in rows]).copies(example.sketch)
            keys, near = {rows[place][:2] for place in places}, (nearby.since, nearby.until)
        query = searches.Query(db, since).with_subject(example.subject)
        if address := address_in(example.sender):
            query.from_sender(address)
        found = mail_log.found_for(db, list(keys.union(query.latest(MAX_SAME_SUBJECT))))
    copies = [
        each
        for each in found
        if (one := each.decision).result == "passed"
        if one[:2] in keys or is_copy(example, one.sketch, one.author, one.subject)
    ]
    copies.sort(key=lambda each: (each.decision.user, each.decision.at))
    return Copies(copies, near[0], min(near[1], time.time()), near != whole)


def can_be_pulled(copy: Found) -> bool:
    """It may be in an inbox or another ordinary folder."""
    return copy.now.place in ("inbox", "filed") if copy.now else not copy.is_in_junk


def is_rescued(copy: Found) -> bool:
    """Its user has taken it out of Junk, and so it is pulled only if it is picked by name."""
    if not copy.moves:
        return copy.fate == "rescued" and bool(copy.decision.flagged)
    been_in_junk = copy.decision.flagged or any(move.place == "junk" for move in copy.moves)
    return bool(been_in_junk) and not copy.is_in_junk and copy.moves[-1].mover in ("user", "page")


def stopped(spam_filter: SpamFilter) -> list[Example]:
    """The latest first."""
    return stops.since(spam_filter.db, time.time() - stops.STOP_SECONDS)


def stops_of(spam_filter: SpamFilter, example: Example) -> list[Example]:
    """Those that would flag this message."""
    traits = example.sketch, example.sender, example.subject
    return [each for each in stopped(spam_filter) if is_copy(each, *traits)]


def stop(spam_filter: SpamFilter, example: Example) -> None:
    stops.add(spam_filter.db, example._replace(at=time.time()))


def unstop(spam_filter: SpamFilter, example: Example) -> None:
    for each in stops_of(spam_filter, example):
        stops.drop(spam_filter.db, each)


class Pull:
    """Moves copies in many mailboxes. One that fails does not stop the rest."""

    def __init__(self, spam_filter: SpamFilter, accounts: list[Account]) -> None:
        self._filter, self._accounts = spam_filter, accounts
        self.moved = 0
        # Each names a user and the cause.
        self.failures: list[str] = []

    def into_junk(self, copies: Iterable[Found]) -> None:
        self._each(copies, lambda mailboxes, copy: mailboxes.sweep(copy.decision))

    def back(self, copies: Iterable[Found]) -> None:
        """Those that a sweep or a stop put in Junk, unless their user has called them spam."""
        swept = (copy for copy in copies if copy.is_swept and copy.label != "spam")
        self._each(swept, Mailboxes.put_back)

    def _each(self, copies: Iterable[Found], move: Callable[[Mailboxes, Found], bool]) -> None:
        by_user = defaultdict(list)
        for copy in copies:
            by_user[copy.decision.user].append(copy)
        for user, own in by_user.items():
            if not (accounts := owned_by(self._accounts, user)):
                self.failures.append(f"{user}: [sync] has no mailbox of theirs.")
                continue
            try:
                with Mailboxes(self._filter, accounts) as mailboxes:
                    for copy in own:
                        with suppress(GoneError):
                            self.moved += move(mailboxes, copy)
            except MailnbError as error:
                self.failures.append(f"{user}: {error}")
