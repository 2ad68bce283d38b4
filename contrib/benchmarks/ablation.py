"""Switches off each of the model's rules and views in turn, and prints what that costs.

    python -m contrib.benchmarks.ablation CORPORA [--only NAME]...

Each row has (1-ROCA)% on spamassassin, household and the start of trec06p; the month of a tidy
person and of a newcomer; and the strangers that a list's mailbox flags. A rule that changes none of
these is there for a rarer case, and tests/model/test_rules.py has a test that fails without it.
"""

import argparse
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from unittest.mock import patch

import numpy as np

from contrib.benchmarks import month
from contrib.benchmarks.accuracy import replayed
from contrib.benchmarks.scenarios.mail import Corpora, errors, only, spaced, trained
from mailnb.features import VIEWS
from mailnb.model import tuning
from testbed.rules import RULES, without

RANKED = {"trec06p": 4000, "spamassassin": 6046, "household": 240}
HABITS = ("tidy", "newcomer")
SHOWN = (month.WANTED, month.TIRED, month.PLAIN, month.SIGNED)


def switches() -> Iterator[tuple[str, AbstractContextManager]]:
    yield "nothing", nullcontext()
    for name in RULES:
        yield name, without(name)
    for view in np.flatnonzero(tuning.VIEW_WEIGHTS):
        weights = (tuning.VIEW_WEIGHTS * (np.arange(len(VIEWS)) != view)).tolist()
        yield f"view {VIEWS[view]}", patch.object(tuning, "VIEW_WEIGHTS", weights)


def measured(corpora: Corpora) -> Iterator[str]:
    for name, count in RANKED.items():
        yield f"{replayed(corpora[name][:count]).roc_error:.3g}"
    for habit in HABITS:
        shares = month.flagged_shares(corpora, month.HABITS[habit], [0])
        yield " ".join(f"{shares[kind]:.1f}" for kind in SHOWN)
    ham, spam = (only(label, corpora["nvdimm"]) for label in ("ham", "spam"))
    with trained(spaced(ham, 160) + spaced(spam, 60)) as spam_filter:
        yield str(errors(spam_filter, corpora["strangers"]).lost)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora")
    parser.add_argument("--only", action="append", help="a row's name, such as 'view links'")
    options = parser.parse_args()
    corpora = Corpora(options.corpora)
    print(f"A month is the % flagged of: {'; '.join(SHOWN)}.")
    print("switched off", *RANKED, *HABITS, "strangers flagged", sep=" | ")
    for name, switch in switches():
        if not options.only or name in options.only:
            with switch:
                print(name, *measured(corpora), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
