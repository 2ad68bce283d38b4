"""Changes one user's ledger and counts together, so that the counts stay the ledger's sum."""

import math
import time
from collections.abc import Mapping
from typing import NamedTuple

from mailnb.features import Features
from mailnb.features.kinds import newsletter_of
from mailnb.learning import expiry
from mailnb.learning.lesson import Lesson, Outcome
from mailnb.learning.overruling import overruled
from mailnb.model.counts import CLASSES
from mailnb.model.model import Model
from mailnb.model.replay import Example, Replay
from mailnb.model.summary import Summary
from mailnb.store.database import Database
from mailnb.store.tables import history
from mailnb.store.tables.ledger import Entry, Ledger
from mailnb.store.tables.web import NOTICE_DOMAIN, is_notice
from mailnb.verdict import Label

# Learning one class after the other skews a model, so it is replayed once the ratio of the classes
# has more than doubled or halved.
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
        # The messages that a person has called ham. In `finish` they overrule earlier spam labels.
        self._wanted: dict[bytes, Entry] = {}
        self._has_forgotten = False
        self._db = db
        self._first_position = model.summary.position

    def learn(self, lesson: Lesson) -> Outcome:
        if NOTICE_DOMAIN in lesson.message_id and is_notice(self._db, self.user, lesson.identity):
            return Outcome.OVERRULED
        old = self.ledger.entry(lesson.identity) or Entry(lesson.identity, None)
        if old.label == lesson.label and old.strong >= lesson.strong:
            if old.size and old.size != _size_of(lesson.features):
                # An earlier release read the message, and stored other features.
                self._relabel(old, old, lesson.features)
            revived = not old.size and lesson.strong and self._revive(old, lesson.features)
            return Outcome.NEW if revived else Outcome.KNOWN
        if not lesson.strong and (old.strong or old.pinned):
            return Outcome.OVERRULED
        new = Entry(
            old.identity,
            lesson.label,
            int(lesson.strong),
            position=self._record(old, lesson.label, lesson),
            kept=int(lesson.kept),
            sender=lesson.sender_hash,
            newsletter=newsletter_of(lesson.features),
        )
        self._relabel(old, new, lesson.features)
        self.taught.append(lesson)
        # Expire in the middle of a large batch, or the counts could overflow.
        if self.model.summary.size > 1.2 * expiry.MAX_FEATURES:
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
        self._relabel(old, new, None)
        self._has_forgotten = True
        return True

    def restore(self, earlier: Mapping[bytes, Taught]) -> None:
        """For undo: restore each earlier label, or none. No weak label will replace it."""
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
        # The weights of other messages depended on these labels.
        self.replay()

    def replay(self) -> None:
        """Count again from nothing but the ledger."""
        self.model, weighed = _recounted(self.ledger, self.model.summary)
        self.ledger.put(weighed)
        self.changed, self._has_forgotten = True, False

    def finish(self) -> None:
        """Overrule, replay and expire as needed. Call it before the model is saved."""
        self._overrule()
        summary = self.model.summary
        if not summary.scarcer:  # a replay of one class would take it in the same order
            summary.replayed_at = summary.balance
        # The weights of other messages depended on any label that was forgotten. The replay comes
        # before expiry, which goes by the weights.
        if self._has_forgotten or abs(summary.balance - summary.replayed_at) > REPLAY_IMBALANCE:
            self.replay()
        if summary.size > expiry.MAX_FEATURES:
            self._expire_features()
        if summary.position // TRIM_EVERY > self._first_position // TRIM_EVERY:
            self._expire_records()

    def _revive(self, old: Entry, features: Features) -> bool:
        """Store an expired message's features again, if the model needs it. Say whether it did."""
        summary = self.model.summary
        assert old.label
        enough = summary.stored[CLASSES[old.label]] >= expiry.RECENT
        if enough and self.model.is_right_about(features, old.label):
            return False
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

    def _relabel(self, old: Entry, new: Entry, features: Features | None) -> None:
        """Replace an entry and its counts. Fresh `features` replace any that are stored."""
        if old.label and old.weight:
            self.model.count(self.ledger.features(old.identity), old.label, -old.weight)
        new = new._replace(weight=0, reserved=int(old.reserved or old.weight > 0))
        if new.label and features is not None and len(features):
            self.ledger.put_features(new.identity, features)
            weight = self.model.learn(features, new.label, bool(new.kept))
            new = new._replace(size=_size_of(features), weight=weight)
        self.ledger.put([new])
        self._tally(old, new)
        self.model.summary.unsettled += old.weight + new.weight
        self.changed = True
        self._wanted.pop(new.identity, None)
        if new.strong and new.label == "ham":
            self._wanted[new.identity] = new

    def _overrule(self) -> None:
        wanted, self._wanted = list(self._wanted.values()), {}
        junked = self.ledger.counted_spam(list({entry.sender for entry in wanted}))
        for entry in overruled(sorted(junked + wanted, key=lambda entry: entry.position)):
            self.model.count(self.ledger.features(entry.identity), "spam", -entry.weight)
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


def _size_of(features: Features) -> int:
    return max(len(features), expiry.MIN_SIZE)


def _recounted(ledger: Ledger, old: Summary) -> tuple[Model, list[Entry]]:
    """Return the model that the ledger gives, and the entries that the replay has changed."""
    before, stored = ledger.entries(), ledger.all_features()
    entries = _with_newsletters(before, stored) if old.outdated else before
    examples = {
        entry: Example(stored[entry.identity], entry.label, bool(entry.kept))
        for entry in entries
        if entry.label and entry.size
    }
    left_out = examples.keys() & overruled(entries)
    summary = Summary(old.spam, old.ham, old.kept, position=old.position, size=old.size)
    summary.stored[CLASSES["spam"]] = len(left_out)
    replay = Replay(list(examples.values()))
    model = replay.run([n for n, entry in enumerate(examples) if entry not in left_out], summary)
    weights = dict(zip(examples, replay.weights, strict=True))
    return model, [
        entry._replace(
            weight=weight, reserved=int(entry.reserved or bool(entry.weight and not weight))
        )
        for entry, was in zip(entries, before, strict=True)
        if (weight := weights.get(entry, 0)) != entry.weight or entry != was
    ]


def _with_newsletters(entries: list[Entry], stored: Mapping[bytes, Features]) -> list[Entry]:
    """Note which labels are on newsletters, since the ledger of an outdated model may not say.

    Junking an issue did not stop its newsletter then. So it does not now if the user has kept a
    later issue, or has called any issue ham.
    """
    noted = [
        each._replace(newsletter=newsletter_of(stored[each.identity])) if each.size else each
        for each in entries
    ]
    wanted_until: dict[tuple[int, int], float] = {}
    for each in sorted(noted, key=lambda each: each.strong):
        if each.label == "ham":
            wanted_until[each.sender, each.newsletter] = math.inf if each.strong else each.position
    return [
        old
        if new.label == "spam" and new.position < wanted_until.get((new.sender, new.newsletter), 0)
        else new
        for old, new in zip(entries, noted, strict=True)
    ]
