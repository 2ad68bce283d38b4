"""One client connection to an SMTP or LMTP server. Any breakdown closes it, with a SmtpLinkError.

A reply that nobody asked for is a breakdown, so no stray 250 can be taken for a delivery.
"""

import asyncio
import re
import ssl
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mailnb.delivery.wire.connection import Connection
from mailnb.settings.endpoints import Address

# An unused connection holds one of the next hop's few processes, so it is soon closed.
UNUSED_SECONDS = 2
TICK_SECONDS = 0.25
MAX_REPLY_BYTES = 64 << 10

_REPLY_LINE = re.compile(r"[2-5][0-9][0-9](?:[ -]|$)")
_UNPRINTABLE = re.compile(r"[^ -~]")


class SmtpLinkError(Exception):
    """The text is for the log."""


@dataclass(slots=True)
class Reply:
    code: int
    lines: list[str]

    @property
    def ok(self) -> bool:
        return self.code < 300

    def __str__(self) -> str:
        return f"{self.code} {_UNPRINTABLE.sub('?', ' '.join(self.lines)[:400])}"


class SmtpLink(Connection):
    def __init__(self, timeout: float) -> None:
        super().__init__()
        self._timeout = timeout
        self._partial_line = ""
        self._lines: list[str] = []
        self._size = 0
        self._expected = 1  # the greeting
        self._replies: list[Reply] = []
        self.extensions: dict[str, str] = {}
        self.timed_out = False
        # Why it was closed.
        self.closed: str | None = None

    @classmethod
    async def connect(cls, address: Address, timeout: float) -> "SmtpLink":
        link = cls(timeout)
        try:
            async with asyncio.timeout(timeout):
                if address.path:
                    await link.loop.create_unix_connection(lambda: link, address.path)
                else:
                    await link.loop.create_connection(lambda: link, address.host, address.port)
        except OSError as error:
            raise SmtpLinkError(f"cannot connect ({error.strerror or 'timed out'})") from error
        [greeting] = await link._collect(1)
        if not greeting.ok:
            raise link.fail(f"it greeted with {greeting}")
        return link

    async def hello(self, verb: str, hostname: str) -> None:
        [reply] = await self.ask([f"{verb} {hostname}"])
        if verb == "EHLO" and reply.code >= 500:
            [reply] = await self.ask([f"HELO {hostname}"])
        if not reply.ok:
            raise self.fail(f"it answered {verb} with {reply}")
        offers = (line.upper().partition(" ") for line in reply.lines[1:])
        self.extensions = {name: detail for name, _, detail in offers}

    async def start_tls(self, context: ssl.SSLContext, name: str) -> None:
        if "STARTTLS" not in self.extensions:
            raise self.fail("it does not offer STARTTLS")
        [reply] = await self.ask(["STARTTLS"])
        if not reply.ok or self.closed or self._size or self._partial_line:
            raise self.fail(f"it answered STARTTLS with {reply}")
        # The connection is waiting for the handshake, so it must not be closed as idle.
        self.wait()
        try:
            secure = await self.loop.start_tls(self.transport, self, context, server_hostname=name)
        except OSError as error:
            self.fail("TLS failed")
            raise SmtpLinkError(f"TLS failed ({error or 'connection lost'})") from error
        finally:
            self.wake()
        self.transport = secure or self.transport

    async def ask(self, commands: Sequence[str]) -> list[Reply]:
        if len(commands) > 1 and "PIPELINING" not in self.extensions:  # RFC 2920
            return [(await self.ask([command]))[0] for command in commands]
        self.write(("\r\n".join(commands) + "\r\n").encode(errors="surrogateescape"))
        self._expected = len(commands)
        return await self._collect(len(commands))

    async def send_data(self, chunks: Iterator[bytes], replies: int) -> list[Reply]:
        """If the connection breaks, fewer replies come back: those given before it did."""
        try:
            for number, chunk in enumerate(chunks):
                if number:
                    await asyncio.sleep(0)  # other mail keeps flowing beside a large message
                while self.paused and not self.closed:
                    await self.wait()
                self.write(chunk)
            self._expected = replies
            return await self._collect(replies)
        except SmtpLinkError:
            return self._replies

    def quit(self) -> None:
        if not self.closed:
            if self._expected or self.paused:
                self.fail("abandoned")
            else:
                self.transport.write(b"QUIT\r\n")
                self.transport.close()
                self.closed = "unused"

    def fail(self, why: str) -> SmtpLinkError:
        if not self.closed:
            self.closed = why
            self.transport.abort()
            self.wake()
        return SmtpLinkError(self.closed)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.loop.call_later(TICK_SECONDS, self._tick)

    def connection_lost(self, exc: Exception | None) -> None:
        self.fail(f"the connection broke ({exc})" if exc else "it closed the connection")

    def data_received(self, data: bytes) -> None:
        *lines, self._partial_line = (self._partial_line + data.decode("latin-1")).split("\n")
        for line in lines:
            if not self.closed:
                self._line_received(line.rstrip("\r"))
        if self._size + len(self._partial_line) > MAX_REPLY_BYTES:
            self.fail("its reply has no end")

    def _line_received(self, line: str) -> None:
        if not self._expected or not _REPLY_LINE.match(line) or line.startswith("421"):
            self.fail(f"it said {line[:200]!r}")
            return
        self._lines.append(line[4:])
        self._size += len(line)
        if line[3:4] != "-":
            self._replies.append(Reply(int(line[:3]), self._lines))
            self._lines, self._size = [], 0
            self.active = time.monotonic()
            self._expected -= 1
            if not self._expected:
                self.wake()

    def write(self, data: bytes) -> None:
        if self.closed:
            raise SmtpLinkError(self.closed)
        super().write(data)

    async def _collect(self, count: int) -> list[Reply]:
        while len(self._replies) < count:
            if self.closed:
                raise SmtpLinkError(self.closed)
            await self.wait()
        replies, self._replies = self._replies, []
        return replies

    def _tick(self) -> None:
        quiet = time.monotonic() - self.active
        if self.waiting and quiet > self._timeout:
            self.timed_out = True
            self.fail("no answer within serve.next_hop_timeout")
        elif not self.waiting and quiet > UNUSED_SECONDS:
            self.quit()
        elif not self.closed:
            self.loop.call_later(TICK_SECONDS, self._tick)
