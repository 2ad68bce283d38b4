"""Builds counts afresh from labelled messages. The same messages always give the same counts."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mailnb.features.hashing import VIEW_SHIFT, Features, View
from mailnb.model.counts import CLASSES, nonzero, packed
from mailnb.model.evidence import Layout
from mailnb.model.model import LabelCounter, Model
from mailnb.model.summary import Summary
from mailnb.verdict import LABELS, Label


class Example(NamedTuple):
    features: Features
    label: Label
    kept: bool = False


class Replay:
    """Counts `examples`, which are oldest first. The methods take an example's index in them."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self.examples = examples
        self._layouts = [Layout(example.features) for example in examples]
        self.vocabulary, self.places = _indexed(examples)
        # For each class, which features of the vocabulary may be counted. None allows them all.
        self.countable: NDArray[np.bool_] | None = None
        self.weights = [0] * len(examples)
        self.summary = Summary()
        self._counts = np.zeros((len(self.vocabulary), 2), np.int16)

    def run(self, chosen: Sequence[int], summary: Summary) -> Model:
        """Count the chosen examples from zero. `summary` has the number of labels, expired too."""
        self.summary = summary
        self._counts[:] = 0
        self.weights = [0] * len(self.examples)
        for number in self._interleaved(chosen):
            counter = self.counter(number)
            summary.stored[CLASSES[counter.label]] += 1
            self._keep(number, counter, counter.learn(self.examples[number].kept))
        summary.replayed_at = summary.balance
        return Model(summary, [nonzero(self.vocabulary, self._counts)])

    def counter(self, number: int) -> LabelCounter:
        label, places = self.examples[number].label, self.places[number]
        pairs = self._counts.take(places, axis=0)
        countable = True if self.countable is None else self.countable[CLASSES[label]].take(places)
        return LabelCounter(self.summary, self._layouts[number], pairs, label, countable)

    def count(self, number: int, weight: int) -> None:
        if weight:
            self._keep(number, counter := self.counter(number), counter.add(weight))

    def _keep(self, number: int, counter: LabelCounter, weight: int) -> None:
        if weight:
            packed(self._counts)[self.places[number]] = packed(counter.pairs)
            self.weights[number] += weight

    def _interleaved(self, chosen: Sequence[int]) -> list[int]:
        """Spread each class evenly over the whole order.

        A label's weight depends on how sure the model already is. If all the spam came first, the
        model would soon be sure of it, and most of it would get no weight.
        """
        spread = []
        for label in LABELS:
            own = [number for number in chosen if self.examples[number].label == label]
            spread += [((rank + 0.5) / len(own), label, number) for rank, number in enumerate(own)]
        return [number for _, _, number in sorted(spread)]


def _indexed(examples: Sequence[Example]) -> tuple[Features, list[NDArray[np.int32]]]:
    """Return all the features, sorted, and for each message the indexes of its own among them."""
    everything = np.concatenate([np.empty(0, np.uint32), *(each.features for each in examples)])
    views = (everything >> VIEW_SHIFT).astype(np.uint8)
    vocabulary = [np.empty(0, np.uint32)]
    # Numbering one view at a time takes a quarter of the memory.
    for view in range(len(View)):
        if len(where := np.flatnonzero(views == view)):
            found, numbers = _numbered(everything[where])
            everything[where] = numbers + sum(map(len, vocabulary))
            vocabulary.append(found)
    ends = accumulate([len(each.features) for each in examples], initial=0)
    places = everything.view(np.int32)
    return np.concatenate(vocabulary), [places[start:end] for start, end in pairwise(ends)]


def _numbered(features: Features) -> tuple[Features, Features]:
    """As np.unique with return_inverse, at a third of its cost: sorting beats argsort."""
    keys = features.astype(np.uint64) << 32 | np.arange(len(features), dtype=np.uint64)
    keys.sort()
    ordered = (keys >> 32).astype(np.uint32)
    is_first = np.concatenate(([True], ordered[1:] != ordered[:-1]))
    numbers = np.empty(len(features), np.uint32)
    numbers[keys.astype(np.uint32)] = is_first.cumsum(dtype=np.uint32) - 1
    return ordered.compress(is_first), numbers
