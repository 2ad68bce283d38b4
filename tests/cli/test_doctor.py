# ruff: noqa: F811
import json
import mailbox
import sqlite3
import time
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import pytest
from click.testing import CliRunner

from mailnb.cli import cli
from mailnb.doctor import files
from mailnb.feedback.schedule.hosts import Hosts
from mailnb.store.factory import connect, stored_version
from mailnb.store.tables.web import NOTICE_DOMAIN
from testbed.mail import ALICE, BOB, ham, new_spam, spam, trained_filter
from testbed.servers.dovecot import Dovecot
from testbed.servers.mailnb import Mailnb
from testbed.servers.postfix import Postfix
from testbed.servers.postgresql import location, postgresql, postgresql_url  # noqa: F401
from testbed.servers.process import HOST, free_port

LONG_AGO = datetime(2020, 1, 1)
FLAGGED = (
    b"X-Spam: Yes\r\nX-Spam-Flag: YES\r\n"
    b"X-Spam-Status: Yes, score=9.0 required=5.0 probability=0.999 by=mailnb\r\n"
)


@dataclass
class Site:
    folder: Path
    db: str

    def configure(self, text):
        (self.folder / "mailnb.toml").write_text(text)

    def run(self, *arguments):
        options = ["--config", self.folder / "mailnb.toml", "--db", self.db, *arguments]
        return CliRunner().invoke(cli, list(map(str, options)), catch_exceptions=False)

    def doctor(self, *arguments):
        """The exit code, and the text of the findings under keys such as "failed login"."""
        result = self.run("doctor", "--json", *arguments)
        found = {}
        for each in json.loads(result.stdout)["checks"]:
            key = f"{each['status']} {each['check']}"
            found[key] = found.get(key, "") + each["text"] + "\n"
        return result.exit_code, found


@pytest.fixture
def site(tmp_path):
    """Alice is trained, and her Maildir is configured but has not been synced."""
    site = Site(tmp_path, str(tmp_path / "mailnb.db"))
    trained_filter(site.db).close()
    site.inbox = mailbox.Maildir(tmp_path / "mail")
    site.junk = site.inbox.add_folder("Junk")
    site.account = f'[[sync.accounts]]\nuser = "{ALICE}"\nmaildir = "mail"\n'
    site.configure(site.account)
    return site


def on_server(site, dovecot, password_file=None, serve=""):
    password_file = password_file or dovecot.password_file
    password_file.chmod(0o600)
    site.configure(
        f'[serve]\nnext_hop = "lmtp://{HOST}:{dovecot.lmtp_port}"\n{serve}\n'
        f'[[sync.accounts]]\nuser = "{ALICE}"\npassword_file = "{password_file}"\n'
        f'imap = "imap://{ALICE}@{HOST}:{dovecot.imap_port}"\n'
    )


def dump(db):
    with closing(sqlite3.connect(db)) as connection:
        return list(connection.iterdump())


def test_a_working_loop_passes_and_is_left_as_it_was(site):
    with Dovecot([ALICE], junk="Courrier") as dovecot, dovecot.imap(ALICE) as client:
        on_server(site, dovecot)
        dovecot.deliver(ALICE, FLAGGED + spam(0))
        dovecot.deliver(ALICE, new_spam(0))
        site.run("sync", "--once")
        client.select_folder("INBOX")
        client.move(client.search(), "Courrier")
        site.run("sync", "--once")
        before = dump(site.db)
        code, found = site.doctor("--user", "Alice+shop@example.org")
        assert (dovecot.messages(ALICE), len(dovecot.messages(ALICE, "Courrier"))) == ({}, 2)
        assert "refuses bob@example.org" in site.doctor("--user", BOB)[1]["failed next hop"]
    assert (code, dump(site.db)) == (0, before)
    assert f"scored by {ALICE}: 31 spam, 30 ham" in found["ok model"]
    assert "junk: Courrier\n" in found["ok folders"]
    assert "1 of the last 1 flagged" in found["ok filing"]
    assert {"ok database", "ok next hop", "ok login", "ok sync", "ok last move"} <= found.keys()


def test_a_wrong_password_and_dead_servers_fail_each_with_a_remedy(site, tmp_path):
    (tmp_path / "wrong").write_text("not-the-password")
    with Dovecot([ALICE]) as dovecot:
        on_server(site, dovecot, tmp_path / "wrong", f'lmtp = "{free_port()}"')
        site.run("sync", "--once")
        code, found = site.doctor()
    assert code == 2
    assert "Check the login and the password" in found["failed login"]
    assert "Check the login and the password" in found["failed sync"]
    assert "Start `mailnb serve`" in found["failed listener"]
    assert "not-the-password" not in str(found)
    found = site.doctor("--logins", 0)[1]
    assert "failed next hop" in found
    assert "failed login" not in found


