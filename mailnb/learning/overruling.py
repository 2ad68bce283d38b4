"""Which earlier labels stop counting when a person says the opposite of the same sender's mail.

Else one rescue would be outvoted by the issues that an old filter left in Junk, and junking a
newsletter by those that were merely read. The labels stay in the ledger, so undo brings them back.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from mailnb.features import Features
from mailnb.features.kinds import Form, kind_of, origin_of
from mailnb.store.tables.ledger import Entry

Source = tuple[int, int]


def _source_of(entry: Entry, features: Features) -> Source | None:
    """The sender and origin, for a label that may overrule or be overruled.

    Towards spam that goes for newsletters alone: junking a forgery must not undo a colleague.
    """
    kind = kind_of(features)
    if not (kind and entry.sender and entry.label):
        return None
    towards_spam = (entry.label == "spam") == bool(entry.strong)
    if towards_spam and not (kind.form is Form.NEWSLETTER and (entry.strong or entry.kept)):
        return None
    return entry.sender, origin_of(features)


def overruled(entries: Sequence[Entry], features: Mapping[bytes, Features]) -> list[Entry]:
    """`entries` are oldest first. Those without features play no part."""
    weak: dict[tuple[Source, bool], list[Entry]] = defaultdict(list)
    found = []
    for entry in entries:
        if entry.identity in features and (source := _source_of(entry, features[entry.identity])):
            if entry.strong:
                found += weak.pop((source, entry.label != "spam"), [])
            else:
                weak[source, entry.label == "spam"].append(entry)
    return found
