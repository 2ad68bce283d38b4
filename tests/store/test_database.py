"""The contract of store.database.Database, for SQLite and PostgreSQL alike."""
# ruff: noqa: F811 - fixtures are imported

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from mailnb import SpamFilter
from mailnb.errors import StoreError
from mailnb.settings.location import name_of
from mailnb.store import transactions
from mailnb.store.factory import connect, stored_version
from mailnb.store.tables import rows, schema
from testbed.contents import assert_counts_are_the_ledgers_sum
from testbed.mail import ALICE, BOB, ham, spam, trained_filter
from testbed.servers.postgresql import location, postgresql  # noqa: F401

PUT = "INSERT INTO segments (owner, level, digest, data) VALUES (?, ?, ?, ?)"


@pytest.fixture
def db(location):
    with closing(connect(location)) as db:
        yield db


@pytest.fixture
def other(db, location):
    with closing(connect(location)) as db:
        yield db


def put(db, level, owner=ALICE):
    db.rows(PUT, (owner, level, 0, b""))


def levels(db):
    return [level for (level,) in db.rows("SELECT level FROM segments ORDER BY level")]


def test_values_come_back_as_they_went_in(db):
    row = ("o'?$1%s垃圾😀", -(2**63), 2**63 - 1, bytes(range(256)) * 999)
    db.rows(PUT, row)
    db.rows(PUT, ("", 0, None, b""))
    db.rows("INSERT INTO models (owner, changed_at) VALUES ('?%s', ?)", (1700000000.123456,))
    assert db.rows("SELECT * FROM segments ORDER BY owner") == [("", 0, None, b""), row]
    assert db.rows("SELECT owner, changed_at FROM models") == [("?%s", 1700000000.123456)]
    assert type(db.rows("SELECT data FROM segments")[0][0]) is bytes


def test_sums_are_integers_and_text_sorts_by_its_bytes(db):
    db.run_many(PUT, [(owner, 30000, 0, b"") for owner in ("b", "a@", "B", "é", "aA")])
    assert repr(db.rows("SELECT SUM(level), ? + ? FROM segments", (30000, 30000))) == (
        "[(150000, 60000)]"
    )
    in_order = [owner for (owner,) in db.rows("SELECT owner FROM segments ORDER BY owner")]
    assert in_order == ["B", "a@", "aA", "b", "é"]


def test_every_key_starts_with_the_owner():
    assert {table.key[0] for table in schema.TABLES} == {"owner"}


@pytest.mark.parametrize(
    ("sql", "values"),
    [
        ("SELECT * FROM nothing", ()),
        (PUT, (None, 0, 0, b"")),
        (PUT, (ALICE, 2**70, 0, b"")),
        (PUT, ("\ud800", 0, 0, b"")),
    ],
)
def test_a_failure_is_a_store_error_and_leaves_the_connection_usable(db, sql, values):
    for attempt in (lambda: db.rows(sql, values), lambda: db.run_many(sql, [values])):
        with pytest.raises(StoreError, match="refused a request"):
            attempt()
    put(db, 1)
    assert levels(db) == [1]


def test_run_many_is_all_or_nothing(db):
    with pytest.raises(StoreError):
        db.run_many(PUT, [(ALICE, level, 0, b"") for level in (1, 2, 1)])
    assert levels(db) == []
    assert not db.in_transaction


def test_a_transaction_shows_only_once_committed(db, other):
    with db.transaction(ALICE):
        put(db, 1)
        assert db.in_transaction
        assert (levels(db), levels(other)) == ([1], [])
    assert not db.in_transaction
    assert levels(other) == [1]


def test_an_outer_failure_undoes_a_finished_inner_transaction(db):
    with pytest.raises(KeyboardInterrupt), db.transaction(ALICE):
        with db.transaction(ALICE):
            put(db, 1)
        raise KeyboardInterrupt
    assert levels(db) == []


def test_an_inner_failure_undoes_only_the_inner_transaction(db, other):
    with db.transaction(ALICE):
        put(db, 1)
        with pytest.raises(StoreError), db.transaction(ALICE):
            put(db, 2)
            with db.transaction(BOB):
                put(db, 3, BOB)
            put(db, 1)
        put(db, 4)
    assert levels(other) == [1, 4]


def test_a_snapshot_stands_still_and_holds_up_no_writer(db, other):
    put(db, 1)
    with db.snapshot():
        assert levels(db) == [1]
        with other.exclusive():
            put(other, 2)
        assert levels(db) == [1]
    assert levels(db) == [1, 2]


