"""Tokens to features: 8 bits for the view, then 24 of hash.

Stored ledgers hold these numbers. A release may add a view or stop using a token, but must never
make the same number from a different token.
"""

from enum import IntEnum
from functools import cache
from itertools import accumulate, chain, pairwise

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

# Distinct and sorted, and so grouped by view.
Features = NDArray[np.uint32]
VIEW_SHIFT = 24

# A feature has the top 24 bits of a hash.
_HASH_SHIFT = np.uint64(64 - VIEW_SHIFT)
_PAIR_FACTOR = np.uint64(0x9E3779B97F4A7C15)
_GRAM_FACTOR = np.uint64(0xBF58476D1CE4E5B9)


class View(IntEnum):
    HEADER_WORDS = 0
    HEADER_FORM = 1
    CONSISTENCY = 3
    STRUCTURE = 4
    SUBJECT = 5
    WORD_PAIRS = 6
    TEXT_FORM = 8
    SENDER = 10
    SIGNERS = 11
    LINKS = 12
    NAME = 13
    TEXT_WORDS = 14
    STANDING = 15
    MANNER = 18
    # These have one feature at most, which is looked up and not weighed.
    ORIGIN = 16
    KIND = 17
    AUTHOR = 19
    LANGUAGE = 20
    # The first few words, by which near copies are told.
    OPENING = 21
    # Only old ledgers have these.
    HEADER_BYTES = 2
    TEXT_BYTES = 7
    SOURCE = 9


# In the order of their numbers.
VIEWS = tuple(view.name.lower().replace("_", " ") for view in sorted(View))
_BOUNDS = [np.array([view, view + 1], np.uint32) << VIEW_SHIFT for view in sorted(View)]


class Tokens(Struct):
    """What the views make of a message."""

    words: dict[View, list[bytes]]
    # Each view that has pairs of words, with the view whose words it pairs, and how many of them.
    pairs: dict[View, tuple[View, int]] = {}
    # Each view that has grams, with the bytes from which it takes every run of four.
    grams: dict[View, bytes] = {}


def named(tokens: Tokens) -> list[bytes]:
    """The text of each feature in `numbered`."""
    names = list(chain(*tokens.words.values()))
    for source, most in tokens.pairs.values():
        names += map(b" ".join, pairwise(tokens.words[source][:most]))
    for data in tokens.grams.values():
        names += [b'"%s"' % data[start : start + 4] for start in range(len(data) - 3)]
    return names


def numbered(tokens: Tokens) -> Features:
    """A feature for each word, then for each pair, and then for each gram, with repeats."""
    # A call to numpy costs as much as a thousand items in it, so all views are hashed together.
    sizes = list(map(len, tokens.words.values()))
    words = chain(*tokens.words.values())
    singles = np.fromiter(map(xxh3_64_intdigest, words), np.uint64, sum(sizes))
    pairs = singles[:-1] * _PAIR_FACTOR + singles[1:]
    data = b"".join(tokens.grams.values()).ljust(3)
    grams = np.ndarray(len(data) - 3, "<u4", data, strides=1) * _GRAM_FACTOR
    pieces, starts = [singles], dict(zip(tokens.words, accumulate(sizes, initial=0), strict=False))
    for source, most in tokens.pairs.values():
        pieces.append(pairs[starts[source] :][: max(min(len(tokens.words[source]), most) - 1, 0)])
    for own in tokens.grams.values():
        pieces.append(grams[: max(len(own) - 3, 0)])
        grams = grams[len(own) :]
    views = _prefixes(*tokens.words, *tokens.pairs, *tokens.grams)
    features = (np.concatenate(pieces) >> _HASH_SHIFT).astype(np.uint32)
    features |= views.repeat([*sizes, *map(len, pieces[1:])])
    return features


@cache
def _prefixes(*views: View) -> Features:
    return np.array([view << VIEW_SHIFT for view in views], np.uint32)


def distinct(features: Features) -> Features:
    """It sorts its argument."""
    features.sort()
    is_first = np.empty(len(features), bool)
    is_first[:1], is_first[1:] = True, features[1:] != features[:-1]
    return features.compress(is_first)


def in_view(features: Features, view: View) -> Features:
    start, end = features.searchsorted(_BOUNDS[view]).tolist()
    return features[start:end]
