"""The proxy's two neighbours: a client that speaks line by line, and a next hop that misbehaves."""

import contextlib
import re
import socket
import socketserver
import threading
from dataclasses import dataclass
from pathlib import Path

from testbed.servers.mailnb import Mailnb
from testbed.servers.process import HOST, free_port

ALL_OFFERS = ("PIPELINING", "SIZE", "8BITMIME", "DSN", "SMTPUTF8", "XFORWARD NAME ADDR IDENT")
DIE = object()

_OURS = re.compile(
    rb"X-Spam: (?:Yes|No|Unsure)\r\n(?:X-Spam-Flag: YES\r\n)?"
    rb"(?:X-Spam-Status: .* by=mailnb.*\r\nX-Spam-Level: \**\r\n)?"
)


def without_ours(copy):
    """What lies below mailnb's headers, which must be at the very top."""
    ours = _OURS.match(copy)
    assert ours, copy[:300]
    return copy[ours.end() :]


def as_sent(file):
    """A file's bytes as a mail server would send them."""
    raw = file.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
    return raw if raw.endswith(b"\n") else raw + b"\r\n"


def on_the_wire(raw):
    return (b"\r\n" + raw).replace(b"\r\n.", b"\r\n..")[2:] + b".\r\n"


def children(server, module):
    """The ids of the server's child processes that run this module."""
    found = []
    for task in Path(f"/proc/{server.process.pid}/task").iterdir():
        with contextlib.suppress(OSError):
            for pid in (task / "children").read_text().split():
                with contextlib.suppress(OSError):
                    if module.encode() in Path(f"/proc/{pid}/cmdline").read_bytes():
                        found.append(int(pid))
    return found


def proxy_to(hop, settings="", *, db=None):
    return Mailnb("smtp", "lmtp", "metrics", next_hop=hop.url, settings=settings, db=db)


def reload(server, settings):
    count = server.log().count("\nreloaded\n")
    server.settings_file.write_text(settings)
    server.process.send_signal(1)
    server.wait_for_log("\nreloaded\n", count + 1)


class Talk:
    """A connection to one of a server's listeners, greeted unless `hello` is False."""

    def __init__(self, server, via="lmtp", *, hello=True):
        self.via = via
        self._use(socket.create_connection((HOST, server.ports[via]), timeout=60))
        self.greeting = self.reply()
        if hello:
            self.hello()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.file.close()
        self.socket.close()

    def hello(self):
        self.offers = self.say(f"{'LHLO' if self.via == 'lmtp' else 'EHLO'} client.example.net")

    def reply(self):
        """All its lines; empty once the server has hung up."""
        lines = [self.file.readline()]
        while lines[-1][3:4] == b"-":
            lines.append(self.file.readline())
        return b"".join(lines).decode().strip()

    def say(self, line):
        self.socket.sendall(line.encode(errors="surrogateescape") + b"\r\n")
        return self.reply()

    def code(self, line):
        return int(self.say(line)[:3])

    def start_data(self, *recipients):
        assert self.code("MAIL FROM:<sender@example.net>") == 250
        assert [self.code(f"RCPT TO:<{r}>") for r in recipients] == [250] * len(recipients)
        assert self.code("DATA") == 354

    def finish(self, wire, count=1):
        self.socket.sendall(wire)
        return [int(self.reply()[:3]) for _ in range(count)]

    def send(self, raw, *recipients):
        """The codes that answer the message."""
        self.start_data(*recipients)
        return self.finish(on_the_wire(raw), len(recipients) if self.via == "lmtp" else 1)

    def start_tls(self, context):
        self._use(context.wrap_socket(self.socket, server_hostname=HOST))

    def _use(self, connection):
        self.socket, self.file = connection, connection.makefile("rb")


@dataclass
class Delivery:
    recipients: list
    raw: bytes


class Hop:
    """An SMTP or LMTP server that keeps what it has answered 250 to.

    `script` maps the start of a command to the answer in place of the usual one: a line, DIE, or
    a function that returns either, or None for the usual. It may also name "greeting", "body"
    (after a message's first line) and "end", which for LMTP is "end RECIPIENT".
    """

    def __init__(self, protocol="lmtp", tls=None):
        self.protocol, self.tls = protocol, tls
        self.port = free_port()
        self.url = f"{protocol}://{HOST}:{self.port}"
        self._open = set()
        self.reset()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def reset(self):
        self.offers, self.script = ALL_OFFERS, {}
        self.commands, self.deliveries, self.connections = [], [], 0
        for connection in list(self._open):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def start(self):
        class Server(socketserver.ThreadingTCPServer):
            allow_reuse_address = daemon_threads = True
            request_queue_size = 256

        self._server = Server((HOST, self.port), lambda connection, *_: self._serve(connection))
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def copy_for(self, recipient):
        [raw] = [each.raw for each in self.deliveries if recipient in each.recipients]
        return raw

    def _answer(self, stage, usual):
        answer = next((a for key, a in self.script.items() if stage.startswith(key)), None)
        answer = answer() if callable(answer) else answer
        if answer is DIE:
            raise ConnectionResetError
        return answer or usual

    def _serve(self, connection):
        self.connections += 1
        self._open.add(connection)
        with contextlib.suppress(OSError):
            connection.sendall(self._answer("greeting", "220 hop").encode() + b"\r\n")
            if self._converse(connection, ("STARTTLS",) if self.tls else ()):
                with self.tls.wrap_socket(connection, server_side=True) as secure:
                    self._converse(secure, ())
        self._open.discard(connection)

    def _converse(self, connection, more_offers):
        """True if TLS is to start."""
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

        def say(line):
            connection.sendall(line.encode() + b"\r\n")

        # After a reset, this connection's last words must not reach the next test's list.
        recipients, commands = [], self.commands
        with connection.makefile("rb") as stream:
            for line in stream:
                command = line.decode(errors="surrogateescape").removesuffix("\r\n")
                commands.append(command)
                offers = "".join(f"250-{o}\r\n" for o in ("hop", *self.offers, *more_offers))
                usual = {"DATA": "354 go on", "STAR": "220 go on", "QUIT": "221 bye"}
                usual |= dict.fromkeys(("EHLO", "LHLO"), offers + "250 HELP")
                say(answer := self._answer(command, usual.get(command[:4], "250 ok")))
                if command.startswith("RCPT") and answer.startswith("250"):
                    recipients.append(re.search("<(.*)>", command)[1])
                elif command == "STARTTLS":
                    return True
                elif command == "DATA" and answer.startswith("354"):
                    self._receive(stream, say, recipients)
                    recipients = []
                elif command == "RSET":
                    recipients = []
        return False

    def _receive(self, stream, say, recipients):
        lines = []
        # Like Postfix and Dovecot, it takes a bare LF for a line end.
        while (line := stream.readline()) not in (b".\r\n", b".\n"):
            if not line:
                raise ConnectionResetError
            lines.append(line.removeprefix(b"."))
            if len(lines) == 1 and (early := self._answer("body", None)):
                say(early)
                stream.read()
        lmtp = self.protocol == "lmtp"
        for group in [[r] for r in recipients] if lmtp else [recipients]:
            answer = self._answer(f"end {group[0]}", "250 2.0.0 kept")
            if answer.startswith("250"):
                self.deliveries.append(Delivery(group, b"".join(lines)))
            say(answer)
