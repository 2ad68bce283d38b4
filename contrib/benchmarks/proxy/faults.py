"""The fault run at full size: does any mail or label go missing while things break?

.venv/bin/python -m contrib.benchmarks.proxy.faults --messages 20000 --seed 1
"""

import argparse

from contrib.benchmarks.compare import positive
from testbed.faults import run
from testbed.load import conclude


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--messages", type=positive, default=20_000)
    parser.add_argument("--batch", type=positive, default=400, help="messages for each fault")
    parser.add_argument("--seed", type=int, default=1)
    conclude(run(**vars(parser.parse_args())))


if __name__ == "__main__":
    main()
