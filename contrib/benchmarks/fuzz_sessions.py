"""Fuzzes the milter, spamd and SMTP front ends with atheris (pip install atheris).

    python -m contrib.benchmarks.fuzz_sessions milter|spamd|smtp|lists FOLDER -max_total_time=300

An input is all that one client sends, given to the real session in memory: no socket is opened.
Scoring and the next hop are stand-ins. For `lists` it is a message. FOLDER keeps the inputs that
reached new code. One that breaks a check is saved as crash-*: give that in place of FOLDER to
run it again.
"""

import asyncio
import logging
import re
import struct
import sys
import zlib
from pathlib import Path

import atheris
import msgspec

# Only what is first imported here guides the search, so nothing may import mailnb before this.
with atheris.instrument_imports(include=["mailnb"]):
    from mailnb import SpamFilter
    from mailnb.delivery import log, milter, spamd
    from mailnb.delivery.decision import Heading
    from mailnb.delivery.nexthop.smtp_client import Reply
    from mailnb.delivery.proxy.front_end import LmtpProxy, Proxy, Route, SmtpProxy
    from mailnb.delivery.service import Service
    from mailnb.delivery.wire.milter import packet
    from mailnb.server.listeners import streams
    from mailnb.settings import Settings
    from mailnb.verdict import Verdict

SETTINGS = msgspec.convert(
    {
        "local_domains": ["example.org"],
        "trusted_authserv_ids": ["mx"],
        "allow": ["a@example.com"],
        "block": ["example.net"],
        "serve": {
            "spamd_tell": True,
            "max_recipients": 3,
            "max_message_bytes": 2000,
            "milter_reject_score": 8,
        },
    },
    Settings,
)
MAIL = b"X-Spam-Flag: YES\r\nMessage-ID: <1@x>\r\nReceived: by x\r\n id 1\r\n\r\n..Hello\r\n"


class Scripted(Service):
    async def score(self, recipients, renamed, sender, rest=b"", *, own_server=True):
        verdict = Verdict(len(renamed) % 11, 0.5)
        return [verdict if r.wants_verdict else None for r in recipients], Heading.of(renamed)

    async def teach(self, user, raw, label):
        return (True, False, None)[len(raw) % 3]


class TakesAll:
    """A next hop, and its every transaction."""

    answers_each = False

    async def extensions(self):
        return ("8BITMIME", "DSN", "SMTPUTF8")

    def transaction(self, envelope):
        self._check_fit(envelope.sender.path, *envelope.sender.parameters.values())
        self._check_fit(*envelope.forwarded.values())
        return self

    async def check(self, recipient):
        self._check_fit(recipient.path, *recipient.parameters.values())
        return Reply(250, ["OK"])

    async def send(self, recipients, headers, raw):
        return [Reply(250, ["OK"])] * len(recipients)

    def close(self):
        pass

    def _check_fit(self, *words):
        assert not re.search("[\r\n\0]", "".join(words)), "a command could be slipped in"


class InMemory(asyncio.Transport):
    def __init__(self, protocol):
        super().__init__({"peername": ("127.0.0.1", 1), "sockname": ("127.0.0.1", 2)})
        self.protocol = protocol
        self.written = bytearray()
        self.closed = False

    def write(self, data):
        self.written += data

    def close(self):
        if not self.closed:
            self.closed = True
            asyncio.get_running_loop().call_soon(self.protocol.connection_lost, None)

    def is_closing(self):
        return self.closed

    def get_write_buffer_size(self):
        return 0

    def write_eof(self):
        pass

    pause_reading = resume_reading = write_eof


class LogCheck(logging.Handler):
    """The server catches a session's exceptions, so they show only here."""

    def emit(self, record):
        line = record.getMessage()
        if "a session failed" in line or not line.isprintable() or record.exc_info:
            faults.append(line)


faults = []
loop = asyncio.new_event_loop()
service = Scripted("", SETTINGS, "")
proxy = Proxy(service, Route(TakesAll(), "mx", None, False))


