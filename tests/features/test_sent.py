import pytest

from mailnb.features.sent import MAX_HOPS, as_sent
from mailnb.mail.headers import read_fields

ENTRY = "from out.example.net (out.example.net [192.0.2.7]) by mx.example.org with ESMTP; today"
BELOW = "Received: from pc ([198.51.100.9]) by out.example.net with ESMTPA; today\nFrom: a@b.test\n"
OWN = [
    "by 2002:a05:6a10:1::1 with SMTP id x; today",
    "from mx.example.org ([192.0.2.1]) by imap.example.org with LMTP; today",
    "from localhost (localhost [127.0.0.1]) by mx.example.org (Postfix) with ESMTP; today",
    "from mx.example.org ([127.0.0.1]) by localhost (mx [127.0.0.1]) (amavis) with ESMTP; today",
    "from [127.0.0.1] (localhost [IPv6:::1]) by mx.example.org with ESMTP; today",
    "from filter (unknown [172.18.0.5]) by mx.example.org with ESMTP; today",
    "from relay (relay.lan [IPv6:fd00:1::5]) by mx.example.org with ESMTP; today",
    "from ex1.corp.local (10.1.1.1) by ex2.corp.local (10.1.1.2) with Microsoft SMTP Server; today",
    "from a.outlook.com (2603:10a6:20b::9) by b.outlook.com (2603:10a6:1::2) with HTTPS; today",
    "from filter (filter.example.org [192.0.2.2]) by mx.example.org with ESMTPS; today",
    "from imap.example.com [203.0.113.4] by localhost with IMAP (fetchmail-6.4); today",
]


def sent(header):
    return as_sent(read_fields(header.encode()))


@pytest.mark.parametrize("own", [*OWN, "\nReceived: ".join(OWN)], ids=lambda own: own[:40])
def test_a_sites_own_relays_change_nothing(own):
    arrived = f"Received: {ENTRY}\n{BELOW}"
    assert sent(f"Received: {own}\nX-Spam-Status: No by=mailnb\n{arrived}") == sent(arrived)


@pytest.mark.parametrize("name", ["X-Spam-Status", "X-Mailnb-Spam-Status", "Return-Path"])
def test_no_header_of_the_senders_hides_the_route(name):
    forged = sent(f"Received: {ENTRY}\n{name}: No by=mailnb\n{BELOW}")
    assert forged.hops == sent(f"Received: {ENTRY}\n{BELOW}").hops
    assert len(forged.hops) == 2


@pytest.mark.parametrize("address", ["192.0.2.7", "IPv6:2001:db8::7"])
@pytest.mark.parametrize(
    ("greeting", "recipient"),
    [
        ("localhost", "a"),
        ("[10.0.0.1]", "a"),
        ("relay.example.org", "a"),
        ("[10.0.0.1] by mx.example.org with LMTP", "a"),
        ("[10.0.0.1] by " + "x" * 2100, "a"),
        ("x", '"a+) by example.net with LMTP"'),
    ],
    ids=lambda text: text[:20],
)
def test_a_client_cannot_pass_for_a_relay_of_the_site(address, greeting, recipient):
    received = (
        f"Received: from {greeting} (out.example.net [{address}])\n\tby mx.example.org (Postfix) "
        f"with ESMTP id 4A1 for <{recipient}@example.org>; today\n"
    )
    assert [hop.internal for hop in sent(received + BELOW).hops] == [False, False]


def test_a_forwarders_inner_hops_do_not_use_up_the_route():
    inner = f"Received: {OWN[2]}\n" * MAX_HOPS
    assert b"198.51.100.9" in sent(f"Received: {ENTRY}\n{inner}{BELOW}").hops[-1].sender


def test_the_topmost_return_path_is_offered_outside_the_order():
    found = sent(f"Return-Path: <Bounce@Example.net>\nReturn-Path: <x@y.test>\n{BELOW}")
    assert found.return_path == "bounce@example.net"
    assert found.order == sent(BELOW).order
    assert sent("Return-Path: <>\nReturn-Path: <x@y.test>\n").return_path == ""
    assert sent(BELOW).return_path is None


def test_the_sites_checks_may_lie_above_or_below_its_hop():
    results, entry = "Authentication-Results: mx; spf=pass\n", f"Received: {ENTRY}\n"
    assert sent(results + entry + BELOW) == sent(entry + results + BELOW)
