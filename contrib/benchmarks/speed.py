"""Every speed target in one table, beside the first release, bogofilter and rspamd.

    .venv/bin/python -m contrib.benchmarks.speed CORPORA PATH/TO/FIRST/RELEASE/bin/mailnb

CORPORA holds trec06p, spamassassin and modern, in the TREC layout. Each row is measured by a
script of its own, which says how. The first release's figures marked "recorded" are from an
earlier run: those scripts read the store, and cannot read its format. Exits with 1 on a miss.

Needs two idle cores, root, some 5 GB in the temporary folder, and Debian's bogofilter-bdb, rspamd,
redis-server, postfix, dovecot-imapd and postgresql. Servers stay on loopback.
"""

import argparse
import os
import sys
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

# Each row imports its own measurement: a child's peak memory includes its parent's.


class Run(NamedTuple):
    corpora: Path
    first: Path
    share: float

    @property
    def index(self) -> Path:
        return self.corpora / "trec06p/full/index"

    def size(self, full: int, least: int = 1) -> int:
        return max(round(full * self.share), least)


class Line(NamedTuple):
    what: str
    first: str
    now: str
    target: str
    met: bool


def scoring(run: Run) -> list[Line]:
    from contrib.benchmarks.compare import LEARNED, SCORED, load, scoring_in_turns
    from contrib.benchmarks.contenders import Bogofilter, Installed, Rspamd
    from contrib.benchmarks.releases import OURS, as_installed

    targets = {
        "bogofilter": {"trec06p": 0.75, "spamassassin": 0.75, "modern": 4},
        "rspamd": {"trec06p": 4, "spamassassin": 4, "modern": 5},
    }
    mail = {name: load(str(run.corpora / name)) for name in targets["rspamd"]}
    scored = {name: [path for _, path in each[-run.size(SCORED) :]] for name, each in mail.items()}
    lessons = mail["trec06p"][: run.size(LEARNED, 600)]
    with as_installed(), Bogofilter() as b, Rspamd() as r, ExitStack() as stack:
        first, now = (stack.enter_context(Installed(path)) for path in (run.first, OURS))
        contenders = {"first": first, "now": now, "bogofilter": b, "rspamd": r}
        rates = scoring_in_turns(contenders, lessons, scored)
    lines = []
    for peer, by_corpus in targets.items():
        for corpus, target in by_corpus.items():
            rate = rates[corpus]
            what = f"Scoring `{corpus}`, against {peer}'s {rate[peer]:,.0f} per CPU-s"
            cells = (f"{rate[n] / rate[peer]:.2f} times ({rate[n]:,.0f})" for n in ("first", "now"))
            lines.append(Line(what, *cells, f"{target} times", rate["now"] >= target * rate[peer]))
    return lines


def many_users(run: Run) -> list[Line]:
    from contrib.benchmarks.store_scale import TARGETS, measure

    users = [run.size(1000, 2), run.size(300, 2)]
    return [
        Line(
            f"{each['users']:,} users in turn against one, on {each['store']}",
            "0.35 (recorded)",
            f"{each['ratio']:.2f}",
            str(TARGETS[each["store"]]),
            each["ratio"] >= TARGETS[each["store"]],
        )
        for each in measure(str(run.index), users, run.size(2000, 100), run.size(16))["figures"]
    ]


def filter_start(run: Run) -> list[Line]:
    from contrib.benchmarks.hookups.filter_start import WAYS, filter_times
    from contrib.benchmarks.releases import OURS

    first, now = filter_times([run.first, OURS], run.size(15))
    return [
        _share(f"`mailnb filter`, start to exit, {way}", first[way].clock, now[way].clock, 0.6)
        for way in WAYS
    ]


def commands(run: Run) -> list[Line]:
    from contrib.benchmarks.commands import measure

    count = run.size(20_000, 300)
    return [
        _share(f"`{name}` on {count:,} messages", each["peer"]["wall"], each["ours"]["wall"], 0.4)
        for name, each in measure(str(run.index), run.first, count).items()
    ]


