"""The checks and the resolver together, against a real DNS server."""

import asyncio
from base64 import b64encode
from hashlib import sha256

import pytest
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa
from dkim.canonicalization import ALGORITHMS
from hypothesis import given
from hypothesis import strategies as st

from mailnb.delivery.stamp import Stamper
from mailnb.mail.mime import parse
from mailnb.settings import Settings
from mailnb.verification import resolver
from mailnb.verification.answers import Gathered
from mailnb.verification.dkim_check import canonical_body
from mailnb.verification.resolver import MAX_QUESTIONS, Resolver
from mailnb.verification.verifier import Verifier
from testbed.fakes.dns_relay import DnsRelay
from testbed.mail import message
from testbed.samples.signed import (
    ITS_HOST,
    OTHER_HOST,
    key_record,
    made_up_signature,
    received,
    records_of,
    signed,
)
from testbed.servers.nsd import Nsd, txt
from testbed.servers.process import wait_for

SHOP = "orders@shop.example"
MAIL = message("Your  order is on its way. \nhttps://www.shop.example/track\n\n", from_=SHOP)
EDWARDS = ed25519.Ed25519PrivateKey.generate()
EDWARDS_RECORD = f"k=ed25519; p={b64encode(EDWARDS.public_key().public_bytes_raw()).decode()}"


def key_of(bits, exponent=65537):
    return key_record(rsa.RSAPublicNumbers(exponent, (1 << bits) - 1).public_key())


KEYS = {
    "revoked": "v=DKIM1; p=",
    "garbled": "v=DKIM1; p=AAAA",
    "weak": key_of(512),
    "large": key_of(8192),
    "huge": key_of(65536),
    "costly": key_of(2048, (1 << 2000) + 1),
    "sha1": key_record() + "; h=sha1",
    "service": key_record() + "; s=tlsrpt",
    "edwards": EDWARDS_RECORD,
}
RECORDS = [
    *records_of("shop.example"),
    *records_of("esp.example", dmarc=""),
    *records_of("strict.example", dmarc="p=none; adkim=s; aspf=s"),
    *[txt(f"{name}._domainkey.shop.example", key) for name, key in KEYS.items()],
    "alias._domainkey.shop.example. CNAME one._domainkey.esp.example.",
    txt("loop.example", "v=spf1 include:loop.example -all"),
    txt("long.example", "v=spf1 +all a:" + "a." * 300 + "example"),
    txt("wide.example", "v=spf1 " + " ".join(f"mx:m{n}.wide.example" for n in range(10))),
    *[f"m{n}.wide.example. MX 1 h{m}.m{n}.wide.example." for n in range(10) for m in range(10)],
    *[f"*.m{n}.wide.example. A 198.51.100.1" for n in range(10)],
    txt("nested.example", "v=spf1 include:esp.example include:strict.example mx a -all"),
    "nested.example. MX 1 mx.nested.example.",
    "mx.nested.example. AAAA 2001:db8::25",
    *[txt("nested.example", f"site-verification={n:0200}") for n in range(12)],
    txt("lame.example", "v=spf1 include:x.broken.example -all"),
    txt("_dmarc.lame.example", "v=DMARC1; p=reject"),
    *[f"{name}.clients.example. A 127.0.0.2" for name in ("2.0.0.127", "66.113.0.203")],
    "5.2.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.8.b.d.0.1.0.0.2.clients.example. A 127.0.0.4",
    "25.2.0.192.clients.example. A 127.255.255.255",
    *[f"{name}.links.example. A 127.0.1.2" for name in ("test", "bad.example")],
    "*.everything.example. A 127.0.0.2",
    "*.parked.example. A 198.51.100.80",
    "*.refusing.example. A 127.255.255.254",
]


@pytest.fixture(scope="module")
def nsd():
    with Nsd(RECORDS, broken=["broken.example"]) as server:
        yield server


@pytest.fixture
def relay(nsd):
    with DnsRelay(nsd) as relay:
        yield relay


def reports(server, mails, sender=SHOP, *, whole=True, **settings):
    """For each in turn, with one resolver and its cache."""
    address = getattr(server, "address", server)
    settings = Settings(resolver=address, **settings)
    verifier, asking = Verifier(settings), Resolver(address)

    async def one(raw):
        async def attempt(gathered):
            return verifier.report(raw, parse(raw), sender, gathered, whole=whole)

        return await asking.settle(attempt)

    async def each():
        return [await one(Stamper(settings).rename(raw)) for raw in mails]

    return asyncio.run(each())


