"""The waves that are being flagged now."""

from itertools import islice
from typing import NamedTuple

from mailnb.spamfilter import SpamFilter
from mailnb.store.tables import sketches

MAX_WAVES = 100


class Wave(NamedTuple):
    """`sender` and `subject` are those of the copy last junked. They are a sender's text."""

    sender: str
    subject: str
    # Who junked a copy, and when the first and the last of them did.
    users: list[str]
    first_at: float
    last_at: float


def current_waves(spam_filter: SpamFilter) -> list[Wave]:
    """The latest first."""
    if not spam_filter.settings.site_model:
        return []
    return [
        Wave(
            *sketches.description(spam_filter.db, labels[0]),
            sorted(label.owner for label in labels),
            labels[-1].at,
            labels[0].at,
        )
        for labels in islice(spam_filter.rulings.waves.current(), MAX_WAVES)
    ]
