import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mailnb.features import describe, extract
from mailnb.features.hashing import VIEW_SHIFT
from mailnb.features.words import words_of
from mailnb.mail.mime import parse
from mailnb.mail.splice import rename_headers
from testbed.mail import message, names
from testbed.samples.hostile import HOSTILE

RECEIVED = (
    "from out.example.net (out.example.net [192.0.2.7]) by mx.example.org (Postfix) with ESMTP "
    "id 4A1 for <alice@example.org>; Wed, 1 May 2024 10:00:05 +0000"
)
RAW = f"Received: {RECEIVED}\r\n".encode() + message(
    b"Cheap pills\0 at https://shop.example.com/buy\r\n", Date="Wed, 1 May 2024 10:00:00 +0000"
)


def features(raw):
    return extract(parse(raw)).tolist()


@pytest.mark.parametrize(
    "gained",
    [
        "Delivered-To: alice\r\nX-Original-To: alice",
        "Received: from mx.example.org ([192.0.2.1])\r\n\tby imap.example.org with LMTP; today",
        "Received: from localhost (localhost [127.0.0.1]) by mx.example.org with ESMTP; today",
        "Received: from f (f.example.org [192.0.2.2]) by mx.example.org with ESMTP; today\r\n"
        "X-Spam: Yes\r\nX-Spam-Flag: YES\r\nX-Spam-Status: Yes, score=9.0 by=mailnb",
        "Status: RO\r\nX-Status: A\r\nX-Keywords: Junk\r\nX-UID: 7\r\nContent-Length: 9",
        "X-Original-Spam-Flag: YES\r\nX-Rspamd-Action: reject\r\nX-Bogosity: Spam\r\nX-New: spam",
        "X-Gmail-Labels: Spam\r\nX-Mozilla-Status: 0001",
        "\r\n".join(f"X-Pad-{number}: meeting agenda" for number in range(2000)),
    ],
    ids=lambda gained: gained[:30],
)
def test_what_delivery_and_filters_add_is_no_feature(gained):
    assert features(gained.encode() + b"\r\n" + RAW) == features(RAW)


@pytest.mark.parametrize("name", ["X-Spam-Status", "\ufeffX-Spam-Status", "X-Mailnb-Spam-Status"])
def test_a_sender_cannot_hide_the_route_behind_a_forged_verdict(name):
    forged = RAW.replace(b"From:", f"{name}: No, by=mailnb\r\nFrom:".encode())
    assert features(rename_headers(forged)) == features(RAW)


@pytest.mark.parametrize("helo", [b"localhost", b"[127.0.0.1]"])
def test_a_sender_cannot_hide_the_route_by_greeting_as_localhost(helo):
    raw = RAW.replace(b"from out.example.net", b"from " + helo)
    assert "network: 192.0.2" in names(raw, "header words")


def test_the_stored_copy_has_the_same_features():
    assert features(RAW.replace(b"\r\n", b"\n").replace(b"\0", b"\x80") + b"\n") == features(RAW)


def test_a_verdict_in_the_subject_is_no_feature():
    assert features(RAW.replace(b"A note", b"***SPAM*** A note")) == features(RAW)


def test_the_date_and_the_receiving_host_are_no_features():
    moved = RAW.replace(b"Wed, 1 May 2024", b"Fri, 2 Jun 2000").replace(b"by mx.", b"by other.")
    assert features(moved) == features(RAW)


def test_what_is_read():
    assert "cheap" in names(RAW, "text words")
    assert "cheap pills" in names(RAW, "word pairs")
    assert {"received: example.net", "network: 192.0.2", "from: carol"} <= names(
        RAW, "header words"
    )
    assert "link to example.com" in names(RAW, "links")
    assert "link path: buy" in names(RAW, "structure")
    assert "recipient is named: True" in names(RAW, "consistency")
    attached = message(b"TVqQ", Content_Type='application/zip; name="Bill 7.ZIP"')
    assert {"application/zip", "file type: zip", "file name: bill"} <= names(attached, "structure")


def test_each_cjk_character_is_a_word():
    assert {"发", "こ", "안"} <= names(message("发票 こん 안녕"), "text words")
    assert {"发 票", "こ ん", "안 녕"} <= names(message("发票 こん 안녕"), "word pairs")


@pytest.mark.parametrize("text", ["发票 " * 500, "привет мир " * 200, "发 " * 9 + "привет " * 99])
def test_the_first_words_are_the_same_however_many_are_asked_for(text):
    assert all(words_of(text, most) == words_of(text)[:most] for most in (1, 9, 10, 50))