def report(server, raw, *arguments, **options):
    return reports(server, [raw], *arguments, **options)[0]


def outcomes(*arguments, **options):
    return " ".join(clause.split()[0] for clause in report(*arguments, **options).split("; ")[1:])


def test_the_report_names_each_domain(nsd):
    assert report(nsd, received() + signed(MAIL, "shop.example")) == (
        "mailnb; dkim=pass header.d=shop.example; spf=pass smtp.mailfrom=shop.example; "
        "dmarc=pass header.from=shop.example"
    )


@pytest.mark.parametrize("header", [b"simple", b"relaxed"])
@pytest.mark.parametrize("body", [b"simple", b"relaxed"])
def test_a_signature_holds_until_what_it_covers_changes(nsd, header, body):
    raw = received(OTHER_HOST) + signed(MAIL, "shop.example", canonicalize=(header, body))
    for same in (raw, raw.replace(b"\r\n", b"\n"), raw + b"\r\n"):
        assert outcomes(nsd, same) == "dkim=pass spf=fail dmarc=pass"
    for changed in (raw + b"P.S.\r\n", raw.replace(b"A note", b"A bill")):
        assert outcomes(nsd, changed) == "dkim=fail spf=fail dmarc=fail"


@given(st.lists(st.sampled_from([b"a", b" ", b"\t", b"\r\n", b"\x0b", b"\xff"])))
def test_the_body_is_prepared_as_dkimpy_does_it(pieces):
    body = b"".join(pieces) + b"\r\n"
    for form, algorithm in ALGORITHMS.items():
        assert canonical_body(body, form) == algorithm.canonicalize_body(body)


def test_an_ed25519_signature(nsd):
    def encoded(data):
        return b64encode(data).decode()

    body = b"Hello.\r\n"
    field = (
        "DKIM-Signature: v=1; a=ed25519-sha256; d=shop.example; s=edwards; h=From; "
        f"bh={encoded(sha256(body).digest())}; b="
    )
    author = f"From: {SHOP}\r\n"
    mark = encoded(EDWARDS.sign(sha256((author + field).encode()).digest()))
    raw = f"{field}{mark}\r\n{author}\r\n".encode() + body
    assert outcomes(nsd, raw) == "dkim=pass dmarc=pass"
    assert outcomes(nsd, raw.replace(b"orders@", b"others@")) == "dkim=fail"


def test_a_key_may_be_an_alias_and_a_signed_field_may_have_been_renamed(nsd):
    names = [b"from", b"x-spam-status"]
    raw = signed(b"X-Spam-Status: No\r\n" + MAIL, "shop.example", "alias", include_headers=names)
    assert outcomes(nsd, raw) == "dkim=pass dmarc=pass"


@pytest.mark.parametrize("selector", [*KEYS, "missing"])
def test_an_unfit_key_proves_nothing(nsd, selector):
    raw = received(OTHER_HOST) + signed(MAIL, "shop.example", selector)
    assert outcomes(nsd, raw) == "dkim=permerror spf=fail dmarc=fail"


@pytest.mark.parametrize("options", [{"length": True}, {"signature_algorithm": b"rsa-sha1"}])
def test_nor_does_a_weak_signature(nsd, options):
    raw = received(OTHER_HOST) + signed(MAIL, "shop.example", **options)
    assert outcomes(nsd, raw) == "dkim=policy spf=fail dmarc=fail"


@pytest.mark.parametrize(
    "above",
    [
        b"From: boss@shop.example\r\n",
        b"From : boss@shop.example\r\n",
        b"Fr\rom: boss@shop.example\r\nnot a field\r\n",
        b"From: boss@shop.example\r\n\r\r\n",
    ],
)
def test_nor_does_one_below_another_from(nsd, above):
    raw = received(OTHER_HOST) + above + signed(MAIL, "shop.example")
    assert "pass" not in outcomes(nsd, raw)


def test_signatures_are_bounded_and_the_authors_comes_first(relay):
    others = [made_up_signature(f"d{n}.example") for n in range(100)]
    good = signed(MAIL, "shop.example")
    assert outcomes(relay, b"".join(others) + good) == "dkim=permerror"
    assert relay.asked == ["_dmarc.shop.example."]
    assert outcomes(relay, b"".join(others[:9]) + good).startswith("dkim=pass")
    assert sum("_domainkey" in name for name in relay.asked) == 4


