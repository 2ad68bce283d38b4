"""The spamd front end, for spamc, Exim's `spam` condition and other SpamAssassin clients.

One request to a connection. The client keeps the message, so a refusal loses nothing.
"""

import asyncio
import contextlib
import dataclasses
import io
import os
import re
import time
import zlib
from collections.abc import Awaitable
from typing import TypeVar

from mailnb.delivery.decision import decide
from mailnb.delivery.limits import Client, refuse
from mailnb.delivery.log import complain
from mailnb.delivery.pipe import sender_in, split_mbox_line
from mailnb.delivery.service import Service
from mailnb.delivery.stamp import Recipient, Stamper
from mailnb.delivery.wire import spamd as wire
from mailnb.delivery.wire.spamd import Refusal, Request
from mailnb.mail.mime import MAX_READ_BYTES
from mailnb.mail.verdict_headers import Headers
from mailnb.verdict import Verdict

T = TypeVar("T")

_TOO_BUSY = ("Too busy, try again later", os.EX_TEMPFAIL)
BUSY = Refusal(*_TOO_BUSY).response
# The user for a request that names none, as in spamd. Only the general models score such mail.
NO_USER = "nobody"
CHUNK_BYTES = 256 << 10
LINGER_SECONDS = 5

# After HEADERS, spamc appends its own copy of the body, which it takes to begin here. Unlike
# BLANK_LINE, it passes over "\n\r\n". Cutting there would lose the text up to spamc's own place, so
# the two patterns must stay apart.
_HEADER_END = re.compile(rb"\r\n\r\n|\n\n")
_RULE_SYMBOLS = {"GTUBE": "GTUBE", "allow": "MAILNB_ALLOW_LIST", "block": "MAILNB_BLOCK_LIST"}