async def talk(factory, data):
    """What the server says to a client that sends `data` in two pieces and then no more."""
    protocol = factory()
    transport = InMemory(protocol)
    protocol.connection_made(transport)
    protocol.data_received(data[: len(data) // 2])
    await asyncio.sleep(0)
    if not transport.closed:
        protocol.data_received(data[len(data) // 2 :])
        protocol.eof_received()
    for task in asyncio.all_tasks() - {asyncio.current_task()}:
        await task
    assert not faults, faults
    assert transport.closed and not service.limits.clients and not service.limits.bytes_held
    return bytes(transport.written)


def fuzz_milter(data):
    said = loop.run_until_complete(talk(streams(service, milter.converse, b""), data))
    while said:
        length = int.from_bytes(said[:4])
        reply, said = said[4 : 4 + length], said[4 + length :]
        assert len(reply) == length and reply[0] in b"Oacimy", reply
        if reply[0] in b"im":
            assert reply[5:].count(b"\0") == 2 and reply[5:7].upper() == b"X-", reply


def fuzz_spamd(data):
    said = loop.run_until_complete(talk(streams(service, spamd.converse, b""), data))
    head, _, body = said.partition(b"\r\n\r\n")
    assert re.fullmatch(rb"(SPAMD/1\.\d \d+ [ -~]+(\r\n[ -~]*)*)?", head), said
    if length := re.search(rb"Content-length: (\d+)", head):
        assert int(length[1]) == len(body), said


def fuzz_smtp(data):
    front_end = LmtpProxy if data.startswith(b"L") else SmtpProxy
    said = loop.run_until_complete(talk(lambda: front_end(proxy), data))
    assert re.fullmatch(rb"([2-5]\d\d[ -][ -~]*\r\n)+", said), said


LISTING = SpamFilter(":memory:", SETTINGS)


def fuzz_lists(data):
    if (LISTING.score("alice", data).rule or "").startswith("allow"):
        assert b"pass" in data.lower().replace(b"\r", b""), "allowed without a pass"


def milter_seeds():
    for version, options in ((2, 0), (6, 0x1FFFFF)):
        steps = (
            b"O" + struct.pack("!III", version, 0x1FF, options),
            *(b"DCj\0mx\0v\0Postfix 3\0", b"Cout\x006\0\x19IPv6:::1\0", b"Hout\0"),
            *(b"M<a@b>\0SIZE=1\0", b"R<a@example.org>\0", b"R<@r:b@example.org>\0", b"T"),
            *(b"LX-Spam\0 a\n b\0", b"LSubject\0x\0", b"N", b"BHello\r\n", b"DEi\0AB12\0", b"E"),
            *(b"A", b"DM{auth_type}\0PLAIN\0", b"M<>\0", b"UHELP\0", b"K", b"Q"),
        )
        yield b"".join(packet(step[:1], step[1:]) for step in steps)


def spamd_seeds():
    for verb in b"PING SKIP CHECK SYMBOLS REPORT REPORT_IFSPAM PROCESS HEADERS TELL".split():
        start = verb + b" SPAMC/1.5\r\nUser: a@example.org\r\n"
        yield start + b"Content-length: %d\r\n\r\n" % len(MAIL) + MAIL
        yield start + b"Compress: zlib\r\n\r\n" + zlib.compress(MAIL)
        yield start + b"Message-class: spam\r\nSet: local\r\nRemove: remote\r\n\r\nFrom x\n" + MAIL


def smtp_seeds():
    for hello in (b"EHLO", b"HELO", b"LHLO"):
        lines = (
            *(hello + b" out", b"XFORWARD NAME=out IDENT=AB12", b"HELP MAIL", b"VRFY a"),
            b"MAIL FROM:<a@b> SIZE=9 BODY=8BITMIME SMTPUTF8 RET=HDRS ENVID=x",
            b'RCPT TO:<"a b"@example.org> NOTIFY=NEVER ORCPT=rfc822;a',
            *(b"RCPT TO:<@r:b@example.net>", b"DATA", MAIL + b"."),
            *(b"RSET", b"NOOP", b"STARTTLS", b"QUIT"),
        )
        yield b"".join(line + b"\r\n" for line in lines)


def lists_seeds():
    for result in (b"dmarc=pass (p=none) header.from=example.com", b"dkim=pass header.i=@a.b"):
        results = b'Authentication-Results: "mx" 1;\n ' + result
        yield b"Received: by mx\n" + results + b'\nFrom: "A \\" B" (c) <a+d@example.com>\n\n'


def main():
    if len(sys.argv) < 2 or f"fuzz_{sys.argv[1]}" not in globals():
        sys.exit(__doc__)
    target, *arguments = sys.argv[1:]
    logging.basicConfig(level=logging.INFO, handlers=[LogCheck()])
    log.write_line = log.log.info
    if not any(Path(argument).is_file() for argument in arguments):
        folders = [Path(argument) for argument in arguments if not argument.startswith("-")]
        if not folders:
            sys.exit(__doc__)
        seeds = folders[0]
        seeds.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(globals()[f"{target}_seeds"]()):
            (seeds / f"seed-{number}").write_bytes(seed)
    atheris.Setup([sys.argv[0], "-timeout=10", *arguments], globals()[f"fuzz_{target}"])
    atheris.Fuzz()


if __name__ == "__main__":
    main()
