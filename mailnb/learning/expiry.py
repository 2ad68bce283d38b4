"""Which of a user's labels give up their features, so that a share of the store levels off."""

from collections import Counter

from mailnb.store.tables.ledger import Entry

# 3 bytes each in the ledger. With the counts, identities and history a user stays under 25 MB.
MAX_FEATURES = 3_000_000
# A message is charged for at least this many, which bounds their number and so each count.
MIN_SIZE = 300
MAX_MESSAGES = 20_000
# Expiry makes this much room, so that it runs seldom.
KEPT_SHARE = 0.9
# The latest of each class stay even if uncounted: a replay may need them.
RECENT = 150
# History keeps subjects and Message-IDs for this many changes.
DETAILED_HISTORY = 2_000


def expired(entries: list[Entry], size: int) -> list[Entry]:
    """`entries` are oldest first, and hold `size` features in all."""
    later: Counter[str | None] = Counter()
    ranked = []
    for entry in reversed([entry for entry in entries if entry.size]):
        # Age is counted within a class, so that a flood of one does not push out the other.
        age = later[entry.label] * (1 if entry.strong else 2)
        worth = entry.label is not None and (entry.weight > 0 or later[entry.label] < RECENT)
        ranked.append(((worth, entry.label is not None, -age), entry))
        later[entry.label] += 1
    chosen = []
    for _, entry in sorted(ranked, key=lambda pair: pair[0]):
        if size <= KEPT_SHARE * MAX_FEATURES:
            break
        size -= entry.size
        chosen.append(entry)
    return chosen
