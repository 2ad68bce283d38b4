import sys

import pytest

from mailnb.errors import MailnbError
from mailnb.mailboxes import secrets
from mailnb.mailboxes.accounts import accounts_of, all_accounts, single_account
from mailnb.settings import load_settings
from mailnb.settings.sync import AccountSettings, SyncSettings
from mailnb.users import Users

MASTER = '[sync.server]\nimap = "imaps://mailnb@mail.example.org"\npassword_env = "MASTER"\n'


@pytest.fixture
def read(tmp_path):
    def settings_from(text):
        (tmp_path / "mailnb.toml").write_text(text)
        return load_settings(tmp_path / "mailnb.toml")

    return settings_from


def test_a_pattern_finds_the_users(read, tmp_path):
    for path in ("a.example/Alice", "b.example/alice", "a.example/.snapshot", "a.example/[bob]"):
        (tmp_path / path / "Maildir").mkdir(parents=True)
    (tmp_path / "a.example" / "no-mail").mkdir()
    settings = read('[sync.server]\nmaildir = "{domain}/{local}/Maildir"')
    found = {account.user: account.maildir for account in all_accounts(settings)}
    assert found == {
        "alice@a.example": tmp_path / "a.example/Alice/Maildir",
        "alice@b.example": tmp_path / "b.example/alice/Maildir",
        "[bob]@a.example": tmp_path / "a.example/[bob]/Maildir",
    }


def test_a_users_file_is_read_as_people_have_it(read, tmp_path):
    (tmp_path / "users").write_bytes(
        b"\xef\xbb\xbfalice@example.org:{PLAIN}secret::::\r\n\r\n# Left in May\r\n"
        b"  bob@example.org \texample.org/bob/\r\n@example.org catch-all/\r\nalice@example.org"
    )
    accounts = all_accounts(read(MASTER + 'users_file = "users"'))
    assert [account.login for account in accounts] == ["alice@example.org", "bob@example.org"]


def test_a_listed_name_never_leaves_the_pattern(read, tmp_path):
    names = '["alice", "../etc", "..", "x@..", "a/b"]'
    (tmp_path / "alice").mkdir()
    (tmp_path / "a" / "b").mkdir(parents=True)
    accounts = all_accounts(read(f'[sync.server]\nmaildir = "{{user}}"\nusers = {names}'))
    assert [account.maildir for account in accounts] == [tmp_path / "alice"]


def test_logins_that_are_one_user_keep_separate_records(read):
    text = 'default_domain = "example.org"\n[aliases]\nsales = "alice"\n' + MASTER
    settings = read(
        text + f'users_command = ["{sys.executable}", "-c", "print(\'sales\\\\nAlice\')"]'
    )
    accounts = accounts_of(settings, "ALICE+x@example.org")
    assert [account.login for account in accounts] == ["Alice", "sales"]
    assert len({account.key for account in accounts}) == 2
    assert not any("alice" in account.key.lower() for account in accounts)


def test_an_address_finds_its_bare_logins_account(read):
    [account] = accounts_of(read(MASTER + 'users = ["alice", "bob"]'), "alice@example.org")
    assert account.location == "imaps://alice@mail.example.org:993"


@pytest.mark.parametrize(
    ("table", "says"),
    [
        ('imap = "imaps://a:hunter2@h"', "must not hold a password"),
        ('imap = "imaps://a:hunter2/x@h"', "bad host or port"),
        ('imap = "mail.example.org"', "needs a scheme, a login and a host"),
        ('imap = "imaps://a@h"', "exactly one of `password_file`"),
        ('imap = "imaps://a@h"\npassword = "hunter2"', "has no setting `password`"),
        ('imap = "imaps://a@h"\nmaildir = "m"', "either `imap` or `maildir`"),
        ('maildir = "m"\nfilter = true', "over IMAP only"),
        ('maildir = "m"\n[sync.server]\nmaildir = "/var/vmail/%d/%n"', "must be a pattern"),
        ('maildir = "m"\n' + MASTER, "needs `users`"),
    ],
)
def test_wrong_settings_are_explained_without_the_password(read, table, says):
    with pytest.raises(MailnbError, match=says) as raised:
        read(f'[[sync.accounts]]\nuser = "alice"\n{table}')
    assert "hunter2" not in str(raised.value)


def test_passwords_come_from_a_command_or_the_environment(read, monkeypatch):
    def password(line):
        table = f'[[sync.accounts]]\nuser = "a"\nimap = "imaps://a@b.example@h"\n{line}'
        [account] = all_accounts(read(table))
        assert account.login == "a@b.example"
        return secrets.password(account.source)

    monkeypatch.setenv("SECRET", " with spaces ")
    assert password('password_env = "SECRET"') == " with spaces "
    assert password('password_command = ["printf", "first\\\\nnotes"]') == "first"
    for line, says in (
        ('password_env = "UNSET_BY_TEST"', "gives no password"),
        ('password_file = "missing"', "Cannot read"),
        ('password_command = ["false", "hunter2"]', "^'false' failed with status 1"),
        ('password_command = ["no-such-program x"]', "each argument apart"),
    ):
        with pytest.raises(MailnbError, match=says):
            password(line)


@pytest.mark.parametrize(
    "table", [MASTER + "users = {names}", '[sync.server]\nmaildir = "{{user}}"']
)
def test_logins_that_hold_a_delimiter_stay_apart(read, tmp_path, table):
    names = ["mary", "mary+1", "mary-ann", "mary-lou"]
    for name in names:
        (tmp_path / name).mkdir()
    settings = read('recipient_delimiter = "+-"\n' + table.format(names=names))
    assert [(each.user, each.refusal) for each in all_accounts(settings)] == [
        (n, "") for n in names
    ]


def test_a_mailbox_that_would_be_merged_with_another_is_refused_with_the_remedy(read, tmp_path):
    def account(text):
        own = AccountSettings(user="mary-ann", maildir=tmp_path / "mary-ann")
        return single_account(own, Users(read(f'recipient_delimiter = "+-"\n{text}')))

    with pytest.raises(MailnbError, match=r'add the line \[users."mary-ann"\]'):
        account("").open(SyncSettings())
    named = account('[users."mary-ann"]')
    assert (named.user, named.refusal) == ("mary-ann", "")
