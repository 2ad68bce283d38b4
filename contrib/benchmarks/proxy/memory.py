"""The server's memory under a crowd of clients, and over a long run. Default settings.

    .venv/bin/python -m contrib.benchmarks.proxy.memory crowd
    .venv/bin/python -m contrib.benchmarks.proxy.memory spamd
    .venv/bin/python -m contrib.benchmarks.proxy.memory long

crowd: of 200 clients at once, 100 stall at various points, 40 send 25 MB again and again, and 60
send small mail. spamd: 200 clients ask for their message back, and 40 of them, with 25 MB, are slow
to read it. long: 100,000 messages, with ever new recipients and connections. Memory is the resident
size summed over all the server's processes. Needs Linux and Debian's postfix.
"""

import argparse
import base64
import random
import socket
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from testbed.fakes.peers import Talk, on_the_wire
from testbed.load import Sink, conclude, megabytes
from testbed.mail import ALICE, ham, message, spam, trained_filter
from testbed.servers.mailnb import Mailnb
from testbed.servers.process import HOST

CROWD_SECONDS = 30
LONG_MESSAGES = 100_000
STAGES = 10


def large_message() -> bytes:
    body = base64.encodebytes(random.Random(0).randbytes(18_300_000)).replace(b"\n", b"\r\n")
    return message(body, X_Spam="No", Content_Transfer_Encoding="base64")


def crowd(server: Mailnb) -> dict[str, bool]:
    large = on_the_wire(large_message())
    over = threading.Event()
    everyone = threading.Barrier(200, timeout=60)

    def stall(number: int) -> None:
        with Talk(server, "smtp") as talk:
            everyone.wait()
            if number % 4:
                talk.start_data(ALICE)
                talk.socket.sendall(large[: (0, 1000, 100_000, 1_500_000)[number % 4]])
            over.wait()

    def send(wire: bytes) -> list[tuple[int, float]]:
        answers = []
        with Talk(server, "smtp") as talk:
            everyone.wait()
            while not over.is_set():
                began = time.monotonic()
                talk.start_data(ALICE)
                answers.append((talk.finish(wire)[0], time.monotonic() - began))
                over.wait(0.2)
        return answers

    with ThreadPoolExecutor(200) as clients:
        stalled = [clients.submit(stall, number) for number in range(100)]
        heavy = [clients.submit(send, large) for _ in range(40)]
        light = [clients.submit(send, on_the_wire(ham(number))) for number in range(60)]
        time.sleep(CROWD_SECONDS)
        over.set()
    for client in stalled:
        client.result()
    big = Counter(code for client in heavy for code, _ in client.result())
    codes, waits = zip(*(answer for client in light for answer in client.result()), strict=True)
    peak = megabytes(server, "VmHWM")
    return {
        f"the processes' peaks add up to {peak:.0f} MB (under 500)": peak < 500,
        f"{len(codes):,} small messages, all taken: median {median(waits) * 1000:.0f} ms, "
        f"slowest {max(waits):.1f} s": set(codes) == {250} and max(waits) < 5,
        f"25 MB messages: {big[250]} taken, {big[452]} deferred": (
            big[250] > 0 and big.keys() <= {250, 452}
        ),
        "all that was taken was scored": "verdict=unscored" not in server.log(),
    }


def spamd(server: Mailnb) -> dict[str, bool]:
    end = time.monotonic() + CROWD_SECONDS

    def ask(raw: bytes, pause: float) -> Counter:
        head = f"PROCESS SPAMC/1.5\r\nUser: {ALICE}\r\nContent-length: {len(raw)}\r\n\r\n"
        codes = Counter()
        while time.monotonic() < end:
            with socket.create_connection((HOST, server.ports["spamd"]), 60) as client:
                client.sendall(head.encode())
                client.sendall(raw)
                time.sleep(pause)
                codes[int(client.recv(1000).split()[1])] += 1
                while client.recv(1 << 20):
                    pass
        return codes

    with ThreadPoolExecutor(200) as clients:
        heavy = clients.map(ask, [large_message()] * 40, [2] * 40)
        light = clients.map(ask, map(ham, range(160)), [0.5] * 160)
    big, small = sum(heavy, Counter()), sum(light, Counter())
    peak = megabytes(server, "VmHWM")
    return {
        f"the processes' peaks add up to {peak:.0f} MB (under 500)": peak < 500,
        f"{small.total():,} small messages, all answered": small.keys() == {0},
        f"25 MB messages: {big[0]} answered, {big[75]} deferred": (
            big[0] > 0 and big.keys() <= {0, 75}
        ),
    }


def long(server: Mailnb) -> dict[str, bool]:
    mail = [make(number) for number in range(500) for make in (ham, spam)]

    def send_ten(first: int) -> None:
        with Talk(server, "smtp") as talk:
            for number in range(first, first + 10):
                raw = mail[number % len(mail)] + f"word{number}\r\n".encode()
                if talk.send(raw, ALICE if number % 2 else f"{number}@example.org") != [250]:
                    raise SystemExit(f"Message {number} was not taken.")

    sizes, step = [], LONG_MESSAGES // STAGES
    with ThreadPoolExecutor(20) as clients:
        for start in range(0, LONG_MESSAGES, step):
            list(clients.map(send_ten, range(start, start + step, 10)))
            sizes.append(megabytes(server))
            print(f"{start + step:>7,} messages: {sizes[-1]:.1f} MB", flush=True)
    growth = sizes[-1] / sizes[1] - 1
    return {f"grew {growth:.1%} after the first {2 * step:,} (under 3%)": growth < 0.03}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    runs = {run.__name__: run for run in (crowd, spamd, long)}
    parser.add_argument("run", choices=runs)
    run = runs[parser.parse_args().run]
    with Sink() as sink, Mailnb("smtp", "spamd", next_hop=sink.url) as server:
        trained_filter(server.db).close()
        checks = run(server)
    conclude(checks)


if __name__ == "__main__":
    main()
