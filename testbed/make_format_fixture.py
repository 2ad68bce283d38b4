"""Stores a small database and an export of the current format, with the scores they give.

    .venv/bin/python -m testbed.make_format_fixture

Run it once for each new format version, and commit tests/store/formats/VERSION. Never remake the
folder of a version that has been released: it stands for what that release left on people's disks.
"""

import argparse
import gzip
import json
import shutil
import sys
import tempfile
from pathlib import Path

from mailnb import SpamFilter
from mailnb.admin.transfer import export_lines
from mailnb.demo.samples import sample
from mailnb.learning.lesson import Lesson
from mailnb.store.tables.schema import FORMAT_VERSION

FORMATS = Path(__file__).parents[1] / "tests/store/formats"
USERS = ("alice@example.org", "bob@example.org", "carol")
# The last has only the site model, and the one before falls back on a bare login.
SCORED_FOR = (*USERS[:2], "carol@example.org", "dave@example.org")


def make(folder: Path) -> None:
    mail = {f"{kind}.eml": sample(kind, 0, USERS[0]) for kind in ("ham", "spam", "new_spam")}
    mail["learned.eml"] = sample("new_spam", 1, USERS[0])
    for name, raw in mail.items():
        (folder / name).write_bytes(raw)
    with SpamFilter(folder / "mailnb.db") as spam_filter:
        for place, user in enumerate(USERS, 1):
            numbers = range(100 * place, 100 * place + 12)
            lessons = [
                Lesson.of(sample(label, number, user), label, source="train")
                for number in numbers
                for label in ("ham", "spam")
            ]
            spam_filter.learn_many(user, lessons)
            spam_filter.settle(user)
        spam_filter.update_site_model(force=True)
        spam_filter.learn(USERS[0], mail["learned.eml"], "spam")
        scores = {
            user: {name: spam_filter.score(user, raw).score for name, raw in mail.items()}
            for user in SCORED_FOR
        }
        (folder / "scores.json").write_text(json.dumps(scores, indent=2) + "\n")
        export = b"".join(export_lines(spam_filter.db, None))
        (folder / "export.jsonl.gz").write_bytes(gzip.compress(export, mtime=0))
        spam_filter.db.scrub()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--unreleased", action="store_true", help="replace this version's folder")
    target = FORMATS / str(FORMAT_VERSION)
    if not parser.parse_args().unreleased and target.exists():
        sys.exit(f"{target} exists. If this format has not been released, add --unreleased.")
    with tempfile.TemporaryDirectory() as folder:
        make(Path(folder))
        target.mkdir(exist_ok=True)
        for file in Path(folder).iterdir():
            shutil.copyfile(file, target / file.name)
    print(f"Wrote {target}")


if __name__ == "__main__":
    main()
