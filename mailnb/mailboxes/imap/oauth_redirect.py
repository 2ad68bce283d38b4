"""Waits for the address that the provider sends the browser to.

It comes to a loopback listener, or, when the browser is on another machine, is pasted in.
"""

import os
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer, ThreadingMixIn
from typing import Any

from mailnb.mailboxes.imap.oauth import Authorization, OAuthError

WAIT_SECONDS = 600
MAX_ADDRESS_BYTES = 64 << 10


class RedirectListener(ThreadingMixIn, TCPServer):
    daemon_threads = True
    allow_reuse_address = True

    def __init__(self, port: int) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise OAuthError(f"Port {port}: {error.strerror}. Choose another --port.") from error
        self.port: int = self.server_address[1]
        self.accept: Callable[[str], bool] = lambda _: False

    def wait(self, authorization: Authorization, complain: Callable[[str], None]) -> str:
        answers: queue.SimpleQueue[str] = queue.SimpleQueue()

        def accept(address: str) -> bool:
            if ours := authorization.is_answered_by(address):
                answers.put(address)
            return ours

        def read_pasted() -> None:
            # Unbuffered: Python cannot exit while a thread holds the lock of sys.stdin.
            with suppress(OSError), os.fdopen(0, "rb", 0, closefd=False) as stdin:
                while line := stdin.readline(MAX_ADDRESS_BYTES).decode(errors="replace"):
                    if accept(line):
                        return
                    if line.strip():
                        complain("That is not this sign-in's address. Paste the whole of it.")

        self.accept = accept
        for job in (read_pasted, self.serve_forever):
            threading.Thread(target=job, daemon=True).start()
        try:
            return answers.get(timeout=WAIT_SECONDS)
        except queue.Empty:
            raise OAuthError(
                f"Nobody signed in within {WAIT_SECONDS // 60} minutes. Run the command again."
            ) from None
        finally:
            self.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: RedirectListener
    timeout = 30

    def do_GET(self) -> None:
        if not self.server.accept(self.path):
            self.send_error(404, "Not the sign-in that mailnb is waiting for")
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(b"You can close this page. The terminal says how it went.\n")

    def log_message(self, format: str, *args: Any) -> None:
        """The request line holds the code."""
