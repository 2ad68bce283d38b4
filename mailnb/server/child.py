"""How a process that runs beside the server begins, and ends when the server closes its stdin."""

import os
import signal
import sys
import threading
from contextlib import suppress

from mailnb.delivery.log import start_logging
from mailnb.delivery.workers.frames import read_frame
from mailnb.settings import Settings

STOP_SECONDS = 3


def begin() -> tuple[str, Settings, threading.Event]:
    """The database, the settings, and what is set when it is time to stop."""
    os.nice(10)  # scoring comes first
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    start_logging()
    try:
        (db, settings), _ = read_frame(sys.stdin.buffer)
    except (EOFError, ConnectionResetError):  # the server has gone already
        sys.exit()
    stop = threading.Event()
    threading.Thread(target=_end_with_server, args=(stop,), daemon=True).start()
    return db, settings, stop


def _end_with_server(stop: threading.Event) -> None:
    with suppress(ConnectionResetError):  # it went with a pulse unread
        os.read(sys.stdin.fileno(), 1)
    stop.set()
    threading.Event().wait(STOP_SECONDS)
    os._exit(0)  # every job is safe to cut off at any point
