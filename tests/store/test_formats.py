"""What each release stored must stay readable. contrib/make_format_fixture.py adds a format."""

# ruff: noqa: F811 - fixtures are imported
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from mailnb import SpamFilter
from mailnb.store.factory import connect
from mailnb.store.tables.schema import TABLES
from testbed.contents import assert_counts_are_the_ledgers_sum
from testbed.mail import ALICE
from testbed.servers.postgresql import location, postgresql  # noqa: F401
from testbed.shell import Shell


@pytest.fixture(params=[1])
def stored(request):
    return Path(__file__).parent / "formats" / str(request.param)


def assert_works_as_it_did(location, stored):
    with SpamFilter(location) as spam_filter:
        for label in ("spam", "ham"):
            assert spam_filter.score(ALICE, (stored / f"{label}.eml").read_bytes()).name == label
        learned = (stored / "learned.eml").read_bytes()
        assert spam_filter.label(ALICE, learned) == "spam"
        Shell(location).run("undo", "--source", "api", "--yes")
        assert spam_filter.label(ALICE, learned) is None
        assert_counts_are_the_ledgers_sum(spam_filter)


def test_an_old_database_is_opened_and_has_todays_tables(stored, tmp_path):
    path = shutil.copy(stored / "mailnb.db", tmp_path)
    assert_works_as_it_did(path, stored)
    with closing(connect(path)) as db:
        for table in TABLES:
            columns = db.rows("SELECT name FROM pragma_table_info(?)", (table.name,))
            assert {name for (name,) in columns} == set(table.columns), table.name


def test_an_old_backup_is_restored(stored, location):
    Shell(location).run("restore", stored / "mailnb.db", "--yes")
    assert_works_as_it_did(location, stored)


def test_an_old_export_is_imported(stored, location):
    Shell(location).run("import", stored / "export.jsonl.gz")
    assert_works_as_it_did(location, stored)
