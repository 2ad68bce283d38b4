"""The record of verdicts: a row for each user and message, and each user's counts by day.

Copies of one message share a row, which the latest fills, so a retry is never counted twice.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple

from mailnb.addresses import plain_address
from mailnb.mail.author import address_in
from mailnb.store.database import Database, Row
from mailnb.users import bare_login

Key = tuple[str, bytes]
Result = Literal["passed", "deferred", "refused"]
VERDICTS = ("spam", "ham", "unsure", "unscored", "skipped")

DAY = 86_400
MAX_FOR_A_USER = 20_000
MAX_IN_ALL = 2_000_000
# Finding a user's oldest rows means reading them all, so it is done only this often.
TRIM_EVERY = 2_000
# So many are dropped in one transaction, which holds up learning meanwhile.
EXPIRED_AT_ONCE = 5_000
MAX_TEXT_CHARS = 200

# Writers wait only for each other, and not for a user's learning. No address resolves to this.
_LOCK = "\0record"
_KEYS_AT_ONCE = 250


class Decision(NamedTuple):
    """What mailnb did with one message for one recipient. It holds nothing of the body."""

    user: str
    identity: bytes
    at: float
    recipient: str
    # MAIL FROM: "" for a bounce, and None where the front end is not told.
    envelope_sender: str | None
    # From, Subject and Message-ID, as a reader sees them. A sender wrote these: escape them.
    author: str
    subject: str
    message_id: str
    # One of VERDICTS.
    verdict: str
    score: float | None
    # Whose labels scored it, and the rule that decided in their place.
    model: str | None
    rule: str | None
    # 1 if the verdict acted: the message was marked for Junk, moved there or refused.
    flagged: int
    via: str
    result: Result = "passed"
    queue_id: str = ""
    reply: str = ""


_COLUMNS = ("owner", *Decision._fields[1:])
_SEARCHED = ("senders", "words")
_PUT = (
    f"INSERT INTO decisions ({', '.join(_COLUMNS + _SEARCHED)}) "
    f"VALUES ({', '.join('?' * len(_COLUMNS + _SEARCHED))}) "
    "ON CONFLICT (owner, identity) DO UPDATE SET "
) + ", ".join(f"{column} = excluded.{column}" for column in _COLUMNS[2:] + _SEARCHED)

# What each count of `decision_days` takes in, of the mail that was passed on.
COUNTED = {
    "received": VERDICTS,
    "flagged": ("spam",),
    "unsure": ("unsure",),
    "unscored": ("unscored",),
}
_COUNTS = (*COUNTED, "written")
_ADD = (
    f"INSERT INTO decision_days (owner, day, {', '.join(_COUNTS)}) "
    f"VALUES (?, ?{', ?' * len(_COUNTS)}) ON CONFLICT (owner, day) DO UPDATE SET "
) + ", ".join(f"{name} = decision_days.{name} + excluded.{name}" for name in _COUNTS)
PLACES = {
    verdict: [place for place, taken in enumerate(COUNTED.values()) if verdict in taken]
    for verdict in VERDICTS
}


def day_of(at: float) -> int:
    """Days are UTC's, so that all hosts count alike."""
    return int(at // DAY)


def write(db: Database, decisions: Iterable[Decision]) -> None:
    latest: dict[Key, Decision] = {}
    for new in decisions:
        if (old := latest.get(new[:2])) is None or _replaces(new, old.result):
            latest[new[:2]] = new
    counts: dict[tuple[str, int], list[int]] = defaultdict(lambda: [0] * len(_COUNTS))

    def count(user: str, at: float, verdict: str, result: str, step: int) -> None:
        day = counts[user, day_of(at)]
        day[-1] += step > 0
        for place in PLACES[verdict] if result == "passed" else ():
            day[place] += step

    with db.transaction(_LOCK):
        for user, identity, *before in look_up(db, "decisions", "at, verdict, result", latest):
            if _replaces(latest[user, identity], before[-1]):
                count(user, before[0], before[1], before[2], -1)
            else:
                del latest[user, identity]
        for new in latest.values():
            count(new.user, new.at, new.verdict, new.result, 1)
        db.run_many(_PUT, [(*new, _senders(new), folded(new.subject)) for new in latest.values()])
        db.run_many(_ADD, [(*key, *added) for key, added in counts.items()])
        days = look_up(db, "decision_days", "written", counts, second="day")
        for user in {u for u, day, written in days if _trim_due(written, counts[u, day][-1])}:
            _trim(db, user)


def expire(db: Database, before: float) -> bool:
    """Drop the oldest of what is older than `before`. True if more may be left."""
    # Counts of a day that the record only partly covers are never read.
    last_day = day_of(before)
    oldest = db.rows("SELECT MIN(at) FROM decisions")[0][0]
    if oldest is None or oldest >= before:
        return False
    with db.transaction(_LOCK):
        sql = f"SELECT at FROM decisions ORDER BY at LIMIT 1 OFFSET {EXPIRED_AT_ONCE}"
        step = min([before, *(math.nextafter(at, math.inf) for (at,) in db.rows(sql))])
        db.rows("DELETE FROM decisions WHERE at < ?", (step,))
        if step == before:
            db.rows(
                "DELETE FROM decision_days WHERE day < ? OR (day = ? AND NOT EXISTS "
                "(SELECT 1 FROM decisions d WHERE d.owner = decision_days.owner))",
                (last_day, last_day),
            )
    return step < before


def overflow(db: Database) -> float:
    """The time before which rows are over the limit for all users together, or 0."""
    if (db.rows("SELECT SUM(written) FROM decision_days")[0][0] or 0) <= MAX_IN_ALL:
        return 0.0
    sql = f"SELECT at FROM decisions ORDER BY at DESC LIMIT 1 OFFSET {MAX_IN_ALL}"
    return next((math.nextafter(at, math.inf) for (at,) in db.rows(sql)), 0.0)


def read(db: Database, keys: Collection[Key]) -> list[Decision]:
    """In no order."""
    return list(map(Decision._make, look_up(db, "decisions", ", ".join(_COLUMNS[2:]), keys)))


def recorded_as(db: Database, user: str) -> list[str]:
    """The user and, for a bare login, the addresses whose mail goes to that mailbox."""
    if user != bare_login(user):
        return [user]
    # "A" comes right after "@".
    sql = "SELECT DISTINCT owner FROM decision_days WHERE owner > ? AND owner < ?"
    addresses = [owner for (owner,) in db.rows(sql, (f"{user}@", f"{user}A"))]
    return [user, *(a for a, learner in learners(db, addresses).items() if learner == user)]


def learners(db: Database, users: Iterable[str]) -> dict[str, str]:
    """Under which name each user's labels are: their own, or else their bare login."""
    known = {o for (o,) in db.rows("SELECT owner FROM models UNION SELECT owner FROM sync_status")}
    return {
        user: bare_login(user) if user not in known and bare_login(user) in known else user
        for user in users
    }


def copy(db: Database, source: str, target: str) -> None:
    """Add one user's rows to another's."""
    rows = db.rows(f"SELECT {', '.join(_COLUMNS[1:])} FROM decisions WHERE owner = ?", (source,))
    write(db, [Decision(target, *row) for row in rows])


def look_up(
    db: Database,
    table: str,
    columns: str,
    keys: Collection[tuple[str, bytes | int]],
    second: str = "identity",
) -> list[Row]:
    """Each key that the table has, followed by these columns. `second` is the key's after owner."""
    found: list[Row] = []
    listed: Sequence[tuple[str, bytes | int]] = sorted(keys)
    for start in range(0, len(listed), _KEYS_AT_ONCE):
        some = listed[start : start + _KEYS_AT_ONCE]
        found += db.rows(
            f"SELECT t.owner, t.{second}, {columns} "
            f"FROM (VALUES {', '.join(['(?, ?)'] * len(some))}) AS k CROSS JOIN {table} t "
            f"WHERE t.owner = k.column1 AND t.{second} = k.column2",
            [value for key in some for value in key],
        )
    return found


def folded(text: str) -> str:
    """Neither database ignores case in every script, so both sides of a search are folded."""
    return " ".join(text.casefold().split())[:MAX_TEXT_CHARS]


def _senders(decision: Decision) -> str:
    """From's address and the envelope's, with a space on each side."""
    both = (address_in(decision.author), plain_address(decision.envelope_sender or ""))
    return f" {' '.join(dict.fromkeys(one.replace(' ', '') for one in both if one))} "


def _replaces(new: Decision, old_result: str) -> bool:
    """A copy that was delivered stays delivered, whatever becomes of a second."""
    return new.result == "passed" or old_result != "passed"


def _trim_due(written: int, added: int) -> bool:
    """At a user's first row of the day, and after every TRIM_EVERY more."""
    return (written - 1) // TRIM_EVERY != (written - added - 1) // TRIM_EVERY


def _trim(db: Database, user: str) -> None:
    if db.rows("SELECT SUM(written) FROM decision_days WHERE owner = ?", (user,))[0][0] > (
        room := max(MAX_FOR_A_USER - TRIM_EVERY, 0)
    ):
        # `at + 0` keeps the database from reading everyone's rows in order of time.
        db.rows(
            "DELETE FROM decisions WHERE owner = ? AND at + 0 <= (SELECT at FROM decisions "
            f"WHERE owner = ? ORDER BY at + 0 DESC LIMIT 1 OFFSET {room})",
            (user, user),
        )
