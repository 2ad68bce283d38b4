"""Starting, reloading, limits and stopping."""

import os
import signal
import smtplib
import socket
import subprocess
import threading
from pathlib import Path

import pytest

from testbed.fakes.peers import Hop, Talk, children, on_the_wire, proxy_to, reload
from testbed.mail import ALICE, ham, message, spam, trained_filter
from testbed.servers.mailnb import PROGRAM, Mailnb
from testbed.servers.process import HOST, free_port, listening, wait_for

ONE_WORKER = "serve.workers = 1\n"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    db = tmp_path_factory.mktemp("server") / "mail.db"
    trained_filter(db).close()
    with Hop() as hop, proxy_to(hop, ONE_WORKER, db=db) as server:
        yield hop, server


@pytest.fixture
def hop(running):
    running[0].reset()
    return running[0]


@pytest.fixture
def server(running):
    return running[1]


def test_reload_and_bad_settings_that_keep_the_old_ones(hop, server):
    with Talk(server) as talk:
        reload(server, "shadow = true\nthreshold = 2\nserve.workers = 2")
        server.settings_file.write_text("shadwo = false")
        server.process.send_signal(signal.SIGHUP)
        server.wait_for_log("the old settings stay")
        assert talk.send(b"X-Spam-Flag: NO\r\n" + spam(), ALICE) == [250]
    lines = hop.copy_for(ALICE).split(b"\r\n")
    assert lines[:2] == [b"X-Mailnb-Spam: Yes", b"X-Mailnb-Spam-Flag: YES"]
    assert b" required=2.0 " in lines[2]
    assert lines[4] == b"X-Spam-Flag: NO"
    assert "shadwo" in server.log()
    assert "serve.workers changes only at a restart" in server.log()


def test_the_limit_on_connections(server):
    reload(server, ONE_WORKER + "serve.max_connections = 2")
    with Talk(server), Talk(server, "smtp"), Talk(server, hello=False) as third:
        assert (third.greeting[:3], third.reply()) == ("421", "")
    wait_for(lambda: Talk(server, hello=False).greeting.startswith("220"))


def test_a_client_outside_the_listed_networks(server):
    reload(server, ONE_WORKER + 'serve.client_networks = ["192.0.2.0/24"]')
    with Talk(server, hello=False) as talk:
        assert (talk.greeting[:3], talk.reply()) == ("421", "")
    assert "refused a client at 127.0.0.1: see serve.client_networks" in server.log()


def test_only_the_clients_own_silence_is_idle_time(hop, server):
    reload(server, ONE_WORKER + "serve.idle_timeout = 1.5")
    hop.script = {"end": lambda: threading.Event().wait(2) or None}
    with Talk(server) as stalled, Talk(server) as waiting:
        stalled.start_data(ALICE)
        assert waiting.send(ham(), ALICE) == [250]
        assert (stalled.reply()[:3], stalled.reply()) == ("421", "")


def test_the_limit_on_bytes_in_flight_lets_small_mail_through(hop, server):
    limits = "serve.max_bytes_in_flight = 4_000_000\nserve.max_message_bytes = 3_000_000"
    reload(server, ONE_WORKER + limits)
    large = message(b"x" * 2_900_000 + b"\r\n")
    with Talk(server) as first, Talk(server) as second:
        # SIZE takes the room at once, so the second cannot get in while the first is still read.
        commands = (f"MAIL FROM:<> SIZE={len(large)}", f"RCPT TO:<{ALICE}>", "DATA")
        assert [first.code(command) for command in commands] == [250, 250, 354]
        first.socket.sendall(large)
        assert second.code("MAIL FROM:<> SIZE=2900000") == 452
        assert second.send(large, ALICE) == [452]
        assert second.send(ham(), ALICE) == [250]
        assert first.finish(b".\r\n") == second.send(large, ALICE) == [250]


def test_the_sync_process_is_started_again(server):
    [first] = wait_for(lambda: children(server, "sync_process"))
    os.kill(first, signal.SIGKILL)
    wait_for(lambda: set(children(server, "sync_process")) - {first})
    assert "the sync process ended" in server.log()


