"""What the proxy does with mail when all is well."""

import base64
import re
import socket
import urllib.request

import dkim
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from testbed.fakes.peers import Hop, Talk, as_sent, on_the_wire, proxy_to, without_ours
from testbed.mail import ALICE, BOB, ham, message, spam, trained_filter
from testbed.samples.hostile import HOSTILE
from testbed.servers.process import HOST, wait_for

SETTINGS = """
starter = false
local_domains = ["example.org"]
[aliases]
"tag@example.org" = "tagged@example.org"
[users]
"tagged@example.org".mode = "tag"
"off@example.org".mode = "off"
"lenient@example.org".threshold = 100
[serve]
score_timeout = 60
max_recipients = 8
"""
TRAINED = (ALICE, "tagged@example.org", "lenient@example.org", "carol")


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    db = tmp_path_factory.mktemp("proxy") / "mail.db"
    trained_filter(db, *TRAINED).close()
    with Hop() as hop, proxy_to(hop, "site_model = false" + SETTINGS, db=db) as server:
        yield hop, server


@pytest.fixture
def hop(running):
    running[0].reset()
    return running[0]


@pytest.fixture
def server(running):
    return running[1]


@pytest.fixture
def talk(hop, server):
    with Talk(server) as talk:
        yield talk


def test_each_recipient_gets_a_copy_with_their_own_verdict(hop, talk):
    raw = b"X-Spam-Flag: YES\r\n" + spam()
    renamed = b"X-Original-Spam-Flag: YES\r\n" + spam()
    others = ["tag@example.org", "lenient@example.org", "off@example.org", "dave@example.net"]
    assert talk.send(raw, "Alice+shop@Example.org", BOB, *others) == [250] * 6

    flagged = hop.copy_for("Alice+shop@Example.org")
    assert flagged.startswith(b"X-Spam: Yes\r\nX-Spam-Flag: YES\r\nX-Spam-Status: Yes, score=")
    assert without_ours(flagged) == renamed
    assert hop.copy_for(BOB).startswith(b"X-Spam: Unsure\r\nX-Spam-Status: No, ")
    assert hop.copy_for("tag@example.org").startswith(b"X-Spam: Tagged\r\nX-Spam-Status: Tag")
    assert re.match(rb"X-Spam: No\r\n.* required=100.0 ", hop.copy_for("lenient@example.org"))
    assert hop.copy_for("off@example.org") == renamed
    assert hop.copy_for("dave@example.net") == raw


def test_recipients_are_checked_with_the_next_hop(hop, talk):
    hop.script = {"RCPT TO:<nobody": "550 5.1.1 no such user", f"end {BOB}": "552 5.2.2 full"}
    assert talk.code("MAIL FROM:<>") == 250
    assert talk.say("RCPT TO:<nobody@example.org>") == "550 5.1.1 no such user"
    assert talk.code("DATA") == 503
    assert [talk.code(f"RCPT TO:<{user}>") for user in (ALICE, BOB, "eve@example.org")] == [250] * 3
    assert talk.code("DATA") == 354
    assert talk.finish(on_the_wire(ham()), 3) == [250, 552, 250]
    assert [each.recipients for each in hop.deliveries] == [[ALICE], ["eve@example.org"]]
    assert {line for line in hop.commands if line.startswith("MAIL")} == {"MAIL FROM:<>"}


def test_from_smtp_to_lmtp_there_is_one_recipient_at_a_time(hop, server):
    with Talk(server, "smtp") as talk:
        assert talk.code("MAIL FROM:<>") == talk.code(f"RCPT TO:<{ALICE}>") == 250
        assert talk.code(f"RCPT TO:<{BOB}>") == 452


def test_too_many_recipients_are_deferred(talk):
    talk.say("MAIL FROM:<>")
    assert [talk.code(f"RCPT TO:<{n}@example.org>") for n in range(9)] == [250] * 8 + [452]


