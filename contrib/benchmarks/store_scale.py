"""Scoring with 500 and with 5,000 users, in SQLite and in PostgreSQL, while feedback is learned.

    .venv/bin/python -m contrib.benchmarks.store_scale trec06p

50 users learn 20 messages each from the start of a TREC-format corpus, and are cloned. One process
then scores later messages for users drawn at random, while a second learns for others at a steady
rate. The four databases take turns in short rounds, so that a busy machine slows them alike.

Needs Linux and Debian's postgresql. The server is private, on loopback, with default settings.
"""

import argparse
import json
import multiprocessing
import os
import random
import re
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median, quantiles
from typing import Any

from mailnb import MailnbError, SpamFilter
from mailnb.evaluation.corpus import Sample, find_index, read_index
from mailnb.learning.lesson import Lesson
from mailnb.store.database import Database
from mailnb.store.factory import connect
from mailnb.store.tables import rows
from mailnb.verdict import Label

TRAINED = 50
LABELS_EACH = 20
SCORED = 2000
ROUND = 250
# Rounds that fill the worker's cache, and are not counted.
WARM_UP = 8

Files = list[tuple[Label, str]]


def user(number: int) -> str:
    return f"user{number}@example.org"


def train_originals(samples: list[Sample]) -> Database:
    spam_filter = SpamFilter(":memory:")
    half = LABELS_EACH // 2
    by_label = [[each for each in samples if each.label == label] for label in ("spam", "ham")]
    for number in range(TRAINED):
        own = [each for kind in by_label for each in kind[number : TRAINED * half : TRAINED]]
        spam_filter.learn_many(user(number), [Lesson.of(each.read(), each.label) for each in own])
        spam_filter.settle(user(number))
    return spam_filter.db


def fill(location: str, originals: Database, users: int) -> float:
    """Returns the seconds that building the site model took."""
    with SpamFilter(location) as spam_filter:
        for number in range(users):
            with spam_filter.db.transaction(user(number)):
                for table in rows.EXPORTED:
                    own = rows.read(originals, table, user(number % TRAINED))
                    rows.insert(spam_filter.db, table, [(user(number), *row[1:]) for row in own])
        began = time.perf_counter()
        spam_filter.update_site_model(force=True)
        return time.perf_counter() - began


def score(location: str, users: int, files: Files, orders: Connection) -> None:
    """For each round, sends back the seconds that each message took and the peak memory."""
    chance = random.Random(1)
    with SpamFilter(location) as spam_filter:
        while (start := orders.recv()) is not None:
            seconds = []
            for _, file in files[start : start + ROUND]:
                raw, recipient = Path(file).read_bytes(), user(chance.randrange(users))
                began = time.perf_counter()
                spam_filter.score(recipient, raw)
                seconds.append(time.perf_counter() - began)
            peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
            orders.send((seconds, int(peak[1]) * 1024 if peak else 0))


def learn(location: str, users: int, files: Files, rate: float, orders: Connection) -> None:
    """Learns from one order until the next, as sync does, and sends back how many labels."""
    chance = random.Random(2)
    with SpamFilter(location) as spam_filter:
        while orders.recv() is not None:
            began, count = time.monotonic(), 0
            while not orders.poll(max(0, began + count / rate - time.monotonic())):
                label, file = chance.choice(files)
                spam_filter.learn(user(chance.randrange(users)), Path(file).read_bytes(), label)
                spam_filter.update_site_model()
                count += 1
            orders.recv()
            orders.send(count / (time.monotonic() - began))


