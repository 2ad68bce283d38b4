"""A flood of labels that was a mistake, and its undoing."""

import time
from collections.abc import Iterator

from contrib.benchmarks.scenarios.mail import (
    BATCH,
    USER,
    Corpora,
    errors,
    only,
    relabelled,
    trained,
)
from mailnb.admin.history import Selection
from mailnb.admin.undo import Undo


def undone_floods(corpora: Corpora) -> Iterator[str]:
    """Each is learned on top of 2,000 true labels, or of 12,000, and then undone."""
    main = corpora.main
    for known in (2000, 12_000):
        later, rest = main[known : known + 2000], main[:known] + main[known + 2000 :]
        spam, ham = only("spam", rest), only("ham", rest + corpora.old + corpora["nvdimm"])
        floods = {
            "2,000 spam as ham": relabelled(spam[-2000:], "ham"),
            "10,000 other ham as spam": relabelled(ham[-10_000:], "spam"),
            "20,000 spam as ham, its own among them": relabelled(spam[:20_000], "ham"),
            "20,000 ham as spam, its own among them": relabelled(ham[:20_000], "spam"),
        }
        for name, flood in floods.items():
            with trained(main[:known]) as mailbox:
                before, began = errors(mailbox, later), time.time()
                for start in range(0, len(flood), BATCH):
                    mailbox.learn_many(USER, flood[start : start + BATCH])
                mailbox.settle(USER)
                Undo(mailbox, Selection(USER, since=began)).run()
                yield f"{known:,} labels, {name}: before, {before}; after, {errors(mailbox, later)}"
