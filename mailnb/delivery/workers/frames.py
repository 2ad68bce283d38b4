"""What the server and its own child processes say to each other, over a private socket pair."""

import os
import pickle
import socket
import struct
import subprocess
import sys
from typing import Any, BinaryIO

# The sizes of a pickled note and of the message that follows it.
SIZES = struct.Struct("<QQ")


def frame(note: object, message_size: int = 0) -> bytes:
    data = pickle.dumps(note)
    return SIZES.pack(len(data), message_size) + data


def read_frame(stream: BinaryIO) -> tuple[Any, bytes]:
    """An EOFError once the server has gone."""
    note_size, message_size = SIZES.unpack(_read(stream, SIZES.size))
    return pickle.loads(_read(stream, note_size)), _read(stream, message_size)


def spawn(module: str) -> tuple[subprocess.Popen[bytes], socket.socket]:
    """Run a module with the other end of the socket as its stdin.

    It gets a process group of its own, so that Ctrl-C reaches the server alone.
    """
    ours, theirs = socket.socketpair()
    command = [sys.executable, "-P", "-m", module]
    # It imports from exactly where this process does.
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with theirs:
        try:
            return subprocess.Popen(command, stdin=theirs.fileno(), env=env, process_group=0), ours
        except OSError:
            ours.close()
            raise


def _read(stream: BinaryIO, size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise EOFError
    return data
