"""Times `mailnb sync` against a private Dovecot. Needs root.

    python -m contrib.benchmarks.sync trec06p/full/index

The argument is a TREC-format corpus, from which the large mailboxes are filled. The exit code is
1 if a figure misses its limit.
"""

import argparse
import itertools
import os
import random
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from mailnb import SpamFilter
from mailnb.feedback.tracker import decode_state
from mailnb.mail.identity import identity
from mailnb.mailboxes.accounts import all_accounts
from mailnb.mailboxes.maildir_scan import CLOCK_TICK_SECONDS
from mailnb.settings import load_settings
from mailnb.store.tables.ledger import Ledger
from testbed.fakes.peers import children
from testbed.load import cpu_seconds, megabytes
from testbed.mail import ham, spam
from testbed.people import FLAGGED, ImapPerson, delivered, sync_once
from testbed.servers.dovecot import DEFAULT_LIMITS, Dovecot
from testbed.servers.mailnb import Mailnb
from testbed.servers.process import HOST, wait_for

HELD_OUT = 400
BESIDE_TRASH = 1000
LONG_AGO = time.time() - 30 * 86_400
IDLE_SECONDS = 10
WAYS = (("Junk", "INBOX", "ham", FLAGGED), ("INBOX", "Junk", "spam", b""))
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

    def server(self):
        return Mailnb("spamd", settings=self.settings_file.read_text(), db=self.db)

    def synced(self):
        """How many accounts have nothing left of their first sync."""
        states = [
            decode_state(data) for (data,) in self.spam.db.rows("SELECT data FROM sync_accounts")
        ]
        return sum(not (s.unfinished or s.unsettled or s.due <= time.time()) for s in states)

    def wait_until_synced(self, accounts):
        wait_for(lambda: time.sleep(0.5) or self.synced() == accounts, "the first syncs", 600)

    def timed_pass(self):
        started = time.monotonic()
        assert self.start("--once").wait() == 0
        return time.monotonic() - started


def fill(dovecot, user, labelled):
    """Straight on disk, a minute apart: ham read in the inbox, spam in Junk, the rest in Trash."""
    root = dovecot.maildir(user)
    folders = {"ham": root, "spam": root / ".Junk", "deleted": root / ".Trash"}
    for folder, part in itertools.product(folders.values(), ("cur", "new", "tmp")):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for number, (label, raw) in enumerate(labelled):
        when = int(LONG_AGO - 10**7 + 60 * number)
        path = folders[label] / "cur" / f"{when}.M{number}.mx:2,S"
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


def small_site(how, mailboxes, moves):
    """`mailnb serve` with default settings, and Dovecot with its default limits."""
    users, chance = [f"user{number}" for number in range(mailboxes)], random.Random(1)
    with Dovecot(users, extra=DEFAULT_LIMITS) as dovecot, ExitStack() as stack:
        for user in users:
            fill(dovecot, user, [("ham", ham()), ("spam", spam())])
        site = Site(dovecot, how, "small")
        server = stack.enter_context(site.server())
        site.wait_until_synced(mailboxes)
        time.sleep(IDLE_SECONDS)
        [sync_process] = children(server, "sync_process")
        before = cpu_seconds(sync_process)
        time.sleep(IDLE_SECONDS)
        idle = (cpu_seconds(sync_process) - before) / IDLE_SECONDS
        delays = []
        for number, user in enumerate(chance.sample(users, moves)):
            person = ImapPerson(dovecot, user)
            # Each is moved at once, so no pass has seen it where it was delivered.
            source, target, label, headers = WAYS[number % 2]
            dovecot.deliver(user, sent := delivered(headers=headers))
            [mail] = (raw for raw in person.holds(source).values() if raw.endswith(sent))
            person.move(mail, source, target)
            started, ledger = time.monotonic(), Ledger(site.spam.db, user)
            entry = wait_for(partial(ledger.entry, identity(mail)), "the move")
            delays.append(time.monotonic() - started)
            assert (entry.label, entry.strong) == (label, 1)
            time.sleep(chance.uniform(0, 2))
        assert "error" not in server.log() + dovecot.log().lower(), server.log() + dovecot.log()
    what = f"{how}, {mailboxes} mailboxes:"
    yield f"{what} a move is learned, median", statistics.median(delays), "s", 10
    yield f"{what} a move is learned, slowest", max(delays), "s", 10
    yield f"{what} sync's share of a core while nothing happens", 100 * idle, "%", None


def first_syncs(index, accounts, each):
    """Inside `mailnb serve`, while another writer keeps asking for the lock."""
    users, lines = [f"user{number}" for number in range(accounts)], shuffled(index)
    with Dovecot(users) as dovecot:
        for number, user in enumerate(users):
            chosen = itertools.islice(itertools.cycle(lines), number * each, (number + 1) * each)
            fill(dovecot, user, read(index, chosen))
        site, waits, peak = Site(dovecot, "IMAP", "first"), [], 0
        with site.server() as server:
            [sync_process] = wait_for(lambda: children(server, "sync_process"))
            started = time.monotonic()
            while site.synced() < accounts:
                asked = time.monotonic()
                with site.spam.db.transaction("someone"):
                    waits.append(time.monotonic() - asked)
                peak = max(peak, megabytes(server))
                time.sleep(0.1)
            took = time.monotonic() - started
            time.sleep(IDLE_SECONDS)
            own_peak, own_rest = (status_megabytes(sync_process, f) for f in ("VmHWM", "VmRSS"))
            rest, cpu = megabytes(server), cpu_seconds(sync_process)
        assert all(site.spam.models.summary(user).labels > each / 4 for user in users)
    what = f"{accounts} first syncs of {each:,} messages inside serve:"
    yield f"{what} all done", took, "s", None
    yield f"{what} the sync process's peak", own_peak, "MB", 300
    yield f"{what} what stays in it", own_rest, "MB", 200
    yield f"{what} all processes' peak", peak, "MB", None
    yield f"{what} what stays in all", rest, "MB", None
    yield f"{what} sync's CPU", cpu, "s", None
    yield f"{what} longest wait for the write lock", max(waits), "s", 1


