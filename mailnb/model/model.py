"""One model: its counts, and the rule for how much of a label goes into them."""

import math

import numpy as np
from msgspec import Struct, field

from mailnb.features.hashing import Features
from mailnb.model import tuning
from mailnb.model.counts import CLASSES, Counts, Pairs, compacted, packed
from mailnb.model.evidence import Evidence, Layout
from mailnb.model.lookup import look_up
from mailnb.model.summary import Summary
from mailnb.verdict import Label


class Model(Struct):
    summary: Summary = field(default_factory=Summary)
    segments: list[Counts] = []

    def is_right_about(self, features: Features, label: Label) -> bool:
        evidence = Evidence(Layout.of(features), look_up(self.segments, features), self.summary)
        return _clearance(evidence, label, self.summary) > 0

    def learn(self, features: Features, label: Label, doubted: bool) -> int:
        """Count a message as much as it needs, and say how much that was."""
        summary, layout = self.summary, Layout.of(features)
        pairs = look_up(self.segments, features)
        weight = weigh(evidence := Evidence(layout, pairs, summary), label, doubted, summary)
        # An experienced model takes small steps, yet a person's correction has to show at once.
        reliable = summary.surprises <= 5 + tuning.RELIABLE_SURPRISES * summary.labels
        correct = reliable and not doubted and summary.can_flag
        correct = correct and _clearance(evidence, label, summary) < 0
        pairs = self._add(features, layout, pairs, label, weight)
        while correct and weight < tuning.MAX_WEIGHT:
            clearance = _clearance(Evidence(layout, pairs, summary), label, summary)
            if correct := clearance < tuning.TAKEOVER_POINTS:  # for its near copies too
                pairs = self._add(features, layout, pairs, label, tuning.UNIT)
                weight += tuning.UNIT
        if label == "spam":
            summary.note_spam(layout.kind)
        return weight

    def count(self, features: Features, label: Label, weight: int) -> None:
        """Add a message to the counts; a negative weight takes it out."""
        if weight:
            before = look_up(self.segments, features)
            self._add(features, Layout.of(features), before, label, weight)

    def _add(
        self, features: Features, layout: Layout, before: Pairs, label: Label, weight: int
    ) -> Pairs:
        if not weight:
            return before
        change = np.zeros_like(before)
        change[:, CLASSES[label]] = weight
        tally(self.summary, layout, label, before, after := before + change)
        self.summary.note_counted(layout.kind, weight)
        self.segments = compacted([*self.segments, Counts(np.sort(features), change)])
        return after


def lead(points: float, label: Label) -> float:
    """How far the points are on the label's side."""
    return points if label == "spam" else -points


def weigh(evidence: Evidence, label: Label, doubted: bool, summary: Summary) -> int:
    """The more for being nearer to wrong, since easy mail would swamp the rest. Notes surprises."""
    ahead = lead(evidence.points, label)
    # Spam that was overlooked in the inbox is just what this rule would seize on.
    if doubted and ahead < 0:
        summary.kept_like_spam += 1
        if summary.counted > 2 * tuning.MIN_LABELS * tuning.UNIT:
            return 0
    if ahead < -tuning.THRESHOLD_POINTS:  # as likely a slip of the hand as news
        summary.surprises += 1
        return tuning.UNIT
    # Spam of an untaught kind is counted however plain it is, so that its sender is known.
    least = int(label == "spam" and evidence.unfamiliarity() > min(tuning.DOUBT) / 2)
    share = 1 / (1 + math.exp((ahead - tuning.MARGIN) / tuning.SOFTNESS))
    return max(least, round(2 * tuning.UNIT * share))


def tally(summary: Summary, layout: Layout, label: Label, before: Pairs, after: Pairs) -> None:
    """Keep the summary's sums in step with a change to one message's counts."""
    side = CLASSES[label]
    totals = summary.spam_totals if label == "spam" else summary.ham_totals
    added = layout.sums(after[:, side] - before[:, side])
    found = layout.sums((packed(after) != 0).view(np.int8) - (packed(before) != 0).view(np.int8))
    for view, count, features in zip(layout.views, added, found, strict=True):
        totals[view] += int(count)
        summary.vocabulary[view] += int(features)


def _clearance(evidence: Evidence, label: Label, summary: Summary) -> float:
    """How far the message is on the right side of the verdict."""
    youth = tuning.youth(summary.spam, summary.ham, summary.kept) if label == "spam" else 0
    return lead(sum(evidence.guarded_views()) - tuning.THRESHOLD_POINTS - youth, label)
