"""How mailnb's own processes set the garbage collector. The library leaves it alone."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected() -> Iterator[None]:
    """For imports, which make much that lasts and no garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def collect_seldom() -> None:
    """Call once all is imported. Reading mail makes many containers, and next to no cycles."""
    gc.freeze()
    gc.set_threshold(5_000)
