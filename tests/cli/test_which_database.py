# ruff: noqa: F811 - fixtures are imported
import pytest
from click.testing import CliRunner

from mailnb.cli import cli
from mailnb.store.factory import stored_version
from testbed.mail import ALICE, spam
from testbed.people import MaildirPerson
from testbed.servers.postgresql import location, postgresql  # noqa: F401
from testbed.shell import Shell


def test_only_a_command_that_learns_makes_the_database(location, tmp_path):
    for command in (
        ["stats"],
        ["history"],
        ["users"],
        ["users", "erase", "--yes", ALICE],
        ["score", "--user", ALICE, "-"],
        ["explain", "--user", ALICE, "-"],
        ["forget", "--user", ALICE, "-"],
        ["undo", "--user", ALICE, "--yes"],
        ["retrain"],
        ["export"],
        ["backup", tmp_path / "backup"],
    ):
        assert "does not exist or is empty" in Shell(location).refusal(*command, stdin=spam())
    assert not stored_version(location)
    assert not list(tmp_path.iterdir())
    Shell(location).run("train", "--user", ALICE, "--spam", "-", stdin=spam())
    assert Shell(location).json("stats")["spam"] == 1


@pytest.mark.parametrize("db", ["postgresql:/x", "postgres:x", "dbname=mailnb"])
def test_a_mistyped_url_in_the_settings_is_not_taken_for_a_file(tmp_path, db):
    (config := tmp_path / "mailnb.toml").write_text(f'db = "{db}"')
    command = ["--config", str(config), "train", "--user", ALICE, "--spam", "-"]
    assert "postgresql://USER@HOST" in CliRunner().invoke(cli, command, input=spam()).stderr
    assert list(tmp_path.iterdir()) == [config]


def test_a_dry_run_of_sync_makes_none(location, tmp_path):
    person = MaildirPerson(tmp_path / "Maildir")
    person.gets("Junk")
    command = ("sync", "--once", "--dry-run", "--user", ALICE, "--maildir", person.maildir)
    assert "would learn 1" in Shell(location).run(*command).stdout
    assert not stored_version(location)
    assert list(tmp_path.iterdir()) == [person.maildir]


@pytest.mark.parametrize("option", ["--db", "--config"])
def test_an_option_after_the_command_is_shown_its_place(tmp_path, option):
    shell = Shell(tmp_path / "mail.db")
    assert f"before the command: mailnb {option} " in shell.refusal("stats", option, "x", code=2)
    assert "No such option" in shell.refusal("stats", f"{option}x", code=2)
