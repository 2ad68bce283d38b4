"""What the proxy's measurements share: Postfix's load tools, and a server's use of the machine."""

import contextlib
import os
import subprocess
import time
from collections import Counter
from pathlib import Path

from testbed.fakes.peers import children
from testbed.mail import ALICE
from testbed.servers.process import HOST, Server, free_port, listening, require


class Sink(Server):
    """smtp-sink: a next hop that takes everything and keeps nothing."""

    def __init__(self) -> None:
        self._program = require("smtp-sink", "postfix")
        super().__init__()
        self.port = free_port()
        self.url = f"smtp://{HOST}:{self.port}"

    def command(self) -> list[str]:
        user = ["-u", "nobody"] if os.geteuid() == 0 else []
        return [self._program, *user, "-m", "1000", f"{HOST}:{self.port}", "1000"]

    def ready(self) -> bool:
        return listening(self.port)


def smtp_source(port: int, message: Path, count: int, *options: str) -> subprocess.Popen[bytes]:
    program = require("smtp-source", "postfix")
    envelope = ["-M", "client.example.net", "-f", "sender@example.net", "-t", ALICE]
    return subprocess.Popen(
        [program, *envelope, "-m", str(count), "-F", message, *options, f"{HOST}:{port}"]
    )


def processes(server: Server) -> list[int]:
    """The server first, then its workers and its sync process."""
    return [server.process.pid, *children(server, "mailnb")]


def cpu_seconds(pid: int) -> float:
    """User and system time of all its threads."""
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def cpu_of_each(server: Server) -> Counter:
    return Counter({pid: cpu_seconds(pid) for pid in processes(server)})


def under_load(server: Server, messages: list[bytes], count: int, flags=()) -> Counter:
    """Seconds by the clock, and of CPU for each process."""
    files = [server.dir / f"{number}.eml" for number in range(len(messages))]
    for file, raw in zip(files, messages, strict=True):
        file.write_bytes(raw.replace(b"\r\n", b"\n"))
    before = cpu_of_each(server)
    began = time.monotonic()
    sources = [smtp_source(server.ports["smtp"], file, count, *flags) for file in files]
    if {source.wait() for source in sources} != {0}:
        raise SystemExit(f"smtp-source failed:\n{server.log()[-2000:]}")
    clock = time.monotonic() - began
    return Counter(clock=clock) + (cpu_of_each(server) - before)


def megabytes(server: Server, field: str = "VmRSS") -> float:
    """Summed over its processes, so pages that they share count several times."""
    total = 0
    for pid in processes(server):
        with contextlib.suppress(OSError, IndexError):
            total += int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0])
    return total * 1024 / 1e6


def conclude(checks: dict[str, bool]) -> None:
    for claim, holds in checks.items():
        print(f"{'ok    ' if holds else 'FAILED'} {claim}")
    raise SystemExit(not all(checks.values()))
