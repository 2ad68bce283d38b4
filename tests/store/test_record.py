"""The record's table, in both stores."""

import random
import time
from contextlib import closing

import pytest

from mailnb.admin.delivered.mail_log import Search, find
from mailnb.admin.delivered.report import Totals, report
from mailnb.delivery.decision import LeftOutError, keep
from mailnb.server.record_process import RecordWriter
from mailnb.settings import Settings
from mailnb.store.factory import connect
from mailnb.store.tables.delivered import places, record, stops
from testbed.mail import ALICE, BOB, trained_filter
from testbed.samples.record import decision
from testbed.servers.postgresql import location, postgresql  # noqa: F401
from testbed.shell import Shell

SETTINGS = Settings()


@pytest.fixture
def db(location):  # noqa: F811
    with closing(connect(location)) as db:
        yield db


def subjects(db, user=None):
    return [found.decision.subject for found in find(db, SETTINGS, Search(user), 1000)]


@pytest.mark.parametrize("together", [True, False])
def test_a_retry_is_counted_once_and_a_delivery_stands(db, together):
    attempts = [
        decision(1, verdict="unscored", result="deferred", days_ago=2),
        decision(1, verdict="unsure", days_ago=1),
        decision(1, verdict="spam"),
        decision(1, verdict="spam", result="deferred"),
        decision(2, result="deferred"),
    ]
    for batch in [attempts] if together else [[one] for one in attempts]:
        record.write(db, batch)
    assert report(db, SETTINGS).total == Totals(received=1, flagged=1)
    assert [found.fate for found in find(db, SETTINGS, Search(), 9)] == ["deferred", "flagged"]


def wide(number):
    """Characters of four bytes, in an order that does not compress."""
    chance = random.Random(number)
    return "".join(chr(chance.randrange(0x20000, 0x2A000)) for _ in range(200))


def test_a_message_of_four_byte_characters_is_recorded(db):
    fields = ("recipient", "subject", "message_id", "queue_id", "reply", "reason")
    texts = {name: wide(name) for name in fields}
    author, sender = f"{wide(1)[:100]} <{wide(2)[:90]}@x.net>", f"{wide(3)[:190]}@x.net"
    keep(db, SETTINGS, [decision(1, wide(4), author=author, envelope_sender=sender, **texts)])
    assert subjects(db) == [texts["subject"]]


def test_no_one_row_stops_the_rest_and_its_loss_is_told(db, location):  # noqa: F811
    batch = [decision(number) for number in range(9)]
    batch[2], batch[7] = decision(2, subject="\udcff"), decision(7, author=None)
    writer = RecordWriter()
    writer.answer("configure", [((location, SETTINGS), b"")])
    [(done, (lost, cause))] = writer.answer("write", [(list(map(tuple, batch)), b"")])
    writer.close()
    assert (done, lost, "left out of the record" in cause) == (True, 2, True)
    assert subjects(db) == [f"Note {number}" for number in (8, 6, 5, 4, 3, 1, 0)]
    if "://" in location:  # a row that is too long for the index
        with pytest.raises(LeftOutError):
            keep(db, SETTINGS, [decision(10, "".join(map(wide, range(4)))), decision(11)])
        assert subjects(db)[0] == "Note 11"


def test_old_rows_go_a_few_at_a_time(db, monkeypatch):
    monkeypatch.setattr(record, "EXPIRED_AT_ONCE", 3)
    record.write(db, [decision(n, days_ago=n * 5 + 1) for n in range(16)])
    assert len(subjects(db)) == 6  # the rest is not shown, even before it is dropped
    left = []
    for _ in range(4):
        keep(db, SETTINGS, [])
        left += db.rows("SELECT COUNT(*) FROM decisions")[0]
    assert left == [12, 8, 6, 6]
    assert db.rows("SELECT COUNT(*) FROM decision_days") == [(6,)]
    for _ in range(2):
        keep(db, Settings(record_days=0), [decision(99)])
    assert db.rows("SELECT owner FROM decisions UNION SELECT owner FROM decision_days") == []