def proxy(run: Run) -> list[Line]:
    from contrib.benchmarks.proxy.rate import proxy_rates
    from contrib.benchmarks.releases import OURS

    first, now = proxy_rates([run.first, OURS], str(run.index), run.size(10), run.size(25))
    cells = f"{first:,.0f} per CPU-s", f"{now:,.0f} ({now / first:.2f} times)", "1.5 times"
    return [Line("The proxy, with a connection for each message", *cells, now >= 1.5 * first)]


def history(run: Run) -> list[Line]:
    from contrib.benchmarks.history import COMMANDS, measure
    from contrib.benchmarks.releases import OURS, as_installed

    users = run.size(100)
    targets = {words: limits for words, limits in COMMANDS.items() if any(limits)}
    programs = [str(run.first)], [str(OURS)]
    with as_installed():
        for program in programs:
            measure("", program, 1, targets)  # compiles the byte code
        first, now = (measure("", program, users, targets) for program in programs)
    return [
        Line(
            f"`{words}` on {users} full histories",
            *(f"{figure} {unit}" for figure in (theirs[unit], ours[unit], limit)),
            ours[unit] <= limit,
        )
        for (words, limits), theirs, ours in zip(targets.items(), first, now, strict=True)
        for unit, limit in zip(("s", "MB"), limits, strict=True)
        if limit
    ]


def first_syncs(run: Run) -> list[Line]:
    from contrib.benchmarks import sync

    figures = [each for each in sync.first_syncs(run.index, 8, run.size(5000, 20)) if each[-1]]
    return [
        Line(what, f"{old} {unit} (recorded)", f"{now:.3g} {unit}", f"{limit} {unit}", now <= limit)
        for (what, now, unit, limit), old in zip(figures, (527, 448, 3.7), strict=True)
    ]


def _share(what: str, first: float, now: float, target: float) -> Line:
    """Of seconds by the clock."""
    cells = f"{first:.3g} s", f"{now:.3g} s ({now / first:.2f})", f"{target} of that"
    return Line(what, *cells, now <= target * first)


ROWS: dict[str, Callable[[Run], list[Line]]] = {
    "scoring": scoring,
    "users": many_users,
    "filter": filter_start,
    "commands": commands,
    "proxy": proxy,
    "history": history,
    "sync": first_syncs,
}


def measured(name: str, run: Run) -> list[Line]:
    """In a process of its own. One that fails is a miss, and does not cost the others."""
    os.sync()  # or the kernel would be writing out the last row's files
    began = time.monotonic()
    try:
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
            return pool.submit(ROWS[name], run).result()
    except (Exception, SystemExit):
        traceback.print_exc()
        return [Line(name, "", "could not be measured", "", False)]
    finally:
        print(f"[{name} took {time.monotonic() - began:.0f} s]", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpora", type=Path, metavar="CORPORA")
    parser.add_argument("first", type=Path, metavar="FIRST_RELEASE_MAILNB")
    parser.add_argument("--only", action="append", choices=ROWS, help="may be repeated")
    parser.add_argument("--share", type=float, default=1, help="of each size, to try it out")
    options = parser.parse_args()
    run = Run(options.corpora.absolute(), options.first.absolute(), options.share)
    for path in (run.index, run.first):
        if not path.is_file():
            parser.error(f"{path} is missing")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the mailnb command does
    if run.share < 1:
        print("The targets are for the full sizes: this run says nothing about them.\n")
    print("| | First release | Now | Target | |\n|---|---|---|---|---|", flush=True)
    missed = False
    for name in options.only or ROWS:
        for *cells, met in measured(name, run):
            print(f"| {' | '.join(cells)} | {'met' if met else 'missed'} |", flush=True)
            missed |= not met
    sys.exit(missed)


if __name__ == "__main__":
    main()
