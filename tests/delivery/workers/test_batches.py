"""Messages that wait are scored together, and none of them suffers for another."""

import asyncio
from pathlib import Path

import pytest

from mailnb.delivery.service import Service
from mailnb.delivery.workers import pool
from mailnb.delivery.workers.scoring_job import ScoringJob
from mailnb.delivery.workers.worker import Scorer
from mailnb.settings import Settings
from mailnb.settings.serve import ServeSettings
from testbed.mail import ALICE, BOB, ham, spam, trained_filter

# It answers each message with that message and the size of its batch.
WORKER = """
import os, time
from mailnb.delivery.workers.jobs import Worker
from mailnb.errors import StoreError

class Echo(Worker):
    def do(self, kind, batch):
        mail = [raw for _, raw in batch]
        if b"fatal" in mail:
            os._exit(1)
        if b"faulty" in mail:
            raise ValueError
        if b"refused" in mail:
            raise StoreError("refused")
        if b"locked" in mail:
            time.sleep(0.6)
            raise StoreError("locked")
        return [(raw, len(mail)) for raw in mail]

    def close(self):
        pass

Echo().serve()
"""


@pytest.fixture
def answers(tmp_path: Path, monkeypatch):
    (tmp_path / "echo_worker.py").write_text(WORKER)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(pool, "RESTART_SECONDS", 0)

    async def run(mail, clients):
        workers = pool.Pool("", Settings(), 1, module="echo_worker", in_progress=range(clients))
        await workers.start()
        try:
            jobs = [workers.run("score", None, raw, may_share=True) for raw in mail]
            return await asyncio.gather(*jobs, return_exceptions=True)
        finally:
            await workers.stop()

    return lambda mail, clients=None: asyncio.run(run(mail, clients or len(mail)))


@pytest.fixture
def long_gathering(monkeypatch):
    monkeypatch.setattr(pool, "GATHER_SECONDS", 3600)


@pytest.mark.usefixtures("long_gathering")
def test_a_lone_message_waits_for_no_other(answers):
    assert answers([b"one"]) == [(b"one", 1)]


def test_a_client_that_stalls_holds_up_no_batch(answers):
    assert [raw for raw, _ in answers([b"one", b"two"], clients=10)] == [b"one", b"two"]


@pytest.mark.usefixtures("long_gathering")
def test_messages_in_progress_are_scored_together(answers):
    assert answers([b"one", b"", b"three"]) == [(b"one", 3), (b"", 3), (b"three", 3)]


def test_a_large_message_goes_alone(answers):
    assert answers([b"one", b"x" * pool.BATCH_BYTES, b"three"])[1][1] == 1


@pytest.mark.usefixtures("answers", "long_gathering")
def test_a_message_to_many_recipients_goes_alone():
    async def run(*recipients):
        service = Service("", Settings(serve=ServeSettings(workers=1)), "")
        service.scorers = pool.Pool("", Settings(), 1, module="echo_worker", in_progress=range(2))
        await service.scorers.start()
        try:
            jobs = [service._run(ScoringJob([ALICE] * count, ""), b"") for count in recipients]
            return [size for _, size in await asyncio.gather(*jobs)]
        finally:
            await service.scorers.stop()

    assert asyncio.run(run(1, 2, 100, 100)) == [2, 2, 1, 1]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [(b"faulty", "ValueError"), (b"refused", "refused"), (b"fatal", "a worker died")],
)
def test_only_the_message_that_breaks_a_batch_goes_unscored(answers, bad, cause):
    before, failure, after = answers([b"one", bad, b"three"])
    assert (before, after) == ((b"one", 1), (b"three", 1))
    assert isinstance(failure, pool.WorkError)
    assert cause in str(failure)


@pytest.mark.usefixtures("long_gathering")
def test_a_database_that_is_slow_to_refuse_is_not_asked_again_for_each_message(answers):
    assert list(map(str, answers([b"one", b"locked", b"three"]))) == ["locked"] * 3


def test_a_batch_gives_the_verdicts_that_its_messages_get_alone(tmp_path):
    trained_filter(tmp_path / "mail.db").close()
    scorer = Scorer()
    scorer.db = str(tmp_path / "mail.db")
    mail = [([ALICE], spam()), ([BOB, ALICE], ham()), ([BOB], spam(7)), ([ALICE], b"")]
    batch = [(ScoringJob(users, "a@example.net"), raw) for users, raw in mail]
    try:
        assert scorer.do("score", batch) == [scorer.do("score", [job])[0] for job in batch]
    finally:
        scorer.close()
