"""Tokens to features: 8 bits for the view, then 24 of hash.

Stored ledgers hold these numbers. A release may add a view or stop using a token, but must never
make the same number from a different token.
"""

from enum import IntEnum
from itertools import chain, pairwise

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

# Distinct, and grouped by view in the views' order.
Features = NDArray[np.uint32]
VIEW_SHIFT = 24

_PAIR_FACTOR = np.uint64(0x9E3779B97F4A7C15)
_GRAM_FACTOR = np.uint64(0xBF58476D1CE4E5B9)
_HALVING_BIT = np.uint64(1 << 39)


class View(IntEnum):
    HEADER_WORDS = 0
    HEADER_FORM = 1
    HEADER_BYTES = 2
    CONSISTENCY = 3
    STRUCTURE = 4
    SUBJECT = 5
    TEXT_WORDS = 6
    TEXT_BYTES = 7
    TEXT_FORM = 8
    # Only in what the first release stored.
    SOURCE = 9
    SENDER = 10
    SIGNERS = 11
    LINKS = 12
    NAME = 13
    ALL_WORDS = 14
    STANDING = 15
    # These two have one feature each, which is looked up and not weighed.
    ORIGIN = 16
    KIND = 17
    MANNER = 18


VIEWS = tuple(view.name.lower().replace("_", " ") for view in View)


class Tokens(Struct):
    """What one view makes of a message."""

    view: View
    words: list[bytes] = []
    # Each word with the next, too.
    paired: bool = False
    # Every run of four of these bytes; or, where `halved`, those with an even hash.
    grams: bytes = b""
    halved: bool = False


def named(tokens: Tokens) -> list[bytes]:
    """The text of each of the view's features in `numbered`."""
    words = tokens.words
    if tokens.paired and words:
        pairs = map(b" ".join, pairwise(words))
        words = [*chain.from_iterable(zip(words, pairs, strict=False)), words[-1]]
    grams = [b'"%s"' % tokens.grams[start : start + 4] for start in range(len(tokens.grams) - 3)]
    if tokens.halved and grams:
        grams = [grams[start] for start in np.flatnonzero(_even(_gram_hashes(tokens.grams)))]
    return words + grams


def numbered(views: list[Tokens]) -> Features:
    """A feature for each token, in the order of the text and with repeats."""
    # A call to numpy costs as much as a thousand items in it, so all views are hashed together.
    all_words: list[bytes] = []
    for tokens in views:
        all_words += tokens.words
    singles = np.fromiter(map(xxh3_64_intdigest, all_words), np.uint64, len(all_words))
    with_pairs = singles.repeat(2)
    with_pairs[1:-1:2] = singles[:-1] * _PAIR_FACTOR + singles[1:]
    all_grams = _gram_hashes(b"".join([tokens.grams for tokens in views]).ljust(3))
    pieces, prefixes = [singles[:0]], [0]
    word = byte = 0
    for tokens in views:
        if tokens.words:
            start, word = word, word + len(tokens.words)
            words = with_pairs[2 * start : 2 * word - 1] if tokens.paired else singles[start:word]
            pieces.append(words)
            prefixes.append(tokens.view << VIEW_SHIFT)
        start, byte = byte, byte + len(tokens.grams)
        if byte - start >= 4:
            grams = all_grams[start : byte - 3]
            pieces.append(grams.compress(_even(grams)) if tokens.halved else grams)
            prefixes.append(tokens.view << VIEW_SHIFT)
    features = (np.concatenate(pieces) >> 40).astype(np.uint32)  # a hash's top 24 bits
    features |= np.array(prefixes, np.uint32).repeat(list(map(len, pieces)))
    return features


def distinct(features: Features) -> Features:
    """The first of each, in the order given."""
    keys = features.astype(np.uint64) << 32 | np.arange(len(features), dtype=np.uint64)
    keys.sort()  # by feature, and then by place
    is_repeat = keys[1:] - keys[:-1] < len(features)
    repeats = np.zeros(len(features), bool)
    repeats.put(keys[1:].compress(is_repeat).astype(np.uint32), True)
    return features.compress(~repeats)


def _gram_hashes(data: bytes) -> NDArray[np.uint64]:
    grams: NDArray[np.uint32] = np.ndarray(len(data) - 3, "<u4", data, strides=1)
    return grams.astype(np.uint64) * _GRAM_FACTOR


def _even(hashes: NDArray[np.uint64]) -> NDArray[np.bool_]:
    return hashes & _HALVING_BIT == 0  # type: ignore[no-any-return]
