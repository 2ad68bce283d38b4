# ruff: noqa: F811 - fixtures are imported
import sqlite3
from contextlib import closing

import pytest

from mailnb import SpamFilter
from mailnb.learning.lesson import Lesson
from mailnb.learning.mending import damaged_owners
from mailnb.store.factory import connect
from mailnb.store.sqlite.database import PAGE_BYTES
from mailnb.store.tables.schema import SITE
from testbed.contents import assert_counts_are_the_ledgers_sum
from testbed.mail import ALICE, BOB, ham, spam, trained_filter
from testbed.servers.postgresql import location, postgresql  # noqa: F401
from testbed.shell import Shell

SPOILED = {
    "overwritten": lambda data: data[:40] + b"\x80" * 40 + data[80:],
    "cut": lambda data: data[:-11],
    "one digit": lambda data: data.replace(b":30,", b":31,", 1),
}
MODEL_DAMAGE = [
    ("segments", "data", "overwritten"),
    ("segments", "data", "cut"),
    ("segments", "data", "gone"),
    ("models", "summary", "cut"),
    ("models", "summary", "one digit"),
]


@pytest.fixture(scope="module")
def backup(tmp_path_factory):
    path = tmp_path_factory.mktemp("sound") / "mail.db"
    with trained_filter(path, ALICE, BOB, "carol", "dave") as site:
        site.update_site_model(force=True)
    return path


@pytest.fixture
def shell(backup, tmp_path):
    Shell(tmp_path / "mail.db").run("restore", backup)
    return Shell(tmp_path / "mail.db")


def spoil(location, owner, table, column, how):
    with closing(connect(location)) as db:
        [(data,)] = db.rows(f"SELECT {column} FROM {table} WHERE owner = ? LIMIT 1", (owner,))
        row = f"WHERE owner = ? AND {column} = ?"
        if how == "gone":
            db.rows(f"DELETE FROM {table} {row}", (owner, data))
        else:
            db.rows(f"UPDATE {table} SET {column} = ? {row}", (SPOILED[how](data), owner, data))
        assert damaged_owners(db) == [owner]


def verdicts(location, *users):
    with SpamFilter(location) as spam_filter:
        features = Lesson.of(spam(500), "spam").features  # the model's verdict, not a wave's
        return [spam_filter.score_features(user, features).name for user in users]


def assert_sound(location):
    with SpamFilter(location) as spam_filter:
        assert not damaged_owners(spam_filter.db)
        assert_counts_are_the_ledgers_sum(spam_filter)
        assert spam_filter.models.summary(ALICE).ham == 30
        assert spam_filter.score(ALICE, ham(500)).name == "ham"
    assert verdicts(location, ALICE, BOB) == ["spam", "spam"]


@pytest.mark.parametrize("damage", MODEL_DAMAGE, ids=" ".join)
def test_a_damaged_user_is_unsure_alone_and_is_rebuilt(location, backup, damage, caplog):
    Shell(location).run("restore", backup, "--yes")
    spoil(location, ALICE, *damage)
    assert verdicts(location, ALICE, BOB) == ["unsure", "spam"]
    assert f"{ALICE} was damaged, and is rebuilt" in caplog.text
    assert_sound(location)


@pytest.mark.parametrize("damage", MODEL_DAMAGE[::3], ids=" ".join)
def test_a_damaged_site_model_harms_nobody_and_is_rebuilt(shell, damage):
    spoil(shell.db, SITE, *damage)
    assert verdicts(shell.db, ALICE) == ["spam"]
    assert_sound(shell.db)
    assert shell.json("stats")["site_model"]


def test_learning_rebuilds_first(shell):
    spoil(shell.db, ALICE, "models", "summary", "cut")
    with SpamFilter(shell.db) as spam_filter:
        spam_filter.learn(ALICE, spam(501), "spam")
        assert spam_filter.models.summary(ALICE).spam == 31
    assert_sound(shell.db)


@pytest.mark.parametrize(
    "damage",
    [*MODEL_DAMAGE[::3], *(("features", "data", how) for how in ("overwritten", "cut", "gone"))],
    ids=" ".join,
)
def test_doctor_and_backup_notice_and_retrain_mends(shell, damage, tmp_path):
    spoil(shell.db, ALICE, *damage)
    assert f"has reached the model of {ALICE}" in shell.run("doctor", code=2).stdout
    assert f"{ALICE} is damaged" in shell.run("backup", tmp_path / "backup").stderr
    assert_sound(tmp_path / "backup")
    for command in ("stats", "users"):
        assert (f"{ALICE} has a damaged" in shell.run(command).stderr) == (damage[0] == "models")
    shell.run("history")
    shell.run("retrain")
    assert_sound(shell.db)


@pytest.mark.parametrize("owner", [ALICE, SITE])
def test_pages_that_sqlite_cannot_follow_cost_one_model_until_a_restore(shell, owner, tmp_path):
    with closing(sqlite3.connect(shell.db)) as db:
        # Owners with the same labels would have the same bytes.
        marked = b"MARK" * PAGE_BYTES
        with db:
            db.execute("UPDATE segments SET data = ? WHERE owner = ?", (marked, owner))
    data = bytearray((tmp_path / "mail.db").read_bytes())
    for start in range(0, len(data), PAGE_BYTES):
        if b"MARK" * 2000 in data[start : start + PAGE_BYTES]:
            data[start : start + 4096] = b"\xa5" * 4096
    (tmp_path / "mail.db").write_bytes(data)
    assert verdicts(shell.db, ALICE, BOB) == ["unsure" if owner else "spam", "spam"]
    assert "mailnb restore" in shell.run("doctor", code=2).stdout
    with SpamFilter(shell.db) as spam_filter:
        spam_filter.learn(BOB, spam(501), "spam")
        spam_filter.update_site_model(force=True)
    shell.run("backup", tmp_path / "backup")
    shell.run("restore", tmp_path / "backup", "--yes")
    assert_sound(shell.db)