@pytest.mark.parametrize(
    ("sieve", "expected"), [(True, "ok test mail"), (False, "failed test mail")]
)
def test_the_test_message_shows_where_flagged_mail_goes(site, sieve, expected):
    with Dovecot([ALICE], sieve=sieve) as dovecot:
        hop = f"lmtp://{HOST}:{dovecot.lmtp_port}"
        with Mailnb("lmtp", next_hop=hop, settings="[serve]\nscore_timeout = 60") as proxy:
            on_server(site, dovecot, serve=f'lmtp = "{proxy.ports["lmtp"]}"')
            found = site.doctor("--user", ALICE, "--send-test")[1]
    assert ("reached Junk" if sieve else "stayed in INBOX. Install") in found[expected]
    assert "ok listener" in found


def test_a_mail_server_that_goes_round_mailnb_is_found_out(site):
    with Dovecot([ALICE]) as dovecot, Postfix(dovecot.lmtp_port) as postfix:
        on_server(site, dovecot)
        via = f"smtp://{HOST}:{postfix.port}"
        found = site.doctor("--user", ALICE, "--send-test", "--via", via)[1]
    assert "reached INBOX without X-Spam-Flag" in found["failed test mail"]


def test_flagged_mail_in_the_inbox_means_a_missing_rule(site):
    site.inbox.add(FLAGGED + spam(0))
    site.run("sync", "--once")
    code, found = site.doctor()
    assert code == 2
    assert "junk.sieve" in found["failed filing"]


def test_a_sync_that_is_running_is_not_told_to_start(site):
    assert "`mailnb serve`" in site.doctor()[1]["warning sync"]
    with closing(connect(site.db)) as db:
        Hosts(db, 60).renew([])
    said = site.doctor()[1]["warning sync"]
    assert "Sync is running" in said and "`mailnb serve`" not in said


def test_a_sync_that_never_ran_warns_and_one_that_stopped_fails(site, monkeypatch):
    code, found = site.doctor()
    assert (code, "never been synced" in found["warning sync"]) == (1, True)
    site.run("sync", "--once")
    assert site.run("doctor", "--quiet").stdout.startswith("mailnb OK: 0 failed, 0 warning")
    tomorrow = time.time() + 86_400
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    assert "Not synced since" in site.doctor()[1]["failed sync"]


def test_training_one_model_while_scoring_with_another_is_not_silent(site):
    trained_filter(site.db, "alice").close()
    site.configure(site.account.replace(ALICE, "alice"))
    assert f"Mail for {ALICE} is scored by" in site.doctor()[1]["warning model"]
    assert "do not count" in site.doctor("--user", ALICE)[1]["warning model"]
    found = site.doctor("--user", BOB)[1]
    assert f"{BOB} has no labels" in found["ok model"]
    assert f"no mailbox for {BOB}" in found["warning accounts"]


def test_one_broken_account_among_many_decides_the_exit_code(site, tmp_path):
    for name in "abcdefgh":
        (tmp_path / "homes").mkdir(exist_ok=True)
        inbox = mailbox.Maildir(tmp_path / "homes" / name)
        inbox.add_folder("Junk")
        inbox.add(FLAGGED + spam(0) if name == "h" else ham(0))
    site.configure('[sync.server]\nmaildir = "homes/{user}"')
    site.run("sync", "--once")
    code, found = site.doctor("--logins", 1)
    assert (code, found["ok login"].count("\n")) == (2, 1)
    assert "1 of 8 have trouble" in found["failed accounts"]
    assert "failed filing" in found


def test_folder_names_stay_text_and_a_missing_junk_is_named(site):
    site.inbox.remove_folder("Junk")
    site.inbox.add_folder("\x1b[2J")
    shown = site.run("doctor").stdout
    assert r"\x1b[2J" in shown
    assert "No folder is Junk" in shown


def test_bad_settings_are_a_failure_too(site):
    site.configure("treshold = 4")
    code, found = site.doctor()
    assert (code, list(found)) == (2, ["failed settings"])
    assert "treshold" in found["failed settings"]


def test_a_missing_database_is_not_created_and_the_rest_is_still_checked(site, tmp_path):
    site.db = tmp_path / "new" / "mailnb.db"
    code, found = site.doctor()
    assert (code, "ok login" in found) == (2, True)
    assert "does not exist" in found["failed database"]
    assert not site.db.parent.exists()


def test_an_empty_postgresql_database_stays_empty(site, postgresql_url):
    site.db = postgresql_url
    assert "is empty" in site.doctor()[1]["failed database"]
    assert stored_version(postgresql_url) == 0
    trained_filter(postgresql_url).close()
    assert {"ok database", "ok model"} <= site.doctor("--user", ALICE)[1].keys()