@pytest.mark.parametrize("by", ["delivery", "serve", "scrub"])
def test_places_moves_and_ended_stops_go_with_the_record(db, location, by):  # noqa: F811
    for days in (1, 8, 31):
        at = time.time() - days * record.DAY
        places.put(db, ALICE, {days: places.Whereabouts("junk", "Junk", 0, at)})
        places.add_moves(db, ALICE, [(days, places.Move(at, "user", "INBOX", "junk", "Junk"))])
        stops.add(db, stops.Example(bytes([days]), at, None, "a@example.net", str(days)))
    if by == "delivery":
        keep(db, SETTINGS, [decision(0, BOB, days_ago=31)])
    elif by == "serve":
        writer = RecordWriter()
        writer.db, writer.settings = location, SETTINGS
        with closing(writer):
            writer.do("tidy", [(None, b"")])
    else:
        Shell(location).run("users", "scrub")
    for table in ("places", "moves"):
        assert sorted(db.rows(f"SELECT fingerprint FROM {table}")) == [(1,), (8,)]
    assert db.rows("SELECT subject FROM stops") == [("1",)]


def test_a_flood_costs_only_its_own_user_rows_and_is_still_counted(db, monkeypatch):
    monkeypatch.setattr(record, "MAX_FOR_A_USER", 20)
    monkeypatch.setattr(record, "TRIM_EVERY", 5)
    record.write(db, [decision(0, BOB, days_ago=1)])
    for number in range(60):
        record.write(db, [decision(number)])
        assert len(subjects(db, ALICE)) <= 20
    assert subjects(db, ALICE)[:15] == [f"Note {n}" for n in range(59, 44, -1)]
    assert subjects(db, BOB) == ["Note 0"]
    assert report(db, SETTINGS, ALICE).total.received == 60


def test_all_users_together_have_a_limit(db, monkeypatch):
    monkeypatch.setattr(record, "MAX_IN_ALL", 10)
    record.write(db, [decision(n, f"{n}@example.org", days_ago=n / 1e4) for n in range(10)])
    assert not record.overflow(db)
    record.write(db, [decision(n, f"{n}@example.org", days_ago=n / 1e4) for n in range(10, 30)])
    record.expire(db, record.overflow(db))
    assert subjects(db) == [f"Note {n}" for n in range(10)]
    assert db.rows("SELECT COUNT(*) FROM decision_days") == [(10,)]


def test_it_goes_with_its_user(db, location, tmp_path):  # noqa: F811
    trained_filter(location, "old@example.org", "bob", each=3).close()
    record.write(db, [decision(1, "old@example.org"), decision(2), decision(3, BOB)])
    shell = Shell(location)

    def held(shell):
        mail = shell.json("log")["messages"]
        assert shell.json("report")["total"]["received"] == len(mail)
        return [(one["user"], one["subject"]) for one in mail]

    shell.run("users", "rename", "old@example.org", ALICE)
    everything = [(ALICE, "Note 1"), (ALICE, "Note 2"), (BOB, "Note 3")]
    assert held(shell) == everything
    for out, back in (("export", "import"), ("backup", "restore")):
        shell.run(out, tmp_path / out)
        other = Shell(tmp_path / f"{back}.db")
        other.run(back, tmp_path / out, *["--yes"] * (back == "restore"))
        assert held(other) == everything
    shell.run("users", "erase", "bob", "--yes")  # the login whose mailbox BOB's mail went to
    assert held(shell) == everything[:2]


def test_scrubbing_drops_a_record_that_is_no_longer_wanted(db, location, tmp_path):  # noqa: F811
    record.write(db, [decision(1)])
    (tmp_path / "off.toml").write_text("record_days = 0")
    Shell(location, tmp_path / "off.toml").run("users", "scrub")
    assert subjects(db) == []
