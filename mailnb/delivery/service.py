"""What every front end shares: settings, scoring, learning, limits and the log."""

import time
from collections.abc import Sequence

from mailnb.delivery import log, metrics
from mailnb.delivery.limits import Limits
from mailnb.delivery.stamp import Recipient, Stamper
from mailnb.delivery.workers.pool import Pool, WorkError
from mailnb.mail.mime import MAX_READ_BYTES
from mailnb.settings import Settings
from mailnb.verdict import Label, Verdict


class Service:
    """`settings` and `stamper` are replaced on reload: read them anew for each message."""

    def __init__(self, db: str, settings: Settings) -> None:
        self.settings = settings
        self.stamper = Stamper(settings)
        self.limits = Limits(settings.serve)
        self.scorers = Pool(db, settings, settings.serve.workers)
        # Learning may wait for the database's lock, which scoring must never queue behind.
        self._learners = Pool(db, settings, 1, patience=60)

    async def start(self) -> None:
        await self.scorers.start()

    async def stop(self) -> None:
        await self.scorers.stop()
        await self._learners.stop()

    def configure(self, db: str, settings: Settings) -> None:
        self.stamper = Stamper(settings)
        self.settings = settings
        self.limits.settings = settings.serve
        self.scorers.configure(db, settings)
        self._learners.configure(db, settings)

    async def score(
        self, recipients: Sequence[Recipient], renamed: bytes, sender: str | None
    ) -> list[Verdict | None]:
        """Never fails, and never takes longer than `score_timeout`: None stands for unscored."""
        users = list({r.user: None for r in recipients if r.wants_verdict})
        verdicts: dict[str | None, Verdict] = {}
        if users:
            try:
                scored = await self.scorers.run(
                    "score", (users, sender), memoryview(renamed)[:MAX_READ_BYTES]
                )
                verdicts = dict(zip(users, scored, strict=True))
            except WorkError as error:
                metrics.SCORING_FAILURES.inc()
                log.complain(f"mail is passing unscored: {error}")
        return [verdicts.get(r.user) if r.wants_verdict else None for r in recipients]

    async def teach(self, user: str, raw: bytes, label: Label | None) -> bool | None:
        """Learn a message, or forget it. Whether that changed anything; None if it failed."""
        await self._learners.start()
        try:
            return bool(await self._learners.run("teach", (user, label), raw))
        except WorkError as error:
            log.complain(f"a message was not learned: {error}")
            return None

    def record(
        self,
        via: str,
        raw: bytes,
        recipients: Sequence[Recipient],
        verdicts: Sequence[Verdict | None],
        *,
        started: float,
        sender: str = "",
        queue_id: str = "",
        result: log.Result = "passed",
        reply: str = "",
    ) -> None:
        """Log and count a message. `started` is `time.monotonic()` when it had all arrived."""
        seconds = time.monotonic() - started
        metrics.SECONDS.observe(seconds)
        message = log.message_fields(raw, sender, queue_id)
        ending = f"ms={seconds * 1000:.1f} via={via} result={result}"
        if reply:
            ending += f" reply={log.value(reply)}"
        for recipient, verdict in zip(recipients, verdicts, strict=True):
            metrics.messages(via, log.verdict_name(recipient, verdict), result).inc()
            log.write_line(f"{message} {log.verdict_fields(recipient, verdict)} {ending}")
