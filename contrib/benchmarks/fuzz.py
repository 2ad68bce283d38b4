"""Searches for messages that cost too much to score. fuzz_sessions.py fuzzes the front ends.

    python -m contrib.benchmarks.fuzz cost [KIND...] [--seed N] [--rounds N]

The kinds are html, css, mime, header, text and bounce.
`cost` builds messages of under 1 MB by repeating pieces of each kind, and keeps changing the
costliest. It scores each for one recipient and for fifty, and fails if that takes over 200 times
the CPU time of a usual newsletter for one. `--keep FOLDER` saves the costliest of each kind.
"""

import argparse
import random
import sys
import time
from itertools import count
from pathlib import Path
from statistics import median

from mailnb import SpamFilter
from testbed.mail import train
from testbed.samples.hostile import usual_newsletter

MAX_BYTES = 1_000_000
MAX_RATIO = 200
USERS = [f"user{number}@example.org" for number in range(50)]
TIMES = (1, 3, 10, 30, 100, 300, 1000, 3000, 10_000, 30_000, 100_000, 1_000_000)


def pieces(written):
    """They are written with "¦" between them. A "§" is replaced by a running number."""
    return written.split("¦")


HTML = pieces(
    "<b>¦</b>¦<div>¦</i>¦<p>¦<td>¦<table>¦<br>¦<x§>¦x¦ ¦< ¦<¦>¦&amp;¦&zwnj;¦&#8238;¦&¦<!--¦-->¦"
    "<a ¦a§ ¦a§='>' ¦<b class=a§>¦<b class='¦'>¦<b id=a§>¦<b style='¦<b style=top:§>¦<b hidden>¦"
    "<b style=color:hsl(§,1%,1%)>¦<b color='a(a(a(a(a(a(a(a(a(a(a(a(a(a(a(a(a(a(a(a(§'>¦top:§;¦"
    "<bdo dir=rtl>¦<a href=http://a§.test/?u=http%3A//b/?u=http%253A//c></a>¦<img src=//a§.test>¦"
    "<style>¦</style>¦<style>.a§{top:0}</style>¦<style media=a§></style>¦<body a§>¦<i a=b§>x</i>"
)
CSS = pieces(
    "*¦*,¦b¦b ¦b,¦b>¦b~¦b+¦.a§,¦.a§ ¦[a]¦[a§],¦[a*=b§],¦"
    ":not(.a§)¦b:not(b .a§),¦:has(b b b)¦:is(¦)¦(¦"
    "b:nth-last-child(§n),¦:last-child¦:empty¦{¦}¦{top:§}¦{color:red}¦b{color:a§}¦top:§;¦;¦,¦/*¦*/¦"
    "*{top:§}¦b b{font-size:§px}¦@media all{¦@media (min-width:§px){¦\\¦'¦[¦ ¦[a='"
)
MIME = pieces(
    "--b\n¦--b--\n¦--bx\n¦\n¦a:\n¦-¦x¦=¦IA==\n¦=20¦=\n¦ ¦--b\n\nx§\n¦"
    '--b\nContent-Type: text/html\n\n¦--b\nContent-Type: text/calendar\n\n¦URL;""¦URL:x\n¦'
    "--b\nContent-Type: text/plain; charset=x§\n\n¦Content-Transfer-Encoding: base64\n¦"
    "--b\nContent-Type: text/html\n\n<style>b:empty{top:§}</style><b>x\n¦<b>¦"
    "Content-Type: message/rfc822\nContent-Transfer-Encoding: quoted-printable\n\n¦"
    "Content-Type: multipart/mixed; boundary=b§_\n\n--b§_\n¦"
    "--b\nContent-Type: application/octet-stream; name*0*=utf-8''%ff" + "; name*1=a" * 90 + "\n\n¦"
    '--b\nContent-Type: application/octet-stream; name="' + "=?a§?q?a?=" * 70 + '"\n\n'
)
HEADER = pieces(
    "\nFrom: ¦\nTo: ¦\nSubject: ¦\nReply-To: ¦\nReferences: ¦"
    "\nDate: ¦\nX-§: ¦\nReceived: from ¦\n ¦"
    "\nReceived: from a§.test ([10.0.0.1]) by mx; 1 Jan 2026 0:00¦\nDKIM-Signature: d=a§.test;¦"
    '\nAuthentication-Results: mx; dkim=pass header.d=a§.test¦\nList-Id: ¦\nContent-Type: ¦ ¦(¦)¦"¦'
    "\\¦<¦>¦@¦.¦,¦;¦a¦a.¦<a§@b§.test>,¦=?¦=?a§?q?a?=¦=?utf-8?b?4oCu?=¦[SPAM ¦*¦é¦xn--a§.¦ by ¦1"
)
TEXT = pieces(
    "a¦ ¦\n¦\t¦\xa0¦\u2003¦\u200b¦\u202e¦\u202d¦\u202c¦\u0301¦\u0316¦\ufdfa¦я¦aя ¦发¦א¦a§ ¦.¦"
    "http://a§.test/ ¦www.¦external ¦do not click\n¦a@b§.test "
)
BOUNCE = pieces(
    "--b\nContent-Type: message/delivery-status\n\n¦--b\nContent-Type: message/rfc822\n\n¦--b\n\n¦"
    "--b\nContent-Type: text/rfc822-headers\n\n¦Final-Recipient: rfc822; a§@b.test\n¦To: ¦a¦a.¦@¦ ¦"
    "Message-ID: <§@example.org>\n¦Message-ID: <¦a§@b.test,¦Status: 5.1.1\n¦5.¦\n¦é"
)
PARTS = "Content-Type: multipart/mixed; boundary=b\n\n"
# For each kind: the text before each stretch of a message, and the pieces that fill the stretch.
KINDS = {
    "html": [("Content-Type: text/html\n\n", HTML), ("", HTML)],
    "css": [("Content-Type: text/html\n\n<style>", CSS), ("{top:0}</style><b a=b>", HTML)],
    "mime": [(PARTS, MIME), ("", MIME)],
    "header": [("From: ", HEADER), ("", HEADER)],
    "text": [("Subject: ", TEXT), ("\n\n", TEXT), ("", TEXT)],
    "bounce": [("From: MAILER-DAEMON@b.test\n" + PARTS, BOUNCE), ("", BOUNCE)],
}


