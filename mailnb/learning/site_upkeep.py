"""Rebuilds the site model from a sample of the users' ledgers, when enough has changed.

Learners never write to the site model, so they never wait for each other on its account.
"""

import time
from itertools import chain, zip_longest

from mailnb.model.model import Model
from mailnb.model.replay import Example
from mailnb.model.site import MIN_USERS, build_site_model
from mailnb.model.summary import Summary
from mailnb.model.tuning import MIN_LABELS
from mailnb.store.database import Database
from mailnb.store.tables.ledger import Ledger
from mailnb.store.tables.models import Models
from mailnb.store.tables.schema import SITE
from mailnb.verdict import LABELS

# The sample: so many messages in all, from the users who learned last.
MAX_EXAMPLES = 2400
MAX_USERS = 100
MAX_PER_USER = 400
# A rebuild is due after so many changes of label, or this long after any.
REBUILD_SHARE = 0.25
REBUILD_CHANGES = (10, 2000)
REBUILD_SECONDS = 3600


def update_site_model(db: Database, models: Models, force: bool) -> None:
    started = time.time()
    with db.snapshot():
        site = models.summary(SITE)
        latest = [row for row in models.latest(10 * MAX_USERS) if row[0] != SITE]
        users = [row for row in latest if row[1].labels >= MIN_LABELS][:MAX_USERS]
        position = sum(summary.position for _, summary, _ in users)
        if site is None and len(users) < MIN_USERS:
            return
        if site and not force and len(users) >= MIN_USERS:
            changed = any(at > site.built_at for _, _, at in latest)
            # On a larger site the sample's users change, and so their positions say nothing.
            grown = len(users) < MAX_USERS and _far_on(site, position)
            if not (grown or (changed and started - site.built_at > REBUILD_SECONDS)):
                return
        each = min(MAX_PER_USER, MAX_EXAMPLES // max(len(users), 1))
        samples = {user: _sample(Ledger(db, user), each) for user, _, _ in users}
    model = build_site_model({user: sample for user, sample in samples.items() if sample})
    with db.transaction(SITE):
        site = models.summary(SITE)
        if site and site.built_at > started and not force:
            return  # a later reading of the ledgers got here first
        if not all(models.summary(user) for user in samples):
            return  # a user was erased meanwhile, and whoever did that rebuilds
        if len(users) < MIN_USERS:
            models.delete(SITE)
            return
        model = model or Model()  # an empty one still records that these ledgers were tried
        model.summary.position, model.summary.built_at = position, started
        models.save(SITE, model)


def _far_on(site: Summary, position: int) -> bool:
    fewest, most = REBUILD_CHANGES
    return abs(position - site.position) >= min(most, max(fewest, REBUILD_SHARE * site.position))


def _sample(ledger: Ledger, size: int) -> list[Example]:
    by_class = zip_longest(*(ledger.foremost(label, size // 2) for label in LABELS))
    return [
        Example(ledger.features(entry.identity), entry.label, bool(entry.passive))
        for entry in chain.from_iterable(by_class)
        if entry and entry.label
    ]
