"""Times `mailnb sync` against a private Dovecot. Needs root.

    python -m contrib.benchmarks.sync trec06p/full/index

The argument is a TREC-format corpus, from which the large mailbox is filled. The exit code is 1
if a figure misses its limit.
"""

import argparse
import itertools
import os
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

from mailnb import SpamFilter
from mailnb.feedback.account_sync import sync_once
from mailnb.mailboxes.accounts import all_accounts
from mailnb.settings import load_settings
from testbed.mail import ham, spam
from testbed.people import ImapPerson
from testbed.servers.dovecot import Dovecot
from testbed.servers.process import HOST, wait_for

HELD_OUT = 400
LONG_AGO = time.time() - 30 * 86_400
WITHOUT_CONDSTORE = "imap_capability = IMAP4rev1"


class Site:
    """One settings file and one database, with [sync.server] over IMAP or on the Maildirs."""

    def __init__(self, dovecot, how, name, more=""):
        self.db = dovecot.dir / f"{name}.db"
        source = f'maildir = "{dovecot.homes}/{{user}}/Maildir"'
        if how != "Maildir":
            source = (
                f'imap = "imap://{dovecot.master_user}@{HOST}:{dovecot.imap_port}"\n'
                f'password_file = "{dovecot.master_password_file}"\nusers = {dovecot.users}'
            )
        self.settings_file = dovecot.write(f"{name}.toml", f"[sync.server]\n{source}\n{more}")
        self.spam = SpamFilter(self.db, load_settings(self.settings_file))

    def start(self, *options):
        command = [sys.executable, "-m", "mailnb", "--config", self.settings_file, "--db", self.db]
        return subprocess.Popen([*command, "sync", *options], stdout=subprocess.DEVNULL)

    def timed_pass(self):
        started = time.monotonic()
        assert self.start("--once").wait() == 0
        return time.monotonic() - started


def fill(dovecot, user, labelled):
    """Straight on disk, a minute apart: ham read in the inbox, spam in Junk."""
    root = dovecot.maildir(user)
    for folder, part in itertools.product((root, root / ".Junk"), ("cur", "new", "tmp")):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for number, (label, raw) in enumerate(labelled):
        when = int(LONG_AGO - 10**7 + 60 * number)
        path = (root if label == "ham" else root / ".Junk") / "cur" / f"{when}.M{number}.mx:2,S"
        path.write_bytes(f"Message-ID: <{number}.{user}@example.org>\n".encode() + raw)
        os.utime(path, (when, when))
    subprocess.run(["chown", "-R", "nobody:", root.parent], check=True)


def watched_moves(how, moves):
    with Dovecot(["alice"]) as dovecot:
        person = ImapPerson(dovecot, "alice")
        person.create("Archive")
        mail = person.gets()
        site = Site(dovecot, how, "watch", 'watch = ["alice"]')
        process, delays, chance = site.start(), [], random.Random(1)
        try:
            wait_for(lambda: site.spam.db.rows("SELECT 1 FROM sync_accounts"), "the first pass")
            # Only the moves that touch the inbox are told of by IDLE.
            route = itertools.cycle(["INBOX", "Junk", "Archive", "Junk"])
            for source, target in itertools.islice(itertools.pairwise(route), moves):
                time.sleep(chance.uniform(0, 2))
                label, started = "spam" if target == "Junk" else "ham", time.monotonic()
                person.move(mail, source, target)
                wait_for(lambda label=label: site.spam.label("alice", mail) == label, "the move")
                delays.append(time.monotonic() - started)
        finally:
            process.terminate()
            process.wait()
    yield f"{how}: a watched move is learned, median", statistics.median(delays), "s", 5
    yield f"{how}: a watched move is learned, slowest", max(delays), "s", 5


