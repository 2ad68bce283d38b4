"""A client's SMTP or LMTP connection: reads its commands, sends the replies and keeps its clock.

A fault of ours is a 421. A delivery that has begun is never cut short, even if the client leaves.
"""

import asyncio
import ssl
import time

from mailnb.delivery.limits import host_of, refuse
from mailnb.delivery.log import complain, fault
from mailnb.delivery.service import Service
from mailnb.delivery.wire.connection import Connection
from mailnb.delivery.wire.envelope import CommandError

MAX_COMMAND_BYTES = 8 << 10
MAX_UNREAD_BYTES = 128 << 10
MAX_HELD_REPLIES = 100
MAX_UNKNOWN_COMMANDS = 5
HANDSHAKE_SECONDS = 60
CLOSE_SECONDS = 5


class Session(Connection):
    """The method `smtp_VERB` replies to each of VERBS, or refuses it with a CommandError."""

    VERBS: tuple[str, ...]

    def __init__(self, service: Service, hostname: str) -> None:
        super().__init__()
        self.service = service
        self.hostname = hostname
        self.secure = False
        self.unread = bytearray()
        self._ended = False
        self._held_replies: list[str] = []
        self._unknown_commands = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        if client := self.service.limits.admit(host_of(transport), self.hang_up):
            self.client = client
            self._task = self.loop.create_task(self._converse())
        else:
            self.hang_up("421 4.3.2 Not taking this connection, try again later")

    def data_received(self, data: bytes) -> None:
        self.unread += data
        if len(self.unread) > MAX_UNREAD_BYTES:
            self.transport.pause_reading()
        self.wake()

    def eof_received(self) -> bool:
        """A client that has finished sending still gets its replies. TLS cannot half-close."""
        self._ended = True
        self.wake()
        return not self.secure

    def connection_lost(self, exc: Exception | None) -> None:
        self.wake()

    def reset(self) -> None:
        """Give up the transaction in progress, if there is one."""

    def reply(self, status: str, *, now: bool = False) -> None:
        """RFC 2920 §3.2: replies to pipelined commands go out together."""
        held = self._held_replies
        held.append(status)
        if now or b"\n" not in self.unread or len(held) >= MAX_HELD_REPLIES:
            if not self.transport.is_closing():
                self.write(("\r\n".join(held) + "\r\n").encode())
            held.clear()

    def hang_up(self, status: str = "421 4.3.2 Shutting down, try again later") -> None:
        self.reply(status, now=True)
        self._close()

    def more(self) -> asyncio.Future[None]:
        """Await this once `unread` is used up."""
        if self._ended or self.transport.is_closing():
            raise ConnectionResetError
        self.transport.resume_reading()
        return self.wait()

    async def start_tls(self, context: ssl.SSLContext) -> None:
        self.reply("220 2.0.0 Ready to start TLS", now=True)
        self.unread.clear()  # RFC 3207 §4.2: nothing said before the handshake counts after it.
        self.secure = True
        seconds = min(HANDSHAKE_SECONDS, self.service.settings.serve.idle_timeout)
        try:
            secure = await self.loop.start_tls(
                self.transport, self, context, server_side=True, ssl_handshake_timeout=seconds
            )
        except OSError as error:
            complain(f"TLS with a client failed: {error or 'connection lost'}")
            raise
        self.transport = secure or self.transport

    async def _converse(self) -> None:
        self._check_idle()
        try:
            self.reply(f"220 {self.hostname} mailnb")
            while not self.transport.is_closing():
                if self.paused:
                    await self.wait()
                elif (end := self.unread.find(b"\n")) < 0:
                    del self.unread[2 * MAX_COMMAND_BYTES :]  # the rest of it makes no difference
                    await self.more()
                else:
                    try:
                        verb, argument = self._take_command(end)
                        await getattr(self, f"smtp_{verb}")(argument)
                    except CommandError as refusal:
                        self.reply(str(refusal))
        except OSError:
            pass
        except Exception as error:
            complain(f"a session failed: {fault(error)}")
            self.hang_up("421 4.3.0 Local error, try again later")
        finally:
            self._timer.cancel()
            self._close()
            self.reset()
            self.service.limits.leave(self.client)
            del self.client  # it refers back to us, and a cycle would wait for the collector

    def _take_command(self, end: int) -> tuple[str, str]:
        word, _, argument = self.unread[:end].rstrip(b"\r").partition(b" ")
        del self.unread[: end + 1]
        if end > MAX_COMMAND_BYTES + 1:
            raise CommandError("500 5.5.2 The command is too long")
        if (verb := word.upper().decode("latin-1")) in self.VERBS:
            # Bytes that are not UTF-8 must reach the next hop as they came.
            return verb, argument.strip().decode(errors="surrogateescape")
        self._unknown_commands += bool(verb)
        if self._unknown_commands >= MAX_UNKNOWN_COMMANDS:
            self.hang_up("502 5.5.1 Too many unknown commands")
        raise CommandError("500 5.5.2 Unknown command")

    def _close(self) -> None:
        # A client that reads nothing would keep a closing connection open for ever.
        if not self.transport.is_closing() and self.transport.get_write_buffer_size():
            self.loop.call_later(CLOSE_SECONDS, self.transport.abort)
        self.transport.close()

    def _check_idle(self) -> None:
        """One timer that is set again when it fires costs less than a new one for each command."""
        left = self.service.settings.serve.idle_timeout
        if self.waiting:  # or else the client is waiting for us
            left -= time.monotonic() - self.active
        if left > 0:
            self._timer = self.loop.call_later(left, self._check_idle)
        elif not self.transport.is_closing():
            refuse("idle_timeout", "hung up on an idle client")
            self.hang_up("421 4.4.2 Idle for too long")
