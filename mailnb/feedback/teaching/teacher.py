"""Learns the labels that are due, in short transactions that also say that they were learned.

Mail is fetched and read before a transaction begins. What is not yet learned stays due.
"""

import time
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from functools import cached_property
from itertools import chain, zip_longest

from msgspec.structs import replace

from mailnb.feedback.bodies import Bodies
from mailnb.feedback.borrow import Borrow
from mailnb.feedback.memory import Called, Cause, Memory
from mailnb.feedback.report import UNREADABLE, Report
from mailnb.feedback.rules import DELIBERATE, NOT_JUNKED, TEACHINGS, learned, passed_over
from mailnb.feedback.schedule.turns import turns
from mailnb.feedback.teaching import held, reversals
from mailnb.feedback.tracker import RETRY_UNREADABLE_SECONDS, Tracker
from mailnb.learning.batches import in_batches
from mailnb.learning.lesson import Lesson, Outcome
from mailnb.mail.sender.trust import Trust
from mailnb.mailboxes.mailbox import MailboxError

# A pass that learns this many has probably learned them out of order, so the model is replayed.
BULK = 20


class Teacher:
    def __init__(self, bodies: Bodies, tracker: Tracker, borrow: Borrow, report: Report) -> None:
        self._bodies = bodies
        self._tracker = tracker
        self._borrow = borrow
        self._report = report
        self._user = report.account.user

    def teach(self, now: float, deadline: float, *, dry_run: bool) -> None:
        """`deadline` is on the monotonic clock. What is left by then is the report's backlog."""
        self._hold_deleted(now)
        due = _in_learning_order(self._tracker, now)
        self._report.backlog = len(due)
        deliberate = sum(cause in DELIBERATE for _, cause in due)
        for batch in map(dict, in_batches(due)):
            deliberate -= len(batch)
            if dry_run:
                self._pretend(batch)
            else:
                self._fetch_and_learn(batch, bulk=len(due) >= BULK, more=deliberate > 0)
            self._report.backlog -= len(batch)
            if time.monotonic() > deadline:
                break

    def settle(self) -> None:
        """Once nothing is due: replay a model that learned in bulk, and update the site model."""
        state, outcomes = self._tracker.state, self._report.outcomes
        if state.unsettled:
            with turns.take(), self._borrow() as spam:
                spam.settle(self._user)
            state.unsettled = 0
        elif Outcome.NEW in outcomes or Outcome.RELABELLED in outcomes:
            with self._borrow() as spam:
                spam.update_site_model()

    def _hold_deleted(self, now: float) -> None:
        """Reads what has just been deleted, since many people empty Trash within `kept_days`."""
        messages = self._tracker.messages
        new = {f: Cause.DELETED for f, m in messages.items() if m.is_to_be_held and m.due > now}
        packed = {f: held.pack(each) for f, each in self._lessons(new)}
        for fingerprint in new:
            memory = replace(messages[fingerprint], held=packed.get(fingerprint, b""))
            self._tracker.remember(fingerprint, memory if memory.held else passed_over(memory))

    def _pretend(self, batch: Mapping[int, Cause]) -> None:
        deleted = {f: cause for f, cause in batch.items() if cause is Cause.DELETED}
        not_offered = deleted.keys() - {fingerprint for fingerprint, _ in self._lessons(deleted)}
        for fingerprint, cause in batch.items():
            memory = self._tracker.messages[fingerprint]
            if fingerprint in not_offered:
                self._tracker.remember(fingerprint, passed_over(memory))
            else:
                self._tracker.remember(fingerprint, learned(memory))
                self._report.taught[TEACHINGS[cause]] += 1

    def _fetch_and_learn(self, batch: Mapping[int, Cause], *, bulk: bool, more: bool) -> None:
        """`more` says that further deliberate labels are due. A failure loses nothing fetched."""
        lessons: dict[int, Lesson] = {}
        try:
            lessons.update(self._lessons(batch))
        except MailboxError:
            if fetched := {f: cause for f, cause in batch.items() if f in lessons}:
                self._learn(fetched, lessons, bulk=bulk, more=more or len(fetched) < len(batch))
            raise
        self._learn(batch, lessons, bulk=bulk, more=more)

    def _lessons(self, batch: Mapping[int, Cause]) -> Iterator[tuple[int, Lesson]]:
        """Leaves out what is gone, unreadable or refused, and what `is_offered` turns down."""
        to_fetch = []
        for fingerprint in batch:
            if lesson := held.unpack(self._tracker.messages[fingerprint].held):
                yield fingerprint, lesson
            else:
                to_fetch.append(fingerprint)
        for fingerprint, folder, raw in self._bodies.fetch(to_fetch):
            lesson = self._lesson(raw, batch[fingerprint], folder.name)
            if lesson.refusal:
                self._bodies.refused[fingerprint] = lesson.refusal
            elif is_offered(lesson, batch[fingerprint]):
                yield fingerprint, lesson

    def _lesson(self, raw: bytes, cause: Cause, folder: str) -> Lesson:
        label, strong, source = TEACHINGS[cause]
        lesson = Lesson.of(
            raw, label, strong=strong, source=source, folder=folder, trust=self._trust
        )
        return lesson.as_kept() if cause in NOT_JUNKED else lesson

    @cached_property
    def _trust(self) -> Trust:
        with self._borrow() as spam:
            return spam.trust(self._user)

    def _learn(
        self, batch: Mapping[int, Cause], lessons: Mapping[int, Lesson], *, bulk: bool, more: bool
    ) -> None:
        tracker, state, refused = self._tracker, self._tracker.state, self._bodies.refused
        before = {fingerprint: tracker.messages[fingerprint] for fingerprint in batch}
        for fingerprint, memory in before.items():
            if fingerprint in lessons:
                tracker.remember(fingerprint, learned(memory))
            # Deleted mail is not tried again: it was not offered, or Trash has been emptied.
            elif fingerprint in refused or memory.cause is Cause.DELETED:
                tracker.remember(fingerprint, passed_over(memory))
            else:
                retry_at = _retry_at(memory, int(time.time()))
                tracker.remember(fingerprint, replace(memory, due=retry_at))
        if any(lesson.strong for lesson in lessons.values()):
            state.last_move_at = time.time()
        if bulk or state.unsettled or self._report.first:
            state.unsettled += len(lessons)
        turn = turns.take() if bulk else nullcontext()
        with turn, self._borrow() as spam:
            since = time.time()
            with spam.learner(self._user) as learner:
                outcomes = {f: learner.learn(lessons[f]) for f in batch if f in lessons}
                sources = [lessons[f].source for f in lessons if _reverses(before[f], outcomes[f])]
                alarm = self._note_reversals(sources, since, more=more)
                tracker.save(spam.db)
            if alarm:
                self._report.warnings.append(reversals.warning(spam, self._user, alarm))
        self._report.outcomes += outcomes.values()
        self._report.taught.update(TEACHINGS[batch[fingerprint]] for fingerprint in lessons)
        for fingerprint in batch.keys() - lessons.keys():
            if batch[fingerprint] is not Cause.DELETED:
                self._report.skipped[refused.get(fingerprint, UNREADABLE)] += 1

    def _note_reversals(
        self, sources: list[str], since: float, *, more: bool
    ) -> reversals.Burst | None:
        """The burst that is to be warned of, once it is complete."""
        state = self._tracker.state
        if not sources and not (state.burst and state.burst.unfinished):
            return None
        state.burst = reversals.joined(state.burst, sources, since, time.time(), more)
        if not state.burst.alarming:
            return None
        state.alarm = state.burst
        return None if more else state.burst


