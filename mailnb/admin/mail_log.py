"""Finds mail in the record of verdicts, and says what became of it."""

import re
from contextlib import closing
from dataclasses import dataclass
from typing import Literal, NamedTuple

from mailnb.addresses import plain_domain
from mailnb.delivery.decision import kept_since
from mailnb.mail.author import address_in
from mailnb.settings import Settings
from mailnb.store.database import Database, Value
from mailnb.store.factory import connect
from mailnb.store.tables import record
from mailnb.store.tables.record import VERDICTS, Decision, recorded_as
from mailnb.users import Users
from mailnb.verdict import Label

__all__ = ["VERDICTS", "Decision", "Found", "Search", "find", "find_one", "opened"]

# A user, or the very names under which someone's mail is recorded.
Whose = str | tuple[str, ...]
Fate = Literal["delivered", "flagged", "missed", "rescued", "deferred", "refused"]


@dataclass(frozen=True)
class Search:
    """Every condition that is given must hold. Letter case never matters."""

    user: Whose | None = None
    # An address, or a domain with its subdomains, in From or in the envelope.
    sender: str | None = None
    subject: str | None = None
    # Anywhere in the sender or the subject.
    text: str | None = None
    verdict: str | None = None
    since: float | None = None
    # Only what was marked for Junk, and the lowest score first in place of the latest.
    doubtful_first: bool = False


class Found(NamedTuple):
    decision: Decision
    # The label that the user's model has for it now.
    label: Label | None

    @property
    def fate(self) -> Fate:
        if self.decision.result != "passed":
            return self.decision.result
        return record.correction(self.decision.verdict, self.label) or (
            "flagged" if self.decision.flagged else "delivered"
        )


def opened(location: str) -> "closing[Database]":
    """The database alone: nothing here needs a SpamFilter, which is slow to import."""
    return closing(connect(location, create=False))


def find(
    db: Database, settings: Settings, search: Search, limit: int, offset: int = 0
) -> list[Found]:
    """The latest first."""
    with db.snapshot():
        tests, values = _conditions(db, settings, search)
        order = "score, at DESC" if search.doubtful_first else "at DESC"
        # The keys alone, so that a search of the whole site reads nothing but the index.
        keys = db.rows(
            f"SELECT owner, identity FROM decisions WHERE {' AND '.join(tests)} "
            f"ORDER BY {order} LIMIT ? OFFSET ?",
            [*values, limit, offset],
        )
        found = {one.decision[:2]: one for one in _labelled(db, record.read(db, keys))}
    return [found[key] for key in keys]


def find_one(db: Database, settings: Settings, user: Whose, identity: bytes) -> Found | None:
    with db.snapshot():
        keys = [(name, identity) for name in recorded_names(db, settings, user)]
        kept = [one for one in record.read(db, keys) if one.at >= kept_since(settings)]
        return next(iter(_labelled(db, kept)), None)


def recorded_names(db: Database, settings: Settings, user: Whose) -> list[str]:
    """For a bare login these may include a namesake's, which only the administrator may see."""
    if not isinstance(user, str):
        return list(user)
    users = Users(settings)
    own, *addresses = recorded_as(db, users.resolve(user))
    return [own, *filter(users.is_local, addresses)]


def among(column: str, names: list[str]) -> str:
    return f"{column} IN ({', '.join('?' * len(names))})"


def _conditions(db: Database, settings: Settings, search: Search) -> tuple[list[str], list[Value]]:
    tests: list[str] = []
    values: list[Value] = []

    def require(test: str, *given: Value) -> None:
        tests.append(test.replace("LIKE ?", r"LIKE ? ESCAPE '\'"))
        values.extend(given)

    require("at >= ?", max(search.since or 0.0, kept_since(settings)))
    if search.user is not None:
        names = recorded_names(db, settings, search.user)
        require(among("owner", names), *names)
    if search.verdict is not None:
        require("verdict = ?", search.verdict)
    if search.doubtful_first:
        require("verdict = 'spam' AND result = 'passed' AND flagged = 1")
    if search.subject is not None:
        require("words LIKE ?", _holding(record.folded(search.subject)))
    if search.text is not None:
        pattern = _holding(record.folded(search.text))
        require("(words LIKE ? OR senders LIKE ? OR LOWER(author) LIKE ?)", *[pattern] * 3)
    if search.sender is not None:
        wanted = (address_in(search.sender) or plain_domain(search.sender)).removeprefix("@")
        if "@" in wanted:
            require("senders LIKE ?", _holding(f" {wanted} "))
        else:
            endings = (_holding(f"{lead}{wanted} ") for lead in ("", "@", "."))
            require("senders LIKE ? AND (senders LIKE ? OR senders LIKE ?)", *endings)
    return tests, values


def _holding(text: str) -> str:
    storable = text.encode(errors="replace").decode().replace("\0", "\ufffd")
    return "%" + re.sub(r"([\\%_])", r"\\\1", storable) + "%"


def _labelled(db: Database, decisions: list[Decision]) -> list[Found]:
    labels = record.labels(db, [one[:2] for one in decisions])
    return [Found(one, labels[one[:2]]) for one in decisions]
