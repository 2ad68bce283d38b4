import os
import signal
import socket
from contextlib import ExitStack
from pathlib import Path

import pytest
import requests

from mailnb.web import limits
from testbed.fakes.peers import Talk
from testbed.mail import ALICE, ham
from testbed.servers.mailnb import Mailnb
from testbed.servers.process import HOST, free_port, listening, wait_for


def page_processes(server):
    pid = server.process.pid
    children = (
        child
        for task in Path(f"/proc/{pid}/task").iterdir()
        for child in (task / "children").read_text().split()
    )
    return [int(n) for n in children if b"web_process" in Path(f"/proc/{n}/cmdline").read_bytes()]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    port = free_port()
    settings = f'[web]\nlisten = "{port}"\nurl = "http://mail.example.org/spam"'
    hop = f"maildir:{tmp_path_factory.mktemp('mail')}"
    with Mailnb("lmtp", next_hop=hop, settings=settings, ports={"web": port}) as started:
        yield started


def get(server, path, method="GET", **options):
    with requests.Session() as session:
        session.trust_env = False
        address = f"http://{HOST}:{server.ports['web']}{path}"
        return session.request(method, address, allow_redirects=False, timeout=60, **options)


def mail_flows(server):
    with Talk(server) as talk:
        return talk.send(ham(), ALICE) == [250]


@pytest.mark.parametrize("prefix", ["/spam", ""], ids=["kept", "stripped"])
def test_behind_a_reverse_proxy(server, prefix):
    link = server.run("link", "--admin").strip()
    assert link.partition("#")[0] == "http://mail.example.org/spam/enter"  # all that a proxy logs
    assert 'action="/spam/enter"' in get(server, f"{prefix}/enter").text
    entered = get(server, f"{prefix}/enter", "POST", data={"link": link})
    assert entered.headers["Location"] == "/spam/admin/"
    answer = get(server, f"{prefix}/admin", cookies=entered.cookies.get_dict())
    assert answer.status_code == 200
    assert 'href="/spam/static/page.css"' in answer.text
    assert get(server, prefix).status_code == 403
    assert link[-32:] not in server.log()


def test_limits_on_a_request(server):
    assert get(server, "/", headers={"X": "x" * limits.MAX_HEADER_BYTES}).status_code == 431
    too_long = {"Content-Length": str(limits.MAX_BODY_BYTES + 1)}
    assert get(server, "/", headers=too_long).status_code == 413


def test_mail_flows_while_the_page_is_full_frozen_or_dead(server):
    [page] = page_processes(server)
    with ExitStack() as stack:
        for _ in range(limits.MAX_CONNECTIONS + 20):
            idle = stack.enter_context(socket.create_connection((HOST, server.ports["web"])))
            idle.sendall(b"GET / HTTP/1.1\r\n")
        assert mail_flows(server)
    for number in (signal.SIGSTOP, signal.SIGKILL):
        os.kill(page, number)
        assert mail_flows(server)
    wait_for(lambda: server.log().count("listening web") == 2, server.log)
    assert get(server, "/").status_code == 403


def test_a_reload_starts_and_stops_the_page_and_a_taken_port_stops_no_mail(tmp_path):
    port = free_port()

    def reload(settings):
        done = server.log().count("reloaded")
        server.settings_file.write_text(settings)
        server.process.send_signal(signal.SIGHUP)
        wait_for(lambda: server.log().count("reloaded") > done, server.log)

    with Mailnb("lmtp", next_hop=f"maildir:{tmp_path}") as server:
        assert mail_flows(server) and page_processes(server) == []
        with socket.create_server((HOST, port)):
            reload(f'[web]\nlisten = "{port}"')
            wait_for(lambda: "Check web.listen" in server.log(), server.log)
            assert mail_flows(server)
        wait_for(lambda: listening(port), server.log)
        reload("")
        assert not listening(port) and page_processes(server) == []
