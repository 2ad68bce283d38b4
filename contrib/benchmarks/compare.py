"""mailnb, bogofilter and rspamd side by side, on corpora in the TREC layout.

    .venv/bin/python -m contrib.benchmarks.compare trec06p spamassassin

Accuracy: from an empty model, each message is scored and then learned. A corpus of one class is
left out. Speed: each filter learns the first 4,000 messages of the first corpus in bulk, then
scores the last 2,000 of every corpus. The filters take turns, and the median round is reported.

Needs Linux and Debian's bogofilter-bdb, rspamd and redis-server. Servers stay on loopback.
"""

import argparse
import json
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

from contrib.benchmarks.contenders import CONTENDERS, Contender, Labelled
from mailnb import MailnbError
from mailnb.cli.common.output import with_progress
from mailnb.evaluation import metrics
from mailnb.evaluation.corpus import find_index, read_index

LEARNED = 4000
SCORED = 2000
TURN = 250

# By row, then by filter.
Table = dict[str, dict[str, Any]]


def load(corpus: str) -> Labelled:
    index = find_index(corpus)
    return [(sample.label, index.parent / sample.name) for sample in read_index(index)]


def accuracy(name: str, messages: Labelled, doing: str) -> dict[str, float | None]:
    scores: dict[str, list[float]] = {"spam": [], "ham": []}
    with CONTENDERS[name]() as contender:
        for label, path in with_progress(messages, doing, len(messages)):
            scores[label].append(contender.score(path))
            contender.learn(label, path)
    return {"roc_error": metrics.roc_error(**scores), "missed": metrics.missed_at(**scores)}


def speed(name: str, lessons: Labelled, corpora: dict[str, list[Path]]) -> dict[str, float]:
    with CONTENDERS[name]() as contender:
        rates = {"Learning in bulk": len(lessons) / contender.cpu_to_learn(lessons)}
        for corpus, paths in corpora.items():
            rates[f"Scoring {corpus}"] = len(paths) / contender.cpu_to_score(paths)
    return rates


def scoring_in_turns(
    contenders: dict[str, Contender], lessons: Labelled, corpora: dict[str, list[Path]]
) -> Table:
    """Messages per CPU-second. Each is scored once, in short turns, so that drift cancels out."""
    for contender in contenders.values():
        contender.learn_all(lessons)
        contender.score_all([path for _, path in lessons[:TURN]])  # loads what it needs
    rates = {}
    for corpus, paths in corpora.items():
        for path in paths:  # or the first to take its turn would pay for the disk
            path.read_bytes()
        scores: dict[str, set[float]] = {name: set() for name in contenders}
        used = dict.fromkeys(contenders, 0.0)
        for start in range(0, len(paths), TURN):
            for name, contender in contenders.items():
                before = contender.cpu_used()
                scores[name].update(contender.score_all(paths[start : start + TURN]))
                used[name] += contender.cpu_used() - before
        if idle := [name for name, seen in scores.items() if len(seen) < 2]:
            raise RuntimeError(f"{idle[0]} gave every message of {corpus} the same score")
        rates[corpus] = {name: len(paths) / seconds for name, seconds in used.items()}
    return rates


def compare_accuracy(names: list[str], corpora: dict[str, Labelled], limit: int | None) -> Table:
    return {
        corpus: {name: accuracy(name, messages[:limit], f"{name} on {corpus}") for name in names}
        for corpus, messages in corpora.items()
        if len({label for label, _ in messages[:limit]}) == 2
    }


def compare_speed(
    names: list[str], corpora: dict[str, Labelled], limit: int | None, rounds: int
) -> Table:
    lessons = next(iter(corpora.values()))[:LEARNED][:limit]
    if len({label for label, _ in lessons}) < 2:
        sys.exit("The first corpus is the one learned: it must start with both spam and ham.")
    scored = {name: [path for _, path in each[-SCORED:][:limit]] for name, each in corpora.items()}
    rates: dict[str, list[dict[str, float]]] = {name: [] for name in names}
    # A new process for each round, so that none profits from what the last one cached.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name in with_progress(names * rounds, "Speed", len(names) * rounds):
            rates[name].append(pool.submit(speed, name, lessons, scored).result())
    return {
        row: {name: median(each[row] for each in rates[name]) for name in names}
        for row in rates[names[0]][0]
    }


def print_markdown(report: Table) -> None:
    def table(title: str, headings: list[str], rows: dict[str, list[str]]) -> None:
        print(f"{title}\n\n| | {' | '.join(headings)} |\n|{'---|' * (len(headings) + 1)}")
        for row, cells in rows.items():
            print(f"| {row} | {' | '.join(cells)} |")
        print()

    headings = [f"{name} {version}" for name, version in report["versions"].items()]
    if "accuracy" in report:
        rows = {
            corpus: [f"{cell['roc_error']:.4f} ({cell['missed']:.1f})" for cell in cells.values()]
            for corpus, cells in report["accuracy"].items()
        }
        table("(1-ROCA)%, and in brackets the % of spam missed at 0.1% ham lost", headings, rows)
    if "speed" in report:
        first, *others = report["versions"]
        rows = {
            row: [f"{rate:,.0f}" for rate in rates.values()]
            + [f"{rates[first] / rates[other]:.2f}" for other in others]
            for row, rates in report["speed"].items()
        }
        table("Messages per CPU-second", headings + [f"{first} / {o}" for o in others], rows)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpora", nargs="+", metavar="CORPUS", help="a folder, or its index")
    parser.add_argument("--only", choices=("accuracy", "speed"))
    parser.add_argument("--filter", action="append", choices=CONTENDERS, help="default: all")
    parser.add_argument("--limit", type=positive, help="at most this many messages in each step")
    parser.add_argument("--rounds", type=positive, default=3, help="for speed (default: 3)")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the mailnb command does
    names = list(dict.fromkeys(options.filter or CONTENDERS))
    report: Table = {"versions": {name: CONTENDERS[name].version() for name in names}}
    try:
        corpora = {corpus: load(corpus) for corpus in options.corpora}
    except MailnbError as error:
        sys.exit(str(error))
    if options.only != "speed":
        report["accuracy"] = compare_accuracy(names, corpora, options.limit)
    if options.only != "accuracy":
        report["speed"] = compare_speed(names, corpora, options.limit, options.rounds)
    if options.json:
        print(json.dumps(report, indent=2))
    else:
        print_markdown(report)


if __name__ == "__main__":
    main()
