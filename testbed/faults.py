"""Numbered messages through Postfix, mailnb and Dovecot, while things break at random.

Each batch of mail meets one fault in mid-delivery, and mailnb is taught all the while, so that the
database is being written to. Its disk is a small tmpfs; where none may be mounted, a limit on file
size stands in for a full one. Needs root and Debian's postfix and dovecot packages.
"""

import contextlib
import errno
import os
import random
import re
import resource
import signal
import socket
import sqlite3
import subprocess
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

from testbed.load import processes
from testbed.mail import ALICE, BOB, ham, message, spam, trained_filter
from testbed.peers import Talk
from testbed.servers.dovecot import Dovecot
from testbed.servers.mailnb import Mailnb
from testbed.servers.postfix import Postfix
from testbed.servers.process import HOST, wait_for

SENDERS = 4
SETTINGS = "[serve]\nspamd_tell = true\nscore_timeout = 1\n"


def body(number: int) -> bytes:
    noise = random.Random(number)
    lines = [noise.randbytes(noise.choice((5, 30, 900))).hex() for _ in range(noise.randrange(30))]
    return "".join(f"{line}\r\n" for line in (f"first {number}", *lines, ".", "last é")).encode()


def recipients(number: int) -> list[str]:
    return [ALICE, BOB] if number % 10 == 0 else [(ALICE, BOB)[number % 2]]


def send(postfix: Postfix, numbers: range) -> None:
    with Talk(SimpleNamespace(ports={"smtp": postfix.port}), "smtp") as talk:
        for number in numbers:
            raw = message(body(number), X_Number=number)
            if talk.send(raw, *recipients(number)) != [250]:
                raise RuntimeError(f"Postfix did not take message {number}")


def drain(postfix: Postfix) -> None:
    """Postfix sets a message aside for a minute if a retry overlaps its last attempt."""

    def empty() -> bool:
        postfix.flush()
        time.sleep(0.2)
        return not postfix.queued()

    wait_for(empty, lambda: f"an empty queue:\n{postfix.log()[-5000:]}")


def keep_teaching(port: int, over: threading.Event) -> int:
    """How many lessons were acknowledged."""
    taught = number = 0
    while not over.wait(0.05):
        number += 1
        label, raw = ("spam", spam(number)) if number % 2 else ("ham", ham(number))
        request = f"TELL SPAMC/1.5\r\nMessage-class: {label}\r\nSet: local\r\nUser: {ALICE}\r\n"
        with contextlib.suppress(OSError), socket.create_connection((HOST, port), 60) as spamd:
            spamd.sendall(f"{request}Content-length: {len(raw)}\r\n\r\n".encode() + raw)
            taught += b"DidSet" in spamd.recv(1000)
    return taught


@contextlib.contextmanager
def small_disk() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        mount = ["mount", "-t", "tmpfs", "-o", "size=128m", "mailnb", folder]
        mounted = subprocess.run(mount, capture_output=True).returncode == 0
        try:
            yield Path(folder)
        finally:
            if mounted:
                subprocess.run(["umount", "--lazy", folder], check=True)


class Faults:
    """Each lasts for as long as its `with`."""

    def __init__(self, mailnb: Mailnb, dovecot: Dovecot) -> None:
        self._mailnb, self._dovecot = mailnb, dovecot
        self.all = (
            self.mailnb_killed,
            self.dovecot_restarted,
            self.database_locked,
            self.mailnb_killed_and_started_on_a_locked_database,
            self.disk_full,
        )

    @contextlib.contextmanager
    def mailnb_killed(self) -> Iterator[None]:
        for pid in processes(self._mailnb):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self._mailnb.kill()
        yield
        self._mailnb.start()

    @contextlib.contextmanager
    def dovecot_restarted(self) -> Iterator[None]:
        self._dovecot.stop()
        yield
        self._dovecot.start()

    @contextlib.contextmanager
    def database_locked(self, mode: str = "NORMAL") -> Iterator[None]:
        """Against writers, or with the mode EXCLUSIVE against readers too."""
        with contextlib.closing(sqlite3.connect(self._mailnb.db, timeout=60)) as holder:
            holder.execute(f"PRAGMA locking_mode = {mode}")
            holder.execute("BEGIN EXCLUSIVE")
            yield

    @contextlib.contextmanager
    def mailnb_killed_and_started_on_a_locked_database(self) -> Iterator[None]:
        with contextlib.ExitStack() as lock:
            with self.mailnb_killed():
                lock.enter_context(self.database_locked("EXCLUSIVE"))
            yield

    @contextlib.contextmanager
    def disk_full(self) -> Iterator[None]:
        # The write-ahead log must have to grow: its old space would be used again.
        with contextlib.closing(sqlite3.connect(self._mailnb.db, timeout=10)) as db:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        filler = self._mailnb.db.with_name("filler")
        if filler.parent.is_mount():
            _fill(filler)
        else:
            self._limit_file_size(0)
        yield
        filler.unlink(missing_ok=True)
        self._limit_file_size(resource.RLIM_INFINITY)

    def _limit_file_size(self, size: int) -> None:
        for pid in processes(self._mailnb)[1:]:
            with contextlib.suppress(ProcessLookupError):
                resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def _fill(filler: Path) -> None:
    try:
        with filler.open("wb", buffering=0) as file:
            while True:
                file.write(bytes(1 << 20))
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise


