"""What a learning command did, and how it says so."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import click

from mailnb.learning.lesson import Outcome
from mailnb.printable import printable

MAX_NAMES = 10


@dataclass
class Tally:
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

    def print(self) -> None:
        shown = (Outcome.NEW, Outcome.RELABELLED, Outcome.KNOWN)
        self.print_as(", ".join(f"{self.outcomes[each]} {each.value}" for each in shown))

    def print_as(self, counts: str) -> None:
        click.echo(f"{self.user} in {self.db}: {counts}, {self.skipped.total()} skipped")
        self.print_skips()

    def print_skips(self, *, err: bool = False) -> None:
        for reason, count in self.skipped.items():
            names = self.names[reason]
            click.echo(f"  {count} skipped, {printable(reason)}", err=err)
            for name in names:
                click.echo(f"    {printable(name, 1000)}", err=err)
            if names and count > len(names):
                click.echo(f"    and {count - len(names)} more", err=err)