def random_stretch(rng, choices):
    """Runs of pieces, each with how often it is repeated, and how often the whole is."""
    runs = [(rng.choice(choices), rng.choice(TIMES)) for _ in range(rng.randint(1, 3))]
    return runs, rng.choice((1, 1, 10, 100, 10_000))


def changed(rng, recipe, kind):
    at = rng.randrange(len(recipe))
    runs, times = recipe[at]
    choices, runs = KINDS[kind][at][1], list(runs)
    which = rng.randrange(len(runs))
    match rng.randrange(4):
        case 0:
            runs[which] = (runs[which][0], rng.choice(TIMES))
        case 1:
            runs[which] = (rng.choice(choices), runs[which][1])
        case 2:
            runs.insert(which, (rng.choice(choices), rng.choice(TIMES[:6])))
        case 3:
            times = rng.choice(TIMES)
    return [*recipe[:at], (runs, times), *recipe[at + 1 :]]


def build(recipe, kind):
    raw = b""
    for (start, _), (runs, times) in zip(KINDS[kind], recipe, strict=True):
        room = (MAX_BYTES - len(raw)) * 9 // 10
        stretch = "".join(piece * min(each, room // len(piece)) for piece, each in runs)
        first, *rest = (stretch * min(times, room // (len(stretch) + 1) + 1))[:room].split("§")
        numbered = first + "".join(f"{number}{text}" for number, text in enumerate(rest))
        raw += (start + numbered).encode()[:room]
    return raw


def seconds(spam_filter, raw, users, sender=""):
    start = time.process_time()
    spam_filter.score_each(users, raw, sender)
    return time.process_time() - start


def search(spam_filter, kind, rng, rounds):
    """The costliest recipe found, and its ratio to a newsletter that is timed right after it."""
    sender, issues = "" if kind == "bounce" else "a@b.test", count()

    def cost(recipe):
        raw = build(recipe, kind)
        return max(seconds(spam_filter, raw, users, sender) for users in (USERS[:1], USERS))

    best = []
    for number in range(rounds):
        if number < rounds // 3 or not best:
            recipe = [random_stretch(rng, choices) for _, choices in KINDS[kind]]
        else:
            recipe = changed(rng, rng.choice(best)[1], kind)
        best = sorted([*best, (cost(recipe), recipe)], reverse=True)[:5]
    # A first run pays for imports, and any run may be disturbed.
    worst, recipe = max((min(cost(recipe) for _ in range(3)), recipe) for _, recipe in best)
    usual = median(
        seconds(spam_filter, usual_newsletter(next(issues)), USERS[:1], "news@shop.example")
        for _ in range(51)
    )
    return recipe, worst, worst / usual


def search_for_cost(arguments):
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=300)
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args(arguments)
    if unknown := set(options.kinds) - set(KINDS):
        parser.error(f"no such kind: {', '.join(unknown)}")
    ratios = []
    with SpamFilter(":memory:") as spam_filter:
        for user in USERS:
            train(spam_filter, user, each=10)
        for kind in options.kinds:
            rng = random.Random(f"{options.seed} {kind}")
            recipe, worst, ratio = search(spam_filter, kind, rng, options.rounds)
            print(f"{kind}: {ratio:.0f} newsletters, {1000 * worst:.0f} ms, {recipe}", flush=True)
            ratios.append(ratio)
            if options.keep:
                options.keep.mkdir(parents=True, exist_ok=True)
                (options.keep / f"{kind}-{options.seed}.eml").write_bytes(build(recipe, kind))
    if max(ratios) > MAX_RATIO:
        sys.exit(f"A message costs over {MAX_RATIO} times a usual newsletter.")


def main():
    if sys.argv[1:2] != ["cost"]:
        sys.exit(__doc__)
    search_for_cost(sys.argv[2:])


if __name__ == "__main__":
    main()
