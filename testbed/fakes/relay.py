"""Stands between mailnb and a real IMAP server, to record commands and to inject faults."""

import select
import socket
import threading
from contextlib import suppress

from testbed.servers.process import HOST


class Relay:
    """Set `fault` to (text, what): at the first command holding the text, "drop" hangs up before
    passing it on, "drop-after" once the server has answered it, and "hang" goes silent.
    """

    def __init__(self, port):
        self.fault = None
        self.commands = []
        self.connections = 0
        self._target = port
        self._listener = socket.create_server((HOST, 0))
        self.port = self._listener.getsockname()[1]
        self._sockets = [self._listener]
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._cut(self._sockets)

    def drop_all(self):
        self._cut(self._sockets[1:])

    def verbs(self):
        """What was asked since the last call, apart from logging in and out."""
        words = [command.removeprefix("UID ").split()[0] for command in self.commands]
        self.commands.clear()
        return [word for word in words if word not in ("CAPABILITY", "AUTHENTICATE", "LOGOUT")]

    def _cut(self, sockets):
        for each in sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self.connections += 1
                self._sockets.append(client)
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        target = (HOST, self._target)
        with suppress(OSError, ValueError), client, socket.create_connection(target) as server:
            self._pass_on(client, server)

    def _pass_on(self, client, server):
        while True:
            for source in select.select([client, server], [], [])[0]:
                if not (data := source.recv(1 << 16)):
                    return
                if source is server:
                    client.sendall(data)
                    continue
                tag, _, command = data.decode("latin-1").strip().partition(" ")
                self.commands += [command] if command else []
                what = None
                if self.fault and self.fault[0] in command:
                    (_, what), self.fault = self.fault, None
                if what == "hang":
                    client.recv(1)
                if what in ("hang", "drop"):
                    return
                server.sendall(data)
                if what == "drop-after":
                    next(line for line in server.makefile("rb") if line.startswith(tag.encode()))
                    return
