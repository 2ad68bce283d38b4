"""A throwaway mail site: the real `mailnb` commands, on loopback and in one folder."""

import re
import smtplib
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from mailnb.errors import MailnbError
from mailnb.mail.headers import first, header_text, read_fields

HOST = "127.0.0.1"
PATIENCE_SECONDS = 120

_PATIENT = f"[serve]\nscore_timeout = {PATIENCE_SECONDS}\n"


class DemoError(MailnbError):
    """The demo did not go as it should."""


class Delivery(NamedTuple):
    path: Path
    folder: str
    subject: str
    status: str


def free_ports() -> tuple[int, int]:
    with socket.create_server((HOST, 0)) as one, socket.create_server((HOST, 0)) as other:
        return one.getsockname()[1], other.getsockname()[1]


class Site:
    def __init__(self, folder: Path, settings: str = _PATIENT) -> None:
        self.folder = folder
        # Named on every command, so that the person's own settings and database stay out of it.
        (folder / "mailnb.toml").write_text(settings)
        self._mailnb = [sys.executable, "-m", "mailnb", "--config", "mailnb.toml"]
        self._mailnb += ["--db", "demo.db"]
        self._port = 0

    def run(self, *arguments: str) -> str:
        done = subprocess.run(
            [*self._mailnb, *arguments], cwd=self.folder, capture_output=True, errors="replace"
        )
        if done.returncode:
            raise DemoError(f"`mailnb {arguments[0]}` failed:\n{done.stderr}")
        return done.stdout.rstrip()

    @contextmanager
    def serving(self, *arguments: str, until: str = "ready") -> Iterator[subprocess.Popen[bytes]]:
        """`until` is what the log says once it is up."""
        log = self.folder / "serve.log"
        with log.open("wb") as output:
            server = subprocess.Popen(
                [*self._mailnb, *arguments], cwd=self.folder, stdout=output, stderr=output
            )
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not (
                ready := re.search(rf"(?s)smtp=\S+:(\d+).*{until}", text := log.read_text())
            ):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise DemoError(f"`mailnb serve` did not start:\n{text}")
                time.sleep(0.05)
            self._port = int(ready[1])
            yield server
        finally:
            server.terminate()
            server.wait()

    def maildir(self, user: str) -> Path:
        return self.folder / "mail" / user

    def send(self, raw: bytes, users: list[str]) -> dict[str, Delivery]:
        """One SMTP transaction for all the users, and where each one's copy ended up."""
        try:
            with smtplib.SMTP(HOST, self._port, "mx.example.org", PATIENCE_SECONDS) as client:
                client.sendmail("sender@example.net", users, raw)
        except OSError as error:
            raise DemoError(f"The proxy did not take a message: {error}.") from error
        return {user: self._find(user, raw) for user in users}

    def move_to_junk(self, user: str, delivery: Delivery) -> None:
        """As a mail program does it."""
        junk = self.maildir(user) / ".Junk"
        for name in ("cur", "new", "tmp"):
            (junk / name).mkdir(parents=True, exist_ok=True)
        delivery.path.rename(junk / "cur" / f"{delivery.path.name}:2,S")

    def _find(self, user: str, raw: bytes) -> Delivery:
        for folder, place in (("Inbox", "new"), ("Junk", ".Junk/new")):
            for path in (self.maildir(user) / place).glob("*"):
                if (copy := path.read_bytes()).endswith(raw):
                    fields = read_fields(copy)
                    texts = (header_text(first(fields, n)) for n in ("subject", "x-spam-status"))
                    return Delivery(path, folder, *texts)
        raise DemoError(f"A message did not reach {user} unchanged.")