def test_long_runs_of_spaces_do_not_hang_it(nsd):
    padded = signed(MAIL, "shop.example") + b" " * 3_000_000 + b"x"
    assert outcomes(nsd, padded) == "dkim=fail"
    gap = made_up_signature("shop.example").replace(b"; b=", b"; b" + b"\r\n " * 2000 + b"=")
    assert outcomes(nsd, gap + MAIL) == "dkim=permerror"


def test_of_a_message_that_is_cut_short_only_the_header_is_checked(nsd):
    raw = received(OTHER_HOST) + signed(MAIL, "shop.example")
    assert outcomes(nsd, raw[:-9], whole=False) == "dkim=temperror spf=fail dmarc=temperror"
    forged = received(OTHER_HOST) + made_up_signature("shop.example") + MAIL
    assert outcomes(nsd, forged, whole=False) == "dkim=fail spf=fail dmarc=fail"


@pytest.mark.parametrize(
    ("author", "signer", "sender", "expected"),
    [
        (SHOP, None, SHOP, "dkim=none spf=pass dmarc=pass"),
        ("a@news.shop.example", None, SHOP, "dkim=none spf=pass dmarc=pass"),
        (SHOP, "esp.example", "b@esp.example", "dkim=pass spf=pass dmarc=fail"),
        ("a@esp.example", None, "b@nowhere.example", "dkim=none spf=none dmarc=none"),
        ("a@strict.example", "strict.example", "", "dkim=pass spf=none dmarc=pass"),
        (
            "a@x.strict.example",
            "strict.example",
            "b@strict.example",
            "dkim=pass spf=pass dmarc=fail",
        ),
        ("a@lame.example", None, "a@lame.example", "dkim=none spf=temperror dmarc=temperror"),
        # A forger's own broken DNS does not hide the forgery.
        (SHOP, "broken.example", "a@lame.example", "dkim=temperror spf=temperror dmarc=fail"),
    ],
)
def test_dmarc_needs_a_pass_for_the_authors_domain(nsd, author, signer, sender, expected):
    raw = message(from_=author)
    assert outcomes(nsd, received() + (signed(raw, signer) if signer else raw), sender) == expected


def test_spf_follows_includes_and_hosts_and_a_record_that_needs_tcp(nsd):
    for address, outcome in (
        (ITS_HOST, "pass"),
        ("IPv6:2001:db8::25", "pass"),
        (OTHER_HOST, "fail"),
    ):
        assert f"spf={outcome}" in outcomes(nsd, received(address) + MAIL, "a@nested.example")


def test_a_bounce_is_checked_by_its_greeting_and_stored_mail_by_its_return_path(nsd):
    assert "spf=pass" in outcomes(nsd, received(greeting="shop.example") + MAIL, "")
    assert "spf=pass" in outcomes(
        nsd, b"Return-Path: <a@shop.example>\r\n" + received() + MAIL, None
    )
    assert outcomes(nsd, received() + MAIL, None) == "dkim=none"


def test_spf_is_bounded(relay):
    for sender in ("a@loop.example", "a@long.example"):
        assert "spf=permerror" in outcomes(relay, received() + MAIL, sender)
    relay.asked.clear()
    assert (
        outcomes(relay, received() + MAIL, "a@wide.example") == "dkim=none spf=temperror dmarc=fail"
    )
    assert len(relay.asked) == MAX_QUESTIONS


def test_a_received_that_a_sender_could_have_written_earns_no_pass(nsd):
    own = received(ITS_HOST, by="front.example.org")
    assert "spf=fail" in outcomes(nsd, received(OTHER_HOST) + own + MAIL)
    assert "spf=fail" in outcomes(nsd, received(OTHER_HOST, greeting=f"[{ITS_HOST}]") + MAIL)
    behind = received("10.0.0.7") + own + MAIL
    assert outcomes(nsd, behind) == "dkim=none"
    assert "dmarc=pass" in outcomes(nsd, behind, trusted_authserv_ids=("front.example.org",))
    assert "dmarc=fail" in outcomes(nsd, received("10.0.0.7") + received(OTHER_HOST) + MAIL)


def test_nothing_is_asked_after_a_login_or_a_trusted_report(relay):
    assert report(relay, received(OTHER_HOST, "ESMTPSA") + MAIL) == "mailnb; auth=pass"
    raw = b"Authentication-Results: mx; dkim=none\r\n" + received() + MAIL
    assert report(relay, raw, trusted_authserv_ids=("mx",)) == ""
    assert not relay.asked
    assert "dmarc=pass" in report(relay, raw)


