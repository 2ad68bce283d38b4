"""Counts what the filter did, and what people corrected, from the record."""

import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal, NamedTuple, TypeVar

from mailnb.admin.delivered.mail_log import Whose, recorded_names
from mailnb.delivery.decision import kept_since
from mailnb.settings import Settings
from mailnb.store.database import Database, Row
from mailnb.store.tables.delivered import sums
from mailnb.store.tables.delivered.record import DAY, day_of

Name = TypeVar("Name", str, int, date)

# Of the last day's latest messages, this share unscored is worth a warning. Scoring is taken to
# be failing if the very latest are all unscored.
LATEST_CHECKED, UNSCORED_SHARE, FAILING_RUN = 100, 0.05, 5
_FIRST_DAY = date(1970, 1, 1)


class Totals(NamedTuple):
    """Counts of the mail that was passed on. `flagged` is all that was called spam, in any mode."""

    received: int = 0
    flagged: int = 0
    unsure: int = 0
    unscored: int = 0
    # Not called spam, and since learned as spam; called spam, and since learned as ham.
    missed: int = 0
    rescued: int = 0


class Caution(NamedTuple):
    level: Literal["note", "warning", "failed"]
    text: str


@dataclass(frozen=True)
class Report:
    since: float
    total: Totals
    users: dict[str, Totals]
    # By the day of arrival, in UTC, oldest first and with no day left out.
    days: dict[date, Totals]

    @property
    def weeks(self) -> dict[date, Totals]:
        """By their Mondays."""
        return _sums((day - timedelta(day.weekday()), n) for day, n in self.days.items())


def report(
    db: Database, settings: Settings, user: Whose | None = None, since: float | None = None
) -> Report:
    """For one user or the site, and for as far back as the record goes unless `since` is later."""
    since = max(since or 0.0, kept_since(settings))
    with db.snapshot():
        names = None if user is None else recorded_names(db, settings, user)
        by_user, by_day = sums.arrivals(db, names, since)
    users, each_day = _sums(by_user), _sums(by_day)
    days = range(day_of(since), day_of(time.time()) + 1)
    return Report(
        since,
        Totals(*map(sum, zip(*users.values(), strict=True))),
        {name: counts for name, counts in users.items() if any(counts)},
        {_FIRST_DAY + timedelta(day): each_day.get(day, Totals()) for day in days},
    )


def cautions(db: Database, settings: Settings) -> list[Caution]:
    """What a reader of the counts must know about the whole site."""
    found = []
    latest = sums.latest_verdicts(db, time.time() - DAY, LATEST_CHECKED)
    if (unscored := latest.count("unscored")) and unscored >= UNSCORED_SHARE * len(latest):
        failing = set(latest[:FAILING_RUN]) == {"unscored"}
        text = "Mail is passing unscored" if failing else "Some mail has passed unscored"
        text += f": {unscored} of the latest {len(latest)} messages. mailnb's log has the cause."
        found.append(Caution("failed" if failing else "warning", text))
    if settings.shadow:
        text = "mailnb is in shadow mode, so none of what it calls spam goes to Junk."
        found.append(Caution("note", text))
    if not settings.record_days:
        text = "No record is kept, since `record_days` is 0. So no mail is listed or counted."
        found.append(Caution("note", text))
    return found


def _sums(rows: Iterable[tuple[Name, Row]]) -> dict[Name, Totals]:
    groups = defaultdict(list)
    for name, counts in rows:
        groups[name].append(counts)
    return {name: Totals(*map(sum, zip(*groups[name], strict=True))) for name in sorted(groups)}
