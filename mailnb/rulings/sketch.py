"""Tells near copies by a few bytes: a MinHash of the words that a person sees, and their pairs.

Two sketches agree in about that share of their bytes which the texts have in common.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh32_intdigest

from mailnb.features.hashing import VIEW_SHIFT, Features, View

SKETCH_BYTES = 64
# One word in six may differ.
NEAR_BYTES = 36
# A dozen words. Short notes are alike by chance.
MIN_FEATURES = 24

_FACTORS = np.array([[xxh32_intdigest(bytes([n])) | 1] for n in range(SKETCH_BYTES)], np.uint32)


def sketch_of(features: Features) -> bytes | None:
    """None where there is too little text to tell."""
    words = features[features >> VIEW_SHIFT == View.TEXT_WORDS]
    if len(words) < MIN_FEATURES:
        return None
    # The least hash has nothing but zeros in its high bits.
    return bytes(((words * _FACTORS).min(axis=1) >> 8).astype(np.uint8))


class Sketches:
    def __init__(self, sketches: Sequence[bytes]) -> None:
        joined = np.frombuffer(b"".join(sketches), np.uint8)
        self._columns = joined.reshape(-1, SKETCH_BYTES).T.copy()

    def near(self, sketch: bytes) -> NDArray[np.intp]:
        """The places of its near copies."""
        same = self._columns == np.frombuffer(sketch, np.uint8)[:, None]
        return np.flatnonzero(same.view(np.uint8).sum(axis=0, dtype=np.uint8) >= NEAR_BYTES)
