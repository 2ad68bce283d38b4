"""Who may connect, and how much they may hold, across all front ends."""

import asyncio
import ipaddress
from collections.abc import Callable
from functools import lru_cache

from mailnb.delivery import metrics
from mailnb.delivery.log import complain
from mailnb.settings.serve import ServeSettings

# Large or stalled messages must not crowd out everyday mail. So a small message is always taken,
# and large ones may fill only three quarters of the budget.
ALWAYS_BYTES = 128 << 10
LARGE_BYTES = 1 << 20


class Limits:
    def __init__(self, settings: ServeSettings) -> None:
        self.settings = settings
        self.clients: set[Client] = set()
        # Those that are in the middle of a message.
        self.busy: set[Client] = set()
        self.bytes_held = 0
        self.stopping = False
        self._all_gone = asyncio.Event()

    def allows(self, host: str | None) -> bool:
        """A Unix socket's client has no host: the socket's permissions have let it in."""
        if host is None or _within(host, self.settings.client_networks):
            return True
        refuse("client_networks", f"refused a client at {host}")
        return False

    def admit(self, host: str | None, hang_up: Callable[[], None]) -> "Client | None":
        """None if the connection must be turned away."""
        if not self.allows(host):
            return None
        if len(self.clients) >= self.settings.max_connections:
            refuse("max_connections", "refused a connection")
        elif not self.stopping:
            client = Client(self, hang_up)
            self.clients.add(client)
            return client
        return None

    def leave(self, client: "Client") -> None:
        client.release()
        self.clients.discard(client)
        self.busy.discard(client)
        if self.stopping and not self.clients:
            self._all_gone.set()

    async def drain(self) -> None:
        """Hang up on idle clients now, and on each of the others after its message."""
        self.stopping = True
        for client in self.clients - self.busy:
            client.hang_up()
        if self.clients:
            await self._all_gone.wait()


class Client:
    """One connection's share of the limits."""

    def __init__(self, limits: Limits, hang_up: Callable[[], None]) -> None:
        self._limits = limits
        self._held = 0
        self.hang_up = hang_up

    def begin(self) -> None:
        """Note that a message has begun. A server that is stopping waits for it."""
        self._limits.busy.add(self)

    def hold(self, size: int) -> bool:
        """Count `size` more bytes. On False, none are held: drop the message and answer 4xx."""
        limits = self._limits
        self._held += size
        limits.bytes_held += size
        if self._held <= ALWAYS_BYTES or limits.bytes_held == self._held:
            return True
        budget = limits.settings.max_bytes_in_flight
        if self._held > LARGE_BYTES:
            budget = max(budget * 3 // 4, limits.settings.max_message_bytes + LARGE_BYTES)
        if limits.bytes_held <= budget:
            return True
        self.release()
        refuse("max_bytes_in_flight", "deferred a message")
        return False

    def release(self) -> None:
        self._limits.bytes_held -= self._held
        self._held = 0

    def end(self) -> None:
        """The message is answered or abandoned. Write the answer first: this may hang up."""
        self.release()
        if self in self._limits.busy:
            self._limits.busy.remove(self)
            if self._limits.stopping:
                self.hang_up()


def refuse(setting: str, what: str) -> None:
    """Count and log that a limit was met."""
    metrics.REFUSALS.labels(setting).inc()
    complain(f"{what}: see serve.{setting}")


def host_of(transport: asyncio.BaseTransport) -> str | None:
    if not isinstance(transport.get_extra_info("sockname"), tuple):
        return None
    peer = transport.get_extra_info("peername")
    return str(peer[0]) if peer else "an unknown address"


@lru_cache(maxsize=1024)
def _within(host: str, networks: tuple[str, ...]) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    address = getattr(address, "ipv4_mapped", None) or address
    return any(address in ipaddress.ip_network(network) for network in networks)
