"""A process that scores, or that learns what spamd is told."""

from collections.abc import Sequence
from operator import attrgetter
from typing import TYPE_CHECKING

from mailnb.delivery.decision import Heading
from mailnb.delivery.workers.jobs import Batch, Worker
from mailnb.delivery.workers.scoring_job import ScoringJob
from mailnb.learning.lesson import Lesson, Outcome
from mailnb.mail.mime import parse
from mailnb.spamfilter import Arrival, SpamFilter
from mailnb.verdict import Label, Verdict

if TYPE_CHECKING:
    from mailnb.verification.verifier import Verifier

# Plain tuples are pickled and read several times faster.
_as_tuple = attrgetter(*Verdict.__match_args__)


class Scorer(Worker):
    _filter: SpamFilter | None = None
    _verifier: "Verifier | None" = None

    def do(self, kind: str, batch: Batch) -> Sequence[object]:
        if kind == "configure":
            self._verifier = None
            if self.settings.resolver:
                from mailnb.verification.verifier import Verifier

                self._verifier = Verifier(self.settings)
        self._filter = self._filter or SpamFilter(self.db, self.settings)
        if kind == "score":
            return self._score(self._filter, batch)
        if kind == "teach":
            return [_teach(self._filter, user, label, raw) for (user, label), raw in batch]
        return [None]

    def _score(self, spam_filter: SpamFilter, batch: Batch) -> list[object]:
        """Each step is done for all the messages in turn, while it is in the processor's caches."""
        read = [self._read(ScoringJob(*argument), raw) for argument, raw in batch]
        arrivals = [each for each in read if isinstance(each, Arrival)]
        recorded = bool(self.settings.record_days)
        headings = [Heading.of(each.raw, each.parsed, recorded=recorded) for each in arrivals]
        scored = (
            (list(map(_as_tuple, verdicts)), tuple(heading))
            for verdicts, heading in zip(
                spam_filter.score_arrivals(arrivals), headings, strict=True
            )
        )
        return [next(scored) if isinstance(each, Arrival) else each for each in read]

    def _read(self, job: ScoringJob, raw: bytes) -> object:
        """Return an Arrival, or the questions that DNS must answer first."""
        parsed, report = parse(raw), ""
        if self._verifier and job.gathered:
            found = self._verifier.report(raw, parsed, job.sender, job.gathered, whole=job.whole)
            if not isinstance(found, str):
                return found
            report = found
        return Arrival(job.recipients, raw, job.sender, parsed, report, job.own_server)

    def close(self) -> None:
        opened, self._filter = self._filter, None
        if opened:
            opened.close()


def _teach(spam_filter: SpamFilter, user: str, label: Label | None, raw: bytes) -> bool:
    if label is None:
        return spam_filter.forget(user, raw)
    lesson = Lesson.of(raw, label, source="spamd", trust=spam_filter.trust(user))
    if lesson.refusal:
        return False
    [outcome] = spam_filter.learn_many(user, [lesson])
    return outcome in (Outcome.NEW, Outcome.RELABELLED)


if __name__ == "__main__":
    Scorer().serve()
