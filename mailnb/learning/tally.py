"""Counts what became of a user's lessons, and of the messages that gave none."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from mailnb.learning.lesson import Outcome

MAX_NAMES = 10


@dataclass
class Counts:
    user: str
    db: str
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)
    # The first few of those skipped, for each reason.
    names: dict[str, list[str]] = field(default_factory=dict)

    def add(self, outcomes: Iterable[Outcome]) -> None:
        for outcome in outcomes:
            if outcome is Outcome.OVERRULED:
                self.skip("a person has labelled it, or had it forgotten")
            else:
                self.outcomes[outcome] += 1

    def skip(self, reason: str, name: str = "", count: int = 1) -> None:
        self.skipped[reason] += count
        names = self.names.setdefault(reason, [])
        if name and len(names) < MAX_NAMES:
            names.append(name)

    def as_json(self) -> dict[str, object]:
        return {
            "user": self.user,
            "db": self.db,
            "new": self.outcomes[Outcome.NEW],
            "relabelled": self.outcomes[Outcome.RELABELLED],
            "known": self.outcomes[Outcome.KNOWN],
            **self.skips_as_json(),
        }

    def skips_as_json(self) -> dict[str, object]:
        return {
            "skipped": self.skipped.total(),
            "skipped_because": [
                {"reason": reason, "count": count, "names": self.names[reason]}
                for reason, count in self.skipped.items()
            ],
        }
