"""`mailnb filter`: the whole message comes out, or the exit code is 75."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from mailnb.lists import GTUBE
from testbed.mail import ALICE, ham, message, spam, trained_filter
from testbed.servers.mailnb import PROGRAM

MBOX_LINE = b"From sender@example.net  Thu Jan  1 00:00:00 2026\n"
OURS = re.compile(rb"(?m)^X-Spam[\w-]*: .*\n")
UNSCORED = b"X-Spam: Unsure\r\n"


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    path = tmp_path_factory.mktemp("filter") / "db"
    trained_filter(path).close()
    return path


@pytest.fixture
def command(db, tmp_path):
    def command(settings="", db=db, program=PROGRAM, arguments=("--user", ALICE)):
        (tmp_path / "mailnb.toml").write_text(settings)
        return [*program, "--config", tmp_path / "mailnb.toml", "--db", db, "filter", *arguments]

    return command


def run(command, raw):
    done = subprocess.run(command, input=raw, capture_output=True, timeout=60)
    return done.returncode, done.stdout, done.stderr.decode()


def test_it_adds_the_verdict_and_says_nothing(command):
    code, out, said = run(command(), spam())
    assert (code, said) == (0, "")
    assert out.startswith(b"X-Spam: Yes\r\nX-Spam-Flag: YES\r\nX-Spam-Status: Yes, score=")
    assert OURS.sub(b"", out) == spam()


def test_an_mbox_line_stays_first_and_line_ends_stay_as_they_are(command):
    raw = ham().replace(b"\r\n", b"\n") + b"\0\xff\rFrom here, no last newline"
    _, out, _ = run(command(), MBOX_LINE + b"X-Spam-Flag: YES\n" + raw)
    assert out.startswith(MBOX_LINE + b"X-Spam: No\nX-Spam-Status: No")
    assert OURS.sub(b"", out) == MBOX_LINE + b"X-Original-Spam-Flag: YES\n" + raw


@pytest.mark.parametrize("raw", [b"", b"From : carol@example.org\n\nHello.\n", b"From nowhere"])
def test_what_has_no_mbox_line_gets_its_headers_first(command, raw):
    code, out, _ = run(command(), raw)
    assert out.startswith(b"X-Spam: ")
    assert (code, OURS.sub(b"", out)) == (0, raw)


def test_a_message_past_the_size_limit_is_scored_on_its_start(command):
    raw = message(GTUBE) + b"0123456789" * 500_000
    code, out, _ = run(command("[serve]\nmax_message_bytes = 100000"), raw)
    assert out.startswith(b"X-Spam: Yes")
    assert (code, OURS.sub(b"", out)) == (0, raw)


def test_a_caller_that_ignores_its_children_still_gets_a_verdict(command):
    script = "import signal, mailnb.cli\nsignal.signal(signal.SIGCHLD, signal.SIG_IGN)\n"
    program = (sys.executable, "-c", script + "mailnb.cli.main()")
    assert run(command(program=program), spam())[1].startswith(b"X-Spam: Yes")


def test_modes_apply(command):
    raw = message(GTUBE, X_Spam_Flag="NO")
    assert run(command('local_domains = ["example.net"]'), raw)[1] == raw
    assert run(command('mode = "off"'), raw)[1] == raw.replace(b"X-Spam", b"X-Original-Spam")
    shadowed = run(command("shadow = true"), raw)[1]
    assert shadowed.startswith(b"X-Mailnb-Spam: Yes")
    assert shadowed.endswith(raw)


def test_a_bad_database_or_user_leaves_the_message_unscored(command, tmp_path):
    (tmp_path / "broken").write_bytes(b"not a database" * 100)
    for bad, cause in (
        ({"db": tmp_path / "broken"}, "broken"),
        ({"arguments": ["--user="]}, "user"),
    ):
        code, out, said = run(command(**bad), spam())
        assert (code, out) == (0, UNSCORED + spam())
        assert re.fullmatch(f"mailnb: the message goes on unscored: .*{cause}.*\n", said)


@pytest.mark.parametrize(
    ("fault", "seconds", "cause"),
    [
        ("os.kill(os.getpid(), 9)", 50, "died"),
        ("time.sleep(99)", 0.2, "score_timeout"),
        ("1 / 0", 50, "ZeroDivisionError"),
    ],
)
def test_a_fault_in_scoring_leaves_the_message_unscored(command, fault, seconds, cause):
    script = (
        "import os, time, mailnb, mailnb.cli\n"
        f"mailnb.SpamFilter.score_each = lambda *_, **__: {fault}\n"
        "mailnb.cli.main()"
    )
    faulty = command(f"[serve]\nscore_timeout = {seconds}", program=(sys.executable, "-c", script))
    code, out, said = run(faulty, spam())
    assert (code, out) == (0, UNSCORED + spam())
    assert cause in said


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ({"settings": "treshold = 4"}, "treshold"),
        ({"arguments": []}, "--user"),
        ({"program": [*PROGRAM, "--dbb", "x"]}, "--dbb"),
        ({"arguments": ["--user", ALICE, "extra"]}, "extra"),
    ],
)
def test_a_mistake_in_the_set_up_defers(command, mistake, cause):
    code, out, said = run(command(**mistake), spam())
    assert (code, out) == (75, b"")
    assert cause in said
    assert "Traceback" not in said


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's /dev/full")
def test_a_full_disk_defers(command):
    with Path("/dev/full").open("wb") as full:
        assert subprocess.run(command(), input=ham(), stdout=full, stderr=full).returncode == 75


@pytest.mark.parametrize("interruption", ["the reader goes away", "SIGTERM"])
def test_an_interruption_defers(command, interruption):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command(), env=os.environ | {"PYTHONUNBUFFERED": "1"}, **pipes) as child:
        child.stdin.write(message(b"x" * 3_000_000))
        child.stdin.close()
        assert child.stdout.read(6) == b"X-Spam"
        if interruption == "SIGTERM":
            child.send_signal(signal.SIGTERM)
        else:
            child.stdout.close()
        assert child.wait(60) == 75


def test_a_mistyped_database_is_not_made_and_the_message_goes_on(command, tmp_path):
    code, out, said = run(command(db=tmp_path / "typo.db"), spam())
    assert (code, OURS.sub(b"", out)) == (0, spam())
    assert "does not exist" in said
    assert not list(tmp_path.glob("typo*"))


def test_scoring_imports_nothing_that_only_learning_or_the_record_needs():
    script = (
        "import sys, mailnb, mailnb.cli.filter\nmailnb.SpamFilter.score_each\nprint(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "numpy" in loaded
    assert not loaded & {"mailnb.learning.learner", "hashlib", "logging", "lxml", "platformdirs"}
