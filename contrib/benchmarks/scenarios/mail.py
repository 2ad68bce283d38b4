"""The corpora, parsed once, and the error rates that every scenario reports."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from mailnb import SpamFilter
from mailnb.evaluation.corpus import Sample, read_index
from mailnb.learning.lesson import Lesson

USER = "user@example.org"
BATCH = 500


class Message:
    def __init__(self, sample: Sample) -> None:
        self.label = sample.label
        self.read = sample.read

    @cached_property
    def lesson(self) -> Lesson:
        return Lesson.of(self.read(), self.label)


class Corpora:
    def __init__(self, *paths: str, notices: str) -> None:
        self.main, self.old, self.modern = ([Message(s) for s in read_index(p)] for p in paths)
        files = sorted(Path(notices).rglob("*.eml"))
        self.notices = [Message(Sample("ham", file.name, file.read_bytes)) for file in files]


class Errors(NamedTuple):
    lost: int
    ham: int
    missed: int
    spam: int

    def __str__(self) -> str:
        lost = f"ham lost {share(self.lost, self.ham)}"
        return f"{lost}, spam missed {share(self.missed, self.spam)}" if self.spam else lost


def share(part: int, whole: int) -> str:
    return f"{100 * part / max(whole, 1):.2f}% ({part} of {whole})"


def only(label: str, messages: Iterable[Message]) -> list[Message]:
    return [message for message in messages if message.label == label]


def train(spam_filter: SpamFilter, messages: Sequence[Message], user: str = USER) -> SpamFilter:
    """As one `mailnb train` command does."""
    for start in range(0, len(messages), BATCH):
        spam_filter.learn_many(user, [m.lesson for m in messages[start : start + BATCH]])
    spam_filter.settle(user)
    return spam_filter


def trained(messages: Sequence[Message]) -> SpamFilter:
    return train(SpamFilter(":memory:"), messages)


def flagged(spam_filter: SpamFilter, message: Message, user: str = USER) -> bool:
    return spam_filter.score_features(user, message.lesson.features).is_spam


def errors(spam_filter: SpamFilter, messages: Sequence[Message], user: str = USER) -> Errors:
    ham, spam = (
        [flagged(spam_filter, message, user) for message in only(label, messages)]
        for label in ("ham", "spam")
    )
    return Errors(sum(ham), len(ham), spam.count(False), len(spam))


def total(parts: Iterable[Errors]) -> Errors:
    return Errors(*map(sum, zip(*parts, strict=True)))
