"""What every front end shares: settings, scoring, learning, limits, the log and the record."""

import asyncio
import time
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from mailnb.delivery import log, metrics
from mailnb.delivery.decision import Decision, Heading
from mailnb.delivery.limits import Limits
from mailnb.delivery.recorder import Recorder
from mailnb.delivery.stamp import Recipient, Stamper
from mailnb.delivery.workers.pool import Pool, WorkError
from mailnb.delivery.workers.scoring_job import ScoringJob
from mailnb.mail.identity import Identity
from mailnb.mail.mime import MAX_READ_BYTES
from mailnb.settings import Settings
from mailnb.verdict import Label, Verdict

if TYPE_CHECKING:
    from mailnb.verification.resolver import Resolver

STEP_BYTES = 1 << 20
# A whole batch must be done within score_timeout, so a message to more users than this goes alone.
BATCHED_USERS = 10


class Service:
    """`settings` and `stamper` are replaced on reload: read them anew for each message."""

    def __init__(self, db: str, settings: Settings, record_process: str) -> None:
        self.settings = settings
        self.stamper = Stamper(settings)
        self.limits = Limits(settings.serve)
        self.scorers = Pool(db, settings, settings.serve.workers, in_progress=self.limits.busy)
        # Learning may wait for the database's lock, which scoring must never queue behind.
        self._learners = Pool(db, settings, 1, patience=60)
        self.recorder = Recorder(db, settings, record_process)
        self._resolver = _resolver_for(settings)

    async def start(self) -> None:
        await self.scorers.start()
        self.recorder.start()

    async def stop(self) -> None:
        if self._resolver:
            self._resolver.close()
        await self.recorder.stop()
        await self.scorers.stop()
        await self._learners.stop()

    def configure(self, db: str, settings: Settings) -> None:
        self.stamper = Stamper(settings)
        self.settings = settings
        if self._resolver:
            self._resolver.close()
        self._resolver = _resolver_for(settings)
        self.limits.settings = settings.serve
        self.scorers.configure(db, settings)
        self._learners.configure(db, settings)
        self.recorder.pool.configure(db, settings)

    async def score(
        self,
        recipients: Sequence[Recipient],
        renamed: bytes,
        sender: str | None,
        rest: bytes | memoryview = b"",
        *,
        own_server: bool = True,
    ) -> tuple[list[Verdict | None], Heading]:
        """Never fails, and never takes longer than `verdict_seconds`: None stands for unscored.

        `rest` is whatever follows `renamed` in a message too long to be scored whole.
        `own_server` says that the topmost Received is that of the site's own server.
        """
        # Addresses and not users, since an alias may have a threshold and lists of its own.
        users = list({r.address: None for r in recipients if r.wants_verdict})
        verdicts: dict[str, Verdict] = {}
        heading = None
        if users:
            start = memoryview(renamed)[:MAX_READ_BYTES]
            job = ScoringJob(users, sender, len(start) == len(renamed) and not rest, own_server)
            try:
                scored, read = await self._run(job, start)
                verdicts = {u: Verdict(*fields) for u, fields in zip(users, scored, strict=True)}
                if job.whole:
                    heading = Heading._make(read)
            except WorkError as error:
                metrics.SCORING_FAILURES.inc()
                log.complain(f"mail is passing unscored: {error}")
        each = [verdicts.get(r.address) or self.stamper.unscored(r, renamed) for r in recipients]
        return each, heading or await self._heading(renamed, rest)

    async def teach(self, user: str, raw: bytes, label: Label | None) -> bool | None:
        """Learn or forget a message. Return whether that changed anything, or None if it failed."""
        await self._learners.start()
        try:
            return bool(await self._learners.run("teach", (user, label), raw))
        except WorkError as error:
            log.complain(f"a message was not learned: {error}")
            return None

    def announce(self, decision: Decision, recipient: Recipient, started: float) -> None:
        """Log, count and record it. `started` is `time.monotonic()` when all had arrived."""
        seconds = time.monotonic() - started
        metrics.SECONDS.observe(seconds)
        metrics.messages(decision.via, decision.verdict, decision.result).inc()
        log.write_line(log.line_for(decision, seconds))
        # Mail for other domains is on its way out, unless LMTP is delivering it.
        ours = recipient.user and (recipient.local or decision.via == "lmtp")
        if ours and decision.identity:
            self.recorder.add(decision)

    async def _run(self, job: ScoringJob, raw: memoryview) -> Any:
        """Score in a worker, which hands back its DNS questions so that only this message waits."""
        score = partial(self.scorers.run, "score", may_share=len(job.recipients) <= BATCHED_USERS)
        if not (self._resolver and job.own_server):
            return await score(tuple(job), raw)  # which pickles faster
        try:
            async with asyncio.timeout(self.settings.verdict_seconds):
                return await self._resolver.settle(
                    lambda gathered: score(job._replace(gathered=gathered), raw)
                )
        except TimeoutError:
            raise WorkError("the workers took longer than serve.score_timeout") from None

    async def _heading(self, start: bytes, rest: bytes | memoryview) -> Heading:
        """Read the heading of a message that no worker has read whole, in short steps."""
        recorded = bool(self.settings.record_days)
        heading = Heading.of(start[:STEP_BYTES], recorded=recorded)
        if not recorded or (len(start) <= STEP_BYTES and not rest):
            return heading
        identity = Identity.begin(start[:STEP_BYTES])
        for piece in (memoryview(start)[STEP_BYTES:], memoryview(rest)):
            for at in range(0, len(piece), STEP_BYTES):
                await asyncio.sleep(0)
                identity.add(bytes(piece[at : at + STEP_BYTES]))
        return heading._replace(identity=identity.digest())


def _resolver_for(settings: Settings) -> "Resolver | None":
    metrics.RESOLVER_DOWN.set(0)
    if not settings.resolver:
        return None
    from mailnb.verification.resolver import Resolver

    def count_query(seconds: float, answered: bool) -> None:
        metrics.DNS_QUERIES.labels("answered" if answered else "failed").inc()
        if answered:
            metrics.DNS_SECONDS.observe(seconds)

    def tell_state(trouble: str) -> None:
        metrics.RESOLVER_DOWN.set(bool(trouble))
        if trouble:
            log.complain(f"senders are not being verified, since the resolver is down: {trouble}")

    return Resolver(settings.resolver, count_query, tell_state)
