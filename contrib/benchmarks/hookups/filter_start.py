"""How long `mailnb filter` takes for one message, from start to exit, beside another mailnb.

    .venv/bin/python -m contrib.benchmarks.hookups.filter_start [--against ANOTHER/bin/mailnb]

The user has learned 1,000 sample messages, and the message has an HTML part. It is measured alone,
and with `mailnb serve` running. CPU time includes the server's, and that of any process which
outlives the command. Needs Linux.
"""

import argparse
import ctypes
import os
import resource
import subprocess
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import NamedTuple

from contrib.benchmarks.releases import OURS, as_installed, teach
from testbed.load import cpu_of_each
from testbed.mail import ALICE, ham, spam
from testbed.servers.mailnb import Mailnb
from testbed.servers.process import HOST, free_port

PR_SET_CHILD_SUBREAPER = 36
WAYS = ("alone", "beside serve")


class Seconds(NamedTuple):
    clock: float
    cpu: float


def filter_times(executables: Sequence[Path], runs: int = 30) -> list[dict[str, Seconds]]:
    """For each executable, the median in each of WAYS."""
    lessons = [(make.__name__, make(number)) for number in range(500) for make in (ham, spam)]
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    taken = defaultdict(list)
    with as_installed(), ExitStack() as stack:
        commands = {}
        for path in executables:
            server = Mailnb(program=[path], ports={"spamd": free_port()})
            teach(server, lessons)
            alone = server.write("alone.toml", f'db = "{server.db}"\n')
            listener = f'serve.spamd = "{HOST}:{server.ports["spamd"]}"'
            server.settings_file.write_text(alone.read_text() + listener)
            stack.enter_context(server)
            for way, settings in zip(WAYS, (alone, server.settings_file), strict=True):
                commands[path, way] = (
                    server,
                    [path, "--config", settings, "filter", "--user", ALICE],
                )
        for number in range(runs + 3):
            for name, (server, command) in commands.items():
                taken[name].append(_run(server, command, spam(1000 + number)))
    return [
        {way: Seconds(*map(median, zip(*taken[path, way][3:], strict=True))) for way in WAYS}
        for path in executables
    ]


def _run(server: Mailnb, command: list[Path | str], raw: bytes) -> Seconds:
    def cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) + cpu_of_each(server).total()

    before, began = cpu(), time.perf_counter()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, process_group=0, **pipes) as process:
        output = process.communicate(raw)[0]
    clock = time.perf_counter() - began
    if not output.startswith(b"X-Spam: Yes"):
        raise SystemExit("The message was not scored.")
    try:
        while True:
            os.waitpid(-process.pid, 0)
    except ChildProcessError:
        return Seconds(clock, cpu() - before)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--against", type=Path, metavar="MAILNB")
    parser.add_argument("--runs", type=int, default=30)
    options = parser.parse_args()
    executables = [OURS, *filter(None, [options.against])]
    ours, *others = times = filter_times(executables, options.runs)
    for path, own in zip(executables, times, strict=True):
        for way, (clock, cpu) in own.items():
            print(f"{path}, {way}: {clock:.3f} s, CPU {cpu:.3f} s")
    for other in others:
        for way in WAYS:
            print(f"{way}: {ours[way].cpu / other[way].cpu:.2f} of the other's CPU time")


if __name__ == "__main__":
    main()
