"""A connection on which one coroutine waits for the peer. It costs less than asyncio's streams."""

import asyncio
import time
from typing import cast


class Connection(asyncio.Protocol):
    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        # The peer is not reading what we write.
        self.paused = False
        self._waiter: asyncio.Future[None] | None = None

    @property
    def waiting(self) -> bool:
        return self._waiter is not None and not self._waiter.done()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        # When the conversation last advanced. Timeouts count from here.
        self.active = time.monotonic()

    def pause_writing(self) -> None:
        self.paused = True

    def resume_writing(self) -> None:
        self.paused = False
        self.active = time.monotonic()
        self.wake()

    def write(self, data: bytes) -> None:
        self.active = time.monotonic()
        self.transport.write(data)

    def wait(self) -> asyncio.Future[None]:
        """Await this until the peer does something. The caller checks what that was."""
        self._waiter = self.loop.create_future()
        return self._waiter

    def wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
