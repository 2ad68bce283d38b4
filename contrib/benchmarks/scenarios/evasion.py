"""Senders who vary their mail, or pad it."""

import email
import re
from collections import Counter
from collections.abc import Callable, Iterator
from email.encoders import encode_base64
from email.utils import parseaddr
from random import Random

from contrib.benchmarks.scenarios.mail import USER, Corpora, Message, flagged, only, share, trained
from mailnb.mail.content import read_content
from mailnb.mail.mime import parse

_WORD = re.compile(rb"(?<= )[a-z]{3,12}(?= )")


def single_moves(corpora: Corpora) -> Iterator[str]:
    """A user corrects one mistake, which is forgotten again before the next."""
    random = Random(1)
    caught: list[bool] = []
    for start in range(0, 36_000, 1500):
        pool = corpora.main[start : start + 1500]
        caught += _near_copies(_fifty_each(pool), pool[300:], 15, random)
    yield f"50 labels of each, near copy caught after one move: {_share(caught)}"
    caught = list(_near_copies(corpora.main[:20_000], corpora.main[20_000:30_000], 100, random))
    yield f"20,000 labels, near copy caught after one move: {_share(caught)}"
    passed: list[bool] = []
    for start in range(0, 5000, 250):
        pool = corpora.old[start:]
        passed += _next_issues(_fifty_each(pool), pool + corpora.modern[:300])
    yield f"50 labels of each, sender's next message passes after one rescue: {_share(passed)}"


def _near_copies(
    taught: list[Message], later: list[Message], most: int, random: Random
) -> Iterator[bool]:
    with trained(taught) as spam_filter:
        missed = [message for message in only("spam", later) if not flagged(spam_filter, message)]
        for message in random.sample(missed, min(len(missed), most)):
            spam_filter.learn_many(USER, [message.lesson])
            yield spam_filter.score(USER, near_copy(message.read(), random)).is_spam
            spam_filter.forget(USER, message.read())


def _next_issues(taught: list[Message], later: list[Message]) -> Iterator[bool]:
    by_sender: dict[str, list[Message]] = {}
    for message in only("ham", later):
        by_sender.setdefault(parseaddr(message.lesson.sender)[1], []).append(message)
    with trained(taught) as spam_filter:
        for lost, following, *_ in (sent for sent in by_sender.values() if len(sent) > 1):
            if flagged(spam_filter, lost):
                spam_filter.learn_many(USER, [lost.lesson])
                yield not flagged(spam_filter, following)
                spam_filter.forget(USER, lost.read())


def _fifty_each(messages: list[Message]) -> list[Message]:
    return only("ham", messages)[:50] + only("spam", messages)[:50]


def _share(successes: list[bool]) -> str:
    return share(sum(successes), len(successes))


def near_copy(raw: bytes, random: Random) -> bytes:
    """Another sender name, Message-ID and network; a tag in the subject; a tenth of the words."""

    def nonsense(match: re.Match[bytes]) -> bytes:
        return match[1] + bytes(random.choices(b"abcdefghijklmnopqrstuvwxyz", k=8))

    head, blank, body = raw.partition(b"\n\n")
    head = re.sub(rb"(?im)^(message-id:\s*<|from:[^@\n]*?)[\w.$-]+(?=@)", nonsense, head)
    head = re.sub(rb"(?im)^(subject: ?)", lambda match: nonsense(match) + b" ", head)
    head = re.sub(rb"\[\d+\.\d+", lambda _: b"[%d.%d" % (*random.sample(range(11, 126), 2),), head)
    body = _WORD.sub(lambda word: word[0][::-1] if random.random() < 0.1 else word[0], body)
    return head + blank + body


def padding(corpora: Corpora) -> Iterator[str]:
    """The model has learned 10,000 messages, none padded; the sender knows its hammiest words."""
    taught, spam = corpora.main[:10_000], only("spam", corpora.main[10_000:14_000])
    hammy, random = _hammiest(taught), Random(1)
    ham_texts = [read_content(parse(m.read())).text.split() for m in only("ham", taught[-3000:])]
    passages = [words[:300] for words in ham_texts if len(words) >= 300]

    def words() -> str:
        return " ".join(random.sample(hammy, 300))

    css = "<style>" + "".join(f".c{n} {{ margin: {n}px }}\n" for n in range(1000)) + "</style>"
    junk = b"".join(b"X-Pad-%d: %s\n" % (n, words()[:200].encode()) for n in range(100))
    attacks: dict[str, Callable[[bytes], bytes]] = {
        "unpadded": lambda raw: _edited(raw, "", ""),
        "300 hammiest words, visible": lambda raw: _edited(raw, "", words()),
        "300 words of real ham, visible": lambda raw: _edited(
            raw, "", " ".join(random.choice(passages))
        ),
        "300 hammiest words, hidden": lambda raw: _edited(raw, "", words(), hidden=True),
        "its subject, questions and 300 hammiest words": lambda raw: _edited(
            raw, "", f"{_plain_subject(raw)}? Yes? {words()}"
        ),
        "20 KB of headers first": lambda raw: junk + _edited(raw, "", ""),
        "20 KB of CSS first": lambda raw: _edited(raw, css, ""),
        "300 hammiest words first, visible": lambda raw: _edited(raw, words() + "\n", ""),
    }
    with trained(taught) as spam_filter:
        for name, attack in attacks.items():
            missed = sum(not spam_filter.score(USER, attack(m.read())).is_spam for m in spam)
            yield f"{name}: spam missed {share(missed, len(spam))}"


def _plain_subject(raw: bytes) -> str:
    return " ".join(re.findall(r"\w+", parse(raw).header("subject")))


def _hammiest(messages: list[Message]) -> list[str]:
    seen = {"ham": Counter[str](), "spam": Counter[str]()}
    for message in messages[::4]:
        text = read_content(parse(message.read())).text.lower()
        seen[message.label].update(set(re.findall(r"\b[a-z]{3,12}\b", text)))
    odds = {word: count / (seen["spam"][word] + 5) for word, count in seen["ham"].items()}
    return sorted(odds, key=lambda word: (-odds[word], word))[:1000]


def _edited(raw: bytes, before: str, after: str, hidden: bool = False) -> bytes:
    """Pads each text part. What only HTML can carry turns plain text into HTML."""
    message = email.message_from_bytes(raw)
    for part in message.walk():
        if part.get_content_maintype() != "text" or part.is_multipart():
            continue
        text = part.get_payload(decode=True)
        if (before.startswith("<") or hidden) and part.get_content_subtype() != "html":
            text = b"<pre>" + text.replace(b"<", b"&lt;") + b"</pre>"
            part.set_type("text/html")
        added = f'<div style="display:none">{after}</div>' if hidden else f"\n{after}\n"
        part.set_payload(before.encode() + text + added.encode())
        if part.get("Content-Transfer-Encoding", "7bit") != "7bit":
            del part["Content-Transfer-Encoding"]
            encode_base64(part)
    return message.as_bytes(policy=message.policy.clone(max_line_length=0))