def test_a_locked_database_is_a_failure(site, location, monkeypatch):
    site.db = location
    trained_filter(location).close()
    assert "failed database" not in site.doctor()[1]
    monkeypatch.setattr(files, "LOCK_SECONDS", 0.3)
    with closing(connect(location)) as other, other.exclusive():
        code, found = site.doctor()
    assert (code, "locked by another process" in found["failed database"]) == (2, True)


def test_a_read_only_postgresql_database_is_a_failure(site, postgresql_url):
    trained_filter(postgresql_url).close()
    separator = "&" if "?" in postgresql_url else "?"
    site.db = f"{postgresql_url}{separator}options=-cdefault_transaction_read_only%3Don"
    assert "is read-only" in site.doctor()[1]["failed database"]


def test_an_exposed_or_damaged_database_is_named(site):
    path = Path(site.db)
    path.chmod(0o644)
    assert "chmod o-rw" in site.doctor()[1]["warning database"]
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 4].ljust(len(data), b"\xff"))
    assert "mailnb restore" in site.doctor()[1]["failed database"]


def test_another_filters_headers_are_pointed_out_until_upstream_is_set(site):
    for number in range(3):
        site.junk.add(FLAGGED + spam(number))
    assert "warning upstream" not in site.doctor()[1]
    for number in range(4):
        site.inbox.add(b"X-Original-Spam-Status: No, score=0.1 required=5.0\r\n" + ham(number))
    assert "4 of the latest 7" in site.doctor()[1]["warning upstream"]
    site.configure(f'upstream = "spamassassin"\n{site.account}')
    assert "warning upstream" not in site.doctor()[1]


def test_inbox_mail_without_a_verdict_is_noticed(site):
    def findings():
        site.run("sync", "--once")
        return site.doctor("--logins", 0)[1].get("warning verdicts"), site.run("report").stdout

    with Dovecot([ALICE]) as dovecot, dovecot.imap(ALICE) as client:
        on_server(site, dovecot, serve=f'lmtp = "{free_port()}"')
        for number in range(4):  # from before mailnb came
            dovecot.deliver(ALICE, ham(number))
        site.run("sync", "--once")
        time.sleep(1)
        for number in range(4, 8):
            dovecot.deliver(ALICE, b"X-Spam: Unsure\r\n" + ham(number))
            dovecot.deliver(ALICE, f"Message-ID: <{number}@{NOTICE_DOMAIN}>\r\n\r\nDigest".encode())
            client.append("INBOX", b"Received: long ago\r\n" + ham(10 + number), msg_time=LONG_AGO)
        warning, report = findings()
        assert not warning and "no verdict" not in report

        for number in range(20, 23):
            dovecot.deliver(ALICE, ham(number))
        warning, report = findings()
        site.run("preferences", "--user", ALICE, "--mode", "off")
        assert not findings()[0]
    assert "3 of the last 7 messages" in warning
    assert "mail bypasses mailnb" in report and "3 of the last 7" in report


def test_a_plugin_that_delivery_lacks_and_a_low_imap_limit_are_noticed(site):
    def findings(extra):
        # As on Debian, the configuration includes files by a relative path.
        dovecot = Dovecot([ALICE, BOB], extra="!include local*.conf")
        dovecot.write("local.conf", extra)
        with dovecot:
            dovecot.master_password_file.chmod(0o600)
            site.configure(
                f'[serve]\nnext_hop = "lmtp://unix:{dovecot.lmtp_socket}"\n[sync.server]\n'
                f'imap = "imap://mailnb@{HOST}:{dovecot.imap_port}"\nusers = ["{ALICE}", "{BOB}"]\n'
                f'password_file = "{dovecot.master_password_file}"'
            )
            return site.doctor("--logins", 0)[1]

    assert "ok dovecot" in findings("")
    # This comes after mailnb's file, as local.conf does on Debian.
    said = findings("mail_plugins = quota\nservice imap {\n process_limit = 3\n}")[
        "warning dovecot"
    ]
    assert "loads quota for IMAP" in said and "2 IMAP sessions open, of the 3" in said


@pytest.mark.parametrize("starter", [True, False])
def test_having_no_labels_is_a_warning_only_without_the_starter(tmp_path, starter):
    site = Site(tmp_path, str(tmp_path / "new.db"))
    connect(site.db).close()
    site.configure(f"starter = {str(starter).lower()}")
    for whose in ((), ("--user", BOB)):
        found = site.doctor(*whose)[1]
        assert ("warning model" in found) != starter
        assert ("starter model judges" in found.get("ok model", "")) == starter
