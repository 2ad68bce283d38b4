"""Finds a message's features in a model's segments.

Segments are searched as they are stored, which needs no preparation. Those that are asked again and
again, as in bulk work or as the site's are, get one hash table, which is four times as fast.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from mailnb.features.hashing import Features
from mailnb.model.counts import Counts, Pairs, combined, packed

Places = NDArray[np.intp]

# A table has paid for itself after one use for each so many of its features.
_FEATURES_PER_USE = 4000
_FEWEST_USES = 20
_SPREAD = np.uint32(0x9E3779B1)
_SHARED_SLOT = -1
_SAMPLE = 4096
_LEAST_STEP = 16


def look_up(segments: Sequence[Counts], features: Features) -> Pairs:
    # Learning replaces the last segments often, and the first seldom.
    for count in range(len(segments), 0, -1):
        first = segments[:count]
        if table := _usage(*map(id, first)).table_for(first):
            pairs = table.look_up(features)
            return pairs + _search(segments[count:], features) if segments[count:] else pairs
    return _search(segments, features)


class _Table:
    def __init__(self, segments: Sequence[Counts]) -> None:
        self._segments = segments  # kept alive, so that their ids stand for no others
        self._counts = counts = combined(segments) if len(segments) > 1 else segments[0]
        bits = len(counts).bit_length() + 2
        self._shift = 32 - bits
        slots, places = self._slots(counts.features), np.arange(len(counts), dtype=np.int32)
        self._places = np.zeros(1 << bits, np.int32)
        self._places[slots] = places
        self._places[slots.compress(self._places.take(slots) != places)] = _SHARED_SLOT

    def look_up(self, features: Features) -> Pairs:
        places = self._places.take(self._slots(features)).astype(np.intp)
        (unclear,) = (places == _SHARED_SLOT).nonzero()
        places[unclear] = self._counts.features.searchsorted(features.take(unclear))
        return _found_at(places, self._counts, features).reshape(-1, 2)

    def _slots(self, features: Features) -> Places:
        return (features * _SPREAD >> self._shift).astype(np.intp)


class _Usage:
    def __init__(self) -> None:
        self._uses = 0
        self._table: _Table | None = None

    def table_for(self, segments: Sequence[Counts]) -> _Table | None:
        self._uses += 1
        if not self._table and self._uses > _FEWEST_USES + len(segments[0]) // _FEATURES_PER_USE:
            self._table = _Table(segments)
        return self._table


@lru_cache(maxsize=6)  # a user's model and the site's; with many users in turn, none gets a table
def _usage(*_ids: int) -> _Usage:
    return _Usage()


def _search(segments: Sequence[Counts], features: Features) -> Pairs:
    # In ascending order each search follows the last one's path, and takes half the time.
    order = features.argsort()
    wanted = features.take(order)
    sums = np.zeros(2 * len(features), np.int16)
    for segment in segments:
        sums += _found_at(_places(segment.features, wanted), segment, wanted)
    pairs = np.empty((len(features), 2), np.int16)
    packed(pairs)[order] = sums.view(np.int32)
    return pairs


def _found_at(places: Places, counts: Counts, wanted: Features) -> NDArray[np.int16]:
    """The pairs, flat, with zeros where the place holds another feature or lies past the end."""
    if not len(counts):
        return np.zeros(2 * len(wanted), np.int16)
    found = packed(counts.pairs).take(places, mode="clip")
    found *= counts.features.take(places, mode="clip") == wanted
    return found.view(np.int16)


def _places(features: Features, wanted: Features) -> Places:
    """Where each is, if it is there at all.

    numpy makes one search after another, and in a large array waits for memory at every step. So
    it only searches a sample, and the last halvings are made for all at once.
    """
    step = 1 << (len(features) // _SAMPLE).bit_length()
    if step < _LEAST_STEP:
        return features.searchsorted(wanted)
    places = features[step::step].copy().searchsorted(wanted, "right") * step
    while step := step // 2:
        places += (features[step:].take(places, mode="clip") <= wanted) * step
    return places
