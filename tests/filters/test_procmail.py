"""The real procmail, with the recipe in filters/."""

import subprocess
import sys
from pathlib import Path

import pytest

from testbed.mail import ham, spam, trained_filter
from testbed.servers.process import require, shipped

MBOX_LINE = b"From sender@example.net  Thu Jan  1 00:00:00 2026\n"


@pytest.fixture
def procmail(tmp_path):
    program = require("procmail", "procmail")
    mailnb = Path(sys.executable).with_name("mailnb")
    (tmp_path / "rc").write_text(shipped("procmail/procmailrc", {"/usr/local/bin/mailnb": mailnb}))
    (tmp_path / "mailnb.toml").write_text('db = "db"')
    (tmp_path / "Maildir").mkdir()
    trained_filter(tmp_path / "db", "alice").close()
    variables = {
        "HOME": tmp_path,
        "LOGNAME": "alice",
        "DEFAULT": tmp_path / "inbox",
        "ORGMAIL": tmp_path / "inbox",
        "MAILNB_CONFIG": tmp_path / "mailnb.toml",
    }
    command = [program, "-m", *(f"{name}={value}" for name, value in variables.items()), "rc"]

    def deliver(raw):
        done = subprocess.run(command, input=MBOX_LINE + raw, cwd=tmp_path, timeout=60)
        return done.returncode

    return deliver


def as_file(raw):
    return raw.replace(b"\r\n", b"\n")


def test_spam_goes_to_junk_and_ham_to_the_inbox(procmail, tmp_path):
    assert procmail(as_file(spam())) == procmail(b"X-Spam-Flag: YES\n" + as_file(ham())) == 0
    [junk] = [path.read_bytes() for path in (tmp_path / "Maildir/.Junk/new").iterdir()]
    assert junk.startswith(b"X-Spam: Yes\nX-Spam-Flag: YES\n")
    assert junk.endswith(b"*****\n" + as_file(spam()))
    inbox = (tmp_path / "inbox").read_bytes()
    assert inbox.startswith(MBOX_LINE + b"X-Spam: No\n")
    assert b"\nX-Original-Spam-Flag: YES\n" + as_file(ham()) in inbox


def test_a_failure_defers_the_message(procmail, tmp_path):
    (tmp_path / "mailnb.toml").write_text("not settings")
    assert procmail(as_file(ham())) == 75
    assert not (tmp_path / "inbox").exists()
