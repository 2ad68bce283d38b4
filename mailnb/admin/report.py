"""Counts what the filter did, and what people corrected, from the record and the ledger."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from mailnb.admin.mail_log import Whose, among, correction, recorded_names
from mailnb.delivery.decision import kept_since
from mailnb.settings import Settings
from mailnb.store.database import Database, Row
from mailnb.store.tables import record
from mailnb.store.tables.record import COUNTED, DAY, PLACES, day_of, learners

Name = TypeVar("Name", str, int, date)
Keyed = list[tuple[Any, Row]]

# The sources of most labels, by far. They teach only mail that was never marked for Junk.
_KEEPING = "('kept', 'handled')"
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
        recipients = {user for user, _ in by_user}
        corrected = list(_corrections(db, settings, recipients, names is None, since))
    for place, rows in enumerate((by_user, by_day)):
        tally = Counter(map(itemgetter(place, 2), corrected))
        rows += [(key, Counts(**{kind: count})) for (key, kind), count in tally.items()]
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
            f"SELECT {key}, {', '.join(f'SUM({name})' for name in COUNTED)}, 0, 0 "
            f"FROM decision_days WHERE {whose} AND day > ? GROUP BY {key}",
            [*(names or ()), first_day],
        )
        return [(row[0], row[1:]) for row in rows]

    by_user, by_day = whole_days("owner"), whole_days("day")
    for owner, verdict, count in db.rows(
        f"SELECT owner, verdict, COUNT(*) FROM decisions WHERE {whose} AND at >= ? AND at < ? "
        "AND result = 'passed' GROUP BY verdict, owner",
        [*(names or ()), since, float((first_day + 1) * DAY)],
    ):
        counts = tuple(count * (place in PLACES[verdict]) for place in range(len(Counts._fields)))
        by_user.append((owner, counts))
        by_day.append((first_day, counts))
    return by_user, by_day


def _corrections(
    db: Database, settings: Settings, users: set[str], whole_site: bool, since: float
) -> Iterator[tuple[str, int, str]]:
    """Starts from the labels given since, which are few, and not from all the mail."""
    readers = defaultdict(list)
    for user, learner in learners(db, users).items():
        readers[learner].append(user)
    if not readers:
        return
    names = [] if whole_site else list(readers)
    tests = ["h.at >= ?", "l.owner = h.owner", "l.identity = h.identity"]
    tests += [among("h.owner", names)] if names else []
    # In shadow mode spam is not put in Junk, so keeping it is the only way to contradict mailnb.
    tests += [] if settings.shadow else [f"h.source NOT IN {_KEEPING}"]
    sql = "SELECT l.owner, l.identity, l.label FROM history h CROSS JOIN ledger l WHERE "
    labels = {
        (user, identity): label
        for learner, identity, label in db.rows(sql + " AND ".join(tests), [since, *names])
        for user in readers.get(learner, ())
    }
    for user, identity, at, verdict, result in record.look_up(
        db, "decisions", "at, verdict, result", labels
    ):
        kind = correction(verdict, labels[user, identity])
        if kind and at >= since and result == "passed":
            yield user, day_of(at), kind


def _sums(rows: Iterable[tuple[Name, Row]]) -> dict[Name, Counts]:
    groups = defaultdict(list)
    for name, counts in rows:
        groups[name].append(counts)
    return {name: Counts(*map(sum, zip(*groups[name], strict=True))) for name in sorted(groups)}
