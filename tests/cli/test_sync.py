import json
import subprocess
import sys

import pytest

from mailnb import SpamFilter
from testbed.fakes.oauth_provider import provider  # noqa: F401
from testbed.mail import ALICE, spam, trained_filter
from testbed.people import ANSWERED, ImapPerson, MaildirPerson
from testbed.servers.dovecot import Dovecot
from testbed.servers.process import HOST
from testbed.shell import Shell


@pytest.fixture(scope="module")
def dovecot():
    with Dovecot(("alice", "bob")) as server:
        yield server


@pytest.fixture
def shell(tmp_path):
    (tmp_path / "mailnb.toml").touch()
    return Shell(tmp_path / "mail.db", tmp_path / "mailnb.toml")


def test_a_pass_says_whose_model_and_which_database(shell, tmp_path):
    person = MaildirPerson(tmp_path / "Maildir")
    once = ("sync", "--once", "--user", "Alice@Example.org", "--maildir", person.maildir)
    mail = person.gets("INBOX", ANSWERED)
    person.gets("Junk")
    plan = shell.run(*once, "--dry-run").stdout
    assert "would learn 2\n  1 ham, handled\n  1 spam, found in Junk" in plan
    said = f"{ALICE} in {shell.db}: 2 new, 0 relabelled, 0 already known, 0 skipped\n"
    assert shell.run(*once).stdout == said
    person.move(mail, "INBOX", "Junk")
    [report] = shell.json(*once)["accounts"]
    assert (report["user"], report["new"], report["relabelled"]) == (ALICE, 0, 1)
    assert "0 new, 0 relabelled" in shell.run(*once).stdout


def test_training_a_model_that_does_not_score_the_mail_is_not_silent(shell, tmp_path):
    trained_filter(shell.db, each=1).close()
    MaildirPerson(tmp_path / "Maildir").gets("Junk")
    result = shell.run("sync", "--once", "--user", "alice", "--maildir", tmp_path / "Maildir")
    assert f"Warning: Mail for {ALICE} is scored by" in result.stderr


def test_a_broken_account_sets_the_exit_code_and_the_rest_are_synced(shell, tmp_path):
    (tmp_path / "mailnb.toml").write_text('[sync.server]\nmaildir = "mail/{user}"')
    MaildirPerson(tmp_path / "mail" / "alice").gets("Junk")
    MaildirPerson(tmp_path / "mail" / "carol")
    (tmp_path / "mail" / "bob").mkdir()
    result = shell.run("sync", "--once", code=1)
    assert "1 new" in result.stdout
    assert "1 of 3 accounts had nothing new" in result.stdout
    assert f"Error: bob at {tmp_path}/mail/bob: " in result.stderr


def test_a_listed_user_who_has_had_no_mail_yet_is_no_failure(shell, tmp_path, caplog):
    (tmp_path / "mailnb.toml").write_text('[sync.server]\nmaildir = "{user}"\nusers = ["a", "b"]')
    assert "finds no users" in shell.refusal("sync", "--once")
    MaildirPerson(tmp_path / "a").gets("Junk")
    assert "1 new" in shell.run("sync", "--once").stdout
    assert caplog.text.count(f"left out b until {tmp_path}/b exists") == 1
    MaildirPerson(tmp_path / "b").gets("Junk")
    assert f"b in {shell.db}: 1 new" in shell.run("sync", "--once").stdout


def test_a_configured_mailbox_named_by_hand_has_the_same_record(shell, tmp_path):
    (tmp_path / "mailnb.toml").write_text('[sync.server]\nmaildir = "mail/{user}"')
    person = MaildirPerson(tmp_path / "mail" / "alice")
    mail = person.gets()
    shell.run("sync", "--once")
    person.move(mail, "INBOX", "Junk")
    shell.run("sync", "--once", "--user", "alice", "--maildir", person.maildir)
    shell.run("forget", "--user", "alice", "-", stdin=mail)
    assert "0 new" in shell.run("sync", "--once").stdout


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("", "No account is configured"),
        ("--maildir m", "with --user"),
        ("--user a --maildir m --filter", "--filter is for single IMAP accounts"),
        ("--user a --imap imaps://a@h", "needs --password-file"),
        ("--user a --imap imaps://a:hunter2@h --password-file f", "must not hold a password"),
    ],
)
def test_wrong_use_is_explained(shell, arguments, says):
    code = 2 if arguments else 1
    refusal = shell.refusal("sync", "--once", *arguments.split(), code=code)
    assert says in refusal
    assert "hunter2" not in refusal


def test_a_dry_run_lists_spam_with_its_senders_text_escaped(shell, dovecot):
    trained_filter(shell.db).close()
    person = ImapPerson(dovecot, "alice")
    once = ("sync", "--once", "--filter", "--user", ALICE, "--imap", person.url)
    once += ("--password-file", dovecot.password_file)
    assert "from now on" in shell.run(*once).stdout
    mail = person.gets(raw=spam(0).replace(b"Subject: ", b"Subject: =?utf-8?q?=1B[2J?= "))
    listed = shell.run(*once, "--dry-run").stdout
    assert "would move to Junk" in listed
    assert r"\x1b[2J" in listed
    assert not person.holds("Junk")
    assert f"{ALICE}: moved to Junk" in shell.run(*once).stdout
    assert list(person.holds("Junk").values()) == [mail]


def test_the_filter_runs_until_it_is_told_to_stop(shell, dovecot):
    trained_filter(shell.db).close()
    person = ImapPerson(dovecot, "bob")
    command = [sys.executable, "-m", "mailnb", "--db", shell.db, "sync", "--filter", "--json"]
    command += ["--user", ALICE, "--imap", person.url, "--password-file", dovecot.password_file]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert json.loads(process.stdout.readline())["errors"] == []
            mail = person.gets(raw=spam(0))
            report = json.loads(process.stdout.readline())
            assert len(report["moved"]) == 1, report
            person.move(mail, "Junk", "INBOX")
            assert json.loads(process.stdout.readline())["new"] == 1
        finally:
            process.terminate()
    assert process.returncode == 0
    with SpamFilter(shell.db) as spam_filter:
        assert spam_filter.label(ALICE, mail) == "ham"


def test_oauth_renews_a_refused_token_and_says_when_consent_lapses(shell, tmp_path, provider):  # noqa: F811
    dovecot = Dovecot([ALICE])
    dovecot.extra = provider.dovecot_configuration(dovecot)
    url = f"imap://{ALICE}@{HOST}:{dovecot.imap_port}"
    (tmp_path / "mailnb.toml").write_text(
        f'[[sync.accounts]]\nuser = "{ALICE}"\nimap = "{url}"\noauth = {provider.toml()}'
    )
    with dovecot:
        provider.sign_in(ALICE)
        provider.access_tokens.clear()
        ImapPerson(dovecot, ALICE).gets("Junk")
        assert "1 new" in shell.run("sync", "--once").stdout
        provider.access_tokens.clear()
        provider.refresh_tokens.clear()
        assert f"mailnb login {ALICE}" in shell.refusal("sync", "--once")
