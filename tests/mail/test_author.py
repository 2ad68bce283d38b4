import pytest
from xxhash import xxh32_intdigest

from mailnb.learning.lesson import Lesson
from mailnb.mail.author import read_author
from mailnb.mail.headers import read_fields


def author(value):
    return read_author(read_fields(f"From: {value}\n\n".encode()))


@pytest.mark.parametrize(
    ("value", "name"),
    [
        ("Pat@Example.test", ""),
        ("Pat Lane <pat@example.test>", "Pat Lane"),
        ('"Lane,\n \\"Pat\\"" <pat@example.test>', 'Lane, "Pat"'),
        ("pat@example.test (Pat Lane)", "Pat Lane"),
        ('"Bank <help@bank.test>" <pat@example.test>', "Bank <help@bank.test>"),
        ("=?utf-8?q?Pay=E2=80=8Bments?= <pat@example.test>", "Payments"),
    ],
)
def test_address_and_name(value, name):
    assert author(value) == ("pat@example.test", name, ("pat@example.test",), True)
    lesson = Lesson.of(f"From: {value}\n\n".encode(), "ham")
    assert lesson.sender_hash == xxh32_intdigest(b"pat@example.test")


@pytest.mark.parametrize(
    "value",
    [
        "help@bank.test <pat@example.test>",
        "help@bank.test, pat@example.test",
        "pat@example.test\nFrom: help@bank.test",
        '"help@bank.test <pat@example.test>',
    ],
)
def test_programs_may_differ_on_these(value):
    found = author(value)
    assert found.address == "pat@example.test"
    assert len(found.addresses) == 2
    assert not found.unmistakable


def test_no_address():
    assert author("Mail Delivery") == ("", "Mail Delivery", (), False)
    assert read_author([]) == ("", "", (), False)


def test_a_domain_has_one_spelling():
    assert author("a@Bücher.example").domain == "xn--bcher-kva.example"
