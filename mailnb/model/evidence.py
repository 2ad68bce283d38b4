"""From a message's counts to points: positive for spam, negative for ham.

Each view is a Naive Bayes model of its own. Its log-likelihood ratios are summed, divided by the
square root of their number so that length does not make a score extreme, and then limited, so
that no one view decides. The views' points add up to the message's.
"""

import math
from collections.abc import Iterator

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from mailnb.features.hashing import VIEW_SHIFT, Features, View
from mailnb.features.kinds import Kind, Standing, kind_of
from mailnb.model import tuning
from mailnb.model.counts import HAM, SPAM, Pairs, packed
from mailnb.model.summary import Summary

_VIEW_STARTS = np.arange(len(View) + 1, dtype=np.uint32) << VIEW_SHIFT
_ROOTS = np.sqrt(np.arange(1 << 16) + tuning.FEW_FEATURES)
# What a sender can fill with innocent words, and what a list writes for all who post to it.
_PADDABLE = (View.TEXT_WORDS, View.TEXT_BYTES, View.TEXT_FORM, View.ALL_WORDS)
_THE_LISTS = (
    *(View.HEADER_WORDS, View.HEADER_FORM, View.HEADER_BYTES, View.CONSISTENCY),
    *(View.SENDER, View.SIGNERS, View.NAME, View.STANDING),
)


class Layout(Struct, frozen=True):
    """Where a message's views lie among its features. Those that are empty are left out."""

    views: list[int]
    starts: NDArray[np.intp]
    sizes: list[int]
    kind: Kind | None

    @classmethod
    def of(cls, features: Features) -> "Layout":
        bounds = features.searchsorted(_VIEW_STARTS)
        sizes = (bounds[1:] - bounds[:-1]).tolist()
        views = [view for view, size in enumerate(sizes) if size]
        return cls(views, bounds.take(views), list(filter(None, sizes)), kind_of(features))

    def spans(self) -> Iterator[tuple[int, int, int]]:
        """Each view, with its start and its size."""
        return zip(self.views, self.starts.tolist(), self.sizes, strict=True)

    def sums(self, values: NDArray[np.generic]) -> list[float]:
        """For each of `views`."""
        if not self.views:
            return []
        sums: list[float] = np.add.reduceat(values, self.starts, dtype=np.float64).tolist()
        return sums


