"""`mailnb serve`: starts the workers and the listeners, reloads on SIGHUP, drains on SIGTERM."""

import asyncio
import gc
import os
import resource
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path

import uvloop

from mailnb.delivery.log import fault, log, start_logging
from mailnb.delivery.proxy.front_end import LmtpProxy, Proxy, Route, SmtpProxy
from mailnb.delivery.service import Service
from mailnb.errors import SettingsError
from mailnb.printable import printable
from mailnb.server import heap
from mailnb.server.background import Background
from mailnb.server.listeners import BACKLOG, Factory, bind, bound_address, streams
from mailnb.server.monitor import Monitor
from mailnb.settings import Settings
from mailnb.settings.endpoints import Address, parse_address, parse_destination
from mailnb.settings.serve import LISTENERS

# A function that reads the settings again, and returns the database and the settings.
Configuration = Callable[[], tuple[str, Settings]]

FIXED_AT_START = (*LISTENERS, "socket_mode", "socket_group", "workers")


def serve(configuration: Configuration) -> None:
    """Returns after SIGTERM or SIGINT."""
    start_logging()
    heap.return_large_blocks()
    uvloop.run(Server(configuration).run())


class Server:
    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration
        self._db, self._first = configuration()
        self._addresses = _addresses(self._first)
        self._service = Service(self._db, self._first, "mailnb.server.record_process")
        self._sync, self._web = Background("sync"), Background("web")
        self._proxy: Proxy | None = None
        if self._addresses.keys() & {"smtp", "lmtp"}:
            self._proxy = Proxy(self._service, self._route(self._first))

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        signals: asyncio.Queue[int] = asyncio.Queue()
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, signals.put_nowait, number)
        _allow_open_files(self._first)
        sockets = {name: bind(name, at, self._first.serve) for name, at in self._addresses.items()}
        try:
            await self._service.start()
            listeners = [await self._listen(name, bound) for name, bound in sockets.items()]
            await self._restart_beside(self._db, self._first)
            gc.freeze()
            log.info("ready")
            _notify("READY=1")
            while await signals.get() == signal.SIGHUP:
                await self._reload()
            _notify("STOPPING=1")
            for listener in listeners:
                listener.close()
            self._remove_sockets()
            await self._drain()
        finally:
            await asyncio.gather(self._sync.stop(), self._web.stop(), self._service.stop())
        log.info("stopped")

    async def _restart_beside(self, db: str, settings: Settings) -> None:
        # That process also sends the digests, which need no page.
        wanted = settings.web.listen or settings.sync.server or settings.sync.accounts
        web = self._web.restart(db, settings) if wanted else self._web.stop()
        await asyncio.gather(self._sync.restart(db, settings), web)

    async def _listen(self, name: str, bound: socket.socket) -> asyncio.Server:
        loop = asyncio.get_running_loop()
        address = bound_address(bound)
        create = loop.create_unix_server if address.path else loop.create_server
        try:
            bound.listen(BACKLOG)  # uvloop would not say that this failed
            listener = await create(self._factory(name), sock=bound, backlog=BACKLOG)
        except OSError as error:
            raise SettingsError(
                f"Cannot listen for {name} on {address}: {error.strerror}. Give each listener an "
                "address of its own."
            ) from error
        log.info("listening %s=%s", name, address)
        return listener

    def _factory(self, name: str) -> Factory:
        proxy = self._proxy
        if proxy and name in ("smtp", "lmtp"):
            return partial(SmtpProxy if name == "smtp" else LmtpProxy, proxy)
        if name == "metrics":
            return Monitor(self._service, lambda: proxy.route.hop if proxy else None).protocol
        front_end = import_module(f"mailnb.delivery.{name}")
        return streams(self._service, front_end.converse, front_end.BUSY)

    def _route(self, settings: Settings) -> Route:
        route = Route.of(settings)
        hop = parse_destination(settings.serve.next_hop or "").address
        if any(hop.reaches(listener) for listener in self._addresses.values()):
            raise SettingsError(
                f"The next hop {route.hop} is mailnb itself. Name the server that delivers mail."
            )
        return route

    async def _reload(self) -> None:
        try:
            db, settings = self._configuration()
            route = self._route(settings) if self._proxy else None
            self._service.configure(db, settings)
        except Exception as error:
            cause = printable(fault(error), 1000)
            log.error("error: not reloaded, the old settings stay: %s", cause)
            return
        if self._proxy and route:
            self._proxy.route = route
        _allow_open_files(settings)
        for name in FIXED_AT_START:
            if getattr(settings.serve, name) != getattr(self._first.serve, name):
                log.warning("warning: serve.%s changes only at a restart", name)
        await self._restart_beside(db, settings)
        log.info("reloaded")

    async def _drain(self) -> None:
        limits = self._service.limits
        log.info("stopping")
        try:
            await asyncio.wait_for(limits.drain(), self._service.settings.serve.stop_timeout)
        except TimeoutError:
            log.warning("warning: clients left after serve.stop_timeout: %d", len(limits.clients))
            for client in list(limits.clients):
                client.hang_up()

    def _remove_sockets(self) -> None:
        for address in self._addresses.values():
            if address.path:
                with suppress(OSError):
                    Path(address.path).unlink()


def _addresses(settings: Settings) -> dict[str, Address]:
    given = {name: getattr(settings.serve, name) for name in LISTENERS}
    addresses = {name: parse_address(text) for name, text in given.items() if text}
    if not addresses.keys() - {"metrics"} and not settings.web.listen:
        raise SettingsError(
            "There is nothing to listen for. Give --lmtp, --smtp, --milter or --spamd, or set one "
            "under [serve]. To learn from folders alone, run mailnb sync."
        )
    return addresses


def _allow_open_files(settings: Settings) -> None:
    """Raise the limit on open files.

    Each client may need a connection to the next hop as well. DNS may use half of what is left.
    """
    wanted = 2 * settings.serve.max_connections + 1024
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard != resource.RLIM_INFINITY:
        wanted = min(wanted, hard)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _notify(state: str) -> None:
    """sd_notify(3), if a service manager is listening."""
    if path := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, suppress(OSError):
            manager.sendto(state.encode(), "\0" + path[1:] if path.startswith("@") else path)
