"""The record with a million verdicts: how fast it answers, and what it costs the proxy.

    .venv/bin/python -m contrib.benchmarks.record [--proxy CORPUS] [--db postgresql://...]

1,000 users share a month of mail, the first of them up to the limit for one user. Half of it has
been learned as kept, a fifth has been moved, and 2% has been corrected. Each command and page
runs in this process, already imported. The best of three is taken by the clock, so that a database
server's work counts.

With --proxy, 20 of those users then get mail, as proxy/record_cost.py describes. The figure is the
rounds' mean, with its standard error.
"""

import argparse
import hashlib
import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

from contrib.benchmarks.compare import positive
from contrib.benchmarks.pages import page_seconds
from contrib.benchmarks.proxy.record_cost import Round, proxy_rounds
from mailnb.rulings.sketch import SKETCH_BYTES
from mailnb.store.factory import connect
from mailnb.store.tables import rows
from mailnb.store.tables.delivered import record
from mailnb.store.tables.history import Event
from mailnb.store.tables.schema import HISTORY, MOVES, PLACES
from testbed.load import conclude
from testbed.samples.record import decision
from testbed.shell import Shell

USERS = [f"user{number}@example.org" for number in range(1000)]
BUSIEST = USERS[0]
LIMIT_SECONDS = 0.3
READERS = USERS[1:21]
WORDS = "your order invoice meeting offer update account weekly news sale report reminder".split()  # noqa: SIM905
COMMANDS = [
    ("log",),
    ("log", "--user", BUSIEST),
    ("log", "--user", BUSIEST, "--subject", "no such text"),
    ("log", "--sender", "shop7.example"),
    ("log", "--sender", "nobody@nowhere.example"),
    ("log", "--subject", "no such text"),
    ("log", "--verdict", "unscored"),
    ("report", "--user", BUSIEST),
    ("report",),
    ("report", "--since", "7d"),
]


def fill(location: str, count: int = 1_000_000) -> None:
    """Labels get only the rows that the record is joined with: no features, and no model."""
    mail = _month(count)
    with closing(connect(location)) as db:
        while batch := list(islice(mail, 50_000)):
            events = [_event(number, one, *label) for number, one, label in batch if label]
            with db.transaction():
                record.write(db, [one for _, one, _ in batch])
                db.run_many(
                    "INSERT INTO ledger (owner, identity, position, label, strong) "
                    "VALUES (?, ?, ?, ?, ?)",
                    [(e.owner, e.identity, e.position, e.label, e.strong) for e in events],
                )
                rows.insert(db, HISTORY, events)
                rows.insert(db, PLACES, [_place(one) for _, one, _ in batch])
                rows.insert(db, MOVES, [_move(one) for number, one, _ in batch if number % 5 == 0])
                record.follow_labels(db, [(e.owner, e.identity) for e in events if e.strong])
        if "://" in location:
            db.scrub()  # as autovacuum would have
            db.rows("ANALYZE")


def _place(one: record.Decision) -> tuple[str | float | None, ...]:
    place, folder = ("junk", "Junk") if one.flagged else ("inbox", "INBOX")
    return one.user, one.fingerprint, place, folder, 1 - one.flagged, one.at, place


def _move(one: record.Decision) -> tuple[str | float | None, ...]:
    return one.user, one.fingerprint, one.at + 60, "user", "Archive", *_place(one)[2:4], 1


def _event(position: int, one: record.Decision, label: str, source: str) -> Event:
    change = (label, int(source != "kept"), None, 0, source, "INBOX")
    heading = (one.author, one.subject, one.message_id)
    return Event(one.user, position, one.identity, one.at + 60, *change, *heading)


def _month(count: int) -> Iterator[tuple[int, record.Decision, tuple[str, str] | None]]:
    chance = random.Random(0)
    campaign = chance.randbytes(SKETCH_BYTES)
    for number in range(count):
        user = BUSIEST if chance.random() < 0.017 else chance.choice(USERS)
        verdict = chance.choices(("ham", "spam", "unsure"), (66, 30, 4))[0]
        domain = f"shop{chance.randrange(5000)}.example"
        one = decision(
            number,
            user,
            verdict,
            days_ago=29.9 * (1 - number / count),
            author=f"The Shop <news@{domain}>",
            envelope_sender=f"bounce-{number}@mail.{domain}",
            subject=" ".join(chance.choices(WORDS, k=6)),
            message_id=f"<{hashlib.md5(b'%d' % number).hexdigest()}@{domain}>",
            queue_id=f"{number:010X}",
            reply=f"250 2.0.0 <{user}> {number:022} Saved",
            reason="It is like the mail that you keep, above all in its wording and its sender.",
            fingerprint=chance.getrandbits(40),
            # One in a thousand is a copy of one campaign.
            sketch=campaign if number % 1000 == 0 else chance.randbytes(SKETCH_BYTES),
        )
        label = ("ham", "kept") if verdict == "ham" and chance.random() < 0.75 else None
        if chance.random() < 0.02:
            label = ("ham", "rescued from Junk") if verdict == "spam" else ("spam", "moved to Junk")
        yield number, one, label


def command_seconds(location: str) -> dict[str, float]:
    def once(command: tuple[str, ...]) -> float:
        began = time.perf_counter()
        Shell(location, "/dev/null").run(*command)
        return time.perf_counter() - began

    return {" ".join(command): min(once(command) for _ in range(3)) for command in COMMANDS}


def proxy_check(rounds: list[Round]) -> dict[str, bool]:
    recording, plain, writer = map(statistics.fmean, zip(*rounds, strict=True))
    print(f"Messages per CPU-second: {1 / recording:,.0f}, and {1 / plain:,.0f} with no record")
    print(f"Its writer takes {1e6 * writer:.0f} µs a message, {writer / recording:.1%} of it all")
    costs = [1 - each.plain / each.recording for each in rounds]
    print("Its cost in each round:", ", ".join(f"{cost:.1%}" for cost in costs))
    cost = statistics.fmean(costs)
    error = f" ± {statistics.stdev(costs) / len(costs) ** 0.5:.1%}" if costs[1:] else ""
    return {f"the record costs the proxy {cost:.1%}{error} (under 5%)": cost < 0.05}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--db", help="an empty database, or one that this has filled")
    parser.add_argument("--verdicts", type=positive, default=1_000_000)
    parser.add_argument("--proxy", metavar="CORPUS", help="a folder in the TREC layout")
    parser.add_argument("--rounds", type=positive, default=5, help="of 2,000 messages each")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        location = options.db or str(Path(folder, "mailnb.db"))
        with closing(connect(location)) as db:
            if not db.rows("SELECT 1 FROM decisions LIMIT 1"):
                fill(location, options.verdicts)
            [(count,)] = db.rows("SELECT COUNT(*) FROM decisions")
            print(f"{count:,} verdicts and their labels take {db.size() / 1e6:,.0f} MB")
        timed = command_seconds(location) | page_seconds(location, USERS, Path(folder, "mail"))
        checks = {
            f"{seconds:.2f} s (at most {LIMIT_SECONDS}): {command}": seconds <= LIMIT_SECONDS
            for command, seconds in timed.items()
        }
        if options.proxy:
            rounds = proxy_rounds(location, READERS, options.proxy, Path(folder), options.rounds)
            checks |= proxy_check(rounds)
    conclude(checks)


if __name__ == "__main__":
    main()