class Evidence:
    def __init__(self, layout: Layout, pairs: Pairs, summary: Summary) -> None:
        self._layout, self._pairs, self._summary = layout, pairs, summary
        self._alpha = tuning.UNIT * tuning.smoothing(summary.experience)
        smoothed = pairs + np.float32(self._alpha)
        self._logs = np.log(smoothed[:, SPAM] / smoothed[:, HAM])
        self._known = packed(pairs) != 0
        self._read: tuple[list[float], list[float], dict[int, int], float] | None = None
        # How much spam and ham from the same origin is counted, and how much ham of the same kind.
        self.origin, self.kind_ham = [0, 0], 0
        if layout.kind:
            start = layout.starts.item(layout.views.index(View.ORIGIN))
            self.origin, of_kind = pairs[start : start + 2].tolist()
            self.kind_ham = of_kind[HAM]
        self._weights = summary.view_weights
        # The points that training goes by.
        self.views = self._weigh()
        self._is_on_a_list = layout.kind and layout.kind.standing is Standing.LIST
        # The first release's labels do not say which lists they came by.
        is_new = not self.origin[HAM] and summary.kindless_share < 0.5
        self._is_new_list = self._is_on_a_list and is_new
        if self._is_new_list:
            # Other lists on the same host must not vouch for this one.
            for view in _THE_LISTS:
                self.views[view] = max(self.views[view], 0.0)

    @property
    def points(self) -> float:
        return sum(self.views)

    def guarded_views(self) -> list[float]:
        """The points that verdicts go by. The features must be in the order of the text."""
        whole, best, _, share = self._readings()
        gain = self._summary.gain
        views = [gain * (one + share * (two - one)) for one, two in zip(whole, best, strict=True)]
        if self._is_on_a_list and not self._is_new_list:
            views[View.KIND] = tuning.LIST_POINTS
        return views

    def unfamiliarity(self) -> float:
        """The share of the points that may only say that little ham of this kind is known."""
        kind = self._layout.kind
        if kind is None or kind.standing is Standing.LIST or self.origin[SPAM] > self.origin[HAM]:
            return 0.0
        standing = kind.standing
        among_spam = self._summary.spam_standings[standing] / tuning.FAMILIAR_SHARE[standing]
        among_ham = self.kind_ham / tuning.UNIT / tuning.FAMILIAR_HAM
        return tuning.DOUBT[standing] / (1 + among_ham) / (1 + among_spam**3)

    def doubted(self) -> tuple[float, float]:
        """The points that verdicts go by, and how many of them are in doubt."""
        points = sum(self.guarded_views())
        return points, max(points, 0.0) * self.unfamiliarity()

    def by_feature(self) -> NDArray[np.float64]:
        """`guarded_views`, shared out among the features that each stands on."""
        whole, best, lengths, share = self._readings()
        points = np.zeros(len(self._pairs))
        for view, start, size in self._layout.spans():
            ratios = self._ratios(view, start, size)
            for length, amount in (
                (size, (1 - share) * whole[view]),
                (lengths.get(view, size), share * best[view]),
            ):
                if amount:
                    read = ratios[:length]
                    points[start : start + length] += read * (amount / read.sum())
        return points * self._summary.gain

    def _readings(self) -> tuple[list[float], list[float], dict[int, int], float]:
        """The views read whole; and with each text read only as far as is worst for the sender.

        Added words cannot lower a text's second reading. The first ranks ordinary mail better, so
        the second takes over only as it nears the threshold. That goes by unscaled points, and
        so comes sooner in an old model, which is not easily misled. Also gives how far each text
        was read, and the second reading's share.
        """
        if self._read is None:
            whole, best, lengths, share = self.views, self.views.copy(), {}, 0.0
            leeway = tuning.leeway(self._summary.experience)
            start_of_takeover = tuning.THRESHOLD_POINTS - tuning.TAKEOVER_POINTS + leeway
            at_most = self.points + sum([tuning.VIEW_LIMIT - whole[view] for view in _PADDABLE])
            # Most mail is decided either way without the cost of a second reading.
            is_open = at_most > start_of_takeover and self.points < 2 * tuning.MARGIN
            if is_open and not self._is_new_list:
                for view, start, size in self._layout.spans():
                    if view in _PADDABLE:
                        beginnings = self._ratios(view, start, size).cumsum() / _ROOTS[1 : size + 1]
                        lengths[view] = int(beginnings.argmax()) + 1
                        best[view] = self._limited(view, max(beginnings.item(lengths[view] - 1), 0))
                rise = sum(best) - self.points
                nearness = (sum(best) - start_of_takeover) / tuning.TAKEOVER_POINTS
                if rise > leeway and nearness > 0:
                    share = min(1.0, nearness) * (1 - leeway / rise)
            self._read = whole, best, lengths, share
        return self._read

    def _weigh(self) -> list[float]:
        points = [0.0] * len(tuning.VIEW_WEIGHTS)
        layout = self._layout
        sums = zip(layout.sums(self._logs), layout.sums(self._known), strict=True)
        for view, size, (logs, known) in zip(layout.views, layout.sizes, sums, strict=True):
            if known:
                ratio = logs + known * self._divisors(view)
                points[view] = self._limited(view, ratio / math.sqrt(size + tuning.FEW_FEATURES))
        return points

    def _ratios(self, view: int, start: int, size: int) -> NDArray[np.float64]:
        span = slice(start, start + size)
        return np.asarray(self._logs[span] + self._known[span] * self._divisors(view), np.float64)

    def _divisors(self, view: int) -> float:
        """A likelihood is a count plus alpha, over a divisor that the whole view shares."""
        summary = self._summary
        room = self._alpha * (summary.vocabulary[view] or 1)
        return math.log((summary.ham_totals[view] + room) / (summary.spam_totals[view] + room))

    def _limited(self, view: int, ratio: float) -> float:
        return self._weights[view] * tuning.VIEW_LIMIT * math.tanh(ratio / tuning.VIEW_LIMIT)
