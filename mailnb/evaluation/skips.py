"""What was left out of a run, so that no figure hides it."""

from collections import Counter
from collections.abc import Iterable, Iterator

from mailnb.mailboxes.files import Mail, Skipped
from mailnb.printable import printable


class Skips:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._first: dict[str, str] = {}

    def add(self, name: str, reason: str) -> None:
        self.counts[reason] += 1
        self._first.setdefault(reason, name)

    def sift(self, found: Iterable[Mail | Skipped]) -> Iterator[Mail]:
        for each in found:
            if isinstance(each, Skipped):
                self.add(each.name, each.reason)
            else:
                yield each

    @property
    def notes(self) -> list[str]:
        return [
            f"Skipped {printable(self._first[reason], 500)}"
            f"{f' and {count - 1:,} more' if count > 1 else ''} ({reason})."
            for reason, count in self.counts.items()
        ]
