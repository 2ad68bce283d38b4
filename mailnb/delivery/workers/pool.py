"""Runs jobs in worker processes, under a deadline. One that hangs or dies is replaced.

Messages cost less in a batch. So on a busy server a worker waits a moment for its share of the
messages in progress, and takes them together. On a quiet server that share is one, and none waits.

Every failure is a WorkError. While no worker can open the database, jobs fail without waiting.
"""

import asyncio
import pickle
import time
from collections import deque
from collections.abc import Sized
from dataclasses import dataclass
from typing import Any, cast

from mailnb.child import SIZES, Child, cores, frame
from mailnb.delivery import metrics
from mailnb.delivery.log import complain
from mailnb.settings import Settings

# Each message waits for its whole batch, so batches are small, and a large message goes alone.
BATCH_MESSAGES = 16
BATCH_BYTES = 256 << 10
GATHER_SECONDS = 0.005
LOAD_SECONDS = 60
OPEN_SECONDS = 2
RESTART_SECONDS = 1
TICK_SECONDS = 0.1


class WorkError(Exception):
    """The text is for the log."""


@dataclass(slots=True)
class Job:
    kind: str
    argument: object
    raw: bytes | memoryview
    outcome: asyncio.Future[tuple[bool, Any]]
    submitted: float
    may_share: bool = False

    def finish(self, ok: bool, result: object) -> None:
        self.raw = b""
        if not self.outcome.done():
            self.outcome.set_result((ok, result))


class Channel(asyncio.Protocol):
    """The server's end of one worker. Its first two jobs are to load and to open the database."""

    def __init__(self, pool: "Pool") -> None:
        self._pool = pool
        self._received = b""
        self.jobs: deque[Job] = deque([pool.job("load")])
        # When the first of `jobs` was begun.
        self.since = time.monotonic()
        self.closed: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    @property
    def preparing(self) -> str | None:
        return next((job.kind for job in self.jobs if job.kind in ("load", "configure")), None)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._pool.add(self)

    def send(self, batch: list[Job]) -> None:
        """All the jobs are of one kind."""
        if not self.jobs:
            self.since = time.monotonic()
        self.jobs += batch
        if not self._transport.is_closing():  # or `connection_lost` is due, and deals with them
            mail = [job.raw for job in batch]
            note = batch[0].kind, [job.argument for job in batch], list(map(len, mail))
            self._transport.writelines([frame(note, sum(note[2])), *mail])

    def data_received(self, data: bytes) -> None:
        data = self._received + data
        while len(data) >= SIZES.size:
            end = SIZES.size + SIZES.unpack_from(data)[0]
            if len(data) < end:
                break
            for ok, result in pickle.loads(data[SIZES.size : end]):
                job = self.jobs.popleft()
                job.finish(ok, result)
                if job.kind == "configure":
                    self._pool.cannot_start = False
                    if not ok:
                        complain(f"mail will pass unscored until this is mended: {result}")
            data = data[end:]
        self._received = data
        self.since = time.monotonic()
        self._pool.dispatch()

    def connection_lost(self, exc: Exception | None) -> None:
        self.close("a worker died")

    def close(self, why: str) -> None:
        if not self.closed.done():
            self.closed.set_result(why)
            self._transport.abort()
            self._pool.remove(self, why)