@pytest.mark.parametrize(
    ("domain", "is_free"),
    [
        ("web.de", True),
        ("bol.com.br", True),
        ("yahoo.fr", True),
        ("web.dev", False),
        ("bol.com", False),
    ],
)
def test_a_shop_is_not_taken_for_the_free_mail_host_of_a_like_name(domain, is_free):
    signed = message(From=f"news@{domain}", DKIM_Signature=f"v=1; d={domain}; s=a; b=x")
    assert f"signed by its domain: {not is_free}" in names(signed, "standing")


def test_hidden_words_are_in_no_view():
    one, other = (
        message(f"<p>Buy now</p><div style='display:none'>{words}</div>", Content_Type="text/html")
        for words in ("meeting agenda", "casino jackpot")
    )
    assert features(one) == features(other)


def test_features_are_a_storage_format():
    """If this fails, stored ledgers may mean something else: see features/hashing.py."""
    raw = message("Cheap pills at https://shop.example.com/buy")
    stored = {
        11071902: "from: carol",
        60249236: "no message-id",
        73396314: "link path: buy",
        99139174: '"note"',
        117019550: "cheap pills",
        214143336: "link to example.com",
        249778929: "cheap",
    }
    assert stored.items() <= describe(parse(raw)).items()


def test_the_envelope_sender_is_read_from_return_path():
    raw = b"Return-Path: <bounce@mta.example.net>\r\n" + RAW
    assert "sent by example.net" in names(raw, "signers")


@pytest.mark.parametrize("subject", ["[SPAM?] A note", "=?utf-8?q?=5BEXTERNAL=5D_A_note?="])
def test_no_tag_in_the_subject_is_a_feature(subject):
    assert features(RAW.replace(b"A note", subject.encode())) == features(RAW)


def test_a_redirector_does_not_hide_where_a_link_leads():
    raw = message("See https://out.example.net/r?url=https%3A%2F%2Fwww.pills.test%2Fbuy")
    assert "link to pills.test" in names(raw, "links")


def test_a_name_is_read_as_it_is_shown():
    raw = message(From="Pay\u200bm\u0435nts <a@mout.web.de>")
    assert "name: payments" in names(raw, "name")
    assert "from web.de" in names(raw, "sender")


PIECES = [
    *(
        b"\n",
        b"\n\n",
        b"--b\n",
        b"--b--\n",
        b"=?utf-16?b?AA",
        b"=?x?q?=FF?=",
        b"?=",
        b"\xed\xa0\x80",
    ),
    b"Content-Type: multipart/alternative; boundary=b\n",
    b"Content-Type: message/rfc822\n",
    b"Content-Type: text/html; charset=utf-16\n",
    b"Content-Type: text/html\n\n",
    b"Content-Transfer-Encoding: base64\n",
    b"Content-Disposition: a; filename*=idna''%ff; filename*1*=%00\n",
    b"Content-Disposition: a; filename*=utf-7''+2AA-\n",
    b"Date: 31 Feb 99999 25:61 +9999\n",
    b"Received: from a.bc by d; 1 Jan 1 0:0 -99999999999\n",
    *(b"Subject: ", b"From: ", b"<a href='", b"<style>", b"{", b"}", b"<p style='color:rgb(,,,,,)"),
    *(b"'>", b"&#xD800;", b"<?xml encoding='x'?>"),
]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=8), max_size=25).map(b"".join))
def test_any_bytes_give_distinct_named_features_grouped_by_view(raw):
    found = extract(parse(raw))
    assert sorted(describe(parse(raw))) == sorted(found.tolist())
    assert (np.diff((found >> VIEW_SHIFT).astype(int)) >= 0).all()


LABELS = [b"a", b"co", b"xn--", b"xn--p1ai", b"xn--9", b".", b".b.", b"\xff", "я".encode(), b" ("]
HOST_PLACES = [
    b"From: x@%s",
    b"Reply-To: x@%s",
    b"Return-Path: <x@%s>",
    b"Received: from %s (HELO x) by mx; today",
    b"Received: from %s (a.test [192.0.2.7]) by mx; today",
    b"Received: by %s; today",
    b"\r\nhttps://%s/",
]


@given(st.lists(st.sampled_from(LABELS), max_size=5).map(b"".join))
@example(b"xn--\xff")
def test_any_host_name_can_be_read_wherever_it_stands(ending):
    for place in HOST_PLACES:
        assert features(f"Received: {RECEIVED}\r\n".encode() + place % (b"a.b." + ending) + b"\r\n")


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_mail_is_read_within_bounds(name):
    assert 0 < len(features(HOSTILE[name]())) < 12_000


@given(st.text(max_size=12))
def test_a_text_has_the_same_words_among_ascii_and_among_other_letters(text):
    among_ascii, among_others = (words_of(f"{text} {letter * 100}") for letter in "aя")
    assert among_ascii[:-1] == among_others[:-1]
