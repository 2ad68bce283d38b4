"""Finds damaged and outdated models, and rebuilds them from the ledger.

A message whose own features are damaged keeps its label and is no longer counted, as if expired.
"""

import threading
import time
from collections.abc import Callable

from mailnb.errors import DamageError, MailnbError
from mailnb.learning.learner import Learner, recounted
from mailnb.learning.site_upkeep import unsaved_site_model
from mailnb.model.model import Model
from mailnb.model.summary import Summary
from mailnb.store.database import Database
from mailnb.store.tables import history
from mailnb.store.tables.ledger import Entry, Ledger
from mailnb.store.tables.models import Models
from mailnb.store.tables.schema import SITE

RETRY_SECONDS = 600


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


class Mender:
    """Mends beside the scoring, which must not wait for a lock or a replay. One owner at a time."""

    def __init__(self, mend: Callable[[str], None]) -> None:
        self._mend = mend
        self._thread: threading.Thread | None = None
        self._not_before: dict[str, float] = {}

    def notice(self, owner: str) -> None:
        busy = self._thread and self._thread.is_alive()
        if not busy and time.monotonic() >= self._not_before.get(owner, 0):
            self._not_before[owner] = time.monotonic() + RETRY_SECONDS
            self._thread = threading.Thread(target=self._run, args=(owner,))
            self._thread.start()

    def wait(self) -> None:
        if self._thread:
            self._thread.join()

    def _run(self, owner: str) -> None:
        try:
            self._mend(owner)
        except MailnbError as error:
            report(owner, error)
        else:
            del self._not_before[owner]


class StandIns:
    """A model that an earlier release counted is counted again in memory, until that is stored."""

    def __init__(self, db: Database, models: Models) -> None:
        self._db = db
        self._models = models
        self._latest: dict[bool, tuple[str, Summary, Model]] = {}

    def for_outdated(self, owner: str, summary: Summary) -> Model:
        is_site = owner == SITE
        if self._latest.get(is_site, ())[:2] != (owner, summary):
            with self._db.snapshot():
                model = (
                    unsaved_site_model(self._db, self._models)
                    if is_site
                    else recounted(Ledger(self._db, owner), summary)[0]
                )
            self._latest[is_site] = owner, summary, model
        return self._latest[is_site][2]


def report(owner: str, failure: MailnbError | None = None) -> None:
    import logging  # slow, and `mailnb filter` has no other use for it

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