def arrivals(dovecot: Dovecot) -> tuple[Counter, int]:
    """How often each (number, recipient) arrived intact, and how many copies did not."""
    intact, damaged = Counter(), 0
    for user in (ALICE, BOB):
        for path in dovecot.maildir(user).rglob("new/*"):
            header, _, text = path.read_bytes().partition(b"\n\n")
            found = re.search(rb"^X-Number: (\d+)$", header, re.MULTILINE)
            if found and text.replace(b"\n", b"\r\n") == body(int(found[1])):
                intact[int(found[1]), user] += 1
            else:
                damaged += 1
    return intact, damaged


def run(messages: int, batch: int, seed: int) -> dict[str, bool]:
    chance, met, over = random.Random(seed), Counter(), threading.Event()
    with contextlib.ExitStack() as stack:
        dovecot = stack.enter_context(Dovecot([ALICE, BOB]))
        db = stack.enter_context(small_disk()) / "mailnb.db"
        trained_filter(db).close()
        hop = f"lmtp://{HOST}:{dovecot.lmtp_port}"
        mailnb = Mailnb("lmtp", "spamd", next_hop=hop, settings=SETTINGS, db=db)
        postfix = stack.enter_context(Postfix(stack.enter_context(mailnb).ports["lmtp"]))
        threads = stack.enter_context(ThreadPoolExecutor(SENDERS + 1))
        stack.callback(over.set)
        teacher = threads.submit(keep_teaching, mailnb.ports["spamd"], over)
        faults, due = Faults(mailnb, dovecot), []

        def passed() -> int:
            return mailnb.log().count("result=passed")

        def submit(numbers: range) -> list[Future[None]]:
            return [threads.submit(send, postfix, numbers[n::SENDERS]) for n in range(SENDERS)]

        for start in range(0, messages, batch):
            numbers = range(start, min(start + batch, messages))
            due = due or chance.sample(faults.all, len(faults.all))
            fault = due.pop()
            met[fault.__name__.replace("_", " ")] += 1
            moment = passed() + chance.randint(1, len(numbers) // 4 + 1)
            sending = submit(numbers[::2])
            wait_for(lambda moment=moment: passed() >= moment, postfix.log)
            with fault():
                for sender in sending + submit(numbers[1::2]):
                    sender.result()
                if fault not in (faults.mailnb_killed, faults.dovecot_restarted):
                    drain(postfix)  # no trouble with the database may hold mail up
                time.sleep(chance.uniform(0.2, 0.6))
        drain(postfix)
        over.set()
        taught = teacher.result()
        mailnb.stop()

        intact, damaged = arrivals(dovecot)
        expected = {(number, user) for number in range(messages) for user in recipients(number)}
        with contextlib.closing(sqlite3.connect(db)) as database:
            integrity = database.execute("PRAGMA integrity_check").fetchall()
        queue_log, own_log = postfix.log(), mailnb.log()
    print("Faults:", ", ".join(f"{name} {count}" for name, count in sorted(met.items())))
    print(
        f"Deferrals: {queue_log.count('status=deferred'):,}. Unscored: "
        f"{own_log.count('verdict=unscored'):,}. Duplicates: {intact.total() - len(intact):,}"
    )
    print(*sorted(set(re.findall("^warning: .*", own_log, re.MULTILINE))), sep="\n")
    bounced = queue_log.count("status=bounced")
    return {
        f"{len(intact):,} of {len(expected):,} copies arrived": intact.keys() == expected,
        f"{damaged} damaged": not damaged,
        f"{bounced} bounced": not bounced,
        f"the database passes its integrity check, after {taught:,} lessons": (
            integrity == [("ok",)] and taught > 0
        ),
        "the faults were felt": "status=deferred" in queue_log and "verdict=unscored" in own_log,
        "mailnb logged no traceback": "Traceback" not in own_log,
    }
