"""The proxy's messages per CPU-second with a new connection for each, beside another mailnb's.

    .venv/bin/python -m contrib.benchmarks.proxy.rate trec06p --against OLD/bin/mailnb

Each learns the corpus's first 4,000 messages. They then take turns under 20 smtp-sources, each with
its own message from the last 2,000. The CPU time is that of all a server's processes, with default
settings: the log and the record are included. Needs Linux and Debian's postfix.
"""

import argparse
import random
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from contrib.benchmarks.compare import LEARNED, SCORED, load, positive
from contrib.benchmarks.releases import OURS, as_installed, teach
from testbed.fakes.peers import as_sent
from testbed.load import Sink, conclude, cpu_of_each, under_load
from testbed.mail import ALICE
from testbed.servers.mailnb import Mailnb

CONNECTIONS = 20


def proxy_rates(
    executables: Sequence[Path], corpus: str, rounds: int = 10, repeat: int = 100
) -> list[float]:
    """Messages per CPU-second, for each executable."""
    mail = load(corpus)
    latest = [as_sent(path.read_bytes()) for _, path in mail[-SCORED:]]
    chance = random.Random(0)
    with as_installed(), Sink() as sink, ExitStack() as stack:
        servers = [Mailnb("smtp", next_hop=sink.url, program=[path]) for path in executables]
        for server in servers:
            teach(server, ((label, path.read_bytes()) for label, path in mail[:LEARNED]))
            stack.enter_context(server)
        for server in servers * 2:  # so that every process has started, and has read the model
            under_load(server, latest[:: SCORED // CONNECTIONS], 25)
        before = [cpu_of_each(server) for server in servers]
        for _ in range(rounds):
            messages = chance.choices(latest, k=CONNECTIONS)
            for server in servers:
                under_load(server, messages, repeat)
        used = [(cpu_of_each(s) - cpu).total() for s, cpu in zip(servers, before, strict=True)]
        if any(s.log().count(f"model={ALICE}") != s.log().count("result=") for s in servers):
            raise SystemExit("Some mail was not scored.")
    return [rounds * CONNECTIONS * repeat / seconds for seconds in used]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", help="a folder in the TREC layout, or its index")
    parser.add_argument("--against", type=Path, required=True, metavar="MAILNB")
    parser.add_argument("--rounds", type=positive, default=10, help="of 20 messages (default: 10)")
    parser.add_argument("--repeat", type=positive, default=100, help="times each (default: 100)")
    options = parser.parse_args()
    executables = [OURS, options.against]
    ours, other = proxy_rates(executables, options.corpus, options.rounds, options.repeat)
    print(f"Messages per CPU-second: {ours:,.0f}, against {other:,.0f}")
    conclude({f"{ours / other:.2f} times as many (at least 1.5)": ours >= 1.5 * other})


if __name__ == "__main__":
    main()
