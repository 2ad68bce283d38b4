"""What the proxy costs beside scoring alone, under smtp-source with 20 connections.

    .venv/bin/python -m contrib.benchmarks.proxy.speed trec06p

A user learns the corpus's first 4,000 messages. An smtp-source sends one file again and again, so
20 of them run at once, each with one connection and its own message from the last 2,000. This
process scores the same mixture. The proxy's CPU time is that of all its processes, logging
included. Needs Linux and Debian's postfix.
"""

import os
import random
import time
from collections import Counter
from statistics import median
from types import SimpleNamespace

from contrib.benchmarks.compare import LEARNED, SCORED, load
from contrib.benchmarks.proxy.options import read_options
from mailnb import SpamFilter
from mailnb.learning.lesson import Lesson
from testbed.fakes.peers import Talk, as_sent, children, on_the_wire
from testbed.load import Sink, conclude, under_load
from testbed.mail import ALICE
from testbed.servers.mailnb import Mailnb

CONNECTIONS = 20
LOADS = {"connections kept": ("-d",), "a connection for each message": ()}


def cpu_to_score(spam_filter: SpamFilter, messages: list[bytes]) -> float:
    began = time.process_time()
    for raw in messages:
        spam_filter.score(ALICE, raw)
    return time.process_time() - began


def milliseconds(port: int, raw: bytes) -> float:
    """From connecting to the answer to the message, after a pause in which everything sleeps."""
    wire = on_the_wire(raw)
    time.sleep(0.02)
    began = time.perf_counter()
    with Talk(SimpleNamespace(ports={"smtp": port}), "smtp") as talk:
        talk.start_data(ALICE)
        if talk.finish(wire) != [250]:
            raise SystemExit("A message was not taken.")
        return (time.perf_counter() - began) * 1000


def main() -> None:
    options = read_options(__doc__, CONNECTIONS, rounds=10)
    lessons = load(options.corpus)[:LEARNED]
    latest = [as_sent(p.read_bytes()) for _, p in load(options.send)[-SCORED:]]
    sample = random.Random(0).choices(latest, k=options.rounds * CONNECTIONS)
    total = len(sample) * options.repeat

    with Sink() as sink, Mailnb("smtp", next_hop=sink.url) as server, SpamFilter(server.db) as spam:
        spam.learn_many(ALICE, (Lesson.of(path.read_bytes(), label) for label, path in lessons))
        spam.settle(ALICE)
        alone, used = 0.0, {name: Counter() for name in LOADS}
        for start in range(0, len(sample), CONNECTIONS):
            messages = sample[start : start + CONNECTIONS]
            alone += cpu_to_score(spam, messages * options.repeat)
            for name, flags in LOADS.items():
                used[name] += under_load(server, messages, options.repeat, flags)
        added = median(
            milliseconds(server.ports["smtp"], raw) - milliseconds(sink.port, raw)
            for raw in latest[::10]
        )
        front, workers, log = server.process.pid, children(server, "worker"), server.log()

    checks = {"every message was scored": log.count(f"model={ALICE}") == log.count("result=")}
    print(f"Scoring alone: {total / alone:,.0f} messages per CPU-second")
    for name, seconds in used.items():
        clock = seconds.pop("clock")
        shares = [seconds[pid] / clock for pid in workers]
        kept = alone / seconds.total()
        print(
            f"Proxy, {name}: {total / seconds.total():,.0f} per CPU-second ({kept:.0%}), "
            f"{total / clock:,.0f} a second. Cores used: {seconds[front] / clock:.2f} by the front "
            f"end, {' + '.join(f'{share:.2f}' for share in shares)} by the workers"
        )
        if LOADS[name]:
            checks[f"over 20 connections it keeps {kept:.0%} (at least 60%)"] = kept >= 0.6
            cores = len(os.sched_getaffinity(0))
            shared = len(workers) == cores and min(shares) > max(shares) / 2
            checks["every core has a worker, and the load is shared"] = shared
    checks[f"idle: adds {added:.1f} ms at the median (under 5)"] = added < 5
    conclude(checks)


if __name__ == "__main__":
    main()
