"""`train`, `score` and `trial` on a corpus, start to exit, beside another mailnb.

.venv/bin/python -m contrib.benchmarks.commands trec06p/full/index PATH/TO/ANOTHER/bin/mailnb
"""

import argparse
import itertools
import os
import subprocess
import tempfile
import time
from pathlib import Path

from contrib.benchmarks.releases import OURS, as_installed
from mailnb.cli.common.output import print_json, print_table
from mailnb.evaluation.corpus import Sample, read_index

WARM_UP = 200
COMMANDS = {
    "train": "train --user alice --ham ham --spam spam",
    "score": "score --user alice ham spam",
    "trial": "trial --ham ham --spam spam --limit 50000",
}


def timed(program: Path, db: str, arguments: str, folder: str) -> dict[str, float]:
    """The CPU time includes that of the command's workers."""
    command = [program.absolute(), "--config", "empty.toml", "--db", db, *arguments.split()]
    before, start = os.times(), time.perf_counter()
    subprocess.run(command, cwd=folder, capture_output=True, check=True)
    wall, after = time.perf_counter() - start, os.times()
    return {"wall": wall, "cpu": sum(after[2:4]) - sum(before[2:4])}


def lay_out(folder: str, samples: list[Sample]) -> None:
    Path(folder, "empty.toml").touch()
    for number, sample in enumerate(samples):
        Path(folder, sample.label).mkdir(exist_ok=True)
        Path(folder, sample.label, f"{number:06}.eml").write_bytes(sample.read())


def measure(index: str, peer: Path, messages: int) -> dict[str, dict[str, dict[str, float]]]:
    samples, programs = read_index(index), {"ours": OURS, "peer": peer}
    with tempfile.TemporaryDirectory() as folder, as_installed():
        lay_out(folder, samples[:WARM_UP])
        for (who, path), arguments in itertools.product(programs.items(), COMMANDS.values()):
            timed(path, f"warm-{who}.db", arguments, folder)  # compiles the byte code
        lay_out(folder, samples[:messages])
        return {
            name: {
                who: timed(path, f"{who}.db", arguments, folder) for who, path in programs.items()
            }
            for name, arguments in COMMANDS.items()
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("index")
    parser.add_argument("peer", type=Path)
    parser.add_argument("--messages", type=int, default=20_000)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    results = measure(options.index, options.peer, options.messages)
    if options.json:
        print_json(results)
        return
    rows = [
        (
            name,
            *(f"{each['wall']:.1f} ({each['cpu']:.1f})" for each in times.values()),
            f"{times['ours']['wall'] / times['peer']['wall']:.2f}",
        )
        for name, times in results.items()
    ]
    print_table(("Command", "Seconds (CPU)", "The peer's", "Share of its wall time"), rows)


if __name__ == "__main__":
    main()
