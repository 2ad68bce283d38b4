"""The command line of the benchmarks in which smtp-sources send a corpus's mail in rounds."""

import argparse

from contrib.benchmarks.compare import positive


def read_options(description: str | None, clients: int, rounds: int) -> argparse.Namespace:
    """`send` is the corpus to send from, which is `corpus` unless another is named."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", help="a folder in the TREC layout, or its index")
    parser.add_argument("--send", metavar="CORPUS", help="send from this one instead")
    parser.add_argument(
        "--rounds", type=positive, default=rounds, help=f"of {clients} messages (default: {rounds})"
    )
    parser.add_argument("--repeat", type=positive, default=100, help="times each (default: 100)")
    options = parser.parse_args()
    options.send = options.send or options.corpus
    return options
