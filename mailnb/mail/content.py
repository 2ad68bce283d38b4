"""The text, links and pictures that a reader sees on opening a message. Never raises.

Only text that is shown counts towards the limit, so padding cannot push the real text out.
"""

import re

from msgspec import Struct

from mailnb.mail.html.budget import Budget
from mailnb.mail.mime import MAX_TEXT_BYTES, Message, Part
from mailnb.mail.text.folding import fold
from mailnb.mail.text.gateways import with_targets, without_banners
from mailnb.mail.text.invisible import (
    MAX_DIRECTION_MARKS,
    RIGHT_TO_LEFT,
    as_shown,
    beyond_ascii,
    without_invisible,
)

# About 500 words. Every other limit on how much text is read follows from this one.
TEXT_CHARS = 3000

_MARKUP = ("text/html", "image/svg+xml")
# These are three patterns because a fixed start is found many times faster than a choice of starts.
_URLS = [
    re.compile(start + r"""[^\s<>"')]{1,200}""")
    for start in ("https?://", "HTTPS?://", r"www\.(?<!//www\.)")
]
_WIDE_SPACE = re.compile(r"[^\S\xa0]")
_SPACES = re.compile("  +")
_CALENDAR_FOLD = re.compile(r"\r?\n[ \t]")
_CALENDAR_TEXT = re.compile(
    r'(?im)^(?:summary|description|location|url)(?:;(?:[^:"\n]|"[^"\n]*+")*+)?:(.*)'
)
_CALENDAR_ESCAPE = re.compile(r"\\([,;\\])")


class Content(Struct):
    # The visible text after `fold`, with single spaces and no blank lines.
    text: str = ""
    # A link that spells out where it redirects to is followed by that address.
    links: list[str] = []
    images: list[str] = []
    tags: list[tuple[str, dict[str, str]]] = []
    hidden_chars: int = 0


def read_content(message: Message, chars: int = TEXT_CHARS) -> Content:
    content, budget = Content(), Budget()
    parts = [part for part in message.parts if part.body and not part.passed_over]
    if len(parts) > 1:  # the body is read before the attachments, as a person reads it
        parts.sort(key=lambda part: part.attached or not part.kind.startswith("text/"))
    texts: list[str] = []
    room = 2 * MAX_TEXT_BYTES
    for part in parts:
        kind = part.opens_as
        if kind in _MARKUP:
            text = _tidy(_read_page(part.text(len(part.body)), chars, budget, content), budget)
        elif kind == "text/calendar":
            text = _tidy(_read_calendar(part.text()), budget)
        elif kind.startswith("text/"):
            text = _read_plain(part, chars, budget)
        else:
            continue
        taken = text[:chars]
        if text := without_banners(fold(taken)[:chars].rstrip()):
            texts.append(text)
        # What folding takes out counts too, or each part could make it do the same work again.
        chars -= max(len(taken), len(text)) + bool(text)
        room -= min(len(part.body), MAX_TEXT_BYTES)
        if room <= 0 or chars <= 0:
            break
    content.text = text = "\n".join(texts)
    content.links = with_targets(content.links + [url for p in _URLS for url in p.findall(text)])
    return content


def _read_plain(part: Part, chars: int, budget: Budget) -> str:
    """Decodes more of the part only while white space and padding leave it short of `chars`."""
    limit = 2 * chars
    while True:
        text = _tidy(part.text(limit), budget)
        if len(text) > chars or limit >= min(len(part.body), MAX_TEXT_BYTES):
            return text
        limit = min(8 * limit, MAX_TEXT_BYTES)


def _read_page(markup: str, chars: int, budget: Budget, content: Content) -> str:
    from mailnb.mail.html.page import read_html  # plain mail saves the 15 ms of this import

    page = read_html(markup, chars, budget)
    content.links += page.links
    content.images += page.images
    content.tags += page.tags
    content.hidden_chars += page.hidden_chars
    return page.text


def _read_calendar(source: str) -> str:
    """What a client shows of an invitation (RFC 5545 §3.1, §3.3.11)."""
    text = "\n".join(_CALENDAR_TEXT.findall(_CALENDAR_FOLD.sub("", source)))
    return _CALENDAR_ESCAPE.sub(r"\1", text.replace("\\n", "\n").replace("\\N", "\n"))


def _tidy(text: str, budget: Budget) -> str:
    if RIGHT_TO_LEFT in text and budget.left > 0:
        budget.left -= min(len(text), MAX_DIRECTION_MARKS)
        return _squeezed(as_shown(text))
    return _squeezed(without_invisible(text))


def _squeezed(text: str) -> str:
    """Without blank lines, and with each run of white space made one character."""
    text = text[: 2 * MAX_TEXT_BYTES]
    lines = text.replace("\xa0", " ").split("\n")
    if _WIDE_SPACE.search(beyond_ascii(text)):
        return "\n".join(filter(None, map(" ".join, map(str.split, lines))))
    # This gives the same faster, since it does not make a string of each word.
    text = "\n".join(filter(None, map(str.strip, lines)))
    for space in "\t\r\v\f\x1c\x1d\x1e\x1f":
        if space in text:
            text = text.replace(space, " ")
    return _SPACES.sub(" ", text)
