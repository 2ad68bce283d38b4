"""`mailnb setup --imap`, with an account on a real Dovecot."""

import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from mailnb.cli import cli
from testbed.mail import ALICE, BOB, ham, spam, trained_filter
from testbed.servers.dovecot import PASSWORD, Dovecot
from testbed.servers.process import HOST, wait_for
from testbed.servers.site import files_in, private_host, run_setup


@pytest.fixture(scope="module")
def dovecot():
    with Dovecot([ALICE, BOB], sieve=False, junk=None) as dovecot:
        with dovecot.imap(ALICE) as client:
            client.create_folder("Junk")
        yield dovecot


@pytest.fixture
def home(tmp_path, monkeypatch):
    for kind in ("config", "data", "state"):
        monkeypatch.setenv(f"XDG_{kind.upper()}_HOME", str(tmp_path / kind))
    monkeypatch.delenv("MAILNB_CONFIG")
    return tmp_path


@pytest.fixture
def host(home):
    host = private_host(home / "root", units=home / "config/systemd/user")
    yield host
    host.stop()


def url(dovecot, login=ALICE):
    return f"imap://{login}@{HOST}:{dovecot.imap_port}"


def mailnb(*words, code=0):
    result = CliRunner().invoke(cli, [str(word) for word in words], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def test_the_account_is_filtered_and_its_owner_never_names_it(dovecot, home, host):
    (home / "data/mailnb").mkdir(parents=True)
    trained_filter(home / "data/mailnb/mailnb.db").close()
    assert "filter = true" in run_setup(host, "--imap", url(dovecot), "--dry-run")
    assert not (home / "config").exists()

    said = run_setup(host, "--imap", url(dovecot), stdin=f"{PASSWORD}\ny\n")
    assert PASSWORD not in said
    assert (home / "config/mailnb/password").stat().st_mode & 0o777 == 0o600
    numbers = iter(range(100, 10_000))

    def new_spam_is_moved():  # what came before its first pass stays
        dovecot.deliver(ALICE, spam(next(numbers)))
        return dovecot.messages(ALICE, "Junk")

    wait_for(new_spam_is_moved, host.log)
    assert "nothing to change" in run_setup(host, "--imap", url(dovecot), "--yes")

    (file := home / "one.eml").write_bytes(ham(999))
    for command in (("train", "--ham"), ("score",), ("explain",), ("forget",)):
        assert "Missing option" not in CliRunner().invoke(cli, [*command, str(file)]).output
    assert ALICE in mailnb("train", "--ham", file)

    run_setup(host, "--undo", "--yes")
    assert not host.pid
    assert not (home / "config").exists()
    assert "--user" in mailnb("train", "--ham", file, code=2)
    assert ALICE in mailnb("users")


def test_edited_settings_outlive_an_undo_and_get_their_password_back(dovecot, home, host):
    run_setup(host, "--imap", url(dovecot), "--yes", stdin=f"{PASSWORD}\n")
    settings = home / "config/mailnb/mailnb.toml"
    settings.write_text(edited := "threshold = 7\n" + settings.read_text())
    assert "is taken out" in run_setup(host, "--undo", "--yes")
    assert not settings.with_name("password").exists()
    run_setup(host, "--imap", url(dovecot), "--yes", stdin=f"{PASSWORD}\n")
    assert host.pid and settings.read_text() == edited


@pytest.mark.parametrize(
    ("login", "password", "cause"), [(ALICE, "wrong", "refused"), (BOB, PASSWORD, "no Junk")]
)
def test_an_account_that_cannot_be_filtered_changes_nothing(
    dovecot, home, host, login, password, cause
):
    (settings := home / "config/mailnb/mailnb.toml").parent.mkdir(parents=True)
    settings.write_text("threshold = 6")
    before = files_in(home / "config")
    said = run_setup(host, "--imap", url(dovecot, login), "--yes", stdin=f"{password}\n", code=1)
    assert cause in said
    assert (files_in(home / "config"), host.pid) == (before, None)


def test_a_password_file_that_is_there_is_not_overwritten(dovecot, home, host):
    (theirs := home / "config/mailnb/password").parent.mkdir(parents=True)
    theirs.write_text("of another account")
    shown = run_setup(host, "--imap", url(dovecot), "--dry-run")
    assert f"write {theirs}2" in shown
    assert f'password_file = "{theirs}2"' in shown


def test_an_account_in_the_settings_needs_only_the_service(dovecot, home, host, monkeypatch):
    monkeypatch.setattr("os.geteuid", lambda: 1000)
    assert "--imap" in run_setup(host, code=1)
    (settings := home / "config/mailnb/mailnb.toml").parent.mkdir(parents=True)
    account = f'user = "me"\nimap = "{url(dovecot)}"\npassword_file = "{dovecot.password_file}"\n'
    settings.write_text(f"[[sync.accounts]]\n{account}")
    shown = run_setup(host, "--dry-run")
    assert f"+ExecStart={Path(sys.executable)} -m mailnb --config {settings} sync --filter" in shown
    assert "Write down" not in shown


def test_the_service_trusts_the_authority_that_signing_in_did(dovecot, host, monkeypatch):
    monkeypatch.delenv("REQUESTS_CA_BUNDLE", raising=False)
    assert "Environment=" not in run_setup(host, "--imap", url(dovecot), "--dry-run")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "our ca.pem")
    shown = run_setup(host, "--imap", url(dovecot), "--dry-run")
    assert f"+Environment='REQUESTS_CA_BUNDLE={Path.cwd()}/our ca.pem'" in shown


@pytest.mark.parametrize(
    "others",
    ['[[sync.accounts]]\nuser = "bob"\nmaildir = "b"', '[serve]\nspamd = "127.0.0.1:10028"'],
)
def test_the_user_is_not_guessed_where_there_may_be_others(tmp_path, others):
    settings = tmp_path / "mailnb.toml"
    settings.write_text(f'[[sync.accounts]]\nuser = "alice"\nmaildir = "a"\n{others}\n')
    assert "Missing option '--user'" in mailnb("--config", settings, "score", settings, code=2)
