"""Which of a user's labels give up their features, so that a share of the store levels off.

A flood of labels may be a mistake, and undoing it must find the earlier evidence still there. So
no run of one class gets more than its share of the room, however long it is.
"""

from collections import Counter, defaultdict

from mailnb.store.tables.ledger import Entry

# 3 bytes each in the ledger. With the counts, identities and history a user stays at about 24 MB.
MAX_FEATURES = 2_700_000
# A message is charged for at least this many, which bounds their number and so each count.
MIN_SIZE = 600
# So many changes can be undone: a flood of 20,000, and what came after it.
MAX_MESSAGES = 21_000
# Expiry makes this much room, so that it runs seldom.
KEPT_SHARE = 0.9
# The latest of each class stay even if uncounted: a replay may need them.
RECENT = 150
# A run is the labels of one class between so many of the other.
RUN_BREAK = 100
RUN_SHARE = 1 / 3
# History keeps subjects and Message-IDs for this many changes.
DETAILED_HISTORY = 2_000


def expired(entries: list[Entry], size: int) -> list[Entry]:
    """`entries` are oldest first, and hold `size` features in all."""
    chosen = []
    for entry in _least_needed_first([entry for entry in entries if entry.size]):
        if size <= KEPT_SHARE * MAX_FEATURES:
            break
        size -= entry.size
        chosen.append(entry)
    return chosen


def _least_needed_first(entries: list[Entry]) -> list[Entry]:
    later: Counter[str | None] = Counter()
    runs: dict[object, list[tuple[bool, bool, float, Entry]]] = defaultdict(list)
    for entry in reversed(entries):
        recent = entry.label is not None and later[entry.label] < RECENT
        age = later.total() * (1 if entry.strong else 2) / max(entry.weight, 1)
        others = later.total() - later[entry.label]
        counted = bool(entry.weight or entry.reserved)
        runs[entry.label, others // RUN_BREAK].append((recent, counted, age, entry))
        later[entry.label] += 1
    ranked = []
    for run in runs.values():
        room = RUN_SHARE * MAX_FEATURES
        # A flood is the end of its run, so there the earliest have the first claim.
        run.sort(
            key=lambda each: (not each[0], not each[1], not each[3].reserved, each[3].position)
        )
        for recent, counted, age, entry in run:
            room -= entry.size
            worth = (True, counted, -age) if room >= 0 else (False, counted, room)
            ranked.append(((bool(entry.label) or counted, recent, *worth), entry))
    return [entry for _, entry in sorted(ranked, key=lambda each: each[0])]
