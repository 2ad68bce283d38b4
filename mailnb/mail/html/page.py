"""The text, links and pictures that a reader sees in an HTML part. Never raises.

Where the budget does not cover the styles, they hide nothing. Where it does not even cover the
tags, they are stripped from the rest of the page. So costly markup cannot keep text unread.
"""

import re

from msgspec import Struct

from mailnb.mail.html.budget import Budget, OverBudgetError
from mailnb.mail.html.parser import Attributes, Parser
from mailnb.mail.html.sheet import FIRST_CHILD, Sheet
from mailnb.mail.html.style import Look, restyled
from mailnb.mail.text.invisible import (
    END_OVERRIDE,
    LEFT_TO_RIGHT,
    RIGHT_TO_LEFT,
    without_invisible,
)

MAX_TAGS = 40
MAX_ADDRESS_CHARS = 4096
MAX_UNPARSED_CHARS = 1 << 20

_PLAIN = Look()
_NO_ATTRIBUTES: Attributes = {}
# Elements whose content is neither shown nor counted as hidden text.
_UNSEEN = frozenset({"script", "style", "title", "template", "xml", "iframe", "noembed"})
_UNSEEN_LOOK = Look(hidden=True, removed=True)
_WITHOUT_TEXT = frozenset({"img", "meta", "link"})
# These start a new line. Any other tag, known or made up, leaves a word whole. `text` is SVG's.
_BLOCKS = frozenset(
    "address article aside blockquote body br button caption center dd div dl dt fieldset "  # noqa: SIM905
    "figure footer form h1 h2 h3 h4 h5 h6 header hr li main nav ol option p pre section table "
    "td text th tr ul".split()
)
# Unlike a line end in the source, this ends a direction override. lxml leaves none in the text.
_BREAK = "\0"
_PRESENTATIONAL = frozenset({"color", "text", "bgcolor", "background", "hidden", "dir"})
_TAGS = re.compile(r"(?:<[^<>]*+>)++")


class Page(Struct):
    # It still has its invisible characters, and marks for the overrides that styles make.
    text: str = ""
    hidden_chars: int = 0
    links: list[str] = []
    images: list[str] = []
    # The first start tags, with their attributes.
    tags: list[tuple[str, Attributes]] = []


def read_html(source: str, enough_chars: int, budget: Budget) -> Page:
    """Stops soon after it has seen `enough_chars` of visible text."""
    try:
        return _Reader.take().read(source, enough_chars, budget, Sheet(source, budget))
    except OverBudgetError:
        return _Reader.take().read(source, enough_chars, budget, None)


class _Reader(Parser):
    """Works out each element's look from its parent's, as lxml reports its start tag."""

    def _begin(self, budget: Budget, sheet: Sheet | None) -> None:
        self._page, self._budget, self._sheet = Page(), budget, sheet
        self._rules = sheet if sheet and sheet.has_rules else None
        self._pieces: list[str] = []
        self._looks: dict[tuple[Look, str], Look] = {}
        self._place = 0
        # The open element's look, the sheet's context for its next child, and the mark of any
        # direction override in force. `_outer` has what to restore, and to write, at each end tag.
        self._look, self._context, self._override = _PLAIN, FIRST_CHILD, ""
        self._outer: list[tuple[Look, int, str, str]] = []

    def read(self, source: str, room: int, budget: Budget, sheet: Sheet | None) -> Page:
        """Without a sheet, no style has any effect."""
        self._begin(budget, sheet)
        page, pieces = self._page, self._pieces
        # Visible text is counted only when enough has gathered that it might fill the room.
        at, counted, uncounted = 0, 0, ""
        for at, work in self.chunks(source):
            if sheet:
                budget.spend(work)
            else:
                budget.left -= work
            if budget.left <= 0:
                break
            if room < at < len(source):
                uncounted += "".join(pieces[counted:])
                counted = len(pieces)
                if len(uncounted) >= room:
                    room, uncounted = room - _shown_chars(uncounted), ""
                if room <= 0:
                    break
        self.finish()
        if budget.left <= 0:
            self._read_without_tags(source[at : at + MAX_UNPARSED_CHARS])
        text = "".join(pieces)
        if RIGHT_TO_LEFT in text:
            text = text.replace("\n", " ")
        page.text = text.replace(_BREAK, "\n")
        self._begin(budget, None)  # a parser that waits should not hold on to the page
        self.give_back()
        return page

    def _read_without_tags(self, source: str) -> None:
        """lxml still decodes the entities, which takes no more than the length of the text."""
        for _ in self.chunks(_TAGS.sub(" ", source).replace("<", " ")):
            pass
        self.finish()

    def start(self, name: str, attributes: Attributes) -> None:
        look = own = self._look
        context, override, ending, css = self._context, self._override, "", ""
        attributes = attributes or _NO_ATTRIBUTES  # lxml's own empty mapping is slow
        self._place = place = self._place + 1
        if place <= MAX_TAGS:
            self._page.tags.append((name, attributes))
        if rules := self._rules:
            css, self._context, context = rules.match(name, attributes, place, context)
        if name in _WITHOUT_TEXT:
            if name == "img" and "src" in attributes:
                self._page.images.append(attributes["src"][:MAX_ADDRESS_CHARS])
        elif name in _UNSEEN:
            self._look = _UNSEEN_LOOK
        elif not look.removed:
            if attributes:
                if "style" in attributes:
                    css += attributes["style"]
                if name == "a" or not _PRESENTATIONAL.isdisjoint(attributes):
                    css = _presentational(name, attributes) + css
            if css and self._sheet:
                self._look = own = self._looks.get((look, css)) or self._restyled(look, css)
            if own.removed:
                pass
            elif name in _BLOCKS:
                self._pieces.append(_BREAK)
                ending, self._override = _BREAK + override, ""
            elif name == "a" and (link := attributes.get("href") or attributes.get("xlink:href")):
                self._page.links.append(link[:MAX_ADDRESS_CHARS])
            if own.overrides and css:
                self._override = RIGHT_TO_LEFT if own.right_to_left else LEFT_TO_RIGHT
                self._pieces.append(self._override)
                ending = END_OVERRIDE + ending
        self._outer.append((look, context, override, ending))

    def end(self, _: str) -> None:
        self._look, self._context, self._override, ending = self._outer.pop()
        if ending:
            self._pieces.append(ending)

    def data(self, text: str) -> None:
        look = self._look
        if not look.hidden:
            self._pieces.append(text)
        elif look is not _UNSEEN_LOOK:
            self._page.hidden_chars += len(text.strip())
            if not (look.removed or look.tiny):  # it still takes up room between words
                self._pieces.append(" ")

    def depth(self) -> int:
        return len(self._outer)

    def _restyled(self, look: Look, css: str) -> Look:
        own = self._looks[look, css] = restyled(look, css, self._budget)
        return own


def _shown_chars(text: str) -> int:
    return len(" ".join(without_invisible(text).replace(_BREAK, " ").split()))


def _presentational(name: str, attributes: Attributes) -> str:
    """What an element's own attributes say of its look, as CSS that any other overrides."""
    css = "color:#0000ee;" if name == "a" and "href" in attributes else ""
    if colour := attributes.get("text" if name == "body" else "color"):
        css += f"color:{colour};"
    if "bgcolor" in attributes:
        css += f"background:{attributes['bgcolor']};"
    if "background" in attributes:
        css += "background:url();"
    if "dir" in attributes:
        css += f"direction:{attributes['dir']};" + "unicode-bidi:bidi-override;" * (name == "bdo")
    return css + "display:none;" if "hidden" in attributes else css
