# ruff: noqa: F811
import os
import pwd
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest
import requests
from click.testing import CliRunner

from mailnb.cli import cli
from mailnb.mailboxes.accounts import single_accounts
from mailnb.mailboxes.imap.oauth import ConsentError
from mailnb.settings import load_settings
from testbed.fakes.oauth_provider import provider  # noqa: F401
from testbed.mail import ALICE, BOB
from testbed.servers.dovecot import Dovecot


def account(provider, login, port=1):
    return (
        f'[[sync.accounts]]\nuser = "{login}"\nimap = "imap://{login}@127.0.0.1:{port}"\n'
        f"oauth = {provider.toml()}\n"
    )


@pytest.fixture
def config(provider, tmp_path):
    dovecot = Dovecot([ALICE, BOB])
    dovecot.extra = provider.dovecot_configuration(dovecot)
    with dovecot:
        (tmp_path / "mailnb.toml").write_text(account(provider, ALICE, dovecot.imap_port))
        yield tmp_path / "mailnb.toml"


@contextmanager
def logging_in(config):
    command = [sys.executable, "-m", "mailnb", "--config", config, "login"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            yield process, next(x.strip() for x in process.stdout if x.startswith("https://"))
        finally:
            process.kill()


def test_a_browser_on_this_machine_signs_in(provider, config):
    with logging_in(config) as (process, url):
        redirect = provider.consent(url)
        assert requests.get(redirect.replace("state=", "state=stale")).status_code == 404
        assert requests.get(redirect).ok
        assert process.wait(60) == 0
        output = process.stdout.read() + process.stderr.read()
    assert f"Signed in to imap://{ALICE}" in output
    assert not any(token in output for token in (*provider.access_tokens, *provider.refresh_tokens))


def test_root_gives_the_token_to_the_service(provider, config):
    service = pwd.getpwnam("nobody").pw_uid
    os.chown(config.parent, service, -1)
    before = set(config.parent.rglob("*"))
    with logging_in(config) as (process, url):
        process.communicate(f"{provider.consent(url)}\n", 60)
    assert process.returncode == 0
    made = set(config.parent.rglob("*")) - before
    assert load_settings(config).sync.accounts[0].oauth.token_file in made
    assert {path.stat().st_uid for path in made} == {service}


def test_the_address_can_be_pasted_from_another_machine(provider, config):
    with logging_in(config) as (process, url):
        _, errors = process.communicate(f"oops\n  {provider.consent(url)} \r\n", 60)
    assert (process.returncode, errors.count("Paste the whole")) == (0, 1)


def test_signing_in_as_someone_else_is_noticed_at_once(provider, config):
    with logging_in(config) as (process, url):
        _, errors = process.communicate(provider.consent(url, login=BOB) + "\n", 60)
    assert process.returncode == 1
    assert f"Check that you signed in as {ALICE}" in errors


def test_a_refused_token_is_refreshed_until_consent_lapses(provider, config, tmp_path):
    settings = load_settings(config)
    provider.sign_in(ALICE)
    provider.access_tokens.clear()
    with closing(single_accounts(settings)[0].open(settings.sync)) as mailbox:
        assert "Junk" in [folder.name for folder in mailbox.folders()]
    provider.access_tokens.clear()
    provider.refresh_tokens.clear()
    with pytest.raises(ConsentError, match=f"mailnb login {ALICE}"):
        single_accounts(settings)[0].open(settings.sync)
    options = ["--config", str(config), "--db", str(tmp_path / "mailnb.db")]
    for command, code in ((["sync", "--once"], 1), (["doctor", "--logins", "0"], 2)):
        result = CliRunner().invoke(cli, options + command)
        assert (result.exit_code, f"mailnb login {ALICE}" in result.output) == (code, True)


@pytest.mark.parametrize(
    ("logins", "name", "said"),
    [([], [], "No account"), ([ALICE, BOB], [], f"{ALICE}, {BOB}"), ([ALICE], [BOB], ALICE)],
)
def test_the_account_must_be_clear(provider, tmp_path, logins, name, said):
    (tmp_path / "m.toml").write_text("".join(account(provider, login) for login in logins))
    result = CliRunner().invoke(cli, ["--config", str(tmp_path / "m.toml"), "login", *name])
    assert result.exit_code == 1
    assert said in result.stderr
