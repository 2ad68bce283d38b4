"""What was left out of a run and why, so that no count or figure hides it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from mailnb.printable import printable

MAX_NAMES = 10

Found = TypeVar("Found")


@dataclass(frozen=True, slots=True)
class Skipped:
    name: str
    reason: str
    # Mail may have been missed: the file was unreadable or damaged, not merely something else.
    fault: bool = False


@dataclass(kw_only=True)
class Skips:
    skipped: Counter[str] = field(default_factory=Counter)
    # The first few of those skipped, for each reason.
    names: dict[str, list[str]] = field(default_factory=dict)
    _seen: set[Skipped] = field(default_factory=set, repr=False)

    def skip(self, reason: str, name: str = "", count: int = 1) -> None:
        self.skipped[reason] += count
        names = self.names.setdefault(reason, [])
        if name and len(names) < MAX_NAMES:
            names.append(name)

    def skip_once(self, skipped: Skipped) -> None:
        """Two paths lead to the same file where one lies inside the other."""
        if skipped not in self._seen:
            self._seen.add(skipped)
            self.skip(skipped.reason, skipped.name)

    def sift(self, found: Iterable[Found | Skipped]) -> Iterator[Found]:
        for each in found:
            if isinstance(each, Skipped):
                self.skip_once(each)
            else:
                yield each

    def skips_as_json(self) -> dict[str, object]:
        return {
            "skipped": self.skipped.total(),
            "skipped_because": [
                {"reason": reason, "count": count, "names": self.names[reason]}
                for reason, count in self.skipped.items()
            ],
        }

    def skips_as_sentences(self) -> Iterator[str]:
        for reason, count in self.skipped.items():
            which = f"{count:,}"
            if names := self.names[reason]:
                which = printable(names[0], 500) + (f" and {count - 1:,} more" if count > 1 else "")
            yield f"Skipped {which} ({reason})."