@pytest.mark.parametrize("hold", [lambda db: db.transaction(ALICE), lambda db: db.exclusive()])
def test_a_writer_gives_up_in_the_end_and_works_again_afterwards(db, other, monkeypatch, hold):
    monkeypatch.setattr(transactions, "WRITE_SECONDS", 0.1)
    with hold(other):
        with pytest.raises(StoreError, match="locked by another process"), db.transaction(ALICE):
            pass
        assert levels(db) == []
    with db.transaction(ALICE):
        put(db, 1)


def test_a_writer_waits_longer_than_a_reader_would(location, other, monkeypatch):
    monkeypatch.setattr(transactions, "READ_SECONDS", 0.05)
    put(other, 1)
    with closing(connect(location)) as db, ThreadPoolExecutor() as pool:
        with other.transaction(ALICE):
            other.rows("UPDATE segments SET level = 2")
            waiting = pool.submit(db.rows, "UPDATE segments SET level = level * 10")
            with pytest.raises(TimeoutError):
                waiting.result(0.6)
        waiting.result(60)
    assert levels(other) == [20]


def test_owners_named_in_any_order_neither_deadlock_nor_lose_an_update(db, location):
    put(db, 0)

    def count(owners):
        with closing(connect(location)) as mine:
            for _ in range(30):
                with mine.transaction(*owners):
                    mine.rows("UPDATE segments SET level = ?", (levels(mine)[0] + 1,))

    with ThreadPoolExecutor() as pool:
        list(pool.map(count, [(ALICE, BOB), (BOB, ALICE), (ALICE,)]))
    assert levels(db) == [90]


def test_hosts_that_learn_the_same_messages_count_each_once(location):
    together = threading.Barrier(3)

    def learn(_):
        together.wait(60)  # they also race to make the tables
        with SpamFilter(location) as host:
            return [
                host.learn(ALICE, make(number), label).value
                for number in range(8)
                for make, label in ((ham, "ham"), (spam, "spam"))
            ]

    with ThreadPoolExecutor(3) as pool:
        outcomes = [outcome for each in pool.map(learn, range(3)) for outcome in each]
    assert (outcomes.count("new"), outcomes.count("already known")) == (16, 32)
    with SpamFilter(location) as host:
        assert_counts_are_the_ledgers_sum(host)


def test_a_label_learned_on_one_host_counts_on_another_at_once(location):
    with trained_filter(location) as one, SpamFilter(location) as another:
        before = another.score(ALICE, ham()).score
        one.learn(ALICE, ham(), "spam")
        assert another.score(ALICE, ham()) == one.score(ALICE, ham())
        assert another.score(ALICE, ham()).score > before


def test_processes_that_start_at_once_share_one_new_database(location):
    script = (
        "import sys, sqlite_utils; from mailnb.store.factory import connect\n"
        "print(flush=True); input()\n"
        f"db = connect(sys.argv[1]); db.rows({PUT!r}, ('a', int(sys.argv[2]), 0, b'')); db.close()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    started = [
        subprocess.Popen([sys.executable, "-c", script, location, str(number)], **pipes)
        for number in range(4)
    ]
    for process in started:
        process.stdout.readline()
    for process in started:
        process.stdin.write(b"\n")
        process.stdin.flush()
    for process in started:
        process.communicate(timeout=120)
    assert [process.returncode for process in started] == [0] * 4
    with closing(connect(location)) as db:
        assert levels(db) == [0, 1, 2, 3]


def test_a_newer_format_is_refused_even_by_a_process_that_is_running(db, location, monkeypatch):
    monkeypatch.setattr(schema, "FORMAT_VERSION", 0)
    with pytest.raises(StoreError, match=r"format \d, from a newer mailnb") as refusal:
        connect(location)
    assert name_of(location) in str(refusal.value)
    with pytest.raises(StoreError, match="from a newer mailnb"), db.transaction(ALICE):
        pass
    assert not db.in_transaction


def test_asking_for_the_version_makes_nothing(location):
    assert [stored_version(location), stored_version(location)] == [0, 0]
    connect(location).close()
    assert stored_version(location) == schema.FORMAT_VERSION


@pytest.mark.parametrize("count", [0, 15, 16, 17, 32])
def test_reading_by_pages_gives_each_row_once(db, count):
    stored = [(owner, level, 0, b"x") for owner in ("", ALICE, BOB) for level in range(count)]
    rows.insert(db, schema.SEGMENTS, stored[::-1])
    assert list(rows.read(db, schema.SEGMENTS)) == stored
    assert list(rows.read(db, schema.SEGMENTS, ALICE)) == stored[count : 2 * count]
