"""From one model's counts of a message's features to points: positive for spam, negative for ham.

Each view is a Naive Bayes model of its own. Its log-likelihood ratios are summed, divided by the
square root of their number so that length does not make a score extreme, and then limited, so
that no one view decides. The views' points add up to the message's.
"""

from math import ceil, log, sqrt, tanh
from operator import sub
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mailnb.features.hashing import VIEW_SHIFT, Features, View
from mailnb.features.kinds import Form, Kind, Standing, kind_of
from mailnb.model import tuning
from mailnb.model.counts import HAM, MAX_COUNT, SPAM, Pairs, packed
from mailnb.model.summary import Summary

Points = NDArray[np.float64]

_VIEWS = len(View)
_VIEW_STARTS = np.arange(_VIEWS + 1, dtype=np.uint32) << VIEW_SHIFT
# What a sender can fill with innocent words.
_TEXT: tuple[View, ...] = (View.TEXT_WORDS, View.WORD_PAIRS, View.TEXT_FORM)
# What depends on the language. Manner does, since it reads the subject's shape and its words.
_IN_A_LANGUAGE = (*_TEXT, View.SUBJECT, View.MANNER)
# What a list writes for all who post to it.
_LIST_HEADER = (
    *(View.HEADER_WORDS, View.HEADER_FORM, View.CONSISTENCY),
    *(View.SENDER, View.SIGNERS, View.NAME, View.STANDING),
)


class Layout:
    """Where a message's views lie among its features."""

    def __init__(self, features: Features) -> None:
        self.features = features
        bounds: list[int] = features.searchsorted(_VIEW_STARTS).tolist()
        self._bounds = bounds
        # The views that it has, each with its number of features.
        self.sizes = {view: size for view, size in enumerate(map(sub, bounds[1:], bounds)) if size}
        self._starts = np.fromiter(map(bounds.__getitem__, self.sizes), np.intp)
        # The oldest ledgers do not say.
        self.kind = kind_of(features) or Kind(Standing.NONE, Form.LETTER)
        self.standing = self.kind.standing

    def span(self, view: View) -> slice:
        return slice(self._bounds[view], self._bounds[view + 1])

    def pair(self, pairs: Pairs, view: View) -> tuple[int, int]:
        """The spam and ham counts of a view that has one feature at most."""
        if view not in self.sizes:
            return 0, 0
        start = self._bounds[view]
        return pairs.item(start, SPAM), pairs.item(start, HAM)

    def has(self, view: View) -> bool:
        return view in self.sizes

    def sums(self, values: NDArray[Any]) -> list[Any]:
        """For each view in `sizes`, the sum of its features' values."""
        sums: list[Any] = np.add.reduceat(values, self._starts).tolist()
        return sums


