"""Finds damaged and outdated models, and rebuilds them from the ledger.

A message whose own features are damaged keeps its label and is no longer counted, as if expired.
"""

import logging

from mailnb.errors import DamageError, MailnbError
from mailnb.learning.learner import Learner
from mailnb.model.model import Model
from mailnb.model.summary import Summary
from mailnb.store.database import Database
from mailnb.store.tables import history
from mailnb.store.tables.ledger import Entry, Ledger
from mailnb.store.tables.models import Models
from mailnb.store.tables.schema import SITE


def damaged_owners(db: Database) -> list[str]:
    """Reads every model and all stored features."""
    return [owner for owner in Models(db).owners() if _is_damaged(db, owner)]


def rebuilt(db: Database, user: str, summary: Summary | None) -> Model:
    """`summary` is the user's, if that is sound. Call inside the user's transaction."""
    ledger = Ledger(db, user)
    ledger.all_features()
    ledger.drop_features(ledger.lost)
    ledger.put(e._replace(weight=0, size=0) for e in ledger.entries() if e.identity in ledger.lost)
    entries = ledger.entries()
    summary = summary or _summary_of(entries, history.Query(db, user).extent()[1])
    summary.size = sum(entry.size for entry in entries)
    learner = Learner(db, user, Model(summary))
    learner.replay()
    return learner.model


def whose_model(owner: str) -> str:
    return "the site model" if owner == SITE else f"the model of {owner}"


def report(owner: str, failure: MailnbError | None = None) -> None:
    outcome = f"cannot be rebuilt: {failure}" if failure else "is rebuilt. Check the disk."
    logging.getLogger("mailnb").warning(
        "warning: %s was damaged, and %s", whose_model(owner), outcome
    )


def _is_damaged(db: Database, owner: str) -> bool:
    models, ledger = Models(db), Ledger(db, owner)  # with nothing cached
    try:
        with db.snapshot():
            models.load(owner)
            ledger.all_features()
    except DamageError:
        return True
    return bool(models.damaged or ledger.lost)


def _summary_of(entries: list[Entry], last_event: int) -> Summary:
    return Summary(
        spam=sum(entry.label == "spam" for entry in entries),
        ham=sum(entry.label == "ham" for entry in entries),
        kept=sum(entry.kept for entry in entries),
        position=max([last_event, *(entry.position for entry in entries)]),
    )
