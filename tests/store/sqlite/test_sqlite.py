import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from mailnb.errors import StoreError
from mailnb.store import transactions
from mailnb.store.factory import connect
from mailnb.store.sqlite import database as sqlite
from mailnb.store.tables import schema
from testbed.servers.process import unavailable

PUT = "INSERT INTO segments (owner, level, digest, data) VALUES ('alice', ?, 0, ?)"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "mail.db"


@pytest.fixture
def db(path):
    with closing(connect(path)) as db:
        yield db


def in_another_process(path, sql, crash=False):
    ending = "os._exit(0)" if crash else "db.close()"
    script = (
        f"import os, sqlite3; db = sqlite3.connect({str(path)!r}, timeout=0)"
        f"; db.executescript({sql!r})"
    )
    done = subprocess.run([sys.executable, "-Ic", f"{script}; {ending}"], capture_output=True)
    return done.stderr.decode()


def files(folder):
    # The -shm file is shared memory, which even a reader writes in.
    kept = [each for each in folder.iterdir() if not each.name.endswith("-shm")]
    return {each.name: (each.read_bytes(), each.stat().st_mtime_ns) for each in kept}


def assert_refused_untouched(path, why):
    before = files(path.parent)
    with pytest.raises(StoreError, match=why) as refusal:
        connect(path)
    assert str(path) in str(refusal.value)
    assert files(path.parent) == before


@pytest.mark.parametrize("crash", [False, True])
@pytest.mark.parametrize(
    "sql",
    [
        "CREATE TABLE wordlist (word)",
        "PRAGMA user_version = 1",
        "PRAGMA application_id = 7",
        "PRAGMA journal_mode = WAL; CREATE TABLE models (owner)",
        "CREATE TABLE t (a); PRAGMA cache_size = 1; BEGIN; INSERT INTO t VALUES (zeroblob(99999))",
    ],
)
def test_another_programs_database_is_refused_untouched(path, sql, crash):
    assert not in_another_process(path, sql, crash)
    assert_refused_untouched(path, "not a mailnb database")


@pytest.mark.parametrize("data", [b"\n", b"db = 'x'\n", b"From: a\n\n" * 999, bytes(9000)])
def test_a_file_that_is_no_database_is_refused_untouched(path, data):
    path.write_bytes(data)
    assert_refused_untouched(path, "not a mailnb database")


@pytest.mark.parametrize("crash", [False, True])
def test_a_newer_format_is_refused_untouched(path, crash):
    connect(path).close()
    assert not in_another_process(path, "PRAGMA user_version = 99", crash)
    assert_refused_untouched(path, "format 99, from a newer mailnb")


def test_paths_that_cannot_be_a_database_are_named(tmp_path):
    (tmp_path / "file").touch()
    for path in (tmp_path, tmp_path / "file/mail.db", tmp_path / ("x" * 300)):
        with pytest.raises(StoreError, match=str(path)):
            connect(path)


def test_any_character_may_be_in_the_path(tmp_path):
    connect(tmp_path / "a b?mode=ro#%41 é.db").close()
    assert [each.name for each in tmp_path.iterdir()] == ["a b?mode=ro#%41 é.db"]


def test_a_damaged_file_says_how_to_recover(path):
    connect(path).close()
    os.truncate(path, 2 * sqlite.PAGE_BYTES)
    with pytest.raises(StoreError, match=r"damaged.*mailnb restore"):
        connect(path)


def test_opening_again_keeps_the_locks_of_this_process(path, db):
    connect(path).close()
    assert "locked" in in_another_process(path, "PRAGMA journal_mode = DELETE")


def test_files_and_new_folders_are_private(tmp_path):
    (tmp_path / "touched.db").touch(0o644)
    with closing(connect(tmp_path / "a/b/mail.db")), closing(connect(tmp_path / "touched.db")):
        modes = [each.stat().st_mode & 0o777 for each in tmp_path.rglob("*")]
    assert sorted(modes) == [0o600] * 6 + [0o700] * 2


