"""Builds counts afresh from labelled messages. The same messages always give the same counts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mailnb.features.hashing import Features, View
from mailnb.model.counts import CLASSES, nonzero
from mailnb.model.evidence import Evidence, Layout
from mailnb.model.model import Model, tally, weigh
from mailnb.model.summary import Summary
from mailnb.verdict import LABELS, Label


class Example(NamedTuple):
    features: Features
    label: Label
    # Not to be counted against the model's own judgement.
    doubted: bool


class Replay:
    """`examples` are oldest first, and are named by their numbers in that order."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self.examples = examples
        self.layouts = [Layout.of(example.features) for example in examples]
        self.vocabulary, self.places = _indexed(examples, self.layouts)
        # For each example, which of its features may be counted.
        self.countable: list[NDArray[np.bool_] | bool] = [True] * len(examples)
        self.weights = [0] * len(examples)
        self.summary = Summary()
        self._counts = np.zeros((len(self.vocabulary), 2), np.int16)

    def run(self, chosen: Sequence[int], summary: Summary) -> Model:
        """`summary` says how many labels there are, those that have expired included."""
        self.summary = summary
        self._counts[:] = 0
        self.weights = [0] * len(self.examples)
        for number in self._interleaved(chosen):
            _, label, doubted = self.examples[number]
            self.count(number, weigh(self.evidence(number), label, doubted, summary))
            summary.stored[CLASSES[label]] += 1
            if label == "spam":
                summary.note_spam(self.layouts[number].kind)
        summary.replayed_at = summary.balance
        return Model(summary, [nonzero(self.vocabulary, self._counts)])

    def evidence(self, number: int) -> Evidence:
        pairs = self._counts.take(self.places[number], axis=0)
        return Evidence(self.layouts[number], pairs, self.summary)

    def count(self, number: int, weight: int) -> None:
        if weight:
            label, places = self.examples[number].label, self.places[number]
            before = self._counts.take(places, axis=0)
            after = before.copy()
            after[:, CLASSES[label]] += np.int16(weight) * self.countable[number]
            self._counts[:, CLASSES[label]][places] = after[:, CLASSES[label]]
            tally(self.summary, self.layouts[number], label, before, after)
            self.summary.note_counted(self.layouts[number].kind, weight)
            self.weights[number] += weight

    def _interleaved(self, chosen: Sequence[int]) -> list[int]:
        """Each class spread evenly over the whole: a margin fails on one after the other."""
        spread = []
        for label in LABELS:
            own = [number for number in chosen if self.examples[number].label == label]
            spread += [((rank + 0.5) / len(own), label, number) for rank, number in enumerate(own)]
        return [number for _, _, number in sorted(spread)]


def _indexed(
    examples: Sequence[Example], layouts: Sequence[Layout]
) -> tuple[Features, list[NDArray[np.int32]]]:
    """All the messages' features, sorted, and the places of each message's among them."""
    everything = np.concatenate([np.empty(0, np.uint32), *(each.features for each in examples)])
    places = np.split(everything, np.cumsum([len(each.features) for each in examples], dtype=int))
    pieces: list[list[Features]] = [[] for _ in View]
    for own, layout in zip(places, layouts, strict=False):
        for view, start, size in layout.spans():
            pieces[view].append(own[start : start + size])
    vocabulary = [np.empty(0, np.uint32)]
    for in_view in filter(None, pieces):  # one at a time, which takes a quarter of the memory
        found, numbers = _numbered(np.concatenate(in_view))
        numbers += sum(map(len, vocabulary))
        vocabulary.append(found)
        start = 0
        for piece in in_view:
            piece[:] = numbers[start : (start := start + len(piece))]
    return np.concatenate(vocabulary), [own.view(np.int32) for own in places[:-1]]


def _numbered(features: Features) -> tuple[Features, Features]:
    """As np.unique with return_inverse, at a third of its cost: sorting beats argsort."""
    keys = features.astype(np.uint64) << 32 | np.arange(len(features), dtype=np.uint64)
    keys.sort()
    ordered = (keys >> 32).astype(np.uint32)
    is_first = np.concatenate(([True], ordered[1:] != ordered[:-1]))
    numbers = np.empty(len(features), np.uint32)
    numbers[keys.astype(np.uint32)] = is_first.cumsum(dtype=np.uint32) - 1
    return ordered.compress(is_first), numbers
