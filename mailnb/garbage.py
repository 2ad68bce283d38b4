"""How mailnb's own processes set the garbage collector. The library leaves it alone."""

import gc


def collect_seldom() -> None:
    """Call once all is imported. Reading mail makes many containers, and next to no cycles."""
    gc.freeze()
    gc.set_threshold(5_000)