def test_answers_are_kept(relay):
    first, second = reports(relay, [received() + signed(MAIL, "shop.example")] * 2)
    assert first == second and len(relay.asked) == 3


@pytest.mark.parametrize("fault", ["silent", "garbage", "oversized"])
def test_a_faulty_resolver_proves_and_disproves_nothing(relay, fault, monkeypatch):
    monkeypatch.setattr(resolver, "DNS_SECONDS", 0.2)
    relay.fault = fault
    raw = received(OTHER_HOST) + made_up_signature("shop.example") + MAIL
    assert report(relay, raw) == "mailnb; dkim=temperror; spf=temperror; dmarc=temperror"
    assert asyncio.run(Resolver(relay.address).probe())


def test_a_resolver_is_given_up_only_if_it_fails_the_probe_and_is_then_watched(relay, monkeypatch):
    monkeypatch.setattr(resolver, "DNS_SECONDS", 0.5)
    monkeypatch.setattr(resolver, "RETRY_SECONDS", 0.05)
    states = []
    asking = Resolver(relay.address, on_state=states.append)
    verifier = Verifier(Settings(resolver=relay.address))

    async def dmarc_of(domain):
        raw = message(from_=f"a@{domain}")

        async def attempt(gathered):
            return verifier.report(raw, parse(raw), None, gathered, whole=True)

        return (await asking.settle(attempt)).partition("dmarc=")[2].split()[0]

    async def story():
        assert await dmarc_of("broken.example") == "temperror"
        await asyncio.to_thread(wait_for, lambda: states)
        assert states == [""]
        relay.fault = "silent"
        assert await dmarc_of("one.example") == "temperror"
        await asyncio.to_thread(wait_for, lambda: asking.trouble)
        assert await dmarc_of("two.example") == "temperror"
        assert "_dmarc.two.example." not in relay.asked
        relay.fault = None
        await asyncio.to_thread(wait_for, lambda: not asking.trouble)
        assert await dmarc_of("three.example") == "none"

    asyncio.run(story())


def test_the_systems_resolver_is_the_one_in_resolv_conf(tmp_path, monkeypatch):
    with Nsd(records_of("shop.example"), port=53) as server:
        (tmp_path / "resolv.conf").write_text(f"search example\nnameserver {server.host}\n")
        monkeypatch.setenv("MAILNB_RESOLV_CONF", str(tmp_path / "resolv.conf"))
        assert outcomes("system", received() + MAIL) == "dkim=none spf=pass dmarc=pass"


def listed(server, raw, *zones):
    clauses = report(server, raw, dns_lists=tuple(f"{zone}.example" for zone in zones)).split("; ")
    return [clause.partition(" ")[2] for clause in clauses if clause.startswith("x-dnsbl=fail ")]


def test_a_list_is_asked_about_what_it_holds(relay):
    linking = message("Read on. " * 600 + "See http://www.bad.example/x", from_=SHOP)
    assert listed(relay, received(OTHER_HOST) + linking, "clients", "links") == [
        "policy.zone=clients.example policy.listed=client",
        "policy.zone=links.example policy.listed=link",
    ]
    assert not {"bad.example.clients.example.", "66.113.0.203.links.example."} & set(relay.asked)
    assert listed(relay, received("IPv6:2001:db8::25") + MAIL, "clients", "links")
    # This client's answer is a refusal.
    assert not listed(relay, received(ITS_HOST) + MAIL, "clients", "links")


def test_a_list_that_refuses_or_names_everything_is_ignored(nsd):
    zones = ("everything", "parked", "refusing", "broken", "gone")
    assert not listed(nsd, received(OTHER_HOST) + MAIL, *zones)


WORDS = ["d=shop.example", "s=one", "h=from", "v=1", "a=rsa-sha256", "b=AAAA", "bh=AAAA", "c=/"]
PIECES = st.lists(st.sampled_from([*WORDS, *";; =@.\\\0é[]%", "\r\n ", "i=shop.example", "t=-"]))


@given(PIECES.map("".join), PIECES.map("".join))
def test_no_text_of_a_senders_raises_or_reaches_the_report(tags, name):
    raw = received(greeting=name) + message(from_=f"a@{name}", DKIM_Signature=tags)
    raw = made_up_signature(name, name) + raw
    found = Verifier(Settings()).report(raw, parse(raw), name, Gathered({}, True), whole=True)
    assert found.isascii() and found.isprintable() and "=pass" not in found
