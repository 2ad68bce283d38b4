"""imaplib's connection, with a deadline for each command and a pause when the server throttles."""

import imaplib
import io
import re
import socket
import time
from collections.abc import Callable
from typing import Any

from mailnb.mailboxes.mailbox import MAX_MESSAGE_BYTES

# A server that is still sending is given this many timeouts to finish one command.
PATIENCE = 10
MAX_LINE_BYTES = 1_000_000
# Throttling is waited out on the spot if it is this brief, and this often for one command.
LONGEST_PAUSE_SECONDS = 10
PAUSES = 3
LONGEST_BACKOFF_SECONDS = 3600

# RFC 5530's code, then Microsoft's and Google's words.
_BUSY = re.compile(
    r"(?i)\[LIMIT\]|throttled|bandwidth limit|too many simultaneous|server unavailable\. \d"
)
_BACKOFF = re.compile(r"(?i)backoff time: (\d{1,12}) milliseconds")
_ONLY_READ = {"LIST", "STATUS", "EXAMINE", "FETCH"}


def is_busy(said: str) -> bool:
    return bool(_BUSY.search(said))


def backoff(said: str) -> float:
    """The seconds that the server asks us to wait, or 0."""
    found = _BACKOFF.search(said)
    return min(int(found[1]) / 1000, LONGEST_BACKOFF_SECONDS) if found else 0


class _Incoming(io.RawIOBase):
    """A socket's timeout starts again with each byte, and so lets a server talk for ever."""

    def __init__(self, sock: socket.socket, deadline: Callable[[], float]) -> None:
        self._sock = sock
        self._deadline = deadline

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if time.monotonic() > self._deadline():
            raise TimeoutError
        return self._sock.recv_into(buffer)


class Connection(imaplib.IMAP4):
    _patience = _deadline = 0.0
    _read_from: socket.socket | None = None
    _reader: io.BufferedIOBase

    def open(self, host: str = "", port: int = 143, timeout: float | None = None) -> None:
        self._patience = PATIENCE * (timeout or 0)
        self._deadline = time.monotonic() + self._patience
        super().open(host, port, timeout)
        # imaplib writes some commands in two pieces, and the second would wait 40 ms for an ACK.
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def send(self, data: Any) -> None:
        # A server may ask for more of a command again and again: that earns it no more time.
        if data.startswith((self.tagpre, b"DONE\r\n")):
            self._deadline = time.monotonic() + self._patience
        super().send(data)

    def readline(self) -> bytes:
        line = self._incoming().readline(MAX_LINE_BYTES + 1)
        if len(line) > MAX_LINE_BYTES:
            raise self.abort(f"it sent a line of over {MAX_LINE_BYTES} bytes")
        return line

    def read(self, size: int) -> bytes:
        if size > MAX_MESSAGE_BYTES + 1:
            raise self.abort(f"it sent {size} bytes, more than was asked for")
        return self._incoming().read(size)

    def _incoming(self) -> io.BufferedIOBase:
        if self._read_from is not self.sock:  # after STARTTLS, nothing sent in the clear is kept
            self._read_from = self.sock
            self._reader = io.BufferedReader(_Incoming(self.sock, lambda: self._deadline), 1 << 16)
        return self._reader

    def _simple_command(self, name: str, *args: Any) -> Any:
        repeatable = (args[0] if name == "UID" else name) in _ONLY_READ
        for pauses in range(PAUSES + 1):
            status, text = self._command_complete(name, self._command(name, *args))
            pause = backoff(str(text)) if status == "NO" and repeatable else 0
            if pauses == PAUSES or not 0 < pause <= LONGEST_PAUSE_SECONDS:
                break
            time.sleep(pause)
        return status, text


class TlsConnection(Connection, imaplib.IMAP4_SSL):  # type: ignore[misc]
    pass
