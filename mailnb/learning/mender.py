"""What scoring does on meeting a damaged or outdated model. It waits for no lock."""

import os
import threading
import time
from contextlib import closing

from mailnb.errors import MailnbError
from mailnb.learning.learner import recounted
from mailnb.learning.mending import report
from mailnb.learning.site_upkeep import unsaved_site_model, update_site_model
from mailnb.learning.transaction import learning
from mailnb.model.model import Model
from mailnb.model.summary import Summary
from mailnb.store.database import Database
from mailnb.store.factory import connect
from mailnb.store.tables.ledger import Ledger
from mailnb.store.tables.models import Models
from mailnb.store.tables.schema import SITE

RETRY_SECONDS = 600


class Mender:
    """Mends one owner at a time, in a thread that has its own connection to `location`."""

    def __init__(self, location: str | os.PathLike[str], db: Database, models: Models) -> None:
        self._location = location
        self._db = db
        self._models = models
        self._thread: threading.Thread | None = None
        self._not_before: dict[str, float] = {}
        self._stand_ins: dict[bool, tuple[str, Summary, Model]] = {}

    def notice(self, owner: str) -> None:
        busy = self._thread and self._thread.is_alive()
        if not busy and time.monotonic() >= self._not_before.get(owner, 0):
            self._not_before[owner] = time.monotonic() + RETRY_SECONDS
            self._thread = threading.Thread(target=self._run, args=(owner,))
            self._thread.start()

    def stand_in(self, owner: str, summary: Summary) -> Model:
        """What an earlier release counted is counted again in memory, until that is stored."""
        is_site = owner == SITE
        if self._stand_ins.get(is_site, ())[:2] != (owner, summary):
            with self._db.snapshot():
                model = (
                    unsaved_site_model(self._db, self._models)
                    if is_site
                    else recounted(Ledger(self._db, owner), summary)[0]
                )
            self._stand_ins[is_site] = owner, summary, model
        self.notice(owner)
        return self._stand_ins[is_site][2]

    def wait(self) -> None:
        if self._thread:
            self._thread.join()

    def _run(self, owner: str) -> None:
        try:
            with closing(connect(self._location, create=False)) as db:
                _mend(db, Models(db), owner)
        except MailnbError as error:
            report(owner, error)
        else:
            del self._not_before[owner]


def _mend(db: Database, models: Models, owner: str) -> None:
    if owner != SITE:
        with learning(db, models, owner):  # which rebuilds what is damaged or outdated
            return
    if damaged := not models.load(SITE) and SITE in models.damaged:
        with db.transaction(SITE):
            models.delete(SITE)
    update_site_model(db, models, False)
    if damaged:
        report(SITE)
