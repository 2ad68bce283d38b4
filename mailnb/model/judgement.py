"""From a user's model, the site's and the starter to one verdict.

Each model takes over from the more general ones behind it as it grows. Until then it is laid over
them, so that even one label corrects them.
"""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from mailnb.features.hashing import View
from mailnb.features.kinds import KIND_FEATURES, Standing
from mailnb.model import tuning
from mailnb.model.counts import HAM, SPAM, look_up
from mailnb.model.evidence import Evidence, Layout
from mailnb.model.model import Model
from mailnb.verdict import DEFAULT_THRESHOLD, Verdict

# The score of a message about which nothing is known.
BASE_SCORE = DEFAULT_THRESHOLD - tuning.THRESHOLD_POINTS / tuning.POINTS_PER_SCORE
# A model with a smaller share of the say than this is not worth the time that it takes to ask.
LEAST_SHARE = 0.02

# Evidence, each with its share of the say. The shares add up to 1.
Blend = list[tuple[float, Evidence]]


class Judgement:
    """The most personal of `models` comes first: `owner`'s, if any. The rest are read as needed."""

    def __init__(self, layout: Layout, models: Sequence[Model], owner: str | None) -> None:
        self.models, self.owner = models, owner
        self.can_flag = any(model.summary.can_flag for model in models)
        self._general: Judgement | None = None
        first = models[0]
        self.own = Evidence(layout, look_up(first.segments, layout.features), first.summary)
        self.blend = self._corrected(self.own)
        if (lean := self._distrust_of_own_ham()) and self._behind.points > _sum(self.blend):
            self.blend = _mixed(self.blend, self._behind.blend, lean)
        undoubted = _sum(self.blend)
        # For a kind of mail that was never taught, the more general model has to agree.
        self.doubt = 0.0
        if undoubted > 0 and (share := self.own.doubt):
            general = 0.0
            if models[1:] and share > LEAST_SHARE:
                general, share = self._behind.points, share * tuning.DOUBT_BESIDE_GENERAL
            self.doubt = share * max(undoubted - general, 0)
        self.points: float = undoubted - self.doubt

    def verdict(self, threshold: float) -> Verdict:
        score, past = BASE_SCORE + self.points / tuning.POINTS_PER_SCORE, self._past(threshold)
        band = sum([share * each.summary.unsure_band for share, each in self.blend])
        unsure = not self.can_flag or -self.doubt <= past < band or self.is_foreign(threshold)
        log_odds = (self.points - band) * tuning.LOG_ODDS_PER_POINT
        if not self.can_flag:
            log_odds *= min(self.own.summary.scarcer / tuning.MIN_LABELS, 1)
        return Verdict(score, 1 / (1 + math.exp(-log_odds)), threshold, unsure, self.owner)

    def is_foreign(self, threshold: float) -> bool:
        """Whether it is past the threshold only for being in a language that has no ham."""
        past = self._past(threshold)
        if past < 0 or not self.own.layout.has(View.LANGUAGE) or self.own.is_from_junked_sender:
            return False
        rest = sum([share * each.wordless for share, each in self.blend])
        rest *= 1 - self.doubt / max(self.points + self.doubt, 1)
        is_enough = rest + tuning.LANGUAGE_SLACK >= self.points - past
        # The rest is not believed against an established sender, or where no sender is named.
        layout = self.own.layout
        if is_enough and layout.has(View.ORIGIN) and layout.standing is not Standing.ESTABLISHED:
            return False
        # Ledgers from before there were languages cannot say which they are in.
        in_any = sum(model.summary.ham_totals[View.LANGUAGE] for model in self.models)
        return not self._has_language_ham(min(tuning.LANGUAGE_HAM * tuning.UNIT, in_any / 2))

    @property
    def _behind(self) -> "Judgement":
        self._general = self._general or Judgement(self.own.layout, self.models[1:], None)
        return self._general

    def _past(self, threshold: float) -> float:
        return self.points - (threshold - BASE_SCORE) * tuning.POINTS_PER_SCORE

    def _has_language_ham(self, needed: float) -> bool:
        needed -= self.own.language_ham
        return needed <= 0 or (len(self.models) > 1 and self._behind._has_language_ham(needed))

    def _corrected(self, evidence: Evidence) -> Blend:
        """This evidence, in the place of the first model's, together with those behind it."""
        share = self._share_of(evidence)
        if share > 1 - LEAST_SHARE:
            return [(1.0, evidence)]
        general = self._behind._corrected(_laid_over(evidence, self._behind.own))
        return _mixed(general, [(1.0, evidence)], share) if share > LEAST_SHARE else general

    def _share_of(self, evidence: Evidence) -> float:
        """How far it has outgrown the next model."""
        if len(self.models) == 1:
            return 1.0
        own = evidence.summary
        labels = min(own.spam, own.ham - own.kept * own.keeps_spam)
        return labels**3 / (labels**3 + self.models[1].summary.worth ** 3)

    def _distrust_of_own_ham(self) -> float:
        """With little spam beside it, ham makes all mail look innocent, and may itself be spam.

        So at first it clears its own sender, and the more general model judges the others.
        """
        own, share = self.own, self._share_of(self.own)
        if not own.summary.ham or share > 1 - LEAST_SHARE:
            return 0.0
        # The sender of a post is its author, unless it is the list that others have junked.
        is_a_post = own.layout.standing is Standing.LIST and not self._behind.own.origin[SPAM]
        spam, ham = own.author if is_a_post else own.origin
        may_be_anybody = not own.layout.standing and own.summary.keeps_spam
        return 0.0 if ham > spam and not may_be_anybody else 1 - share**2


def is_narrow(model: Model) -> bool:
    """Whether it has counted little ham from shops, services and newsletters."""
    established = [f for f, kind in KIND_FEATURES.items() if kind.standing is Standing.ESTABLISHED]
    pairs = look_up(model.segments, np.sort(np.array(established, np.uint32)))
    return bool(pairs[:, HAM].sum() < tuning.FAMILIAR_HAM * tuning.UNIT)


def _sum(blend: Blend) -> float:
    return sum([share * each.points for share, each in blend])


def _mixed(one: Blend, other: Blend, share: float) -> Blend:
    """With `share` of the say for the other."""
    return [(part * (1 - share), each) for part, each in one] + [(p * share, e) for p, e in other]


def _laid_over(own: Evidence, general: Evidence) -> Evidence:
    weight, below = tuning.OWN_WEIGHT, general.summary
    spam, ham = np.array([own.summary.spam_totals, own.summary.ham_totals])
    # A larger ham total tilts every feature that the user has not seen towards spam, which
    # would cost ham after learning an inbox. So its excess over the user's spam counts by half.
    ham = (ham + np.minimum(ham, spam)) // 2
    summary = replace(
        below,
        spam=below.spam + own.summary.spam,
        ham=below.ham + own.summary.ham,
        spam_totals=(below.spam_totals + weight * spam).tolist(),
        ham_totals=(below.ham_totals + weight * ham).tolist(),
    )
    return Evidence(own.layout, general.pairs, summary, own)
