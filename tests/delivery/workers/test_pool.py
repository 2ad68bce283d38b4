"""When scoring fails, mail goes on unscored, and scoring resumes by itself."""

import contextlib
import os
import signal
import sqlite3
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from testbed.fakes.peers import Hop, Talk, children, proxy_to
from testbed.mail import ALICE, spam, trained_filter
from testbed.servers.process import HOST, wait_for

FORGED = b"X-Spam-Flag: YES\r\n" + spam()
UNSCORED = b"X-Spam: Unsure\r\nX-Original-Spam-Flag: YES\r\n" + spam()


@pytest.fixture
def db(tmp_path):
    trained_filter(tmp_path / "mail.db").close()
    return tmp_path / "mail.db"


@pytest.fixture
def hop():
    with Hop() as hop:
        yield hop


def delivered(server, hop):
    with Talk(server) as talk:
        assert talk.send(FORGED, ALICE) == [250]
    return hop.deliveries[-1].raw


def wait_for_scoring(server, hop):
    wait_for(lambda: delivered(server, hop).startswith(b"X-Spam: Yes"), server.log)


def health(server):
    try:
        page = urllib.request.urlopen(f"http://{HOST}:{server.ports['metrics']}/health")
    except urllib.error.HTTPError as error:
        page = error
    with page:
        return page.status, page.read().decode()


def test_a_worker_that_hangs_or_dies_is_replaced(db, hop):
    with proxy_to(hop, "[serve]\nworkers = 1\nscore_timeout = 0.5", db=db) as server:
        wait_for_scoring(server, hop)
        [first] = children(server, "worker")
        os.kill(first, signal.SIGSTOP)
        with ThreadPoolExecutor(8) as clients:
            assert set(clients.map(lambda _: delivered(server, hop), range(8))) == {UNSCORED}
        wait_for_scoring(server, hop)
        [second] = children(server, "worker")
        os.kill(second, signal.SIGKILL)
        wait_for_scoring(server, hop)
        assert len({first, second, *children(server, "worker")}) == 3
        assert "a worker hung and is being replaced" in server.log()
        assert "a worker died and is being replaced" in server.log()


def test_a_corrupt_database_at_start_up(db, hop):
    sound = db.read_bytes()
    db.write_bytes(b"not a database" * 1000)
    with proxy_to(hop, db=db) as server:
        assert delivered(server, hop) == UNSCORED
        assert f"mail is passing unscored: {db}" in server.log()
        assert "verdict=unscored" in server.log()
        assert health(server) == (503, "scoring failing\nnext_hop ok\n")
        db.write_bytes(sound)
        wait_for_scoring(server, hop)
        assert health(server) == (200, "scoring ok\nnext_hop ok\n")
        hop.script = {"greeting": "421 busy"}
        assert health(server) == (503, "scoring ok\nnext_hop failing\n")


def test_a_locked_database_at_start_up(db, hop):
    with contextlib.closing(sqlite3.connect(db, isolation_level=None)) as holder:
        holder.execute("PRAGMA locking_mode = EXCLUSIVE")
        holder.execute("BEGIN EXCLUSIVE")
        with proxy_to(hop, "serve.score_timeout = 1", db=db) as server:
            assert delivered(server, hop) == UNSCORED
            assert "mail is passing unscored" in server.log()
            holder.close()
            wait_for_scoring(server, hop)


def test_a_writer_does_not_hold_up_scoring(db, hop):
    with proxy_to(hop, db=db) as server, contextlib.closing(sqlite3.connect(db)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        assert delivered(server, hop).startswith(b"X-Spam: Yes")
