"""How a caller follows a long job: it wraps the loop over the job's users or tables."""

from collections.abc import Callable, Iterable

Track = Callable[[Iterable[str]], Iterable[str]]