def test_root_leaves_its_files_to_the_folders_owner(tmp_path):
    if os.geteuid():
        unavailable("only root can give a file away")
    os.chown(tmp_path, 1234, 4321)
    with closing(connect(tmp_path / "data/mail.db")):
        owners = [(each.stat().st_uid, each.stat().st_gid) for each in tmp_path.rglob("*")]
    assert owners == [(1234, 4321)] * 4


def test_opening_a_current_file_does_not_import_sqlite_utils(path, db):
    script = "import sys, mailnb.store.factory as s; s.connect(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, path], text=True).split()
    assert "sqlite3" in modules
    assert not {"sqlite_utils", "psycopg"} & set(modules)


def test_the_tables_have_their_shape(db):
    made = dict(db.rows("SELECT name, sql FROM sqlite_master"))
    for table in schema.TABLES:
        assert ("WITHOUT ROWID" in made[table.name]) != (table.large_rows or table.appended)
        assert all("_".join(("idx", table.name, *index)) in made for index in table.indexes)


def test_a_read_gives_up_on_a_locked_file_and_works_once_it_is_free(path, monkeypatch):
    monkeypatch.setattr(transactions, "READ_SECONDS", 0.05)
    monkeypatch.setattr(transactions, "WRITE_SECONDS", 3600)
    connect(path).close()
    with closing(sqlite3.connect(path)) as holder:
        holder.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
        with pytest.raises(StoreError, match="locked by another process"):
            connect(path)
    with closing(connect(path)) as db, closing(sqlite3.connect(path)) as holder:
        db.rows("PRAGMA journal_mode = DELETE")  # in WAL mode no writer can shut out an open reader
        holder.execute("BEGIN EXCLUSIVE")
        with pytest.raises(StoreError, match="locked by another process"):
            db.rows("SELECT * FROM models")
        holder.rollback()
        assert db.rows("SELECT * FROM models") == []


def test_nothing_of_a_transaction_survives_a_full_disk(db):
    db.rows(f"PRAGMA max_page_count = {db.rows('PRAGMA page_count')[0][0] + 5}")
    with pytest.raises(StoreError, match="undid this transaction"), db.transaction("alice"):
        db.rows(PUT, (1, b""))
        with pytest.raises(StoreError, match="disk is full"), db.transaction("alice"):
            db.rows(PUT, (2, bytes(1 << 20)))
        db.rows(PUT, (3, b""))
    db.rows(PUT, (4, b""))
    assert db.rows("SELECT level FROM segments") == [(4,)]


def test_the_file_shrinks_when_rows_go(path):
    with closing(connect(path)) as db:
        empty = db.size()
        db.run_many(PUT, [(level, bytes(20_000)) for level in range(100)])
        assert 2_000_000 < db.size() - empty < 2_600_000
        db.rows("DELETE FROM segments")
    assert path.stat().st_size == empty


def test_the_log_stays_bounded_beside_a_reader_that_never_rests(path, monkeypatch):
    monkeypatch.setattr(sqlite, "MAX_WAL_BYTES", 1 << 20)
    monkeypatch.setattr(sqlite, "_BUSY_SECONDS", 30)
    done = threading.Event()

    def read():
        with closing(connect(path)) as reader:
            while not done.is_set():
                with reader.snapshot():
                    reader.rows("SELECT COUNT(*) FROM segments")
                    done.wait(0.005)
                done.wait(0.002)

    with closing(connect(path)) as db:
        reader = threading.Thread(target=read)
        reader.start()
        sizes = []
        for level in range(60):
            db.run_many(PUT, [(level, bytes(200_000))])
            sizes.append(os.path.getsize(f"{path}-wal"))  # noqa: PTH202
        done.set()
        reader.join()
    assert max(sizes) < 2 << 20
