"""Changes one user's ledger and counts together, so that the counts stay the ledger's sum."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from mailnb.features import Features
from mailnb.learning import expiry
from mailnb.learning.lesson import Lesson, Outcome
from mailnb.learning.overruling import overruled
from mailnb.model import tuning
from mailnb.model.counts import CLASSES
from mailnb.model.model import Model
from mailnb.model.replay import Example, Replay
from mailnb.model.summary import Summary
from mailnb.store.database import Database
from mailnb.store.tables import history
from mailnb.store.tables.ledger import Entry, Ledger
from mailnb.store.tables.web import NOTICE_DOMAIN, is_notice
from mailnb.verdict import Label

# The cure for order: a replay is due once the classes' ratio has more than doubled. Replays at
# other times would only cost the model its knowledge of what is recent.
REPLAY_IMBALANCE = 0.9
TRIM_EVERY = 500


class Taught(NamedTuple):
    label: Label | None
    strong: int
    kept: int


class Learner:
    """Lives for one transaction: get it from `SpamFilter.learner`."""

    def __init__(self, db: Database, user: str, model: Model) -> None:
        self.user = user
        self.model = model
        self.ledger = Ledger(db, user)
        self.changed = False
        # The lessons that changed the ledger.
        self.taught: list[Lesson] = []
        # The messages whose label changed, by whatever means.
        self.relabelled: set[bytes] = set()
        # A person's labels that the model had need of, until `finish` lets them overrule.
        self._news: dict[bytes, tuple[Entry, Features]] = {}
        self._db = db
        self._first_position = model.summary.position

    def learn(self, lesson: Lesson) -> Outcome:
        if NOTICE_DOMAIN in lesson.message_id and is_notice(self._db, self.user, lesson.identity):
            return Outcome.OVERRULED
        old = self.ledger.entry(lesson.identity) or Entry(lesson.identity, None)
        if old.label == lesson.label and old.strong >= lesson.strong:
            revived = not old.size and lesson.strong and self._revive(old, lesson.features)
            return Outcome.NEW if revived else Outcome.KNOWN
        if not lesson.strong and (old.strong or old.pinned):
            return Outcome.OVERRULED
        if not old.size:
            self.ledger.put_features(old.identity, lesson.features)
        new = Entry(
            old.identity,
            lesson.label,
            int(lesson.strong),
            position=self._record(old, lesson.label, lesson),
            kept=int(lesson.kept),
            sender=lesson.sender_hash,
        )
        self._relabel(old, new, self.ledger.features(old.identity) if old.size else lesson.features)
        self.taught.append(lesson)
        if self.model.summary.size > 2 * expiry.MAX_FEATURES:  # or the counts could overflow
            self.finish()
        if old.label == lesson.label:
            return Outcome.KNOWN
        return Outcome.RELABELLED if old.label else Outcome.NEW

    def forget(self, lesson: Lesson) -> bool:
        """Take out whatever label the message has. `lesson.label` is not read."""
        old = self.ledger.entry(lesson.identity)
        if old is None or old.label is None:
            return False
        position = self._record(old, None, lesson)
        new = old._replace(label=None, strong=0, pinned=1, kept=0, position=position)
        self._relabel(old, new, self.ledger.features(old.identity))
        return True

    def restore(self, earlier: Mapping[bytes, Taught]) -> None:
        """Give messages an earlier label, or none, and keep weak labels off them. For undo."""
        restored = []
        for old in self.ledger.entries():
            if old.identity in earlier:
                label, strong, kept = earlier[old.identity]
                strong, kept = strong if label else 0, kept if label == "ham" and not strong else 0
                new = old._replace(label=label, strong=strong, kept=kept, pinned=1)
                new = new if label else new._replace(weight=0, reserved=0)
                self._tally(old, new)
                restored.append(new)
        self.ledger.put(restored)
        self.replay()  # other mail was counted, or not, because of these labels

    def replay(self) -> None:
        """Count again from nothing but the ledger."""
        self.model, weighed = recounted(self.ledger, self.model.summary)
        self.ledger.put(weighed)
        self.changed = True

    def finish(self) -> None:
        """The upkeep that learning calls for, before the model is saved."""
        self._overrule()
        summary = self.model.summary
        # Before expiry, which goes by what is counted.
        if abs(summary.balance - summary.replayed_at) > REPLAY_IMBALANCE:
            self.replay()
        if summary.size > expiry.MAX_FEATURES:
            self._expire_features()
        if summary.position // TRIM_EVERY > self._first_position // TRIM_EVERY:
            self._expire_records()

    def _revive(self, old: Entry, features: Features) -> bool:
        """An expired message that is taught again is taken back in, if the model has need of it."""
        summary = self.model.summary
        assert old.label
        enough = summary.stored[CLASSES[old.label]] >= expiry.RECENT
        if enough and self.model.is_right_about(features, old.label):
            return False
        self.ledger.put_features(old.identity, features)
        self._relabel(old, old, features)
        return True

    def _expire_features(self) -> None:
        entries = expiry.expired(self.ledger.with_features(), self.model.summary.size)
        for entry in entries:
            if entry.label and entry.weight:
                self.model.count(self.ledger.features(entry.identity), entry.label, -entry.weight)
            self._tally(entry, entry._replace(size=0))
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
        history.record(self._db, event._replace(kept=int(lesson.kept), previous_kept=old.kept))
        return position

    def _relabel(self, old: Entry, new: Entry, features: Features) -> None:
        if old.label:
            self.model.count(features, old.label, -old.weight)
        size = max(len(features), expiry.MIN_SIZE) if len(features) else 0
        weight = 0
        if new.label and size:
            labels = self.ledger.labels_from(new.sender) if new.kept else Counter()
            labels.update({new.label: 1, old.label: -1})
            weight = self.model.learn(features, new.label, _doubted(new, labels))
        new = new._replace(size=size, weight=weight, reserved=int(old.reserved or old.weight > 0))
        self.ledger.put([new])
        self._tally(old, new)
        self.model.summary.unsettled += old.weight + weight
        self.changed = True
        self._news.pop(new.identity, None)
        if new.strong and new.sender and weight >= tuning.UNIT:
            self._news[new.identity] = new, features

    def _overrule(self) -> None:
        news, self._news = self._news, {}
        said = {(entry.sender, entry.label) for entry, _ in news.values()}
        entries = [
            entry
            for entry in self.ledger.weakly_counted(list({sender for sender, _ in said}))
            if (entry.sender, "ham" if entry.label == "spam" else "spam") in said
        ]
        stored = {entry.identity: self.ledger.features(entry.identity) for entry in entries}
        for entry, features in news.values():
            entries.append(entry)
            stored[entry.identity] = features
        for entry in overruled(sorted(entries, key=lambda entry: entry.position), stored):
            assert entry.label
            self.model.count(stored[entry.identity], entry.label, -entry.weight)
            self.ledger.put([entry._replace(weight=0, reserved=1)])

    def _tally(self, old: Entry, new: Entry) -> None:
        if old.label != new.label:
            self.relabelled.add(new.identity)
        summary = self.model.summary
        for sign, entry in ((-1, old), (1, new)):
            summary.spam += sign * (entry.label == "spam")
            summary.ham += sign * (entry.label == "ham")
            summary.kept += sign * entry.kept
            summary.size += sign * entry.size
            if entry.label and entry.size:
                summary.stored[CLASSES[entry.label]] += sign


def recounted(ledger: Ledger, old: Summary) -> tuple[Model, list[Entry]]:
    """The model that the ledger gives, and the entries whose weights are then to be stored."""
    entries, stored = ledger.entries(), ledger.all_features()
    by_sender: dict[int, Counter[str | None]] = defaultdict(Counter)
    for entry in entries:
        by_sender[entry.sender][entry.label] += 1
    examples = {
        entry: Example(
            stored[entry.identity], entry.label, _doubted(entry, by_sender[entry.sender])
        )
        for entry in entries
        if entry.label and entry.size
    }
    replay = Replay(list(examples.values()))
    summary = Summary(old.spam, old.ham, old.kept, old.position, old.size)
    left_out = set(overruled(entries, stored))
    model = replay.run([n for n, entry in enumerate(examples) if entry not in left_out], summary)
    for entry in left_out:
        summary.stored[CLASSES[examples[entry].label]] += 1
    weights = dict(zip(examples, replay.weights, strict=True))
    return model, [
        entry._replace(weight=weight, reserved=int(entry.reserved or not weight))
        for entry in entries
        if (weight := weights.get(entry, 0)) != entry.weight
    ]


def _doubted(entry: Entry, senders_labels: Counter[str | None]) -> bool:
    """Kept mail may be overlooked spam, unless its sender's mail is often kept and never junked."""
    regular = (
        entry.sender and senders_labels["ham"] >= tuning.REGULAR_KEPT and not senders_labels["spam"]
    )
    return bool(entry.kept and not regular)
