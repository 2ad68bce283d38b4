import pytest

from mailnb.delivery.wire.envelope import CommandError, parse_mail, parse_rcpt, parse_xforward


@pytest.mark.parametrize(
    ("argument", "path", "address"),
    [
        ("FROM:<>", "<>", ""),
        ("from: <Carol@Example.ORG>", "<Carol@Example.ORG>", "Carol@Example.ORG"),
        ("FROM:carol@example.org", "<carol@example.org>", "carol@example.org"),
        ('FROM:<"a >b"@example.org>', '<"a >b"@example.org>', '"a >b"@example.org'),
        ("FROM:<@relay:c@example.org>", "<@relay:c@example.org>", "c@example.org"),
        ("FROM:<Carol <c@example.org>>", "<Carol <c@example.org>>", "c@example.org"),
        ("FROM:<zoë@例え.jp>", "<zoë@例え.jp>", "zoë@例え.jp"),
    ],
)
def test_a_path_is_kept_as_written(argument, path, address):
    sender = parse_mail(argument + " size=12 SMTPUTF8")
    assert (sender.path, sender.address) == (path, address)
    assert sender.parameters == {"SIZE": "12", "SMTPUTF8": ""}


@pytest.mark.parametrize(
    ("parse", "argument", "code"),
    [
        (parse_mail, "", "501"),
        (parse_mail, "TO:<a@b>", "501"),
        (parse_mail, "FROM:<a@b", "501"),
        (parse_mail, "FROM:<a@b\rRCPT TO:<c@d>>", "501"),
        (parse_mail, "FROM:<a@b> SIZE=²", "501"),
        (parse_mail, "FROM:<a@b> SIZE=" + "9" * 5000, "501"),
        (parse_mail, "FROM:<a@b> REQUIRETLS", "555"),
        (parse_rcpt, "TO:<>", "501"),
        (parse_rcpt, 'TO:a"a', "501"),
        (parse_rcpt, "TO:<a\0@b>", "501"),
        (parse_xforward, "", "501"),
        (parse_xforward, "COLOUR=red", "501"),
        (parse_xforward, "HELO=a\rQUIT", "501"),
    ],
)
def test_refusals(parse, argument, code):
    with pytest.raises(CommandError, match=f"^{code} "):
        parse(argument)
