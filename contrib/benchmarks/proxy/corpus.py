"""Sends whole corpora through the proxy, and checks that each message stays what it was.

    .venv/bin/python -m contrib.benchmarks.proxy.corpus spamassassin ordinary

A corpus is a folder in the TREC layout, or any folder of .eml files. Each message goes once to a
next hop that keeps the bytes, and once to Dovecot, from which it is fetched back over IMAP. Needs
root and Debian's dovecot-imapd, dovecot-lmtpd and dovecot-sieve.
"""

import argparse
from pathlib import Path

from contrib.benchmarks.compare import load
from mailnb.learning.lesson import Lesson
from testbed.fakes.peers import Hop, Talk, as_sent, without_ours
from testbed.load import conclude
from testbed.mail import ALICE, trained_filter
from testbed.servers.dovecot import Dovecot
from testbed.servers.mailnb import Mailnb
from testbed.servers.process import HOST

# Talk's MAIL FROM, which delivery reads as this field.
ENVELOPE = b"Return-Path: <sender@example.net>\r\n"


def files(corpus: str) -> list[Path]:
    if (Path(corpus) / "full" / "index").exists() or Path(corpus).is_file():
        return [path for _, path in load(corpus)]
    return sorted(Path(corpus).rglob("*.eml"))


def promised(sent: bytes) -> bytes:
    """The one change that the proxy may make, worked out without mailnb's code."""
    lines = sent.split(b"\r\n")
    for number, line in enumerate(lines[: lines.index(b"")]):
        if line.lower().startswith(b"x-spam"):
            lines[number] = line[:2] + b"Original-" + line[2:]
    return b"\r\n".join(lines)


def send_all(next_hop: str, paths: list[Path]) -> None:
    with Mailnb("lmtp", next_hop=next_hop) as server, Talk(server) as talk:
        trained_filter(server.db).close()
        for path in paths:
            if (codes := talk.send(as_sent(path.read_bytes()), ALICE)) != [250]:
                raise SystemExit(f"{path} was answered {codes}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpora", nargs="+", metavar="CORPUS")
    paths = [path for corpus in parser.parse_args().corpora for path in files(corpus)]
    if not paths:
        parser.error("no messages found")
    with Hop() as hop:
        send_all(hop.url, paths)
    with Dovecot(["alice"], sieve=False) as dovecot:
        send_all(f"lmtp://{HOST}:{dovecot.lmtp_port}", paths)
        stored = dovecot.messages("alice").values()

    faults: dict[str, list[Path]] = {}
    for path, relayed, fetched in zip(paths, hop.deliveries, stored, strict=True):
        raw = path.read_bytes()
        before, after = Lesson.of(ENVELOPE + raw, "ham"), Lesson.of(fetched, "ham")
        for claim, holds in {
            "scored": b"\r\nX-Spam-Status: " in relayed.raw[:60],
            "unchanged": without_ours(relayed.raw) == promised(as_sent(raw)),
            "same identity from Dovecot": before.identity == after.identity,
            "same features from Dovecot": set(before.features) == set(after.features),
        }.items():
            faults.setdefault(claim, [])
            if not holds:
                faults[claim].append(path)
                print(f"not {claim}: {path}")
    count = len(paths)
    conclude({f"{c}: {count - len(bad):,} of {count:,}": not bad for c, bad in faults.items()})


if __name__ == "__main__":
    main()