class Pool:
    def __init__(
        self,
        db: str,
        settings: Settings,
        size: int | None,
        patience: float = 0,
        module: str = "mailnb.delivery.workers.worker",
        in_progress: Sized = (),
    ) -> None:
        """A job may take `patience` seconds more than `score_timeout`.

        `in_progress` always holds the clients that are in the middle of a message.
        """
        self._in_progress = in_progress
        self._gathering: asyncio.TimerHandle | None = None
        self._patience = patience
        self._module = module
        self._db = db
        self._settings = settings
        self._size = size or cores()
        self._queue: deque[Job] = deque()
        self._tasks: list[asyncio.Task[None]] = []
        self.cannot_start = False
        self.channels: list[Channel] = []

    async def start(self) -> None:
        """Returns once the workers are ready, or are plainly not going to be."""
        if not self._tasks:
            keepers = [self._keep_worker() for _ in range(self._size)]
            self._tasks = [asyncio.create_task(work) for work in (*keepers, self._watch())]
        while not self._stuck() and (
            len(self.channels) < self._size or all(worker.preparing for worker in self.channels)
        ):
            await asyncio.sleep(0.01)

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        while self._queue:
            self._queue.popleft().finish(False, "the server is stopping")

    def configure(self, db: str, settings: Settings) -> None:
        self._db, self._settings = db, settings
        for worker in self.channels:
            worker.send([self.job("configure", (db, settings))])

    async def run(
        self, kind: str, argument: object, raw: bytes | memoryview, *, may_share: bool = False
    ) -> Any:
        """Jobs that `may_share` a batch must be of one kind, and safe to do twice."""
        job = self.job(kind, argument, raw)
        job.may_share = may_share
        self._queue.append(job)
        self.dispatch()
        if self._queue and not self._gathering:
            self._expire_queue()
        ok, result = await job.outcome
        if not ok:
            raise WorkError(result)
        return result

    def job(self, kind: str, argument: object = None, raw: bytes | memoryview = b"") -> Job:
        outcome = asyncio.get_running_loop().create_future()
        return Job(kind, argument, raw, outcome, time.monotonic())

    def dispatch(self) -> None:
        share = min(len(self._in_progress) // self._size, BATCH_MESSAGES)
        for worker in self.channels:
            if worker.jobs or not self._queue:
                continue
            first = self._queue[0]
            left = first.submitted + GATHER_SECONDS - time.monotonic()
            # The event loop counts milliseconds, so it cannot wait for less than one.
            if len(self._queue) >= share or left < 0.001 or not first.may_share:
                worker.send(self._next_batch())
            elif not self._gathering:
                self._gathering = asyncio.get_running_loop().call_later(left, self._end_gathering)

    def add(self, worker: Channel) -> None:
        self.channels.append(worker)
        worker.send([self.job("configure", (self._db, self._settings))])

    def remove(self, worker: Channel, why: str) -> None:
        """Drop a failed worker. Any job of its batch may be the cause, so each is retried alone."""
        self.channels.remove(worker)
        self.cannot_start = worker.preparing is not None
        batch = [job for job in worker.jobs if job.kind not in ("load", "configure")]
        for job in reversed(batch):
            if len(batch) == 1:
                job.finish(False, why)
            elif not job.outcome.done():
                job.may_share = False
                self._queue.appendleft(job)
        self.dispatch()

    @property
    def _timeout(self) -> float:
        return self._settings.serve.score_timeout + self._patience

    def _end_gathering(self) -> None:
        self._gathering = None
        self.dispatch()

    def _next_batch(self) -> list[Job]:
        batch = [self._queue.popleft()]
        size = len(batch[0].raw)
        while self._queue and len(batch) < BATCH_MESSAGES:
            job = self._queue[0]
            size += len(job.raw)
            if size > BATCH_BYTES or not (job.may_share and batch[0].may_share):
                break
            batch.append(self._queue.popleft())
        return batch

    def _stuck(self) -> bool:
        if self.cannot_start and all(worker.preparing for worker in self.channels):
            return True
        long_ago = time.monotonic() - OPEN_SECONDS
        return len(self.channels) == self._size and all(
            worker.preparing == "configure" and worker.since < long_ago for worker in self.channels
        )

    def _expire_queue(self) -> None:
        if self._stuck():
            while self._queue:
                self._queue.popleft().finish(False, "no worker can start and open the database")
        overdue = time.monotonic() - self._timeout
        while self._queue and self._queue[0].submitted < overdue:
            self._queue.popleft().finish(False, "no worker was free within serve.score_timeout")

    async def _watch(self) -> None:
        """One clock for all deadlines costs less than a timer for each job."""
        while True:
            await asyncio.sleep(TICK_SECONDS)
            now, timeout = time.monotonic(), self._timeout
            self._expire_queue()
            for worker in [worker for worker in self.channels if worker.jobs]:
                preparing = worker.jobs[0].kind in ("load", "configure")
                for job in worker.jobs:
                    if now - job.submitted > timeout:
                        job.finish(False, "a worker took longer than serve.score_timeout")
                if now - worker.since > (LOAD_SECONDS if preparing else timeout):
                    worker.close("a worker hung")

    async def _keep_worker(self) -> None:
        while True:
            began = time.monotonic()
            try:
                why = await self._run_worker()
            except OSError as error:
                self.cannot_start = True
                why = f"a worker could not start ({error})"
            metrics.RESTARTS.labels("worker").inc()
            complain(f"{why} and is being replaced")
            await asyncio.sleep(began + RESTART_SECONDS - time.monotonic())

    async def _run_worker(self) -> str:
        child, worker, seconds_to_end = Child.run(self._module), Channel(self), 0
        try:
            loop = asyncio.get_running_loop()
            await loop.create_unix_connection(lambda: worker, sock=child.socket)
            return await asyncio.shield(worker.closed)
        finally:
            if worker in self.channels:
                worker.close("the server is stopping")
                seconds_to_end = 1  # to close the database, which leaves it as one file
            await asyncio.sleep(0)  # the transport lets go of the socket
            await asyncio.to_thread(child.stop, seconds_to_end)
