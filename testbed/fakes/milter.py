"""A mail server's side of the milter protocol."""

import socket
import struct

from testbed.servers.process import HOST

ALL_ACTIONS, ALL_OPTIONS = 0x1FF, 0x1FFFFF
CONTINUE, ACCEPT = (b"c", b""), (b"a", b"")


def packet(letter, data=b""):
    return struct.pack("!I", len(data) + 1) + letter + data


class Mta:
    """By default an old one, which waits for a reply to everything and strips a header's space."""

    def __init__(self, server, version=2, options=0):
        self.socket = socket.create_connection((HOST, server.ports["milter"]), timeout=60)
        self.replies = self.socket.makefile("rb")
        self.agreed = self.ask(b"O", struct.pack("!III", version, ALL_ACTIONS, options))
        assert self.ask(b"C", b"out.example.net\x004\0\x19192.0.2.1\0") == CONTINUE
        assert self.ask(b"H", b"out.example.net\0") == CONTINUE

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.replies.close()
        self.socket.close()

    def tell(self, letter, data=b""):
        self.socket.sendall(packet(letter, data))

    def read(self):
        data = self.replies.read(int.from_bytes(self.replies.read(4)))
        return data[:1], data[1:]

    def ask(self, letter, data=b""):
        self.tell(letter, data)
        return self.read()

    def envelope(self, *recipients):
        assert self.ask(b"M", b"<sender@example.net>\0SIZE=1\0") == CONTINUE
        for recipient in recipients:
            assert self.ask(b"R", f"<{recipient}>\0".encode()) == CONTINUE

    def content(self, raw):
        """The changes asked for, as (letter, index, name, value), and the last reply."""
        head, _, body = raw.partition(b"\r\n\r\n")
        for line in head.replace(b"\r\n ", b"\n ").replace(b"\r\n\t", b"\n\t").split(b"\r\n"):
            assert self.ask(b"L", line.replace(b": ", b"\0", 1) + b"\0") == CONTINUE
        assert self.ask(b"N") == CONTINUE
        for start in range(0, len(body), 65535):
            assert self.ask(b"B", body[start : start + 65535]) == CONTINUE
        changes = []
        letter, data = self.ask(b"E")
        while letter in (b"i", b"m"):
            name, value, _ = data[4:].decode().split("\0")
            changes.append((letter.decode(), int.from_bytes(data[:4]), name, value))
            letter, data = self.read()
        return changes, (letter, data)
