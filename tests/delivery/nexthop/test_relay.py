"""Whatever the next hop does, no client gets a 250 for a message that did not arrive."""

import threading
import time

import pytest

from mailnb.delivery.nexthop.factory import probe
from mailnb.errors import MailnbError
from mailnb.settings import Settings
from mailnb.settings.serve import ServeSettings
from testbed.fakes.peers import DIE, Hop, Talk, on_the_wire, proxy_to, reload
from testbed.mail import ALICE, BOB, ham, message
from testbed.servers.process import wait_for

SETTINGS = 'users."bob@example.org".mode = "off"\nserve.workers = 1\n'


@pytest.fixture(scope="module", params=["lmtp", "smtp"])
def running(request):
    with Hop(request.param) as hop, proxy_to(hop, SETTINGS) as server:
        yield hop, server


@pytest.fixture
def hop(running):
    running[0].reset()
    return running[0]


@pytest.fixture
def talk(hop, running):
    with Talk(running[1], hop.protocol) as talk:
        hop.reset()
        yield talk


def outcome(talk, raw=None):
    """The first refusal, or else the answer to the message."""
    assert talk.code("MAIL FROM:<sender@example.net>") == 250
    if (code := talk.code(f"RCPT TO:<{ALICE}>")) != 250:
        talk.say("RSET")
        return code
    assert talk.code("DATA") == 354
    return talk.finish(on_the_wire(raw or ham()))[0]


@pytest.mark.parametrize(
    ("stage", "answer", "code"),
    [
        *[(stage, DIE, 451) for stage in ("greeting", "MAIL", "RCPT", "DATA", "body", "end")],
        ("greeting", "554 not now", 451),
        ("", "500 what?", 451),
        ("MAIL", "530 5.7.0 must issue STARTTLS", 451),
        ("MAIL", "553 bad sender", 553),
        ("RCPT", "450 later", 450),
        ("RCPT", "421 closing", 451),
        ("DATA", "250 a lie", 451),
        ("DATA", "503 confused", 451),
        ("DATA", "554 no", 554),
        ("end", "452 disk full", 452),
        ("end", "554 no", 554),
        ("end", "354 again?", 451),
        ("end", "OK", 451),
        pytest.param("end", "450-on and on\r\n" * 9000, 451, id="endless"),
    ],
    ids=lambda value: "dies" if value is DIE else None,
)
def test_a_failure_reaches_the_client_and_the_next_message_goes_through(
    hop, talk, stage, answer, code
):
    hop.script = {stage: answer}
    assert outcome(talk) == code
    assert not hop.deliveries
    hop.script = {}
    assert outcome(talk) == 250
    assert len(hop.deliveries) == 1


@pytest.mark.parametrize("answer", [DIE, "250 too early"], ids=["dies", "answers"])
def test_a_next_hop_that_stops_reading_a_large_message(hop, talk, answer):
    hop.script = {"body": answer}
    assert outcome(talk, message((b"x" * 998 + b"\r\n") * 30_000)) == 451


def test_a_next_hop_that_is_down(hop, talk, running):
    hop.stop()
    try:
        assert outcome(talk) == 451
        with pytest.raises(MailnbError, match=r"cannot connect .* Check that it is running"):
            probe(Settings(serve=ServeSettings(next_hop=hop.url)))
    finally:
        hop.start()
    assert f"mail is being deferred: next hop {hop.url}: cannot connect" in running[1].log()
    assert outcome(talk) == 250


def test_a_next_hop_that_hangs(hop, talk, running):
    released = threading.Event()
    reload(running[1], SETTINGS + "serve.next_hop_timeout = 0.3")
    try:
        for stage in ("greeting", "end"):
            hop.script = {stage: lambda: released.wait(60) and DIE}
            assert outcome(talk) == 451
    finally:
        released.set()
        reload(running[1], SETTINGS)
    assert not hop.deliveries


def test_a_slow_next_hop_is_waited_for(hop, talk):
    hop.script = {"end": lambda: time.sleep(0.5)}
    assert outcome(talk) == 250
    assert len(hop.deliveries) == 1


def test_a_connection_is_reused_and_a_stale_one_replaced(hop, talk):
    assert [outcome(talk) for _ in range(5)] == [250] * 5
    assert hop.connections < 5
    deaths = iter([DIE])
    hop.script = {"MAIL": lambda: next(deaths, None)}
    assert outcome(talk) == 250
    assert len(hop.deliveries) == 6


def test_a_stalled_client_does_not_keep_the_next_hop_waiting(hop, talk):
    talk.start_data(ALICE)
    wait_for(lambda: "QUIT" in hop.commands)
    assert talk.finish(on_the_wire(ham())) == [250]
    assert hop.deliveries[0].recipients == [ALICE]


@pytest.mark.parametrize(("answer", "code"), [("451 later", 451), (DIE, 451), ("550 no", 550)])
def test_one_copy_is_taken_and_the_other_is_not(hop, talk, answer, code):
    hop.script = {f"end {BOB}": answer}
    assert talk.send(ham(), ALICE, BOB) == ([250, code] if hop.protocol == "lmtp" else [code])
    assert [each.recipients for each in hop.deliveries] == [[ALICE]]


def test_a_refused_copy_does_not_cost_the_others_theirs(hop, talk):
    hop.script = {f"end {ALICE}": "550 no"}
    assert talk.send(ham(), ALICE, BOB) == ([550, 250] if hop.protocol == "lmtp" else [550])
    assert hop.copy_for(BOB) == ham()


def test_death_between_the_replies_to_a_shared_copy(hop, talk):
    hop.script = {"end carol": DIE}
    codes = talk.send(ham(), ALICE, "carol@example.org")
    assert codes == ([250, 451] if hop.protocol == "lmtp" else [250])
    assert hop.copy_for(ALICE)


def test_the_probe_sends_no_mail(hop):
    settings = Settings(serve=ServeSettings(next_hop=hop.url))
    hop.script = {"RCPT TO:<bob": "550 5.1.1 unknown"}
    assert probe(settings, ALICE) == f"{hop.url} takes mail for {ALICE}"
    with pytest.raises(MailnbError, match=r"refuses bob@example\.org: 550"):
        probe(settings, BOB)
    assert "DATA" not in hop.commands


@pytest.mark.parametrize("interruption", ["mailnb is killed", "the client goes"])
def test_an_interrupted_lmtp_delivery_has_acknowledged_its_copies(interruption):
    # Two kinds of copy in turn: sent by kind, half would go out before the second's reply.
    recipients = [f"{n}@example.{('org', 'net')[n % 2]}" for n in range(1000)]
    reached, go_on = threading.Event(), threading.Event()

    def pause():
        reached.set()
        go_on.wait(60)

    settings = 'local_domains = ["example.org"]\nserve.workers = 1\nserve.score_timeout = 60'
    with Hop() as hop, proxy_to(hop, settings) as server, Talk(server) as talk:
        hop.script = {"end 40@": pause}
        talk.start_data(*recipients)
        talk.socket.sendall(on_the_wire(ham()))
        assert reached.wait(60)
        assert len(hop.deliveries) == 40
        assert [talk.reply()[:3] for _ in range(40)] == ["250"] * 40
        if interruption == "mailnb is killed":
            server.kill()
            go_on.set()
        else:
            talk.close()
            go_on.set()
            server.wait_for_log("result=", 1000)
        wait_for(lambda: len(hop.deliveries) > 40)
    assert len(hop.deliveries) <= 42  # a closed connection shows only at the second write
