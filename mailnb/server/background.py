"""Keeps a process running beside the server. Nothing it does can stall or crash delivery.

The sync process sends a pulse each second, and is started again if that stops.
"""

import asyncio
import socket
import struct
import subprocess
import time
from contextlib import suppress

from mailnb.delivery import metrics
from mailnb.delivery.log import complain
from mailnb.delivery.workers.frames import frame, spawn
from mailnb.settings import Settings

STOP_SECONDS = 5
MAX_PAUSE_SECONDS = 60
SILENT_SECONDS = 30
# On a busy host, where it yields to all else, the process may take this long to load.
START_SECONDS = 300
# When the last good pass was, on the monotonic clock, which all processes share; or 0.
PULSE = struct.Struct("d")


class _Pulse:
    def __init__(self) -> None:
        self._good_at = time.monotonic()

    def age(self) -> float:
        return time.monotonic() - self._good_at

    async def follow(self, connection: socket.socket) -> None:
        """Until the process ends or falls silent."""
        receive = asyncio.get_running_loop().sock_recv
        patience = START_SECONDS
        try:
            while True:
                async with asyncio.timeout(patience):
                    if not (data := await receive(connection, PULSE.size)):
                        return
                self._good_at = max(self._good_at, *PULSE.unpack(data))
                patience = SILENT_SECONDS
        except TimeoutError:
            complain(f"the sync process has not answered for {patience} s")


class Background:
    def __init__(self, name: str) -> None:
        self._name = name
        self._task: asyncio.Task[None] | None = None
        self._pulse = _Pulse() if name == "sync" else None

    async def restart(self, db: str, settings: Settings) -> None:
        await self.stop()
        pulse = self._pulse if settings.sync.server or settings.sync.accounts else None
        if self._pulse:
            metrics.SYNC_AGE.set_function(pulse.age if pulse else float)
        self._task = asyncio.create_task(_keep_running(self._name, db, settings, pulse))

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])


async def _keep_running(name: str, db: str, settings: Settings, pulse: _Pulse | None) -> None:
    loop = asyncio.get_running_loop()
    pause = 1
    while True:
        began = loop.time()
        with suppress(OSError):
            await _run(f"mailnb.server.{name}_process", db, settings, pulse)
        pause = 1 if loop.time() - began > MAX_PAUSE_SECONDS else pause
        metrics.RESTARTS.labels(name).inc()
        complain(f"the {name} process ended, and starts again in {pause} s")
        await asyncio.sleep(pause)
        pause = min(2 * pause, MAX_PAUSE_SECONDS)


async def _run(module: str, db: str, settings: Settings, pulse: _Pulse | None) -> None:
    """Each side knows that the other has ended when the socket closes."""
    process, connection = spawn(module)
    try:
        with connection:
            connection.setblocking(False)
            loop = asyncio.get_running_loop()
            await loop.sock_sendall(connection, frame((db, settings)))
            await (pulse.follow(connection) if pulse else loop.sock_recv(connection, 1))
    finally:
        with suppress(subprocess.TimeoutExpired):
            await asyncio.to_thread(process.wait, STOP_SECONDS)
        process.kill()
        await asyncio.to_thread(process.wait)