def test_sigterm_finishes_what_is_in_flight(hop):
    with proxy_to(hop) as server, Talk(server) as idle, Talk(server) as busy:
        busy.start_data(ALICE)
        # As a service manager may do it: to every process at once.
        for pid in (server.process.pid, *children(server, "worker")):
            os.kill(pid, signal.SIGTERM)
        assert (idle.reply()[:3], idle.reply()) == ("421", "")
        assert not listening(server.ports["lmtp"])
        assert busy.finish(on_the_wire(ham())) == [250]
        assert busy.reply()[:3] == "421"
        assert server.process.wait(60) == 0
    assert b"X-Spam-Status" in hop.copy_for(ALICE)


def test_a_stalled_client_does_not_prevent_a_stop(hop):
    with proxy_to(hop, ONE_WORKER + "serve.stop_timeout = 0.2") as server, Talk(server) as talk:
        talk.start_data(ALICE)
        assert server.stop() == 0
        assert talk.reply()[:3] == "421"
        assert "Traceback" not in server.log()


def test_unix_socket_readiness_and_a_start_after_sigkill(hop, monkeypatch):
    def ended(pid):
        try:
            return "\nState:\tZ" in Path(f"/proc/{pid}/status").read_text()
        except OSError:
            return True

    server = Mailnb(next_hop=hop.url, settings=ONE_WORKER)
    path = server.dir / "lmtp"
    server.arguments = (f"--lmtp=unix:{path}",)
    monkeypatch.setenv("NOTIFY_SOCKET", str(server.dir / "notify"))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(os.environ["NOTIFY_SOCKET"])
        manager.settimeout(60)
        with server:
            assert manager.recv(100) == b"READY=1"
            wait_for(lambda: len(children(server, "mailnb")) == 2)
            orphans = children(server, "mailnb")
            server.kill()
            wait_for(lambda: all(map(ended, orphans)))
            server.start()
            assert manager.recv(100) == b"READY=1"
            assert path.stat().st_mode & 0o777 == 0o660
            with smtplib.LMTP(str(path), local_hostname="client") as client:
                client.sendmail("", [ALICE], ham())
            assert server.stop() == 0
            assert not path.exists()
    assert hop.copy_for(ALICE)


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ("", "nothing to listen for"),
        ("--lmtp 0", "Give --next-hop"),
        ("--lmtp here", "HOST:PORT"),
        ("--lmtp 0 --next-hop 127.0.0.1:24", "lmtp://HOST:PORT"),
        ("--lmtp {taken} --next-hop lmtp://{taken}", "is mailnb itself"),
        ("--lmtp localhost:{free} --next-hop lmtp://{free}", "is mailnb itself"),
        ("--lmtp {free} --smtp {free} --next-hop maildir:x", "an address of its own"),
        ("--lmtp 0 --next-hop maildir:~no-such-account/x", "path in full"),
        ("--smtp {taken} --next-hop maildir:x", "Address already in use"),
    ],
)
def test_a_start_that_cannot_work_says_why(hop, tmp_path, options, advice):
    words = options.format(taken=f"{HOST}:{hop.port}", free=free_port()).split()
    command = [*PROGRAM, "--db", tmp_path / "mail.db", "serve", *words]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode
    assert advice in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("added", "code", "said"),
    [
        ("", 0, "can be used"),
        ('mode = "off"', 1, "It belongs at the top of the file"),
        ('tls.certificate = "absent.pem"', 1, "absent.pem"),
    ],
)
def test_the_units_reload_fails_on_settings_that_would_be_passed_over(
    running, tmp_path, added, code, said
):
    unit = (Path(__file__).parents[2] / "contrib/systemd/mailnb.service").read_text()
    words = unit.partition("\nExecReload=")[2].partition("\n")[0].split()[1:]
    in_use = next(iter(running[1].ports.values()))
    settings = tmp_path / "mailnb.toml"
    settings.write_text(f'db = "a.db"\n[serve]\nlmtp = "{in_use}"\nnext_hop = "lmtp://1"\n{added}')
    words[words.index("/etc/mailnb/mailnb.toml")] = settings
    done = subprocess.run([*PROGRAM, *words], capture_output=True, text=True, timeout=60)
    assert done.returncode == code
    assert said in done.stdout + done.stderr
    assert list(tmp_path.iterdir()) == [settings]
