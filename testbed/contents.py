"""What a store holds, in forms that tests can compare."""

from contextlib import closing

from mailnb.model.counts import combined
from mailnb.model.model import Model
from mailnb.store.factory import connect
from mailnb.store.tables import rows
from mailnb.store.tables.ledger import Ledger
from mailnb.store.tables.schema import FOLDER_TABLES, SITE


def contents(location, owner=None):
    with closing(connect(location)) as db:
        return {table.name: list(rows.read(db, table, owner)) for table in rows.EXPORTED}


def assert_counts_are_the_ledgers_sum(spam_filter):
    users = [user for user in spam_filter.models.summaries() if user != SITE]
    assert users
    for user in users:
        stored, summed = spam_filter.models.load(user)[user], Model()
        ledger = Ledger(spam_filter.db, user)
        labelled = [entry for entry in ledger.entries() if entry.label]
        for entry in labelled:
            summed.count(ledger.features(entry.identity), entry.label, entry.weight)
        assert combined(stored.segments).to_bytes() == combined(summed.segments).to_bytes()
        assert stored.summary.spam == sum(entry.label == "spam" for entry in labelled)
        assert stored.summary.ham == sum(entry.label == "ham" for entry in labelled)


def fill_folder_tables(db, owner):
    """A row in each, whatever its columns are. The bytes are an empty map, which is sound."""
    samples = {str: "Courrier indésirable", int: 2**40, float: 0.1, bytes: b"\x80"}
    for table in FOLDER_TABLES:
        row = [owner if name == "owner" else samples[kind] for name, kind in table.columns.items()]
        rows.insert(db, table, [row])
