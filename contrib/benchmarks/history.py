"""`history` and `undo --dry-run`, start to exit, on 100 users with full histories.

    .venv/bin/python -m contrib.benchmarks.history [--peer PATH/TO/ANOTHER/bin/mailnb]

Every change is of the last day, so the undo selects them all. A peer gets a database of its own
with the same rows.
"""

import argparse
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from mailnb.cli.common.output import print_json, print_table

EVENTS = 20_000
# Each command, and the seconds and megabytes that it may take.
COMMANDS = {
    "history": (0.5, None),
    "undo --since 1d --dry-run": (3, 200),
    "history --sender shop7.example": (None, None),
}
_COLUMNS = (
    "owner, position, identity, at, label, strong, previous_strong, source, folder, sender, "
    "subject, message_id, undone"
)


def fill(command: list[str], path: Path, users: int) -> None:
    train = [*command, "train", "--user", "user", "--spam", "-"]
    subprocess.run(train, input=b"Subject: Hello\n\nHello.\n", capture_output=True, check=True)
    chance, start = random.Random(1), time.time() - 3 * EVENTS
    rows = []
    for number in range(1, EVENTS + 1):
        sender = f"Shop <news@shop{chance.randrange(2000)}.example>"
        notes = ("moved to Junk", "Junk", sender, f"Offer {number}", f"<{number}@shop.example>")
        rows.append((number, chance.randbytes(16), start + 3 * number, "spam", 1, 0, *notes, 0))
    with closing(sqlite3.connect(path)) as db, db:
        db.executemany(f"REPLACE INTO history ({_COLUMNS}) VALUES ('user'{', ?' * 12})", rows)
        for number in range(1, users):
            for table, columns in (("models", "owner, summary, changed_at"), ("history", _COLUMNS)):
                db.execute(
                    f"INSERT INTO {table} ({columns}) SELECT {columns.replace('owner', '?')} "
                    f"FROM {table} WHERE owner = 'user'",
                    (f"user{number}@example.org",),
                )


def timed(command: list[str]) -> dict[str, float]:
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stdin=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed.")
    seconds, cpu = time.perf_counter() - began, used.ru_utime + used.ru_stime
    return {"s": round(seconds, 2), "CPU s": round(cpu, 2), "MB": round(used.ru_maxrss / 1000)}


def measure(
    name: str, program: list[str], users: int, commands: Iterable[str] = COMMANDS
) -> list[dict]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "mailnb.db")
        command = [*program, "--config", os.devnull, "--db", str(path)]
        fill(command, path, users)
        return [
            {"program": name, "command": words, **timed([*command, *words.split()])}
            for words in commands
        ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--peer", help="another mailnb program")
    parser.add_argument("--users", type=int, default=100)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    ours = measure("mailnb", [sys.executable, "-m", "mailnb"], options.users)
    figures = ours + (measure("peer", [options.peer], options.users) if options.peer else [])
    missed = [
        f"{each['command']}: {each[unit]} {unit}, over its limit of {limit}"
        for each in ours
        for unit, limit in zip(("s", "MB"), COMMANDS[each["command"]], strict=True)
        if limit and each[unit] > limit
    ]
    if options.json:
        print_json({"figures": figures, "missed": missed})
    else:
        print_table(list(figures[0]), [list(each.values()) for each in figures])
        print("".join(f"MISSED {each}\n" for each in missed), end="")
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
