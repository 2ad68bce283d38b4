"""Finds mail in the record, for `mailnb log` and for every list of mail on the page.

A `Found` has three parts: what happened at delivery and why, which never changes; the moves since;
and where the message is now.
"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Literal, NamedTuple

from mailnb.delivery.decision import kept_since
from mailnb.settings import Settings
from mailnb.store.database import Database
from mailnb.store.factory import connect
from mailnb.store.tables.delivered import places, record, searches
from mailnb.store.tables.delivered.places import Move, Whereabouts
from mailnb.store.tables.delivered.record import VERDICTS, Decision, recorded_as
from mailnb.store.tables.delivered.stops import STOP_RULE
from mailnb.store.tables.rows import has_rows
from mailnb.store.tables.schema import DECISIONS
from mailnb.users import Users
from mailnb.verdict import Label

__all__ = ["VERDICTS", "Database", "Decision", "Found", "Search", "find", "find_one", "opened"]

# So much of an identity is shown, and enough to name a message by.
ID_BYTES = 5

# A user as the administrator gives it, or the very names under which someone's mail is recorded.
Whose = str | tuple[str, ...]
Fate = Literal["delivered", "flagged", "missed", "rescued", "deferred", "refused"]


@dataclass(frozen=True)
class Search:
    """Every condition that is given must hold. Case, accents and the words' order do not matter."""

    user: Whose | None = None
    # An address, or a domain with its subdomains, in From or in the envelope; or From's name.
    sender: str | None = None
    subject: str | None = None
    # Anywhere in the sender or the subject.
    text: str | None = None
    verdict: str | None = None
    since: float | None = None
    # The start of an identity.
    id: bytes | None = None
    # With `user`: only what is in Junk now, and the filter's closest calls first.
    in_junk: bool = False


class Found(NamedTuple):
    decision: Decision
    # The label that the user's model has for it now.
    label: Label | None
    # None unless it has been seen in a mailbox.
    now: Whereabouts | None = None
    moves: Sequence[Move] = ()

    @property
    def id(self) -> str:
        return self.decision.identity[:ID_BYTES].hex()

    @property
    def fate(self) -> Fate:
        """How its delivery went, and whether the user has since disagreed."""
        if self.decision.result != "passed":
            return self.decision.result
        return record.correction(self.decision.verdict, self.label) or (
            "flagged" if self.decision.flagged else "delivered"
        )

    @property
    def is_in_junk(self) -> bool:
        """As far as is known. `Search.in_junk` finds exactly these."""
        return self.now.place == "junk" if self.now else self.fate == "flagged"

    @property
    def is_swept(self) -> bool:
        """It is in Junk because the administrator, or a sweep for a wave, put it there."""
        if not self.is_in_junk:
            return False
        return self.moves[-1].mover == "sweep" if self.moves else self.decision.rule == STOP_RULE


def opened(location: str) -> "closing[Database]":
    """The database alone: nothing here needs a SpamFilter, which is slow to import."""
    return closing(connect(location, create=False))


def find(
    db: Database, settings: Settings, search: Search, limit: int, offset: int = 0
) -> list[Found]:
    """The latest first."""
    query = searches.Query(db, max(search.since or 0.0, kept_since(settings)))
    for given, narrow in (
        (search.verdict, query.with_verdict),
        (search.subject, query.with_subject),
        (search.text, query.with_text),
        (search.sender, query.from_sender),
    ):
        if given is not None:
            narrow(given)
    if search.id is not None:
        query.with_id(search.id)
    with db.snapshot():
        if search.user is None:
            return found_for(db, query.latest(limit, offset))
        own, *_ = names = recorded_names(db, settings, search.user)
        if isinstance(search.user, str) and not any(has_rows(db, n, [DECISIONS]) for n in names):
            query.sent_to(search.user)  # it may be an alias that only the mail server knows
        else:
            query.of(names)
        if search.in_junk:
            return found_for(db, query.in_junk(record.learners(db, [own])[own], limit, offset))
        return found_for(db, query.latest(limit, offset))


def find_one(db: Database, settings: Settings, user: Whose, identity: bytes) -> Found | None:
    with db.snapshot():
        found = found_for(db, [(name, identity) for name in recorded_names(db, settings, user)])
    return next((one for one in found if one.decision.at >= kept_since(settings)), None)


def found_for(db: Database, keys: Sequence[record.Key]) -> list[Found]:
    """In the same order, without those that are not in the record."""
    decisions = {one[:2]: one for one in record.read(db, keys)}
    labels = record.labels(db, decisions)
    mailbox = record.learners(db, {user for user, _ in decisions})
    seen_as = {key: (mailbox[one.user], one.fingerprint or -1) for key, one in decisions.items()}
    now, moves = places.read(db, {*seen_as.values()}), places.moves(db, {*seen_as.values()})
    return [
        Found(decisions[key], labels[key], now.get(seen_as[key]), moves.get(seen_as[key], ()))
        for key in keys
        if key in decisions
    ]


def recorded_names(db: Database, settings: Settings, user: Whose) -> list[str]:
    """For a bare login these may include a namesake's, which only the administrator may see."""
    if not isinstance(user, str):
        return list(user)
    users = Users(settings)
    own, *addresses = recorded_as(db, users.resolve(user))
    return [own, *filter(users.is_local, addresses)]
