"""The model that is shipped in the package, and speaks until a site or a user has one.

`python -m contrib.starter` builds the file. It holds a line of JSON, and then the counts.
"""

import mmap
from functools import cache
from pathlib import Path

import msgspec

from mailnb.model.counts import Counts
from mailnb.model.model import Model
from mailnb.model.summary import Summary

PATH = Path(__file__).with_name("starter.bin")
# The counts start at a multiple of this, since numpy is slow on arrays that are not aligned.
_ALIGNMENT = 8


class StarterSummary(Summary):
    """The starter judges mail from mailboxes that it has never seen, and is tuned for that."""

    # A digest of the features of some fixed messages, as they were when it was built.
    fingerprint: str = ""

    @property
    def smoothing(self) -> float:
        return 0.5

    @property
    def margin(self) -> float:
        """With a wider one it learns the hosts of its own sources, in place of what spam is."""
        return 9.0

    @property
    def priors(self) -> tuple[float, ...]:
        """It has seen few honest businesses, and much innocent mail from lists."""
        return 0.6, -2.5, -2.5, 5.5

    @property
    def worth(self) -> float:
        return 14


@cache
def starter_model() -> Model:
    """The file is mapped, so that it takes no time to load and all processes share it."""
    with PATH.open("rb") as file:
        data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        line = file.readline()
    summary = msgspec.json.decode(line, type=StarterSummary)
    return Model(summary, [Counts.from_bytes(data[len(line) :])])


def starter_file(model: Model) -> bytes:
    line = msgspec.json.encode(model.summary)
    [counts] = model.segments
    return line + b" " * (-(len(line) + 1) % _ALIGNMENT) + b"\n" + counts.to_bytes()
