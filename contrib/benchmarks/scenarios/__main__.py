"""How the model holds up when people train it carelessly and senders try to fool it.

    python -m contrib.benchmarks.scenarios TREC06P --old SPAMASSASSIN --modern MODERN --notices DIR

Corpora are in the TREC layout. Every scenario runs the real SpamFilter on default settings.
"""

import argparse

from contrib.benchmarks.scenarios import evasion, growth, site, training
from contrib.benchmarks.scenarios.mail import Corpora

SCENARIOS = {
    "order": training.order,
    "little": training.little_evidence,
    "modern": training.modern_mail,
    "moves": evasion.single_moves,
    "padding": evasion.padding,
    "site": site.new_user,
    "growth": growth.growth,
    "hostile": growth.hostile_mail,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", help="30,000 messages or more, of both classes")
    parser.add_argument("--old", required=True, help="another corpus of both classes")
    parser.add_argument("--modern", required=True, help="recent ham")
    parser.add_argument("--notices", required=True, help="a folder of ham as .eml files")
    parser.add_argument("--only", action="append", choices=SCENARIOS)
    options = parser.parse_args()
    corpora = Corpora(options.corpus, options.old, options.modern, notices=options.notices)
    for name in options.only or SCENARIOS:
        print(f"\n{name}")
        for line in SCENARIOS[name](corpora):
            print(f"  {line}", flush=True)


if __name__ == "__main__":
    main()
