import pytest

from mailnb.features.sent import as_sent
from mailnb.mail.mime import parse
from testbed.mail import message, names

NAME, GREETING = "out.example.net", "hello.example.net"


def facts(raw):
    return names(raw, "manner")


def hop(client, server="(Postfix)", time="10:00:00 +0000"):
    field = f"from {client} by mx.example.org {server} with ESMTP; Wed, 1 May 2024 {time}"
    return f"Received: {field}\r\n".encode()


@pytest.mark.parametrize(
    ("client", "server", "greeting", "name"),
    [
        (f"{GREETING} ({NAME} [192.0.2.7])", "(Postfix)", GREETING, NAME),
        (f"{GREETING} (unknown [192.0.2.7])", "(Postfix)", GREETING, ""),
        (f"{GREETING} ({NAME}. [192.0.2.7])", "", GREETING, NAME),
        (f"{GREETING} (root@{NAME.upper()} [192.0.2.7])", "(8.17.1/8.17.1)", GREETING, NAME),
        (f"{GREETING} ([192.0.2.7])", "(8.17.1/8.17.1)", GREETING, ""),
        (f"{NAME} ([192.0.2.7]:4711 helo={GREETING})", "(Exim 4.96)", GREETING, NAME),
        (f"{NAME} ([192.0.2.7])", "(Exim 4.96)", NAME, NAME),
        (f"[192.0.2.7] (helo={GREETING})", "(Exim 4.96)", GREETING, ""),
        (f"{NAME} (HELO {GREETING}) (192.0.2.7)", "", GREETING, NAME),
        (f"unknown (HELO {GREETING}) (192.0.2.7)", "", GREETING, ""),
    ],
)
def test_each_servers_way_of_naming_its_client(client, server, greeting, name):
    (read,) = as_sent(parse(hop(client, server) + message()).fields).hops
    assert (read.greeting, read.reverse_name) == (greeting, name)


@pytest.mark.parametrize(
    ("earlier", "told"),
    [("11:59:58 +0200", "False, 0"), ("10:01:00 +0000", "False, 2"), ("12:00:00 +0000", "True, 4")],
)
def test_time_runs_backwards_only_beyond_zones_and_slow_clocks(earlier, told):
    raw = hop(f"a ({NAME} [192.0.2.7])") + hop("b ([198.51.100.9])", time=earlier) + message()
    assert f"time runs backwards, magnitude of time under way: {told}" in facts(raw)


def test_a_home_computer_is_told_from_a_mail_server():
    assert facts(hop("pc (9-100-51-198.dsl.example.net [198.51.100.9])") + message()) >= {
        "last client greets with a word, its name, its domain: False, False",
        "numbers in the last client's name: 4",
    }
    assert facts(hop(f"{NAME} ({NAME} [192.0.2.7])") + message()) >= {
        "last client greets with a host, its name, its domain: True, True",
        "numbers in the last client's name: 0",
    }


def test_a_letter_and_a_scam():
    letter = message(
        "Is lunch on Friday still on?",
        From="Carol Example <carol@example.net>",
        To="Alice <alice.example@example.org>",
        Subject="Re: Lunch on Friday",
    )
    assert facts(hop(f"{NAME} ({NAME} [192.0.2.7])") + letter) >= {
        "the author's domain sent it, relayed it: True, False",
        "the name is in the address: True",
        "To's name only repeats the address: False",
        "thirds of the subject in the text: 3",
        "subject starts like Aa: Aa a",
        "magnitude of questions: 1",
    }
    scam = message(
        "You get 40% of $9,000,000.",
        From="Claims Office <x81@example.net>",
        Reply_To="x81@gmail.com (Claims Office)",
        To='"alice" <alice@example.org>',
        Subject="URGENT NOTICE!!",
    )
    assert facts(hop(f"{NAME} (unknown [192.0.2.7])") + scam) >= {
        "the author's domain sent it, relayed it: False, False",
        "free mail in From, Reply-To: (False, True), borne out: False",
        "the name is in the address: False",
        "To's name only repeats the address: True",
        "thirds of the subject in the text: 0",
        "subject ends like  A!",
        "magnitude of prices: 2",
    }
