import socket
import subprocess
import time
from contextlib import closing

import pytest

from mailnb.feedback.schedule.hosts import Hosts
from mailnb.store.factory import connect
from testbed.servers.postgresql import location, postgresql  # noqa: F401

ACCOUNTS = {(f"user{number}", "server") for number in range(60)}


@pytest.fixture
def db(location):  # noqa: F811
    with closing(connect(location)) as db:
        yield db


def settled(*hosts):
    held = [set() for _ in hosts]
    for _ in range(3):
        for number, host in enumerate(hosts):
            held[number] = host.renew(ACCOUNTS)
            assert sum(map(len, held)) == len(set().union(*held)), "two hosts hold one account"
    assert set().union(*held) == ACCOUNTS
    return held


def test_hosts_share_out_evenly_and_a_new_one_moves_few_others(db):
    a, b, c = (Hosts(db, 30, name) for name in "abc")
    of_a, of_b = settled(a, b)
    assert len(of_a) == len(of_b) == 30
    later = settled(a, b, c)
    assert [len(share) for share in later] == [20, 20, 20]
    assert len(later[0] & of_a) + len(later[1] & of_b) >= 30
    c.leave()
    assert settled(a, b) == [of_a, of_b]


@pytest.mark.parametrize("days", [-1, 1])
def test_a_clock_that_jumps_moves_no_account(db, days_pass, days):
    a, b = Hosts(db, 30, "a"), Hosts(db, 30, "b")
    of_a, of_b = settled(a, b)
    days_pass(days)
    assert (a.renew(ACCOUNTS), b.renew(ACCOUNTS)) == (of_a, of_b)


@pytest.mark.parametrize("days", [-1, 0])
def test_a_silent_hosts_accounts_are_taken_over_when_its_lease_ends(
    db, days_pass, monkeypatch, days
):
    def seconds_pass(seconds):
        earlier = time.monotonic
        monkeypatch.setattr(time, "monotonic", lambda: earlier() + seconds)

    a, b = Hosts(db, 30, "a"), Hosts(db, 30, "b")
    of_a, of_b = settled(a, b)
    days_pass(days)
    assert a.renew(ACCOUNTS) == of_a
    seconds_pass(20)
    assert a.renew(ACCOUNTS) == of_a
    seconds_pass(20)
    assert a.renew(ACCOUNTS) == ACCOUNTS
    assert b.renew(ACCOUNTS) == set()
    assert settled(a, b) == [of_a, of_b]


def test_a_process_killed_on_this_machine_is_not_waited_for(db):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        assert Hosts(db, 30, f"{socket.gethostname()}:{process.pid}").renew(ACCOUNTS) == ACCOUNTS
        assert Hosts(db, 30).renew(ACCOUNTS) == set()
    assert Hosts(db, 30).renew(ACCOUNTS) == ACCOUNTS


def test_a_host_gets_the_accounts_that_no_other_has(db):
    a, b, own = Hosts(db, 30, "a"), Hosts(db, 30, "b"), {(f"own{n}", "x") for n in range(9)}
    assert a.renew(ACCOUNTS) == ACCOUNTS
    assert b.renew(ACCOUNTS | own) == own
