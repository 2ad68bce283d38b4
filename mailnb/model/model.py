"""One model, and the one rule for how much of a label goes into its counts."""

import math

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from mailnb.features.hashing import Features, View
from mailnb.features.kinds import Form, Kind, Standing
from mailnb.model import tuning
from mailnb.model.counts import CLASSES, MAX_COUNT, Counts, Pairs, compacted, look_up, packed
from mailnb.model.evidence import Evidence, Layout
from mailnb.model.summary import Summary
from mailnb.verdict import Label

_SHOP_NEWSLETTER = Kind(Standing.ESTABLISHED, Form.NEWSLETTER)


class Model(Struct):
    summary: Summary = field(default_factory=Summary)
    segments: list[Counts] = []

    def is_right_about(self, features: Features, label: Label) -> bool:
        return self._counter(features, label).clearance() > 0

    def learn(self, features: Features, label: Label, kept: bool) -> int:
        """Count a message as much as it needs, and say how much that was."""
        weight = self._counter(features, label).learn(kept)
        self._store(features, label, weight)
        return weight

    def count(self, features: Features, label: Label, weight: int) -> None:
        """Add a message to the counts; a negative weight takes it out."""
        if weight:
            self._counter(features, label).add(weight)
            self._store(features, label, weight)

    def _counter(self, features: Features, label: Label) -> "LabelCounter":
        pairs = look_up(self.segments, features)
        return LabelCounter(self.summary, Layout(features), pairs, label)

    def _store(self, features: Features, label: Label, weight: int) -> None:
        if weight:
            change = np.zeros((len(features), 2), np.int16)
            change[:, CLASSES[label]] = weight
            self.segments = compacted([*self.segments, Counts(features, change)])


class LabelCounter(Struct):
    """Counts one label into a summary, and into `pairs`, the counts of its message's features."""

    summary: Summary
    layout: Layout
    pairs: Pairs
    label: Label
    # Which of the features may be counted.
    countable: NDArray[np.bool_] | bool = True

    def learn(self, kept: bool) -> int:
        """Count it the more for being nearer to wrong, since easy mail would swamp the rest."""
        if self.summary.weights[CLASSES[self.label]] + tuning.MAX_WEIGHT > MAX_COUNT:
            return 0
        summary, evidence = self.summary, self.evidence()
        ahead = lead(sum(evidence.views), self.label)
        # Spam that was overlooked in the inbox is just what this rule would seize on.
        can_tell = min(summary.weights) >= tuning.MIN_LABELS * tuning.UNIT / 2
        if kept and can_tell and -ahead > tuning.KEPT_POINTS[self.layout.standing]:
            summary.kept_like_spam += 1
            return 0
        if kept and ahead < 0:
            return self.add(tuning.UNIT)
        need = 1 / (1 + math.exp((ahead - summary.margin) / tuning.SOFTNESS))
        weight = round(2 * tuning.UNIT * need)
        if self.label == "ham" and self._is_in_a_new_language(evidence):
            weight = max(weight, tuning.UNIT)  # however easy it is, it makes its language known
        elif self.label == "spam" and not weight:
            weight = int(self._would_be_unsure(evidence))  # and this makes its sender known
        if self.label == "spam" and self.layout.kind == _SHOP_NEWSLETTER:
            return self.add(min(weight, tuning.NEWSLETTER_WEIGHT))
        if ahead < -tuning.SLIP_POINTS:
            return self.add(tuning.SLIP_WEIGHT)
        is_a_correction = not kept and summary.can_flag and self.clearance(evidence) < 0
        self.add(weight)
        # An experienced model takes small steps, yet a person's correction has to show at once.
        while is_a_correction and weight + tuning.UNIT <= tuning.MAX_WEIGHT:
            if is_a_correction := self.clearance() < tuning.CORRECTED_POINTS:
                weight += self.add(tuning.UNIT)
        return weight

    def add(self, weight: int) -> int:
        if weight:
            summary, side, layout = self.summary, CLASSES[self.label], self.layout
            was_known = packed(self.pairs) != 0
            change = np.full(len(self.pairs), weight, np.int16) * self.countable
            self.pairs[:, side] += change
            found = (packed(self.pairs) != 0).view(np.int8) - was_known.view(np.int8)
            totals = summary.spam_totals if self.label == "spam" else summary.ham_totals
            sums = zip(layout.sizes, layout.sums(change), layout.sums(found), strict=True)
            for view, added, new in sums:
                totals[view] += added
                summary.vocabulary[view] += new
            summary.weights[side] += weight
        return weight

    def evidence(self) -> Evidence:
        return Evidence(self.layout, self.pairs, self.summary)

    def clearance(self, evidence: Evidence | None = None) -> float:
        """How far the message is on the right side of the threshold."""
        evidence = evidence or self.evidence()
        if self.label == "ham":
            return tuning.THRESHOLD_POINTS - evidence.points
        return evidence.points * (1 - evidence.doubt) - tuning.THRESHOLD_POINTS

    def _would_be_unsure(self, evidence: Evidence) -> bool:
        """Whether spam that has plenty of points could pass, until its sender has been junked."""
        knows_senders = self.countable is True and self.summary.can_flag
        if not knows_senders or evidence.is_from_junked_sender:
            return False
        lacks = tuning.THRESHOLD_POINTS - evidence.wordless > tuning.LANGUAGE_SLACK
        return evidence.doubt > 0.5 or (lacks and self._is_in_a_new_language(evidence))

    def _is_in_a_new_language(self, evidence: Evidence) -> bool:
        is_known = evidence.language_ham >= tuning.LANGUAGE_HAM * tuning.UNIT
        return self.layout.has(View.LANGUAGE) and not is_known


def lead(points: float, label: Label) -> float:
    """How far the points are on the label's side."""
    return points if label == "spam" else -points
