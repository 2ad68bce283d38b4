"""What verifying senders costs the proxy, with a warm cache and with DNS that answers in 200 ms.

    .venv/bin/python -m contrib.benchmarks.proxy.verifying trec06p

A user learns the corpus's first 4,000 messages. Messages from its last 2,000 are each given a
domain of their own, with DMARC and a 2048-bit key, and are signed. The envelope's domain has an SPF
record with two includes. In each round 50 smtp-sources repeat one message each, first to a proxy
with no resolver and then to one whose DNS server is a private NSD behind a delay. So every domain
is new at the start of its round. The CPU time is that of all a proxy's processes. Needs Linux and
Debian's postfix and nsd.
"""

import random
import re
from collections import Counter
from contextlib import ExitStack, suppress

import dkim

from contrib.benchmarks.compare import LEARNED, SCORED, load
from contrib.benchmarks.proxy.options import read_options
from mailnb import SpamFilter
from mailnb.learning.lesson import Lesson
from testbed.fakes.dns_relay import DnsRelay
from testbed.fakes.peers import Hop, Talk, as_sent, proxy_to
from testbed.load import Sink, conclude, under_load
from testbed.mail import ALICE
from testbed.samples.signed import ITS_HOST, received, records_of, signed
from testbed.servers.mailnb import Mailnb
from testbed.servers.nsd import Nsd, txt

CLIENTS = 50
DELAY = 0.2
SPF = [
    txt("example.net", "v=spf1 include:a.example.net include:b.example.net ~all"),
    txt("a.example.net", "v=spf1 " + " ".join(f"ip4:198.51.{n}.0/24" for n in range(10))),
    txt("b.example.net", f"v=spf1 ip6:2001:db8::/32 ip4:{ITS_HOST}"),
]
_REPLACED = re.compile(rb"(?im)^(?:from|dkim-signature):.*\n(?:[ \t].*\n)*")


def signed_mail(paths: list, count: int) -> list[bytes]:
    mail: list[bytes] = []
    choices = random.Random(0)
    while len(mail) < count:
        domain = f"d{len(mail)}.example"
        header, gap, body = as_sent(choices.choice(paths).read_bytes()).partition(b"\r\n\r\n")
        header = _REPLACED.sub(b"", header + b"\r\n") + f"From: news@{domain}".encode()
        with suppress(dkim.DKIMException, IndexError):  # a malformed header cannot be signed
            mail.append(received() + signed(header + gap + body, domain))
    return mail


def share_proven(settings: str, mail: list[bytes]) -> float:
    """Shows that what is timed is the work of a pass, and not a quick way to failure."""
    with Hop() as hop, proxy_to(hop, settings) as server, Talk(server) as talk:
        for raw in mail:
            talk.send(raw, ALICE)
        return sum(b"; dmarc=pass" in each.raw for each in hop.deliveries) / len(mail)


def main() -> None:
    options = read_options(__doc__, CLIENTS, rounds=4)
    lessons = [Lesson.of(p.read_bytes(), label) for label, p in load(options.corpus)[:LEARNED]]
    latest = [path for _, path in load(options.send)[-SCORED:]]
    mail = signed_mail(latest, (options.rounds + 2) * CLIENTS)
    warm_up, strangers, *rounds = (mail[at : at + CLIENTS] for at in range(0, len(mail), CLIENTS))
    zone = SPF + [line for n in range(len(mail)) for line in records_of(f"d{n}.example")]

    with ExitStack() as stack:
        sink, nsd = stack.enter_context(Sink()), stack.enter_context(Nsd(zone))
        slow = stack.enter_context(DnsRelay(nsd, DELAY))
        proven = share_proven(f'resolver = "{nsd.address}"', rounds[0])
        plain = Mailnb("smtp", next_hop=sink.url)
        verifying = Mailnb("smtp", next_hop=sink.url, settings=f'resolver = "{slow.address}"')
        for server in (plain, verifying):
            with SpamFilter(server.db) as spam:
                spam.learn_many(ALICE, lessons)
                spam.settle(ALICE)
            under_load(stack.enter_context(server), warm_up, 10)
        runs = {"No resolver": plain, "DNS in 200 ms": verifying, "Warm cache": verifying}
        used = {name: Counter() for name in runs}
        for messages in rounds:
            for name, server in runs.items():
                used[name] += under_load(server, messages, options.repeat)
        first_clock = under_load(verifying, strangers, 1)["clock"]
        logs = plain.log() + verifying.log()

    total, rates = options.rounds * CLIENTS * options.repeat, []
    for name, seconds in used.items():
        rates.append(total / seconds.pop("clock"))
        cpu = seconds.total() / total * 1000
        print(f"{name}: {rates[-1]:,.0f} a second, {cpu:.2f} ms of CPU each")
    print(f"With every domain new, and DNS in 200 ms: {CLIENTS / first_clock:,.0f} a second")
    alone, delayed, warm = rates
    conclude(
        {
            "every message was scored": logs.count(f"model={ALICE}") == logs.count("result="),
            f"{proven:.0%} of the messages pass DMARC (at least 90%)": proven >= 0.9,
            f"a warm cache costs {1 - warm / alone:.0%} (under a third)": warm / alone > 2 / 3,
            f"slow DNS keeps {delayed / warm:.0%} of that rate (at least 80%)": delayed / warm
            >= 0.8,
        }
    )


if __name__ == "__main__":
    main()
