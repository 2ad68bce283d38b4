"""The cost in disk and time, as labels pile up and as messages grow."""

import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median

from contrib.benchmarks.scenarios.mail import BATCH, USER, Corpora, train
from mailnb import SpamFilter
from testbed.samples.hostile import HOSTILE


def growth(corpora: Corpora) -> Iterator[str]:
    messages = corpora.main + corpora.old + corpora.modern
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "growth.db")
        # The second time round, each message passes for a new one.
        for lap in range(2):
            for start in range(0, len(messages), 15_000):
                with SpamFilter(path) as spam_filter:
                    lessons = [m.lesson for m in messages[start : start + 15_000]]
                    if lap:
                        lessons = [replace(one, identity=one.identity[::-1]) for one in lessons]
                    for first in range(0, len(lessons), BATCH):
                        spam_filter.learn_many(USER, lessons[first : first + BATCH])
                labels = lap * len(messages) + start + len(lessons)
                yield f"{labels:,} labels: {path.stat().st_size / 1e6:.1f} MB"
        with (
            train(SpamFilter(Path(folder, "young.db")), corpora.main[:3000]) as young,
            train(SpamFilter(Path(folder, "old.db")), corpora.main[:30_000]) as old,
        ):
            mail = [message.read() for message in corpora.main[-1000:]]
            ratio = median(_cpu(old, mail) / _cpu(young, mail) for _ in range(5))
    yield f"scoring after 30,000 labels takes {ratio:.2f} times as long as after 3,000"


def _cpu(spam_filter: SpamFilter, mail: list[bytes]) -> float:
    start = time.process_time()
    for raw in mail:
        spam_filter.score(USER, raw)
    return time.process_time() - start


def hostile_mail(_: Corpora) -> Iterator[str]:
    with SpamFilter(":memory:") as spam_filter:
        for name, make in HOSTILE.items():
            yield f"{name}: {_cpu(spam_filter, [make()]):.2f} CPU-seconds"
