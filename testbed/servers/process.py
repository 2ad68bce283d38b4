"""What every private server needs: its programs, a port, a folder and a process to end."""

import contextlib
import os
import random
import shutil
import signal
import smtplib
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

HOST = "127.0.0.1"
FILTERS = Path(__file__).parents[2] / "filters"
# Its input ends only if the test's process dies, however that does, with the server still running.
UNDERTAKER = 'read -r _; kill -KILL "-$1"; sleep 1; rm -rf "$2"'

_reservations = []


def unavailable(reason):
    """Skip the running test, or end the running script."""
    if "PYTEST_CURRENT_TEST" in os.environ:
        pytest.skip(reason)
    sys.exit(reason)


def require(program, packages, *, root=False):
    """The program's path. Without it, or without root if that is needed, say what to do."""
    path = shutil.which(program, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
    if not path:
        unavailable(f"{program} is missing: apt-get install {packages}")
    if root and os.geteuid() != 0:
        unavailable(f"a private {Path(program).name} can only be started by root")
    return path


def free_port():
    """A port that stays ours while its server is down.

    It lies below the range that outgoing connections draw from, and a UDP socket of the same
    number tells other test processes that it is taken.
    """
    while True:
        port = random.SystemRandom().randrange(12000, 32000)
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        try:
            reservation.bind((HOST, port))
            socket.create_server((HOST, port)).close()
        except OSError:
            reservation.close()
        else:
            _reservations.append(reservation)
            return port


def wait_for(condition, what="the condition", timeout=60):
    """Poll until `condition()` is true, and return its value. `what` may be a function."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{timeout} s passed without {what() if callable(what) else what}")
        time.sleep(0.02)
    return value


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def send_mail(port, raw, recipients, sender="sender@example.net", *, source=HOST, **options):
    """One SMTP transaction. `options` are smtplib's: mail_options and rcpt_options."""
    with smtplib.SMTP(HOST, port, "client.example.net", 60, (source, 0)) as client:
        wire = raw.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
        return client.sendmail(sender, recipients, wire, **options)


def shipped(name, replacements=None):
    """The text of a file in filters/, with its ports and paths replaced by the test's own."""
    text = (FILTERS / name).read_text()
    for old, new in (replacements or {}).items():
        assert old in text, f"filters/{name} does not contain {old!r}"
        text = text.replace(old, str(new))
    return text


class Server:
    """`with` starts it, and afterwards ends it and removes its folder."""

    def __init__(self):
        # Not pytest's tmp_path: the servers' own users cannot reach that.
        self.dir = Path(tempfile.mkdtemp(prefix=f"mailnb-{type(self).__name__.lower()}-"))
        self.dir.chmod(0o755)
        self.log_file = self.dir / "log"
        self.process = self._undertaker = None

    def command(self):
        raise NotImplementedError

    def ready(self):
        raise NotImplementedError

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        self.close()

    def start(self):
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                self.command(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._dismiss_undertaker()
        self._undertaker = subprocess.Popen(
            ["sh", "-c", UNDERTAKER, "sh", str(self.process.pid), self.dir],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        wait_for(
            lambda: self.process.poll() is not None or self.ready(),
            lambda: f"a start:\n{self.log()}",
        )
        if self.process.poll() is not None:
            raise RuntimeError(f"{type(self).__name__} did not start:\n{self.log()}")

    def stop(self):
        """As an operator would, with SIGTERM. Returns the exit code."""
        self.process.terminate()
        code = self.process.wait(60)
        self.kill()
        return code

    def kill(self):
        """As a crash would: SIGKILL for the server and its children."""
        self._dismiss_undertaker()
        if self.process:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self.process = None

    def restart(self):
        self.stop()
        self.start()

    def close(self):
        self.kill()
        shutil.rmtree(self.dir, ignore_errors=True)

    def _dismiss_undertaker(self):
        if self._undertaker:
            with self._undertaker as undertaker:
                undertaker.kill()
            self._undertaker = None

    def log(self):
        return self.log_file.read_text(errors="replace")

    def wait_for_log(self, text, count=1):
        wait_for(lambda: self.log().count(text) >= count, lambda: f"{text!r} in:\n{self.log()}")

    def write(self, name, text):
        """A file in the server's folder that its unprivileged processes can read."""
        path = self.dir / name
        path.write_text(text)
        path.chmod(0o644)
        return path
