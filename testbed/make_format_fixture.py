"""Stores what one release leaves on people's disks, for tests/store/test_formats.py.

    .venv/bin/python -m testbed.make_format_fixture [--program PATH/TO/bin/mailnb]

That is a SQLite database, a backup, an export, a PostgreSQL dump, and the Maildir that was synced.
Run it once for each new format, and commit tests/store/formats/VERSION. The folder of a released
format may be made again only with that release's program.
"""

import argparse
import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from mailnb.demo.samples import sample
from testbed.servers.postgresql import PostgreSQL
from testbed.shell import folder_of

FORMATS = Path(__file__).parents[1] / "tests/store/formats"
# The last two are a bare login, and a domain that has two spellings.
USERS = ("alice@example.org", "bob@example.org", "carol", "dave@bücher.example")
SETTINGS = '[sync.server]\nmaildir = "mail/{domain}/{local}"\n'


def make(program: list[str], target: Path, scratch: Path) -> int:
    """Gives the format's version."""

    def run(*arguments: object, db: object = target / "mailnb.db") -> str:
        command = [*program, "--config", target / "mailnb.toml", "--db", db, *arguments]
        return subprocess.check_output(list(map(str, command)), cwd=scratch, text=True)

    (target / "mailnb.toml").write_text(SETTINGS)
    for place, user in enumerate(USERS, 1):
        numbers = range(100 * place, 100 * place + (24 if place == 1 else 10))
        for label in ("ham", "spam"):
            folder_of(scratch / user / label, (sample(label, number, user) for number in numbers))
        run("train", "--user", user, "--ham", f"{user}/ham", "--spam", f"{user}/spam")
    for label in ("ham", "spam"):
        (target / f"{label}.eml").write_bytes(sample(label, 0, USERS[0]))
    (target / "learned.eml").write_bytes(learned := sample("new_spam", 1, USERS[0]))
    (scratch / "learned.eml").write_bytes(learned)
    run("train", "--user", USERS[0], "--spam", "learned.eml")

    _fill_maildir(target / "mail/example.org/bob")
    run("sync", "--once")
    shutil.make_archive(str(target / "mail"), "gztar", target, "mail", owner="root", group="root")
    shutil.rmtree(target / "mail")

    run("users", "scrub")
    run("backup", target / "backup.db")
    run("export", target / "export.jsonl.gz")
    users = json.loads(run("users", "--json"))["users"]
    events = json.loads(run("history", "--limit", 0, "--json"))["events"]
    (target / "said.json.gz").write_bytes(_packed(json.dumps({"users": users, "events": events})))
    with PostgreSQL() as server:
        run("import", target / "export.jsonl.gz", db=(url := server.new_database()))
        dump = [server.programs / "pg_dump", "--inserts", "--no-owner", "--no-privileges", url]
        (target / "postgresql.sql.gz").write_bytes(
            _packed(subprocess.check_output(dump, text=True))
        )
    return json.loads(run("stats", "--json"))["format"]


def _fill_maildir(maildir: Path) -> None:
    """A read message in the inbox, and one in Junk."""
    received = time.time() - 10 * 86_400
    for folder, kind in ((maildir, "ham"), (maildir / ".Junk", "spam")):
        for part in ("cur", "new", "tmp"):
            (folder / part).mkdir(parents=True)
        path = folder / f"cur/{int(received)}.{kind}.mx:2,S"
        path.write_bytes(sample(kind, 900, USERS[1]))
        os.utime(path, (received, received))


def _packed(text: str) -> bytes:
    return gzip.compress(text.encode(), mtime=0)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--program", type=Path, help="a release's mailnb. Default: this one")
    parser.add_argument("--replace", action="store_true", help="replace that format's folder")
    options = parser.parse_args()
    program = [options.program.absolute()] if options.program else [sys.executable, "-m", "mailnb"]
    with tempfile.TemporaryDirectory() as made, tempfile.TemporaryDirectory() as scratch:
        target = FORMATS / str(make(program, Path(made), Path(scratch)))
        if target.exists() and not options.replace:
            sys.exit(f"{target} exists. To replace it, add --replace.")
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(made, target)
        target.chmod(0o755)
    print(f"Wrote {target}")


if __name__ == "__main__":
    main()
