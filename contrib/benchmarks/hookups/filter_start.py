"""How long `mailnb filter` takes for one message, from start to exit, beside an empty Python.

    .venv/bin/python -m contrib.benchmarks.hookups.filter_start [DATABASE USER]

Without arguments it uses a user who has learned 1,000 sample messages.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from testbed.mail import ALICE, spam, trained_filter

RUNS = 30


def cpu_of_children():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(command):
    """The output, and the seconds on the clock and of CPU time."""
    began, cpu = time.perf_counter(), cpu_of_children()
    output = subprocess.check_output(command, input=spam())
    return output, time.perf_counter() - began, cpu_of_children() - cpu


def main():
    if len(sys.argv) not in (1, 3):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        db, user = sys.argv[1:] or (Path(folder, "db"), ALICE)
        if not sys.argv[1:]:
            trained_filter(db, each=500).close()
        mailnb = Path(sys.executable).with_name("mailnb")
        command = [mailnb, "--config", os.devnull, "--db", db, "filter", "--user", user]
        if b"X-Spam-Status" not in measure(command)[0]:
            sys.exit("The message was not scored.")
        runs = [(measure(command), measure([sys.executable, "-c", ""])) for _ in range(RUNS)]
    for name, own in zip(("mailnb filter", "empty Python"), zip(*runs, strict=True), strict=True):
        _, clock, cpu = zip(*own, strict=True)
        print(
            f"{name}: median {median(clock):.3f} s, slowest {max(clock):.3f} s, "
            f"CPU {median(cpu):.3f} s"
        )


if __name__ == "__main__":
    main()
