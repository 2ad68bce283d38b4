"""What a model knows besides its counts. Stored as JSON, and read for every message scored."""

import math

import msgspec

from mailnb.features.hashing import View
from mailnb.features.kinds import Kind, Standing
from mailnb.model import tuning

_VIEWS = len(View)


class Summary(msgspec.Struct):
    """One from an earlier release lacks fields and views. Add fields only with defaults."""

    # Labels learned, and how many of the ham were merely kept.
    spam: int = 0
    ham: int = 0
    kept: int = msgspec.field(default=0, name="passive")
    # The number of the latest change of label, and how many features the ledger holds.
    position: int = 0
    size: int = 0
    # Spam and ham whose features the ledger still has.
    stored: list[int] = msgspec.field(default_factory=lambda: [0, 0])
    # The sum of the labels' weights, and how much of it came or went since the last replay.
    counted: int = 0
    unsettled: int = 0
    # How much of that sum the first release stored, without a kind or the later views.
    kindless: int = 0
    # Labels that the model was set against.
    surprises: int = 0
    # The balance of spam to ham when last counted afresh: for the site model, that of its users.
    replayed_at: float = 0.0
    # Kept mail that the model took for spam.
    kept_like_spam: int = 0
    # For each view: the sum of each class's counts, and how many features have any.
    spam_totals: list[int] = []
    ham_totals: list[int] = []
    vocabulary: list[int] = []
    # For each Standing, its share of the latest spam.
    spam_standings: list[float] = msgspec.field(default_factory=lambda: [0.0] * len(Standing))
    # Of the rules by which it was counted.
    revision: int = 1
    # For the site model: when the ledgers that it stands on were read.
    built_at: float = 0.0

    def __post_init__(self) -> None:
        if len(self.vocabulary) < _VIEWS:
            for sums in (self.spam_totals, self.ham_totals, self.vocabulary):
                sums += [0] * (_VIEWS - len(sums))
        if not self.counted:
            self.revision = tuning.REVISION

    @property
    def labels(self) -> int:
        return self.spam + self.ham

    @property
    def scarcer(self) -> int:
        return min(self.spam, self.ham)

    @property
    def can_flag(self) -> bool:
        return (self.scarcer if self.outdated else min(self.stored)) >= tuning.MIN_LABELS

    @property
    def outdated(self) -> bool:
        return self.revision != tuning.REVISION

    @property
    def experience(self) -> float:
        return tuning.experience(self.spam, self.ham)

    @property
    def balance(self) -> float:
        return math.log((self.spam + 5) / (self.ham + 5))

    @property
    def kindless_share(self) -> float:
        return self.kindless / max(self.counted, 1)

    @property
    def gain(self) -> float:
        """From the points that training goes by to those that verdicts go by."""
        # The first release's labels lack the later views, and a few cannot make up for that.
        lack = self.kindless_share * max(0, 1 - self.experience / tuning.EXPERIENCED)
        return tuning.scale(self.experience) * (1 + lack / 4)

    @property
    def view_weights(self) -> list[float]:
        """After an upgrade, the later views wait for labels of both classes.

        They would otherwise take whatever all mail has for a mark of the class that came first.
        """
        weights = tuning.VIEW_WEIGHTS
        if not self.kindless:
            return weights
        shown = min(self.spam_totals[View.KIND], self.ham_totals[View.KIND]) / tuning.UNIT
        share = min(1, shown / tuning.MIN_LABELS)
        return weights[: View.SENDER] + [share * weight for weight in weights[View.SENDER :]]

    @property
    def suspect_kept(self) -> float:
        """The share of the kept mail that may be spam. It takes spam labels to tell."""
        return min(1, self.kept_like_spam / max(min(self.kept, self.spam), 1))

    def note_counted(self, kind: Kind | None, weight: int) -> None:
        self.counted += weight
        self.kindless += 0 if kind else weight

    def note_spam(self, kind: Kind | None) -> None:
        """Spam from before there were kinds may have had any standing that is usual for spam."""
        for standing, share in enumerate(self.spam_standings):
            has_it = standing == kind.standing if kind else standing != Standing.ESTABLISHED
            share += (has_it - share) / tuning.LATEST_SPAM
            self.spam_standings[standing] = round(share, 5)
