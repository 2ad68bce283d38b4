"""Changes one user's ledger and counts together, so that the counts stay the ledger's sum."""

import time
from collections import Counter, defaultdict

from mailnb.features import Features
from mailnb.learning import expiry
from mailnb.learning.lesson import Lesson, Outcome
from mailnb.model import tuning
from mailnb.model.model import Model
from mailnb.model.replay import Example, replay
from mailnb.store.database import Database
from mailnb.store.tables import history
from mailnb.store.tables.ledger import Entry, Ledger
from mailnb.store.tables.web import NOTICE_DOMAIN, is_notice
from mailnb.verdict import Label

# A replay is due once this share of what is counted has changed: it is the cure for order.
REPLAY_SHARE = 0.2
REPLAY_AT_LEAST = 5
TRIM_EVERY = 500


class Learner:
    """Lives for one transaction: get it from `SpamFilter.learner`."""

    def __init__(self, db: Database, user: str, model: Model) -> None:
        self.user = user
        self.model = model
        self.ledger = Ledger(db, user)
        self.changed = False
        # The lessons that changed the ledger.
        self.taught: list[Lesson] = []
        self._db = db
        self._first_position = model.summary.position

    def learn(self, lesson: Lesson) -> Outcome:
        if NOTICE_DOMAIN in lesson.message_id and is_notice(self._db, self.user, lesson.identity):
            return Outcome.OVERRULED
        old = self.ledger.entry(lesson.identity) or Entry(lesson.identity, None)
        if old.label == lesson.label and old.strong >= lesson.strong:
            return Outcome.KNOWN
        if not lesson.strong and (old.strong or old.held):
            return Outcome.OVERRULED
        if not old.size:
            self.ledger.put_features(old.identity, lesson.features)
        new = Entry(
            old.identity,
            lesson.label,
            int(lesson.strong),
            position=self._record(old, lesson.label, lesson),
            passive=int(lesson.passive),
            sender=lesson.sender_hash,
        )
        self._relabel(old, new, self.ledger.features(old.identity) if old.size else lesson.features)
        self.taught.append(lesson)
        if old.label == lesson.label:
            return Outcome.KNOWN
        return Outcome.RELABELLED if old.label else Outcome.NEW

    def forget(self, lesson: Lesson) -> bool:
        """Take out whatever label the message has. `lesson.label` is not read."""
        old = self.ledger.entry(lesson.identity)
        if old is None or old.label is None:
            return False
        position = self._record(old, None, lesson)
        new = old._replace(label=None, strong=0, held=1, passive=0, position=position)
        self._relabel(old, new, self.ledger.features(old.identity))
        return True

    def restore(self, identity: bytes, label: Label | None, strong: bool) -> None:
        """Give a message an earlier label, or none, and keep weak labels off it. For undo."""
        if old := self.ledger.entry(identity):
            passive = int(label == "ham" and not strong)
            new = old._replace(label=label, strong=int(strong), held=1, passive=passive)
            self._relabel(old, new, self.ledger.features(identity))

    def replay(self) -> None:
        """Count again from nothing but the ledger."""
        entries, stored = self.ledger.entries(), self.ledger.all_features()
        by_sender: dict[int, Counter[str | None]] = defaultdict(Counter)
        for entry in entries:
            by_sender[entry.sender][entry.label] += 1
        examples = {
            entry: Example(
                stored[entry.identity], entry.label, _doubtful(entry, by_sender[entry.sender])
            )
            for entry in entries
            if entry.label and entry.size
        }
        old = self.model.summary
        self.model, weights, _ = replay(list(examples.values()), old.spam, old.ham, old.passive)
        self.model.summary.position, self.model.summary.size = old.position, old.size
        weighed = zip(examples, weights, strict=True)
        self.ledger.put(e._replace(weight=weight) for e, weight in weighed if e.weight != weight)
        self.changed = True

    def finish(self) -> None:
        """The upkeep that learning calls for, before the model is saved."""
        summary = self.model.summary
        # Before expiry, which goes by what is counted.
        if summary.unsettled >= max(REPLAY_AT_LEAST, REPLAY_SHARE * summary.counted):
            self.replay()
        if summary.size > expiry.MAX_FEATURES:
            self._expire_features()
        if summary.position // TRIM_EVERY > self._first_position // TRIM_EVERY:
            self._expire_records()

    def _expire_features(self) -> None:
        entries = expiry.expired(self.ledger.entries(), self.model.summary.size)
        for entry in entries:
            if entry.label and entry.weight:
                self.model.count(self.ledger.features(entry.identity), entry.label, -entry.weight)
            self.model.summary.size -= entry.size
        self.ledger.drop_features(entry.identity for entry in entries)
        self.ledger.put(entry._replace(weight=0, size=0) for entry in entries)

    def _expire_records(self) -> None:
        position = self.model.summary.position
        self.ledger.trim(position - expiry.MAX_MESSAGES)
        history.trim(self._db, self.user, position - expiry.MAX_MESSAGES)
        history.drop_details(self._db, self.user, position - expiry.DETAILED_HISTORY)

    def _record(self, old: Entry, label: Label | None, lesson: Lesson) -> int:
        self.model.summary.position += 1
        position = self.model.summary.position
        change = (label, int(lesson.strong), old.label, old.strong)
        notes = (lesson.source, lesson.folder, lesson.sender, lesson.subject, lesson.message_id)
        event = history.Event(self.user, position, old.identity, time.time(), *change, *notes)
        history.record(self._db, event)
        return position

    def _relabel(self, old: Entry, new: Entry, features: Features) -> None:
        if old.label:
            self.model.count(features, old.label, -old.weight)
        size = max(len(features), expiry.MIN_SIZE) if len(features) else 0
        new = new._replace(size=size, weight=0)
        self.ledger.put([new])
        weight = 0
        if new.label and size:
            labels = self.ledger.labels_from(new.sender) if new.passive else Counter()
            if weight := self.model.learn(features, new.label, _doubtful(new, labels)):
                self.ledger.put([new._replace(weight=weight)])
        summary = self.model.summary
        summary.spam += (new.label == "spam") - (old.label == "spam")
        summary.ham += (new.label == "ham") - (old.label == "ham")
        summary.passive += new.passive - old.passive
        summary.size += size - old.size
        summary.unsettled += old.weight + weight
        self.changed = True


def _doubtful(entry: Entry, senders_labels: Counter[str | None]) -> bool:
    """Kept mail may be overlooked spam, unless its sender's mail is often kept and never junked."""
    regular = (
        entry.sender and senders_labels["ham"] >= tuning.REGULAR_KEPT and not senders_labels["spam"]
    )
    return bool(entry.passive and not regular)
