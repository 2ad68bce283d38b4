import sqlite3
from contextlib import closing

import pytest

from mailnb import SpamFilter
from mailnb.feedback.tracker import damaged_accounts
from mailnb.store.sqlite.database import PAGE_BYTES
from mailnb.store.tables import rows
from testbed.mail import ALICE, BOB, train
from testbed.people import FLAGGED, STRONG_HAM, STRONG_SPAM
from testbed.shell import Shell

# Only the first fails to decode by itself.
SPOILED = {
    "garbled": lambda data: b"\xc1",
    "one bit": lambda data: data[:5] + bytes([data[5] ^ 1]) + data[6:],
    "emptied": lambda data: b"",
}
DAMAGE = [(table, how) for table in ("sync_accounts", "sync_pages") for how in SPOILED]
DAMAGE.append(("sync_pages", "gone"))


def spoil(db, table, how):
    [(data,)] = db.rows(f"SELECT data FROM {table} WHERE owner = ? LIMIT 1", [ALICE])
    row = "WHERE owner = ? AND data = ?"
    if how == "gone":
        db.rows(f"DELETE FROM {table} {row}", [ALICE, data])
    else:
        db.rows(f"UPDATE {table} SET data = ? {row}", [SPOILED[how](data), ALICE, data])


@pytest.fixture
def shell(new_person, tmp_path):
    """Alice and Bob have each been synced."""
    person = new_person("maildir")
    person.configure(tmp_path / "mail.db")
    person.gets("Junk")
    person.sync()
    with person.spam.db.transaction(ALICE, BOB):
        rows.rename(person.spam.db, ALICE, BOB)
    person.sync()
    train(person.spam)
    person.spam.close()
    return Shell(tmp_path / "mail.db")


def assert_only_bob_is_synced(location):
    with SpamFilter(location) as spam_filter:
        assert not damaged_accounts(spam_filter.db)
        for table in ("sync_accounts", "sync_pages"):
            assert spam_filter.db.rows(f"SELECT owner FROM {table}") == [(BOB,)]


@pytest.mark.parametrize("damage", DAMAGE, ids=" ".join)
def test_damaged_folder_state_is_read_afresh_and_changes_no_label(person, damage):
    junked, later = person.gets(), person.gets()
    rescued, flagged = (person.gets("Junk", headers=FLAGGED) for _ in range(2))
    person.sync()
    person.move(junked, "INBOX", "Junk")
    person.move(rescued, "Junk", "INBOX")
    person.sync()
    spoil(person.spam.db, *damage)
    person.gets()
    [warning] = person.sync().warnings
    assert "damaged" in warning
    person.move(later, "INBOX", "Junk")
    labels = person.labels(junked, rescued, flagged, later)
    assert labels == [STRONG_SPAM, STRONG_HAM, None, STRONG_SPAM]


@pytest.mark.parametrize("damage", [*DAMAGE, ("sync_accounts", "gone")], ids=" ".join)
def test_doctor_and_backup_notice_and_retrain_mends(shell, damage, tmp_path):
    with SpamFilter(shell.db) as spam_filter:
        spoil(spam_filter.db, *damage)
    assert f"the folder state of {ALICE}. Run" in shell.run("doctor", "--thorough", code=2).stdout
    assert f"folder state of {ALICE} is damaged" in shell.run("backup", tmp_path / "copy").stderr
    assert_only_bob_is_synced(tmp_path / "copy")
    shell.run("retrain")
    assert_only_bob_is_synced(shell.db)


@pytest.mark.parametrize("table", ["sync_accounts", "sync_pages"])
def test_pages_that_sqlite_cannot_follow_do_not_stop_a_backup(shell, table, tmp_path):
    with closing(sqlite3.connect(shell.db)) as db, db:
        db.execute(f"UPDATE {table} SET data = ? WHERE owner = ?", (b"MARK" * PAGE_BYTES, ALICE))
    data = bytearray((tmp_path / "mail.db").read_bytes())
    for start in range(0, len(data), PAGE_BYTES):
        if data[start + 8 : start + PAGE_BYTES].count(b"MARK") > PAGE_BYTES // 4 - 4:
            data[start : start + 4096] = b"\xa5" * 4096
    (tmp_path / "mail.db").write_bytes(data)
    assert "mailnb restore" in shell.run("doctor", code=2).stdout
    assert f"folder state of {ALICE} is damaged" in shell.run("backup", tmp_path / "copy").stderr
    assert_only_bob_is_synced(tmp_path / "copy")
