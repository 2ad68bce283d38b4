"""What a pass over one account did."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from mailnb.errors import MailnbError
from mailnb.feedback.rules import Teaching
from mailnb.learning.lesson import Outcome
from mailnb.mailboxes.accounts import Account


class Junked(NamedTuple):
    """The text is the sender's: escape it."""

    sender: str
    subject: str
    message_id: str
    score: float


@dataclass
class Report:
    account: Account
    outcomes: list[Outcome] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    # In a dry run these two hold what would have been learned and moved.
    taught: Counter[Teaching] = field(default_factory=Counter)
    junked: list[Junked] = field(default_factory=list)
    # What could not be done. The next pass tries it again.
    errors: list[str] = field(default_factory=list)
    # The last of those, if it ended the pass.
    failure: MailnbError | None = None
    # Labels that are due, but that this pass had no time for.
    backlog: int = 0
    first: bool = False

    @property
    def eventful(self) -> bool:
        return bool(self.taught or self.skipped or self.junked or self.errors)

    def add(self, later: "Report") -> None:
        self.outcomes += later.outcomes
        self.skipped += later.skipped
        self.taught += later.taught
        self.junked += later.junked
        self.errors += [text for text in later.errors if text not in self.errors]
        self.failure = later.failure
        self.backlog = later.backlog
        self.first |= later.first
