"""What the record costs the proxy, for record.py, on the database that it has filled.

Two servers run side by side, one with `record_days = 0`, and get each message in turn, so that
whatever slows the machine slows both. Each round has a new pair, since no two processes are quite
equally fast. The CPU time is that of all a server's processes, until all is recorded.
"""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from contrib.benchmarks.compare import LEARNED, SCORED, load
from mailnb import SpamFilter
from mailnb.learning.lesson import Lesson
from mailnb.store.database import Database
from mailnb.store.tables import rows
from mailnb.store.tables.schema import MODELS, SEGMENTS
from testbed.fakes.peers import Talk, as_sent, children
from testbed.load import Sink, cpu_of_each
from testbed.servers.mailnb import Mailnb
from testbed.servers.process import wait_for

CONNECTIONS = 20
WARM_UP = 300
# Only one of the two databases has sketches of waves, which cost time too.
BOTH = "site_model = false\n"


class Round(NamedTuple):
    """CPU-seconds for a message."""

    recording: float
    plain: float
    # The part of `recording` that is the process which writes the record.
    writer: float


def proxy_rounds(
    location: str, users: list[str], corpus: str, folder: Path, rounds: int
) -> list[Round]:
    """`users` are given a model of the corpus's first 4,000 messages, and get its last 2,000."""
    mail = load(corpus)
    # In a shared file, the record's writes would cost the other server its cache too.
    other = location if "://" in location else str(folder / "plain.db")
    with SpamFilter(":memory:") as teacher:
        lessons = (Lesson.of(path.read_bytes(), label) for label, path in mail[:LEARNED])
        teacher.learn_many(users[0], lessons)
        for each in {location, other}:
            _share_model(teacher.db, users, each)
    latest = [as_sent(path.read_bytes()) for _, path in mail[-SCORED:]]
    with Sink() as sink, SpamFilter(location) as spam_filter:
        serve = partial(Mailnb, "smtp", next_hop=sink.url)
        found = []
        for _ in range(rounds):
            with (
                serve(db=location, settings=BOTH) as recording,
                serve(db=other, settings=f"{BOTH}record_days = 0") as plain,
            ):
                pair = [recording, plain]
                _deliver(pair, spam_filter.db, users, latest[:WARM_UP])
                before = [cpu_of_each(server) for server in pair]
                _deliver(pair, spam_filter.db, users, latest)
                each = [cpu_of_each(s) - cpu for s, cpu in zip(pair, before, strict=True)]
                [writer] = children(recording, "record_process")
                used = (each[0].total(), each[1].total(), each[0][writer])
                if any(s.log().count(" model=user") != WARM_UP + len(latest) for s in pair):
                    raise SystemExit("Some mail was not scored.")
            found.append(Round(*(seconds / len(latest) for seconds in used)))
    return found


def _share_model(source: Database, users: list[str], location: str) -> None:
    with SpamFilter(location) as spam_filter, spam_filter.db.transaction():
        rows.delete(spam_filter.db, users, (MODELS, SEGMENTS))
        for table in (MODELS, SEGMENTS):
            own = [row[1:] for row in rows.read(source, table, users[0])]
            rows.insert(spam_filter.db, table, [(user, *row) for user in users for row in own])


def _deliver(servers: list[Mailnb], db: Database, users: list[str], messages: list[bytes]) -> None:
    """Each copy is made unique. Returns once all are in the record."""

    def send(raw: bytes) -> None:
        raw, user = raw + b"%d\r\n" % time.time_ns(), random.choice(users)
        for server in random.sample(servers, len(servers)):
            with Talk(server, "smtp") as talk:
                if talk.send(raw, user) != [250]:
                    raise SystemExit("A message was not taken.")

    counted = partial(db.rows, "SELECT COUNT(*) FROM decisions WHERE at >= ?", (time.time(),))
    with ThreadPoolExecutor(CONNECTIONS) as clients:
        list(clients.map(send, messages))
    wait_for(lambda: counted() == [(len(messages),)], servers[0].log)
