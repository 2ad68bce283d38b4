"""Chooses which of a user's labels lose their features, so that the ledger stops growing.

Thousands of labels of one class in a row may be a mistake, such as an inbox dragged to Junk. An
undo can restore the model only if the older labels still have their features. So such a run may
fill only a share of the ledger, however long it is.
"""

from collections import Counter, defaultdict

from mailnb.store.tables.ledger import Entry

# A feature takes 3 bytes in the ledger. With counts, identities and history, a user then takes
# about 23 MB.
MAX_FEATURES = 2_700_000
# Each message counts as at least this many features. That limits the number of messages, so that no
# count can overflow.
MIN_SIZE = 600
# This many changes can be undone: 20,000 wrong labels, and what was learned after them.
MAX_MESSAGES = 21_000
# Expiry shrinks the ledger to this share of its limit, so that it runs seldom.
KEPT_SHARE = 0.9
# This many of each class's latest labels stay even with no weight, since a replay may need them.
RECENT = 150
# A run of one class ends once this many labels of the other class have come.
RUN_BREAK = 100
RUN_SHARE = 1 / 3
# History keeps subjects and Message-IDs for this many changes.
DETAILED_HISTORY = 2_000


def expired(entries: list[Entry], size: int) -> list[Entry]:
    """Return the entries to expire. `entries` are oldest first, and hold `size` features in all."""
    chosen = []
    for entry in _least_needed_first([entry for entry in entries if entry.size]):
        if size <= KEPT_SHARE * MAX_FEATURES:
            break
        size -= entry.size
        chosen.append(entry)
    return chosen


def _least_needed_first(entries: list[Entry]) -> list[Entry]:
    """Rank the entries by what is lost with their features.

    Forgotten labels go first, and the RECENT latest of each class last. Between those come, in this
    order: what does not fit in its run's share, what has no weight, and then the oldest.
    """
    # How many labels of each class came after the entry at hand.
    later: Counter[str | None] = Counter()
    runs: dict[object, list[tuple[bool, bool, float, Entry]]] = defaultdict(list)
    for entry in reversed(entries):
        recent = entry.label is not None and later[entry.label] < RECENT
        # A weak label ages twice as fast as a strong one, and a heavy one slower than a light one.
        age = later.total() * (1 if entry.strong else 2) / max(entry.weight, 1)
        others = later.total() - later[entry.label]
        counted = bool(entry.weight or entry.reserved)
        runs[entry.label, others // RUN_BREAK].append((recent, counted, age, entry))
        later[entry.label] += 1
    ranked = []
    for run in runs.values():
        room = RUN_SHARE * MAX_FEATURES
        # Give the run's room to its oldest labels, since its newest may be a bulk mistake. Recent,
        # counted and reserved labels are served before the others, in that order.
        run.sort(
            key=lambda each: (not each[0], not each[1], not each[3].reserved, each[3].position)
        )
        for recent, counted, age, entry in run:
            room -= entry.size
            # Of those that do not fit, the one that is furthest over the share goes first.
            worth = (True, counted, -age) if room >= 0 else (False, counted, room)
            ranked.append(((bool(entry.label) or counted, recent, *worth), entry))
    return [entry for _, entry in sorted(ranked, key=lambda each: each[0])]