def shuffled(index):
    lines = [line.split() for line in index.read_text().splitlines()]
    random.Random(1).shuffle(lines)
    return lines


def read(index, lines):
    return ((label, (index.parent / path).read_bytes()) for label, path in lines)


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
    lines = shuffled(index)
    held_out = list(read(index, lines[:HELD_OUT]))

    def works(spam_filter):
        flagged = {"spam": [], "ham": []}
        for label, raw in held_out:
            flagged[label].append(spam_filter.score("alice", raw).is_spam)
        return statistics.mean(flagged["spam"]) >= 0.9 and statistics.mean(flagged["ham"]) <= 0.01

    with Dovecot(["alice"]) as dovecot:
        fill(
            dovecot,
            "alice",
            read(index, itertools.islice(itertools.cycle(lines[HELD_OUT:]), count)),
        )
        for number, how in enumerate(("IMAP", "Maildir", "IMAP without CONDSTORE")):
            if how.endswith("CONDSTORE"):
                dovecot.extra = WITHOUT_CONDSTORE
                dovecot.restart()
            site, started = Site(dovecot, how, f"large{number}"), time.monotonic()
            process, peak = site.start("--once"), 0
            while process.poll() is None:
                peak = status_megabytes(process.pid, "VmHWM") or peak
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


def large_trash(index, count):
    """Beside the same mailbox with an empty Trash. Dovecot has indexed both, as in real use."""
    lines = shuffled(index)
    sorted_mail = list(read(index, lines[:BESIDE_TRASH]))
    wanted = [("deleted", raw) for label, raw in sorted_mail if label == "ham"]
    sizes = {"empty": 0, "full": count}
    with Dovecot(list(sizes)) as dovecot:
        for user, size in sizes.items():
            fill(dovecot, user, [*itertools.islice(itertools.cycle(wanted), size), *sorted_mail])
            with dovecot.imap(user) as client:
                for folder in ("INBOX", "Junk", "Trash"):
                    client.select_folder(folder)
        for how in ("IMAP", "Maildir"):
            site, figures = Site(dovecot, how, f"trash-{how}"), {}
            for account in all_accounts(site.spam.settings):
                figures[account.user] = trash_passes(site, account, dovecot.imap(account.user))
            for what, (took, cpu) in figures["full"].items():
                empty_took, empty_cpu = figures["empty"][what]
                yield f"{how}: {what}, with an empty Trash", empty_took, "s", None
                yield f"{how}: {what}, with {count:,} in Trash", took, "s", None
                yield (
                    f"{how}: {what}, sync's CPU against an empty Trash",
                    cpu / empty_cpu,
                    "x",
                    None,
                )


def trash_passes(site, account, client):
    """The seconds that each kind of pass takes, by the clock and of sync's own CPU."""

    def one_pass():
        started, cpu = time.monotonic(), time.process_time()
        sync_once(site.spam, account)
        return time.monotonic() - started, time.process_time() - cpu

    def delete_one():
        client.select_folder("INBOX")
        client.move(client.search()[:1], "Trash")
        return one_pass()

    first, deletion = one_pass(), statistics.median_low(delete_one() for _ in range(5))
    time.sleep(CLOCK_TICK_SECONDS)
    quiet = statistics.median_low(one_pass() for _ in range(5))
    return {"first sync": first, "a pass after one deletion": deletion, "a quiet pass": quiet}


def timed(job, *arguments):
    times = []
    for _ in range(3):
        started = time.monotonic()
        job(*arguments)
        times.append(time.monotonic() - started)
    return statistics.median(times)


def status_megabytes(pid, field):
    """The rusage of a child would include what its parent held when it forked."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) * 1024 / 1e6 for line in lines if field in line), 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("index", type=Path)
    parser.add_argument(
        "--only", choices=["watch", "site", "first", "accounts", "mailbox", "trash"]
    )
    parser.add_argument("--moves", type=int, default=12)
    parser.add_argument("--mailboxes", type=int, default=200)
    parser.add_argument("--each", type=int, default=5000, help="messages in each first sync")
    parser.add_argument("--accounts", type=int, default=1000)
    parser.add_argument("--messages", type=int, default=100_000)
    parser.add_argument("--trash", type=int, default=50_000)
    options = parser.parse_args()
    parts = {
        "watch": itertools.chain(*(watched_moves(h, options.moves) for h in ("IMAP", "Maildir"))),
        "site": itertools.chain(
            *(small_site(how, options.mailboxes, options.moves) for how in ("IMAP", "Maildir"))
        ),
        "first": first_syncs(options.index, 8, options.each),
        "accounts": many_accounts(options.accounts),
        "mailbox": large_mailbox(options.index, options.messages),
        "trash": large_trash(options.index, options.trash),
    }
    missed = False
    for name, figures in parts.items():
        for what, figure, unit, limit in figures if options.only in (None, name) else ():
            verdict = "" if not limit else f"under {limit}" if figure < limit else f"OVER {limit}"
            missed |= verdict.startswith("OVER")
            print(f"{what:76}{figure:8.3f} {unit:3}{verdict}", flush=True)
    sys.exit(missed)


if __name__ == "__main__":
    main()