async def converse(
    service: Service, client: Client, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    try:
        await _Exchange(service, client, reader, writer).run()
    except Refusal as refusal:
        complain(f"refused a spamd request: {refusal}")
        writer.write(refusal.response)
        client.end()
        # Closing on unread input would reset the connection before the client has read why.
        with contextlib.suppress(OSError):
            writer.write_eof()
            async with asyncio.timeout(LINGER_SECONDS):
                while await reader.read(CHUNK_BYTES):
                    pass
    except TimeoutError:
        refuse("idle_timeout", "closed a spamd connection")
        writer.write(Refusal("Idle for too long", os.EX_TEMPFAIL).response)
    except ConnectionError:
        pass
    finally:
        client.end()


@dataclasses.dataclass
class _Exchange:
    service: Service
    client: Client
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def run(self) -> None:
        if not (line := await self._read_line()):
            return  # a check that the port is open
        verb, version = wire.parse_first_line(line)
        if verb == "SKIP":
            return
        # A request of version 1.0 has no headers, and nor has a PING before version 1.5.
        has_headers = version >= ((1, 5) if verb == "PING" else (1, 1))
        request = wire.parse_request(verb, version, await self._read_lines() if has_headers else [])
        if verb == "PING":
            await self._send(b"SPAMD/1.5 0 PONG\r\n")
            return
        if verb == "TELL" and not self.service.settings.serve.spamd_tell:
            raise Refusal("TELL is off: see serve.spamd_tell", os.EX_NOPERM)
        self.client.begin()
        raw = await self._read_message(request)
        await (self._tell if verb == "TELL" else self._check)(request, raw)

    async def _check(self, request: Request, raw: bytes) -> None:
        started = time.monotonic()
        settings, stamper = self.service.settings, self.service.stamper
        recipient = stamper.recipient(request.headers.get("user", NO_USER))
        mbox_line, start = split_mbox_line(raw[:MAX_READ_BYTES])
        start = stamper.rename(start)  # under one name, so that a large message has one copy less
        sender, unread = sender_in(mbox_line), memoryview(raw)[MAX_READ_BYTES:]
        # That is how rspamd asks. It is a milter, and so is not shown its server's Received.
        by_rspamd = (request.verb, recipient.address) == ("HEADERS", "root")
        (verdict,), heading = await self.service.score(
            [recipient], start, sender, unread, own_server=not by_rspamd
        )
        flagged = stamper.acts(verdict, recipient.mode)
        decision = decide(
            heading,
            recipient,
            verdict,
            flagged=flagged,
            via="spamd",
            sender=sender,
            queue_id=heading.queue_id,
        )
        self.service.announce(decision, recipient, started)
        shown = verdict or Verdict(0.0, 0.5, settings.threshold, unsure=True)
        # Clients act on this line, and Exim on its numbers alone: it says spam only where the
        # proxy would set X-Spam-Flag.
        if not flagged:
            shown = dataclasses.replace(shown, unsure=True)
        headers = [f"Spam: {shown.is_spam} ; {shown.shown_score:.1f} / {shown.threshold:.1f}"]
        body, rest = b"", memoryview(b"")
        gives_message = request.verb in ("PROCESS", "HEADERS")
        if gives_message:
            end = found.end() if (found := _HEADER_END.search(raw)) else len(raw)
            body = _stamped(raw[:end], stamper, recipient, verdict)
            if request.verb == "PROCESS":
                rest = memoryview(raw)[end:]  # no copy: the limits count a message once
        elif request.verb == "SYMBOLS":
            body = _symbols(verdict)
        elif request.verb == "REPORT" or (request.verb == "REPORT_IFSPAM" and shown.is_spam):
            body = _report(stamper.headers(verdict, recipient.mode))
        # Exim speaks 1.2, and cannot read a report that has both Spam and Content-length.
        if gives_message or (request.verb != "CHECK" and request.version >= (1, 3)):
            headers.insert(0, f"Content-length: {len(body) + len(rest)}")
        # rspamd reads only once, so the verdict's headers go out with the first line.
        await self._send(wire.success(*headers) + body, rest)

    async def _tell(self, request: Request, raw: bytes) -> None:
        label = request.label()
        user = self.service.stamper.recipient(request.headers.get("user", "")).user
        if user is None:
            raise Refusal("TELL needs a User", os.EX_NOUSER)
        changed: bool | None = False
        if label or request.names_local("remove"):
            changed = await self.service.teach(user, split_mbox_line(raw)[1], label)
        if changed is None:
            raise Refusal("Not learned, try again later", os.EX_TEMPFAIL)
        done = "DidSet: local" if label else "DidRemove: local"
        await self._send(wire.success(done) if changed else wire.success())

    async def _read_lines(self) -> list[bytes]:
        lines: list[bytes] = []
        while (line := await self._read_line()) not in (b"\r\n", b"\n", b""):
            lines.append(line)
            if len(lines) > wire.MAX_LINES:
                raise Refusal("Too many header lines")
        return lines

    async def _read_line(self) -> bytes:
        with contextlib.suppress(ValueError):  # longer even than the reader's own limit
            line = await self._in_time(self.reader.readline())
            if len(line) <= wire.MAX_LINE_BYTES:
                return line
        raise Refusal("Line too long")

    async def _read_message(self, request: Request) -> bytes:
        self._check_size(request.length or 0)
        # Close it at once on a refusal. The traceback would otherwise keep it alive for as long as
        # the client stays.
        with io.BytesIO() as message:
            await self._read_into(message, request)
            return message.getvalue()

    async def _read_into(self, message: io.BytesIO, request: Request) -> None:
        inflater = zlib.decompressobj() if request.compressed else None
        read = 0
        while read != request.length:
            wanted = min(CHUNK_BYTES, request.length - read) if request.length else CHUNK_BYTES
            if not (data := await self._in_time(self.reader.read(wanted))):
                if request.length:
                    raise Refusal("The message is shorter than its Content-length")
                break
            read += len(data)
            self._check_size(read)
            if inflater:
                self._inflate(inflater, data, message)
            else:
                self._keep(data, message)
        if inflater and not inflater.eof:
            raise Refusal("The compressed message is cut short", os.EX_DATAERR)

    def _inflate(self, inflater: "zlib._Decompress", data: bytes, message: io.BytesIO) -> None:
        try:
            while not inflater.eof and (piece := inflater.decompress(data, CHUNK_BYTES)):
                self._keep(piece, message)
                data = inflater.unconsumed_tail
        except zlib.error as error:
            raise Refusal("The compressed message is damaged", os.EX_DATAERR) from error

    def _keep(self, data: bytes, message: io.BytesIO) -> None:
        self._check_size(message.tell() + len(data))
        if not self.client.hold(len(data)):
            raise Refusal(*_TOO_BUSY)
        message.write(data)

    def _check_size(self, size: int) -> None:
        if size > self.service.settings.serve.max_message_bytes:
            raise Refusal("The message is larger than serve.max_message_bytes", os.EX_DATAERR)

    async def _send(self, *parts: bytes | memoryview) -> None:
        for part in parts:
            for start in range(0, len(part), CHUNK_BYTES):
                self.writer.write(bytes(part[start : start + CHUNK_BYTES]))
                await self._in_time(self.writer.drain())

    async def _in_time(self, step: Awaitable[T]) -> T:
        async with asyncio.timeout(self.service.settings.serve.idle_timeout):
            return await step


def _stamped(head: bytes, stamper: Stamper, recipient: Recipient, verdict: Verdict | None) -> bytes:
    mbox_line, header = split_mbox_line(head)
    return mbox_line + stamper.stamp(header, recipient, verdict, tests=True)


def _symbols(verdict: Verdict | None) -> bytes:
    symbols = [f"MAILNB_{verdict.name.upper() if verdict else 'UNSURE'}"]
    if verdict and verdict.rule:
        kind = verdict.rule.split()[0]
        symbols.append(_RULE_SYMBOLS.get(kind, "MAILNB_" + verdict.rule.upper().replace(" ", "_")))
    return ",".join(symbols).encode()


def _report(headers: Headers) -> bytes:
    """Return only the verdict's headers. Any client may ask as any user, so no words are shown."""
    return "".join(f"{name}: {value}\n" for name, value in headers).encode() or b"Not filtered.\n"
