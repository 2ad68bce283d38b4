"""A later format is made up here, so that the general rule is tested whatever today's adds."""

# ruff: noqa: F811 - fixtures are imported
from contextlib import closing
from dataclasses import replace

import pytest

from mailnb.errors import StoreError
from mailnb.store.factory import connect, stored_version
from mailnb.store.tables import schema
from testbed.servers.postgresql import location, postgresql  # noqa: F401

WIDER = replace(
    schema.LEDGER,
    columns=schema.LEDGER.columns | {"note": str, "turns": int, "extra": bytes},
    defaults={"note": "it's ?", "turns": 3},
    indexes=(*schema.LEDGER.indexes, ("owner", "turns")),
)
OTHERS = [table for table in schema.TABLES if table is not schema.LEDGER]
NOTES = schema.Table("notes", {"owner": str, "text": str}, key=("owner",))


@pytest.fixture
def older(location, monkeypatch):
    with closing(connect(location)) as db:
        db.rows("INSERT INTO ledger (owner, identity) VALUES (?, ?)", ("alice", b"1"))
    monkeypatch.setattr(schema, "FORMAT_VERSION", schema.FORMAT_VERSION + 1)
    return location


def test_missing_tables_columns_and_indexes_are_added(older, monkeypatch):
    monkeypatch.setattr(schema, "TABLES", (*OTHERS, WIDER, NOTES))
    for _ in range(2):
        with closing(connect(older)) as db:
            assert db.rows("SELECT note, turns, extra FROM ledger") == [("it's ?", 3, None)]
            assert db.rows("SELECT text FROM notes") == []
            if older.startswith("postgresql:"):
                made = db.rows("SELECT indexdef FROM pg_indexes WHERE tablename = 'ledger'")
            else:
                made = db.rows("SELECT sql FROM sqlite_master WHERE tbl_name = 'ledger'")
                assert made[0][0].endswith("WITHOUT ROWID")
            assert len(made) == 1 + len(WIDER.indexes)
    assert stored_version(older) == schema.FORMAT_VERSION


def test_a_migration_that_fails_changes_nothing(older, monkeypatch):
    monkeypatch.setattr(schema, "TABLES", (WIDER, replace(NOTES, key=("nonsense",))))
    with pytest.raises(StoreError):
        connect(older)
    monkeypatch.undo()
    with closing(connect(older)) as db, pytest.raises(StoreError):
        db.rows("SELECT note FROM ledger")
    assert stored_version(older) == schema.FORMAT_VERSION