def is_offered(lesson: Lesson, cause: Cause) -> bool:
    """People open and delete spam too, so deleted mail counts only if its sender has standing."""
    return cause is not Cause.DELETED or (lesson.has_standing and not lesson.suspected)


def _retry_at(memory: Memory, now: int) -> int:
    """Most failures are brief and a moved message may soon be deleted, so retry soon at first."""
    return now + min(max(1, now - memory.touched), RETRY_UNREADABLE_SECONDS)


def _reverses(memory: Memory, outcome: Outcome) -> bool:
    if memory.cause not in DELIBERATE:
        return False
    verdict = "ham" if memory.called is Called.NOT_SPAM else "spam"
    contradicts = TEACHINGS[memory.cause].label != verdict
    return outcome is Outcome.RELABELLED or (outcome is Outcome.NEW and contradicts)


def _in_learning_order(tracker: Tracker, now: float) -> list[tuple[int, Cause]]:
    """Moves first; then spam and ham in turn, the latest first, so that even a part is useful."""
    waiting = set(tracker.state.found_so_far)
    due = sorted(
        (-memory.received, fingerprint, memory.cause)
        for fingerprint, memory in tracker.messages.items()
        if memory.cause and memory.can_be_fetched and memory.due <= now
        if TEACHINGS[memory.cause].strong or fingerprint not in waiting
    )
    groups: dict[str, list[tuple[int, Cause]]] = {"moves": [], "spam": [], "ham": []}
    for _, fingerprint, cause in due:
        group = "moves" if cause in DELIBERATE else TEACHINGS[cause].label
        groups[group].append((fingerprint, cause))
    in_turn = chain.from_iterable(zip_longest(groups["spam"], groups["ham"]))
    return groups["moves"] + [each for each in in_turn if each]