@dataclass
class Trial:
    store: str
    users: int
    disk: int
    site_seconds: float
    scorer: Connection
    learner: Connection
    rounds: list[list[float]] = field(default_factory=list)
    learned: list[float] = field(default_factory=list)
    memory: int = 0

    def run_round(self, number: int) -> None:
        self.learner.send("start")
        self.scorer.send(number * ROUND % SCORED)
        seconds, self.memory = self.scorer.recv()
        self.learner.send("stop")
        self.learned.append(self.learner.recv())
        self.rounds.append(seconds)

    def figures(self) -> dict[str, Any]:
        seconds = [each for times in self.rounds[WARM_UP:] for each in times]
        return {
            "store": self.store,
            "users": self.users,
            "scored/s": round(len(seconds) / sum(seconds)),
            "median ms": round(1000 * median(seconds), 2),
            "p99 ms": round(1000 * quantiles(seconds, n=100)[-1], 2),
            "learned/s": round(median(self.learned[WARM_UP:])),
            "worker MB": round(self.memory / 1e6),
            "disk MB": round(self.disk / 1e6),
            "site model s": round(self.site_seconds, 1),
        }


def started(stack: ExitStack, work: Any, *arguments: object) -> Connection:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=work, args=(*arguments, theirs))
    process.start()
    theirs.close()
    stack.callback(process.join)
    stack.callback(ours.send, None)
    return ours


def measure(index: str, sizes: list[int], rounds: int, rate: float) -> list[dict[str, Any]]:
    from testbed.servers.postgresql import PostgreSQL  # here, so that no worker carries pytest

    if len(samples := read_index(index)) < 2 * SCORED:
        raise MailnbError(f"The corpus needs at least {2 * SCORED} messages.")
    originals = train_originals(samples[:-SCORED])
    files = [(each.label, str(find_index(index).parent / each.name)) for each in samples]
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        server = stack.enter_context(PostgreSQL(fsync="on"))
        trials = []
        for store in ("SQLite", "PostgreSQL"):
            for users in sizes:
                print(f"Filling {store} with {users} users", file=sys.stderr)
                location = f"{folder}/{users}.db" if store == "SQLite" else server.new_database()
                site_seconds = fill(location, originals, users)
                with closing(connect(location)) as db:
                    if store == "PostgreSQL":  # or it would do so in the middle of a round
                        db.rows("VACUUM ANALYZE")
                        db.rows("CHECKPOINT")
                    disk = db.size()
                scorer = started(stack, score, location, users, files[-SCORED:])
                learner = started(stack, learn, location, users, files[:-SCORED], rate)
                trials.append(Trial(store, users, disk, site_seconds, scorer, learner))
        os.sync()  # or the kernel would be writing out gigabytes during the first rounds
        for number in range(WARM_UP + rounds):
            for trial in trials:
                trial.run_round(number)
        return [trial.figures() for trial in trials]


def targets(figures: list[dict[str, Any]]) -> list[tuple[str, float, bool]]:
    """Each target's name, the figure, and whether it is met."""
    few, many, shared_few, shared_many = figures
    found = []
    for small, large in ((few, many), (shared_few, shared_many)):
        for name in ("median ms", "p99 ms"):
            ratio = large[name] / small[name]
            found.append((f"{small['store']} {name}, many users / few (1.3)", ratio, ratio <= 1.3))
    for alone, shared in ((few, shared_few), (many, shared_many)):
        ratio = shared["scored/s"] / alone["scored/s"]
        found.append(
            (f"PostgreSQL / SQLite rate, {alone['users']} users (0.5)", ratio, ratio >= 0.5)
        )
    memory = max(each["worker MB"] for each in figures)
    return [*found, ("largest worker, MB (200)", memory, memory < 200)]


def main() -> None:
    from mailnb.cli.common.output import print_table

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("index", help="a TREC-format corpus or its index file")
    parser.add_argument("--users", type=int, nargs=2, default=[500, 5000])
    parser.add_argument("--rounds", type=int, default=48, help=f"of {ROUND} messages each")
    parser.add_argument("--rate", type=float, default=20, help="labels learned per second")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    try:
        figures = measure(options.index, options.users, options.rounds, options.rate)
    except MailnbError as error:
        sys.exit(str(error))
    results = targets(figures)
    if options.json:
        print(json.dumps({"figures": figures, "targets": results}, indent=2))
    else:
        print_table(list(figures[0]), [list(each.values()) for each in figures])
        for name, figure, met in results:
            print(f"{name}: {figure:.2f}{'' if met else '  MISSED'}")
    sys.exit(not all(met for *_, met in results))


if __name__ == "__main__":
    main()