AWKWARD = {
    "empty": lambda: b"",
    "no header": lambda: b"\r\nX-Spam: body\r\n",
    "no header or blank line": lambda: b"Hello there.\r\n",
    "dots": lambda: message(b".\r\n..\r\n.a\r\n"),
    "any byte": lambda: message(bytes(range(11, 256)) + b"\0\r\r\n"),
    **HOSTILE,
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_mail_is_scored_and_arrives_whole(hop, talk, name):
    raw = AWKWARD[name]()
    raw = raw and as_sent(raw)
    assert talk.send(raw, ALICE) == [250]
    assert b"X-Spam-Status" in hop.copy_for(ALICE)[:100]
    whole = without_ours(hop.copy_for(ALICE)) == raw
    assert whole


def test_an_indented_first_line_does_not_continue_the_verdict(hop, talk):
    raw = b" Yes\r\n" + ham()
    assert talk.send(raw, ALICE) == [250]
    assert without_ours(hop.copy_for(ALICE)) == b"X-Spam-Stray: \r\n" + raw


def test_bare_lf_cannot_end_a_message_or_smuggle_another(hop, talk):
    talk.start_data(ALICE)
    assert talk.finish(b"Subject: a\n\nb\n.\r\nMAIL FROM:<x@y>\r\n.\r\n") == [250]
    assert without_ours(hop.copy_for(ALICE)) == b"Subject: a\r\n\r\nb\r\n.\r\nMAIL FROM:<x@y>\r\n"


def test_over_lmtp_a_message_that_is_too_large_is_deferred_and_not_bounced(hop, talk):
    assert "SIZE" in talk.offers
    assert talk.code(f"MAIL FROM:<> SIZE={(64 << 20) + 1}") == 452
    assert talk.send(b"x" * (64 << 20) + b"\r\n", ALICE, BOB) == [452, 452]
    assert not hop.deliveries
    assert talk.send(ham(), ALICE) == [250]


def test_a_dkim_signature_still_verifies(hop, talk):
    key = rsa.generate_private_key(65537, 2048)
    pem, der = serialization.Encoding.PEM, serialization.Encoding.DER
    private = key.private_bytes(
        pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )
    public = key.public_key().public_bytes(der, serialization.PublicFormat.SubjectPublicKeyInfo)

    def verifies(raw):
        return dkim.verify(raw, dnsfunc=lambda *_, **__: b"p=" + base64.b64encode(public))

    raw = message(
        b".dot  \r\n" + b"\xe9" * 3000 + b"\r\n", subject=" two\r\n\t lines ", X_Spam="No"
    )
    strict = (b"simple", b"simple")
    talk.send(dkim.sign(raw, b"s", b"example.org", private, canonicalize=strict) + raw, ALICE)
    assert verifies(hop.copy_for(ALICE))
    assert not verifies(hop.copy_for(ALICE).replace(b"dot  ", b"dot "))


def test_a_client_may_pipeline_everything_and_half_close(hop, server):
    one = f"MAIL FROM:<>\r\nRCPT TO:<{ALICE}>\r\nDATA\r\n".encode() + on_the_wire(ham())
    with Talk(server) as talk:
        talk.socket.sendall(one * 2)
        talk.socket.shutdown(socket.SHUT_WR)
        assert [reply[:3] for reply in iter(talk.reply, "")] == ["250", "250", "354", "250"] * 2
    assert len(hop.deliveries) == 2


def test_a_message_that_is_cut_off_is_not_delivered(hop, talk):
    talk.start_data(ALICE)
    talk.socket.sendall(ham())
    talk.socket.shutdown(socket.SHUT_WR)
    assert talk.reply() == ""
    wait_for(lambda: "QUIT" in hop.commands)
    assert "DATA" not in hop.commands


def test_an_unknown_command_is_not_echoed(talk):
    assert talk.say("M<\x01\0\rX") == "500 5.5.2 Unknown command"


def test_a_client_that_speaks_another_protocol_is_sent_away(talk):
    assert [talk.code(line) for line in ("", "POST / HTTP/1.1", "A: a", "B: b", "C: c")] == [
        500
    ] * 5
    assert (talk.code("D: d"), talk.reply()) == (502, "")


def test_a_command_of_8_kib_is_taken_and_the_rest_of_a_longer_one_is_no_command(talk):
    assert talk.code("NOOP ".ljust(8 << 10, "x")) == 250
    assert talk.code("NOOP ".ljust((8 << 10) + 1, "x")) == 500
    assert talk.code("NOOP " * 1_000_000) == 500
    assert talk.code("VRFY alice") == 252


def test_a_client_that_reads_no_replies_is_not_read_either(talk):
    commands, sent = b"HELP\r\n" * 10_000, 0
    talk.socket.settimeout(1)
    with pytest.raises(TimeoutError):
        while sent < 64 << 20:
            talk.socket.sendall(commands)
            sent += len(commands)


def test_commands_out_of_order(hop, server):
    with Talk(server, hello=False) as talk:
        for line, code in [
            ("MAIL FROM:<>", 503),
            ("EHLO a", 500),
            ("AUTH PLAIN", 500),
            ("LHLO a", 250),
            (f"RCPT TO:<{ALICE}>", 503),
            ("STARTTLS", 454),
            ("NOOP " + "x" * 100_000, 500),
            ("MAIL FROM:<>", 250),
            ("MAIL FROM:<>", 503),
            ("RSET", 250),
            ("DATA", 503),
            ("HELP", 250),
            ("QUIT", 221),
        ]:
            assert (line[:20], talk.code(line)) == (line[:20], code)
        assert talk.reply() == ""


@pytest.mark.parametrize("offered", [True, False])
def test_parameters_go_as_far_as_the_next_hop_offers_them(hop, server, offered):
    mail = "MAIL FROM:<Zoë@example.net> SIZE=9 BODY=8BITMIME SMTPUTF8 RET=HDRS ENVID=a+2Bb"
    rcpt = f"RCPT TO:<{ALICE}> NOTIFY=SUCCESS,DELAY ORCPT=rfc822;al@example.org"
    if not offered:
        hop.offers = ()
    with Talk(server) as talk:
        assert talk.code("XFORWARD NAME=mx.example.net ADDR=192.0.2.1 HELO=mx") == 250
        assert talk.code(mail + " AUTH=<>") == talk.code(rcpt) == 250
        passed_on = hop.commands[1:]
        talk.hello()
    assert [name in talk.offers for name in ("DSN", "8BITMIME")] == [offered] * 2
    assert "SMTPUTF8" in talk.offers  # an LMTP next hop need not offer it
    assert passed_on == (
        ["XFORWARD NAME=mx.example.net ADDR=192.0.2.1", mail, rcpt]
        if offered
        else [mail.partition(" SIZE")[0], rcpt.partition(" NOTIFY")[0]]
    )


def test_the_log_has_one_line_in_which_a_senders_text_stays_text(server, talk):
    received = b"Received: by mx (Postfix)\r\n\twith ESMTP id 4AB12C; Mon\r\n"
    raw = message("the-body", Message_ID='<a\x1b[2J\u2028" verdict=ham>')
    assert talk.send(received + raw, "carol@example.org") == [250]
    [line] = [line for line in server.log().split("\n") if "4AB12C" in line]
    assert re.fullmatch(
        re.escape(r'queue_id=4AB12C message_id="<a\\x1b[2J\\u2028\" verdict=ham>" ')
        + r"sender=sender@example.net user=carol@example.org verdict=\w+ score=-?[\d.]+ "
        + r'model=carol ms=[\d.]+ via=lmtp result=passed reply="250 2.0.0 kept"',
        line,
    )
    assert "the-body" not in server.log()


def test_metrics_count_messages(server, talk):
    def count():
        with urllib.request.urlopen(f"http://{HOST}:{server.ports['metrics']}/metrics") as page:
            found = re.search(
                r'{result="passed",verdict="spam",via="lmtp"} (.*)', page.read().decode()
            )
        return float(found[1]) if found else 0

    before = count()
    talk.send(spam(), ALICE)
    assert count() == before + 1


def test_over_smtp_a_message_that_is_too_large_is_refused(hop, server):
    with Talk(server, "smtp") as talk:
        assert f"SIZE {64 << 20}" in talk.offers
        assert talk.code(f"MAIL FROM:<> SIZE={(64 << 20) + 1}") == 552
