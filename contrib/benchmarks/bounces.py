"""How many real bounces are known as the user's own, had they just sent what each returns.

    python -m contrib.benchmarks.bounces CORPUS

The sent message is made from the Message-ID and To that a bounce quotes. The model has learned
nothing and there is no starter, so only the rule can call a message ham.
"""

import argparse
import email
import re
from collections import Counter

from mailnb import SpamFilter
from mailnb.evaluation.corpus import read_index
from mailnb.mail.headers import as_stored, split_header
from mailnb.settings import Settings

USER = "user@example.org"


def outcome(raw: bytes) -> str:
    parts = email.message_from_bytes(raw).walk()
    returned = next((p for p in parts if p.get_content_type() == "message/rfc822"), None)
    body = split_header(as_stored(raw))[1]
    if returned and returned.is_multipart():
        body = "".join(f"{n}: {v}\n" for n, v in returned.get_payload(0).items()).encode()
    quoted = {
        name: found[1]
        for name in ("message-id", "to")
        if (found := re.search(rb"(?im)^[> ]*%s:\s*(.+(?:\n[ \t].+)*)" % name.encode(), body))
    }
    with SpamFilter(":memory:", Settings(starter=False)) as spam_filter:
        spam_filter.rulings.note_sent(USER, [list(quoted.items())])
        known = spam_filter.score(USER, raw).rule == "bounce"
    whole = "quotes" if len(quoted) == 2 else "lacks"
    return f"{whole} the Message-ID and recipient: {'known' if known else 'left to the model'}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", help="bounces, in the TREC layout")
    counts = Counter(outcome(sample.read()) for sample in read_index(parser.parse_args().corpus))
    for name, count in sorted(counts.items(), reverse=True):
        print(f"{count:5} {name}")


if __name__ == "__main__":
    main()
