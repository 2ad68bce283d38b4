"""Keeps a process running beside the server. Nothing it does can stall or crash delivery."""

import asyncio
import subprocess
from contextlib import suppress

from mailnb.delivery import metrics
from mailnb.delivery.log import complain
from mailnb.delivery.workers.frames import frame, spawn
from mailnb.settings import Settings

STOP_SECONDS = 5
MAX_PAUSE_SECONDS = 60


class Background:
    def __init__(self, name: str) -> None:
        self._name = name
        self._task: asyncio.Task[None] | None = None

    async def restart(self, db: str, settings: Settings) -> None:
        await self.stop()
        self._task = asyncio.create_task(_keep_running(self._name, db, settings))

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])


async def _keep_running(name: str, db: str, settings: Settings) -> None:
    loop = asyncio.get_running_loop()
    pause = 1
    while True:
        began = loop.time()
        with suppress(OSError):
            await _run(f"mailnb.server.{name}_process", db, settings)
        pause = 1 if loop.time() - began > MAX_PAUSE_SECONDS else pause
        metrics.RESTARTS.labels(name).inc()
        complain(f"the {name} process ended, and starts again in {pause} s")
        await asyncio.sleep(pause)
        pause = min(2 * pause, MAX_PAUSE_SECONDS)


async def _run(module: str, db: str, settings: Settings) -> None:
    """Each side knows that the other has ended when the socket closes."""
    process, socket = spawn(module)
    try:
        with socket:
            socket.setblocking(False)
            loop = asyncio.get_running_loop()
            await loop.sock_sendall(socket, frame((db, settings)))
            await loop.sock_recv(socket, 1)
    finally:
        with suppress(subprocess.TimeoutExpired):
            await asyncio.to_thread(process.wait, STOP_SECONDS)
        process.kill()
        await asyncio.to_thread(process.wait)
