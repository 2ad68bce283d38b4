import contextlib
import socket
import ssl
import struct
import urllib.request

import pytest
import trustme

from testbed.fakes.peers import Hop, Talk, proxy_to, reload, without_ours
from testbed.mail import ALICE, ham, message
from testbed.servers.process import HOST, wait_for

OURS, STRANGER = trustme.CA(), trustme.CA()


def context(purpose, issuer=None, name=HOST):
    made = ssl.create_default_context(purpose)
    OURS.configure_trust(made)
    if issuer:
        issuer.issue_cert(name).configure_cert(made)
    return made


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    OURS.cert_pem.write_to_path(folder / "ca.pem")
    OURS.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(folder / "own.pem")
    return folder


@pytest.fixture(scope="module")
def settings(files):
    return f"""
        serve.workers = 1
        serve.next_hop_tls = {{ ca = "{files}/ca.pem", certificate = "{files}/own.pem" }}
        serve.tls = {{ certificate = "{files}/own.pem", client_ca = "{files}/ca.pem" }}
    """


@pytest.fixture(scope="module")
def running(settings):
    with Hop(tls=context(ssl.Purpose.CLIENT_AUTH, OURS)) as hop, proxy_to(hop, settings) as server:
        hop.tls.verify_mode = ssl.CERT_REQUIRED
        yield hop, server


@contextlib.contextmanager
def secured(server, issuer=OURS, command="STARTTLS"):
    with Talk(server) as talk:
        assert "STARTTLS" in talk.offers
        assert talk.code(command) == 220
        talk.start_tls(context(ssl.Purpose.SERVER_AUTH, issuer))
        yield talk


def test_tls_on_both_sides(running):
    hop, server = running
    raw = message((b"x" * 998 + b"\r\n") * 5000)
    with secured(server) as talk:
        talk.hello()
        assert "STARTTLS" not in talk.offers
        assert talk.send(raw, ALICE) == talk.send(ham(), ALICE) == [250]
        assert talk.code("QUIT") == 221
    assert [without_ours(each.raw) for each in hop.deliveries] == [raw, ham()]
    assert hop.commands[1] == "STARTTLS"


def test_nothing_said_before_the_handshake_counts(running):
    with secured(running[1], command="STARTTLS\r\nLHLO injected") as talk:
        assert talk.say("MAIL FROM:<>") == "503 5.5.1 Say hello first"


@pytest.mark.parametrize("unread_replies", [0, 100_000])
def test_a_client_that_vanishes_gives_up_its_place(running, unread_replies):
    server = running[1]

    def nobody_is_connected():
        with urllib.request.urlopen(f"http://{HOST}:{server.ports['metrics']}/metrics") as page:
            return b"mailnb_connections 0.0" in page.read()

    with secured(server) as talk:
        talk.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        talk.socket.sendall(b"HELP\r\n" * unread_replies)
        assert not nobody_is_connected()
    wait_for(nobody_is_connected)


def test_a_client_without_tls_is_deferred(running):
    with Talk(running[1]) as talk:
        assert talk.say("MAIL FROM:<>").startswith("451 4.7.0 Must issue a STARTTLS")


@pytest.mark.parametrize("issuer", [None, STRANGER], ids=["none", "a stranger's"])
def test_a_client_needs_a_certificate(running, issuer):
    answer = ""
    with contextlib.suppress(OSError), secured(running[1], issuer) as talk:
        answer = talk.say("NOOP")
    assert answer == ""
    running[1].wait_for_log("TLS with a client failed")


@pytest.mark.parametrize(
    ("issuer", "name", "cause"),
    [
        (None, HOST, "does not offer STARTTLS"),
        (STRANGER, HOST, "unable to get local issuer certificate"),
        (OURS, "other.example.org", "mismatch"),
    ],
    ids=["no TLS", "untrusted", "another name"],
)
def test_an_unverified_next_hop_gets_no_mail(running, settings, monkeypatch, issuer, name, cause):
    hop, server = running
    monkeypatch.setattr(hop, "tls", issuer and context(ssl.Purpose.CLIENT_AUTH, issuer, name))
    reload(server, settings)
    hop.reset()
    with secured(server) as talk:
        talk.hello()
        assert talk.code("MAIL FROM:<>") == 250
        assert talk.code(f"RCPT TO:<{ALICE}>") == 451
    assert not any(command.startswith("MAIL") for command in hop.commands)
    assert cause in server.log()