class Evidence:
    """What one model makes of one message. `counted` are its counts of the message's features.

    With `personal`, the evidence of a more personal model is laid over this one's.
    """

    def __init__(
        self, layout: Layout, counted: Pairs, summary: Summary, personal: "Evidence | None" = None
    ) -> None:
        self.layout, self.summary, self._counted = layout, summary, counted
        self.origin = layout.pair(counted, View.ORIGIN)
        self.author = layout.pair(counted, View.AUTHOR)
        self.is_carried = self._is_carried()
        if personal:
            self.origin = personal.origin if any(personal.origin) else self.origin
            pairs = counted + np.int32(tuning.OWN_WEIGHT) * personal.pairs
            self.pairs: Pairs = np.minimum(pairs, MAX_COUNT).astype(np.int16)
        else:
            self.pairs = self._without_the_carriers()
        self._alpha = tuning.UNIT * summary.smoothing
        self.views = self._views()
        self.padding = self._padding()
        self.prior: float = summary.priors[layout.standing]
        self.points: float = sum(self.views) + self.padding + self.prior

    def _without_the_carriers(self) -> Pairs:
        """The counts, less those that a carrier has earned and the author has not.

        A list, a relay, a web form or a gateway puts the same things on all that it brings. Such
        features have been counted exactly as often as the carrier has, and are left out.
        """
        counted, spam = packed(self._counted), self.summary.weights[SPAM]
        left = counted
        # The gateway is the carrier of all outside mail.
        if spam >= tuning.GATEWAY_SPAM and not self.is_from_junked_sender:
            on_all = ceil(tuning.GATEWAY_SHARE * spam)
            added = (self._counted[:, SPAM] >= on_all) > (self._counted[:, HAM] != 0)
            if np.count_nonzero(added) and not self._is_a_copy(on_all):
                left = left * ~added
        if self.is_carried:
            left = left * (left != counted.item(self.layout.span(View.ORIGIN).start))
        return self._counted if left is counted else left.view(np.int16).reshape(-1, 2)

    def _count_ratios(self) -> Points:
        """The logarithm of each feature's spam count over its ham count, both smoothed.

        A likelihood is such a count over a divisor, which is the same for a whole view.
        """
        logs = np.log(self.pairs + self._alpha)
        ratios: Points = logs[:, SPAM] - logs[:, HAM]
        return ratios

    def _divisor_ratios(self) -> list[float]:
        """What the divisors add to each counted feature's ratio, for each view in the layout."""
        summary, alpha = self.summary, self._alpha
        spam, ham, vocabulary = summary.spam_totals, summary.ham_totals, summary.vocabulary
        return [
            log((ham[view] + (room := alpha * (vocabulary[view] or 1))) / (spam[view] + room))
            for view in self.layout.sizes
        ]

    def _views(self) -> list[float]:
        """The points of each view."""
        layout, views = self.layout, [0.0] * _VIEWS
        limit, few, weights = tuning.VIEW_LIMIT, tuning.FEW_FEATURES, tuning.VIEW_WEIGHTS
        sums, known = layout.sums(self._count_ratios()), layout.sums(packed(self.pairs) != 0)
        each = zip(layout.sizes.items(), sums, known, self._divisor_ratios(), strict=True)
        for (view, size), total, count, shared in each:
            ratio = (total + count * shared) / sqrt(size + few)
            views[view] = weights[view] * limit * tanh(ratio / limit)
        return views

    def _padding(self) -> float:
        """What is given back where spam would pass on credit that anybody can borrow."""
        views, borrowed = self.views, _TEXT
        is_new = not self.origin[HAM] and self.summary.ham_totals[View.ORIGIN]
        if is_new and self.layout.standing is Standing.LIST:  # from other lists on the same host
            borrowed += _LIST_HEADER
        credit = -sum([views[view] for view in borrowed if views[view] < 0])
        if sum(views) + credit <= tuning.THRESHOLD_POINTS:
            return 0.0
        return max(credit - tuning.TEXT_CREDIT, 0)

    @property
    def ratios(self) -> Points:
        """Each feature's log-likelihood ratio, or 0 for one that was never counted."""
        sizes = self.layout.sizes
        shared = np.repeat(self._divisor_ratios(), list(sizes.values()))
        return np.asarray(self._count_ratios() + shared * (packed(self.pairs) != 0))

    @property
    def wordless(self) -> float:
        """The points of the views that do not depend on the message's language."""
        return sum(self.views) - sum([self.views[view] for view in _IN_A_LANGUAGE])

    @property
    def language_ham(self) -> int:
        return self.layout.pair(self._counted, View.LANGUAGE)[HAM]

    @property
    def is_from_junked_sender(self) -> bool:
        return self.origin[SPAM] > self.origin[HAM] and not self.is_carried

    @property
    def doubt(self) -> float:
        """The share of the points that may only say that such mail has not been taught as ham."""
        if self.is_from_junked_sender:
            return 0.0
        standing = self.layout.standing
        spam, ham = self.layout.pair(self._counted, View.KIND)
        taught = (ham / tuning.FAMILIAR_HAM + spam / tuning.FAMILIAR_SPAM[standing]) / tuning.UNIT
        is_new_author = self.is_carried and not self.origin[HAM]
        return max(tuning.DOUBT[standing] / (1 + taught), tuning.CARRIER_DOUBT * is_new_author)

    def by_feature(self) -> Points:
        """The views' points, shared out among their features."""
        ratios, sizes = self.ratios, self.layout.sizes
        sums = zip(sizes, self.layout.sums(ratios), strict=True)
        scales = [total and self.views[view] / total for view, total in sums]
        return np.asarray(ratios * np.repeat(scales, list(sizes.values())))

    def _is_carried(self) -> bool:
        """Whether its origin has brought spam that may have been somebody else's."""
        spam, ham = self.origin
        if not spam or ham:
            return bool(spam)
        return not (self.author[SPAM] or self._is_a_copy(spam))

    def _is_a_copy(self, spam: int) -> bool:
        """Whether most of its uncommon wording has been counted as spam so many times."""
        wording = self._counted[self.layout.span(View.WORD_PAIRS)]
        as_often = wording[:, SPAM] >= spam
        new = len(wording) - np.count_nonzero(as_often)
        shared = np.count_nonzero(as_often > (wording[:, HAM] != 0))
        return bool(shared >= tuning.COPY_SHARE * max(int(shared + new), 1))
