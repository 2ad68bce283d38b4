"""Cuts the text that was read into pieces, so that a template can mark the telling ones."""

import re
from collections import defaultdict
from itertools import islice

from mailnb.verdict import Explanation, Label

MAX_TRIED = 200
MAX_MARKED = 12
# A word is marked only if it has this share of the top word's points, or most words would be.
LEAST_SHARE = 0.15

# The views whose features are words or hosts, as the text has them.
_IN_TEXT = re.compile(r"word|link")
# They count, but "the" tells a person nothing.
_LITTLE_WORD = re.compile(r"\s*[a-z]{0,3}")
# Chinese, Japanese and Korean have no spaces, so their characters are no part of a longer word.
_LETTER = r"[^\W\u2e80-\ud7ff]"


def marked(explanation: Explanation) -> list[tuple[str, Label | None]]:
    """Joined, the pieces are the text."""
    text = explanation.text
    points: dict[str, float] = defaultdict(float)
    for reason in explanation.reasons:
        if _IN_TEXT.search(reason.view) and not _LITTLE_WORD.fullmatch(reason.text):
            points[reason.text.lower()] += reason.points
    ranked = sorted(points, key=lambda phrase: -abs(points[phrase]))[:MAX_TRIED]
    telling = list(islice((each for each in ranked if _pattern(each).search(text)), MAX_MARKED))
    labels: list[Label | None] = [None] * len(text)
    for phrase in reversed(telling):  # where two overlap, the more telling one shows
        if abs(points[phrase]) >= LEAST_SHARE * abs(points[telling[0]]):
            label: Label = "spam" if points[phrase] > 0 else "ham"
            for found in _pattern(phrase).finditer(text):
                labels[found.start() : found.end()] = [label] * len(found[0])
    starts = [place for place, each in enumerate(labels) if not place or each != labels[place - 1]]
    return [(text[a:b], labels[a]) for a, b in zip(starts, [*starts[1:], None], strict=False)]


def _pattern(phrase: str) -> re.Pattern[str]:
    words = r"\W{0,5}".join(map(re.escape, phrase.split()))
    return re.compile(rf"(?<!{_LETTER}){words}(?!{_LETTER})", re.IGNORECASE)