def many_accounts(count):
    with Dovecot([f"user{number}" for number in range(count)]) as dovecot:
        for user in dovecot.users:
            fill(dovecot, user, [(f.__name__, f(n)) for n in range(5) for f in (ham, spam)])
        for how in ("IMAP", "Maildir"):
            site = Site(dovecot, how, how)
            yield f"{how}: first pass over {count:,} accounts", site.timed_pass(), "s", None
            assert len(site.spam.models.summaries()) >= count
            yield f"{how}: quiet pass over {count:,} accounts", site.timed_pass(), "s", 60


def large_mailbox(index, count):
    lines = [line.split() for line in index.read_text().splitlines()]
    random.Random(1).shuffle(lines)

    def read(chosen):
        return ((label, (index.parent / path).read_bytes()) for label, path in chosen)

    held_out = list(read(lines[:HELD_OUT]))

    def works(spam_filter):
        flagged = {"spam": [], "ham": []}
        for label, raw in held_out:
            flagged[label].append(spam_filter.score("alice", raw).is_spam)
        return statistics.mean(flagged["spam"]) >= 0.9 and statistics.mean(flagged["ham"]) <= 0.01

    with Dovecot(["alice"]) as dovecot:
        fill(dovecot, "alice", read(itertools.islice(itertools.cycle(lines[HELD_OUT:]), count)))
        for number, how in enumerate(("IMAP", "Maildir", "IMAP without CONDSTORE")):
            if how.endswith("CONDSTORE"):
                dovecot.extra = WITHOUT_CONDSTORE
                dovecot.restart()
            site, started = Site(dovecot, how, f"large{number}"), time.monotonic()
            process, peak = site.start("--once"), 0
            while process.poll() is None:
                peak = peak_megabytes(process.pid) or peak
                time.sleep(0.02)
            took = time.monotonic() - started
            assert process.returncode == 0
            assert works(site.spam), "it must catch 90% of held-out spam and lose at most 1% of ham"
            yield f"{how}: {count:,} messages, first sync to a working filter", took, "s", 120
            yield f"{how}: its peak memory", peak, "MB", 200
            [(size,)] = site.spam.db.rows(
                "SELECT SUM(LENGTH(data)) + (SELECT LENGTH(data) FROM sync_accounts) "
                "FROM sync_pages"
            )
            yield f"{how}: its folder state", size / 1e6, "MB", None
            [account] = all_accounts(site.spam.settings)
            yield f"{how}: a quiet pass", timed(sync_once, site.spam, account), "s", 1
            whole = statistics.median(site.timed_pass() for _ in range(3))
            yield f"{how}: a quiet `sync --once`, start-up included", whole, "s", 1


def timed(job, *arguments):
    times = []
    for _ in range(3):
        started = time.monotonic()
        job(*arguments)
        times.append(time.monotonic() - started)
    return statistics.median(times)


def peak_megabytes(pid):
    """The rusage of a child would include what its parent held when it forked."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) * 1024 / 1e6 for line in lines if "VmHWM" in line), 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("index", type=Path)
    parser.add_argument("--only", choices=["watch", "accounts", "mailbox"])
    parser.add_argument("--moves", type=int, default=12)
    parser.add_argument("--accounts", type=int, default=1000)
    parser.add_argument("--messages", type=int, default=100_000)
    options = parser.parse_args()
    parts = {
        "watch": itertools.chain(*(watched_moves(h, options.moves) for h in ("IMAP", "Maildir"))),
        "accounts": many_accounts(options.accounts),
        "mailbox": large_mailbox(options.index, options.messages),
    }
    missed = False
    for name, figures in parts.items():
        for what, figure, unit, limit in figures if options.only in (None, name) else ():
            verdict = "" if not limit else f"under {limit}" if figure < limit else f"OVER {limit}"
            missed |= verdict.startswith("OVER")
            print(f"{what:76}{figure:8.2f} {unit:3}{verdict}", flush=True)
    sys.exit(missed)


if __name__ == "__main__":
    main()
