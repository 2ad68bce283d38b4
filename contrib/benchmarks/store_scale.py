"""Scoring for many users with mature models in turn, against scoring for one.

    .venv/bin/python -m contrib.benchmarks.store_scale trec06p

Four users learn 2,000 messages each from the start of a TREC-format corpus, and their models are
copied to make 1,000 users in SQLite and 300 in PostgreSQL. One process scores the corpus's last
messages for one user, and another the same messages for each user in turn. They alternate in short
rounds, so that a busy machine slows them alike.

Needs Linux, Debian's postgresql and some 5 GB in the temporary folder. The server is private, on
loopback, with default settings.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median
from typing import Any

from mailnb import MailnbError, SpamFilter
from mailnb.evaluation.corpus import Sample, find_index, read_index
from mailnb.learning.batches import in_batches
from mailnb.learning.lesson import Lesson
from mailnb.store.factory import connect
from mailnb.store.tables import rows
from mailnb.store.tables.schema import MODELS, SEGMENTS, SITE

TRAINED = 4
SCORED = 2000
ROUND = 250
# The rate for many users, as a share of that for one.
TARGETS = {"SQLite": 0.75, "PostgreSQL": 0.6}
WORKER_MB = 200


def user(number: int) -> str:
    return f"user{number}@example.org"


def train(path: Path, samples: list[Sample], labels: int) -> dict[str, float]:
    """Gives the megabytes that one user takes."""
    with SpamFilter(path) as spam_filter:
        for number in range(TRAINED):
            own = samples[number : TRAINED * labels : TRAINED]
            for batch in in_batches(Lesson.of(each.read(), each.label) for each in own):
                spam_filter.learn_many(user(number), batch)
            spam_filter.settle(user(number))
        spam_filter.update_site_model(force=True)
        sql = "SELECT SUM(LENGTH(data)) FROM segments WHERE owner <> ?"
        sizes = {
            "in the store": spam_filter.db.size(),
            "model": spam_filter.db.rows(sql, [SITE])[0][0],
        }
    return {name: round(size / TRAINED / 1e6, 1) for name, size in sizes.items()}


def fill(location: str, trained: Path, users: int) -> None:
    """With what scoring reads, which leaves out the ledgers."""
    originals = {SITE: SITE} | {user(number): user(number % TRAINED) for number in range(users)}
    with closing(connect(trained)) as source, closing(connect(location)) as db:
        for (name, original), table in itertools.product(originals.items(), (MODELS, SEGMENTS)):
            rows.insert(db, table, [(name, *row[1:]) for row in rows.read(source, table, original)])


def score(location: str, users: int, files: list[str], orders: Connection) -> None:
    """Sends back each round's seconds, its seconds of CPU, and the memory that is not shared."""
    messages = [Path(file).read_bytes() for file in files]
    mail_bytes = sum(map(len, messages))
    turns = itertools.cycle(range(users))
    with SpamFilter(location) as spam_filter:
        while (number := orders.recv()) is not None:
            start = number * ROUND % SCORED
            began, cpu = time.perf_counter(), time.process_time()
            for raw in messages[start : start + ROUND]:
                spam_filter.score(user(next(turns) if users > 1 else number % TRAINED), raw)
            spent = time.perf_counter() - began, time.process_time() - cpu
            own = re.findall(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[0]
            orders.send((*spent, 1024 * int(own) - mail_bytes))


def started(stack: ExitStack, *arguments: object) -> Connection:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=score, args=(*arguments, theirs))
    process.start()
    theirs.close()
    stack.callback(process.join)
    stack.callback(ours.send, None)
    return ours


def compare(location: str, users: int, files: list[str], rounds: int) -> dict[str, Any]:
    warm_up = max(SCORED, 2 * users) // ROUND
    with ExitStack() as stack:
        scorers = [started(stack, location, count, files) for count in (1, users)]
        results = [
            [scorer.send(number) or scorer.recv() for scorer in scorers]
            for number in range(warm_up + rounds)
        ]
    timed = results[warm_up:]
    return {
        "users": users,
        "one user/s": round(ROUND / median(one[0] for one, _ in timed)),
        "in turn/s": round(ROUND / median(many[0] for _, many in timed)),
        "ratio": round(median(one[0] / many[0] for one, many in timed), 2),
        "ratio of CPU": round(median(one[1] / many[1] for one, many in timed), 2),
        "worker MB": round(max(many[2] for _, many in results) / 1e6),
    }


def stores(folder: Path) -> Iterator[tuple[str, str]]:
    from testbed.servers.postgresql import PostgreSQL  # here, so that no worker carries pytest

    yield "SQLite", str(folder / "site.db")
    with PostgreSQL() as server:
        yield "PostgreSQL", server.new_database()


def measure(index: str, sizes: list[int], labels: int, rounds: int) -> dict[str, Any]:
    if len(samples := read_index(index)) < TRAINED * labels + SCORED:
        raise MailnbError(f"The corpus needs {TRAINED * labels + SCORED} messages. Lower --labels.")
    files = [str(find_index(index).parent / each.name) for each in samples[-SCORED:]]
    with tempfile.TemporaryDirectory() as folder, closing(stores(Path(folder))) as each_store:
        os.environ["XDG_CACHE_HOME"] = folder
        megabytes, figures = train(Path(folder, "trained.db"), samples, labels), []
        for users, (store, location) in zip(sizes, each_store, strict=True):
            print(f"Filling {store} with {users} users", file=sys.stderr)
            fill(location, Path(folder, "trained.db"), users)
            os.sync()  # or the kernel would be writing out gigabytes during the rounds
            figures.append({"store": store, **compare(location, users, files, rounds)})
    missed = [
        each["store"]
        for each in figures
        if each["ratio"] < TARGETS[each["store"]] or each["worker MB"] > WORKER_MB
    ]
    return {"MB a user": megabytes, "figures": figures, "missed": missed}


def main() -> None:
    from mailnb.cli.common.output import print_table

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("index", help="a TREC-format corpus or its index file")
    parser.add_argument("--users", type=int, nargs=2, default=[1000, 300], help="in each store")
    parser.add_argument("--labels", type=int, default=2000, help="of each user")
    parser.add_argument("--rounds", type=int, default=24, help=f"of {ROUND} messages each")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    try:
        report = measure(options.index, options.users, options.labels, options.rounds)
    except MailnbError as error:
        sys.exit(str(error))
    if options.json:
        print(json.dumps(report, indent=2))
    else:
        print_table(list(report["figures"][0]), [list(e.values()) for e in report["figures"]])
        print("MB a user:", ", ".join(f"{mb} {what}" for what, mb in report["MB a user"].items()))
        for store in report["missed"]:
            print(f"MISSED {store}: a ratio of {TARGETS[store]}, in {WORKER_MB} MB")
    sys.exit(bool(report["missed"]))


if __name__ == "__main__":
    main()
