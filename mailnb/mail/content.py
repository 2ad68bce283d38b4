"""What a reader sees on opening a message, within a budget that padding does not use up."""

import re
from dataclasses import dataclass, field

from mailnb.mail.folding import fold
from mailnb.mail.gateways import with_targets, without_banners
from mailnb.mail.invisible import without_invisible
from mailnb.mail.mime import MAX_TEXT_BYTES, Message

TEXT_CHARS = 2500
# For all of a message's HTML: 25,000 plain tags, or fewer that are costly.
MAX_EFFORT = 250_000
_PIECE_CHARS = 3000

_URL = re.compile(r"""(?:https?://|HTTPS?://|www\.)[^\s<>"')]{1,200}""")


@dataclass(slots=True)
class Content:
    # Visible text alone, on its own lines, each with single spaces.
    text: str = ""
    links: list[str] = field(default_factory=list)
    images: list[str] = field(default_factory=list)
    tags: list[tuple[str, dict[str, str]]] = field(default_factory=list)
    hidden_chars: int = 0
    effort: int = 0
    # The start of the plain text before any charset is applied, since its label may be wrong.
    undecoded: bytes = b""


def read_content(message: Message) -> Content:
    content = Content()
    parts = [part for part in message.parts if part.kind.startswith("text/") and part.body]
    # Of alternatives a client shows the HTML, so the other can say anything. So can attachments.
    parts.sort(key=lambda part: (part.attached, part.alternative and part.kind != "text/html"))
    html_shown = False
    room = 2 * MAX_TEXT_BYTES
    for part in parts:
        if room <= 0 or len(content.text) >= TEXT_CHARS:
            break
        if part.kind == "text/html":
            text = _read_page(part.text(), content)
            html_shown |= part.alternative and bool(text.strip())
        elif part.alternative and html_shown:
            continue
        else:
            text = without_invisible(part.text())
            content.undecoded = content.undecoded or part.content(4 * TEXT_CHARS)
        room -= min(len(part.body), MAX_TEXT_BYTES)
        content.text = _tidy(f"{content.text}\n{without_banners(_tidy(text))}")
    content.links = with_targets(content.links + _URL.findall(content.text))
    return content


def _read_page(markup: str, content: Content) -> str:
    from mailnb.mail.html import read_html  # 60 ms that `mailnb filter` can often save

    page = read_html(markup, TEXT_CHARS, MAX_EFFORT - content.effort)
    content.effort += page.effort
    content.links += page.links
    content.images += page.images
    content.tags += page.tags
    content.hidden_chars += page.hidden_chars
    return page.text


def _tidy(text: str) -> str:
    lines: list[str] = []
    while sum(map(len, lines)) + len(lines) < TEXT_CHARS and (text := text.lstrip()):
        piece, text = text[:_PIECE_CHARS], text[_PIECE_CHARS:]
        lines += filter(None, map(" ".join, map(str.split, piece.split("\n"))))
    return fold("\n".join(lines)[:TEXT_CHARS])[:TEXT_CHARS]
