"""Counts what the filter did, and what people corrected, from the record."""

import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, NamedTuple, TypeVar

from mailnb.admin.mail_log import Whose, among, recorded_names
from mailnb.delivery.decision import kept_since
from mailnb.settings import Settings
from mailnb.store.database import Database, Row
from mailnb.store.tables.record import COUNTED, DAY, counted_as, day_of

Name = TypeVar("Name", str, int, date)
Keyed = list[tuple[Any, Row]]

_FIRST_DAY = date(1970, 1, 1)


class Counts(NamedTuple):
    """Of mail that was passed on. `flagged` is all that was called spam, in any mode."""

    received: int = 0
    flagged: int = 0
    unsure: int = 0
    unscored: int = 0
    # Not called spam, and since learned as spam; called spam, and since learned as ham.
    missed: int = 0
    rescued: int = 0


@dataclass(frozen=True)
class Report:
    since: float
    total: Counts
    users: dict[str, Counts]
    # By the day of arrival, in UTC, oldest first and with no day left out.
    days: dict[date, Counts]

    @property
    def weeks(self) -> dict[date, Counts]:
        """By their Mondays."""
        return _sums((day - timedelta(day.weekday()), n) for day, n in self.days.items())


def report(
    db: Database, settings: Settings, user: Whose | None = None, since: float | None = None
) -> Report:
    """For one user or the site, and for as far back as the record goes unless `since` is later."""
    since = max(since or 0.0, kept_since(settings))
    with db.snapshot():
        names = None if user is None else recorded_names(db, settings, user)
        by_user, by_day = _arrivals(db, names, since)
    users, each_day = _sums(by_user), _sums(by_day)
    days = range(day_of(since), day_of(time.time()) + 1)
    return Report(
        since,
        Counts(*map(sum, zip(*users.values(), strict=True))),
        {name: counts for name, counts in users.items() if any(counts)},
        {_FIRST_DAY + timedelta(day): each_day.get(day, Counts()) for day in days},
    )


def _arrivals(db: Database, names: list[str] | None, since: float) -> tuple[Keyed, Keyed]:
    """Counts by user and by day. Whole days are counted already, but the first may be a part."""
    whose = "1 = 1" if names is None else among("owner", names)
    first_day = day_of(since)

    def whole_days(key: str) -> Keyed:
        rows = db.rows(
            f"SELECT {key}, {', '.join(f'SUM({name})' for name in COUNTED)} "
            f"FROM decision_days WHERE {whose} AND day > ? GROUP BY {key}",
            [*(names or ()), first_day],
        )
        return [(row[0], row[1:]) for row in rows]

    by_user, by_day = whole_days("owner"), whole_days("day")
    for owner, verdict, kind, count in db.rows(
        f"SELECT owner, verdict, correction, COUNT(*) FROM decisions WHERE {whose} AND at >= ? "
        "AND at < ? AND result = 'passed' GROUP BY verdict, correction, owner",
        [*(names or ()), since, float((first_day + 1) * DAY)],
    ):
        counts = tuple(count * each for each in counted_as(verdict, kind))
        by_user.append((owner, counts))
        by_day.append((first_day, counts))
    return by_user, by_day


def _sums(rows: Iterable[tuple[Name, Row]]) -> dict[Name, Counts]:
    groups = defaultdict(list)
    for name, counts in rows:
        groups[name].append(counts)
    return {name: Counts(*map(sum, zip(*groups[name], strict=True))) for name in sorted(groups)}
