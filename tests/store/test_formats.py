"""What each release stored must open whole. testbed/make_format_fixture.py adds a format.

Scores are not pinned, since the model may be tuned.
"""

# ruff: noqa: F811 - fixtures are imported
import gzip
import json
import re
import shutil
import tarfile
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest

from mailnb import SpamFilter
from mailnb.addresses import plain_address
from mailnb.learning.mending import damaged_owners
from mailnb.store.factory import connect, stored_version
from mailnb.store.tables.schema import FORMAT_VERSION, TABLES
from testbed.contents import assert_counts_are_the_ledgers_sum
from testbed.mail import ALICE, BOB
from testbed.servers.postgresql import location, postgresql, postgresql_url  # noqa: F401
from testbed.shell import Shell

FORMATS = Path(__file__).parent / "formats"


@pytest.fixture(params=sorted(path.name for path in FORMATS.glob("[0-9]*")))
def stored(request, tmp_path):
    """A copy, with its Maildir unpacked."""
    folder = shutil.copytree(FORMATS / request.param, tmp_path / request.param)
    with tarfile.open(folder / "mail.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def test_every_earlier_format_is_kept():
    assert all((FORMATS / str(version)).is_dir() for version in range(1, FORMAT_VERSION))


def test_an_old_sqlite_database_is_migrated(stored):
    assert stored_version(str(stored / "mailnb.db")) == int(stored.name)
    assert_is_whole(stored / "mailnb.db", stored)


def test_an_old_postgresql_database_is_migrated(stored, postgresql, postgresql_url):
    dump = gzip.decompress((stored / "postgresql.sql.gz").read_bytes()).decode()
    postgresql.run(re.sub(r"(?m)^\\(un)?restrict .*", "", dump), postgresql_url)  # psql's own
    assert stored_version(postgresql_url) == int(stored.name)
    assert_is_whole(postgresql_url, stored)
    indexes = "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' ORDER BY 1"
    connect(new := postgresql.new_database()).close()
    assert postgresql.run(indexes, postgresql_url) == postgresql.run(indexes, new)


def test_an_old_backup_is_restored_and_left_as_it_is(stored, location):
    before = (stored / "backup.db").read_bytes()
    Shell(location).run("restore", stored / "backup.db", "--yes")
    assert (stored / "backup.db").read_bytes() == before
    assert_is_whole(location, stored)


def test_an_old_export_is_imported(stored, location):
    Shell(location).run("import", stored / "export.jsonl.gz")
    assert_is_whole(location, stored)


def assert_is_whole(location, stored):
    with closing(connect(location)) as db:
        for table in TABLES:
            db.rows(f"SELECT {', '.join(table.columns)} FROM {table.name} LIMIT 1")
        assert not damaged_owners(db)
    shell = Shell(location, stored / "mailnb.toml")
    assert_labels_and_history_are_kept(shell, stored)
    assert_verdicts_hold_and_undo_works(shell, stored)
    assert_sync_carries_on(shell, stored)


def assert_labels_and_history_are_kept(shell, stored):
    said = json.loads(gzip.decompress((stored / "said.json.gz").read_bytes()))
    now = shell.json("users") | shell.json("history", "--limit", 0)
    for listing, time in (("users", "changed_at"), ("events", "at")):
        assert len(now[listing]) == len(said[listing])
        for old, new in zip(said[listing], now[listing], strict=True):
            assert datetime.fromisoformat(new[time]) == datetime.fromisoformat(old.pop(time))
            assert new["user"] == plain_address(old.pop("user"))
            assert new.items() >= old.items()


def assert_verdicts_hold_and_undo_works(shell, stored):
    def assert_verdicts_hold():
        for label in ("spam", "ham"):
            assert spam_filter.score(ALICE, (stored / f"{label}.eml").read_bytes()).name == label

    learned = (stored / "learned.eml").read_bytes()
    with SpamFilter(shell.db) as spam_filter:
        assert_verdicts_hold()
        assert spam_filter.model_for("carol@example.org") == "carol"
        assert spam_filter.model_for("dave@bücher.example")
        assert spam_filter.label(ALICE, learned) == "spam"
        shell.run("undo", "--folder", "learned.eml", "--yes")
        assert spam_filter.label(ALICE, learned) is None
        assert_counts_are_the_ledgers_sum(spam_filter)
        assert_verdicts_hold()


def assert_sync_carries_on(shell, stored):
    """Without the folder state, the first pass would read every message and call it known."""
    [account] = shell.json("sync", "--once")["accounts"]
    assert (account["new"], account["known"], account["errors"]) == (0, 0, [])
    [junked] = stored.glob("mail/example.org/bob/.Junk/cur/*")
    junked.rename(stored / "mail/example.org/bob/cur" / junked.name)
    [account] = shell.json("sync", "--once")["accounts"]
    assert (account["new"], account["relabelled"], account["errors"]) == (0, 1, [])
    [event] = shell.json("history", "--user", BOB, "--limit", 1)["events"]
    assert (event["label"], event["strong"], event["source"]) == ("ham", True, "rescued from Junk")
