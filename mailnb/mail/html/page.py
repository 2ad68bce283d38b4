"""What a reader sees of an HTML part, and how it is built. Never raises.

The parser's events are taken as they come, and no tree is built unless a style sheet needs one.
Where the styles cannot be worked out in time, all the text counts as shown.
"""

import re
from collections.abc import Container
from contextlib import suppress
from typing import Any

from lxml import etree
from msgspec import Struct

from mailnb.mail.html.sheet import (
    AFTER_IMAGE,
    MAX_TREE_RULES,
    Names,
    Rule,
    Sheet,
    TooCostlyError,
    matched,
    names_of,
)
from mailnb.mail.html.style import MAX_DECLARATIONS_CHARS, Look, relevant, restyled
from mailnb.mail.invisible import without_invisible

Attributes = dict[str, str]
# An open element: its look, its tag, its place among the start tags, and its parent.
Element = tuple[Look, str, int, Any]

_CHUNK_CHARS = 4096
_TAG_EFFORT = 5
_STYLE_EFFORT = 8
_TREE_EFFORT = 125_000
# Past these it is quicker to build the tree than to ask whether it is needed.
_MAX_POSSIBLE_LOOKS = 24
_MAX_TRIALS = 3000

_PLAIN = Look()
_REMOVED = Look(hidden=True, removed=True)
_ROOT: Element = (_PLAIN, "", -1, None)
_UNSEEN = frozenset({"script", "style", "title", "template", "xml", "iframe", "noembed"})
_WITHOUT_TEXT = frozenset({"img", "meta", "link"})
# Any other tag, known or made up, leaves a word whole. `text` is SVG's.
_BREAKS = frozenset(
    "address article aside blockquote body br button caption center dd div dl dt fieldset "  # noqa: SIM905
    "figure footer form h1 h2 h3 h4 h5 h6 header hr li main nav ol option p pre section table "
    "td text th tr ul".split()
)
_PRESENTATIONAL = frozenset({"color", "text", "bgcolor", "background", "hidden"})
_STYLING = _PRESENTATIONAL | {"style", "href"}
_STYLE_TAG = re.compile("<[sS][tT][yY][lL][eE]")


class Page(Struct):
    text: str = ""
    hidden_chars: int = 0
    # Roughly the microseconds that it can have taken.
    effort: int = 0
    links: list[str] = []
    images: list[str] = []
    tags: list[tuple[str, Attributes]] = []


def read_html(markup: str, enough_chars: int, effort: int) -> Page:
    """Stops soon after it has seen `enough_chars` of visible text, or spent `effort`."""
    try:
        reader = _IDLE.pop()
    except IndexError:
        reader = _Reader()
    page = reader.read(markup, enough_chars, effort // 2, {})
    if reader.sheet.too_large or reader.deferred_rules_matter():
        spent, rules = page.effort + _TREE_EFFORT, None
        if not reader.sheet.too_large and spent < effort:
            with suppress(TooCostlyError):
                rules = matched(markup, reader.sheet.deferred)
        page = reader.read(markup, enough_chars, effort // 2, rules)
        page.effort += spent
    reader.reset()
    _IDLE.append(reader)
    return page


class _Every:
    def __contains__(self, _: object) -> bool:
        return True


class _Reader:
    """A target for lxml's parser. Setting one up takes as long as a short page, so it is kept."""

    def __init__(self) -> None:
        self._parser = etree.HTMLParser(target=self)
        self.reset()

    def reset(self) -> None:
        self.sheet = Sheet()
        self._page = Page()
        self._tags = self._page.tags
        self._open = _ROOT
        self._depth = 0
        self._seen: list[str] = []
        self._css: list[str] = []
        # The elements that have text of their own, seen or not.
        self._holders: list[Element] = []
        self._from_rules: dict[tuple[str, str, str], str] = {}
        # An element with none of these looks as its parent does.
        self._styled_tags: Container[str] = ()
        self._styling = _STYLING
        self._matched: dict[int, list[Rule]] | None = {}

    def read(
        self, markup: str, room: int, effort: int, rules: dict[int, list[Rule]] | None
    ) -> Page:
        """`rules` are the deferred ones for each element; with None, no style hides anything."""
        if self._tags:
            self.reset()
        self._matched = rules
        page, pieces = self._page, []
        next_sheet = 0
        with suppress(etree.LxmlError):
            for start in range(0, len(markup), _CHUNK_CHARS):
                end = start + _CHUNK_CHARS
                self._parser.feed(markup[start:end])
                # An end tag that matches nothing makes the parser search all that is open.
                page.effort += 2 * self._depth
                if end >= len(markup) or page.effort + _TAG_EFFORT * len(self._tags) >= effort:
                    break
                if room > 0 and sum(map(len, self._seen)) >= room:
                    pieces.append(without_invisible("".join(self._seen)))
                    self._seen.clear()
                    room -= len(" ".join(pieces[-1].split()))
                # A sheet at the foot of the page applies to its top as well.
                if room <= 0 and not self._css and next_sheet < start:
                    if not (found := _STYLE_TAG.search(markup, start)):
                        break
                    next_sheet = found.end()
            self._parser.close()
        page.effort += _TAG_EFFORT * len(self._tags)
        page.text = "".join(pieces) + without_invisible("".join(self._seen))
        return page

    def start(self, tag: str, attributes: Attributes) -> None:
        parent, place = self._open, len(self._tags)
        look = parent[0]
        attributes = attributes or {}  # lxml's empty mapping is slow
        self._tags.append((tag, attributes))
        if tag in _WITHOUT_TEXT:
            if tag == "img" and "src" in attributes:
                self._page.images.append(attributes["src"])
        elif tag in _UNSEEN:
            look = _REMOVED
        elif not look.removed:
            if self._matched is None:
                pass
            elif place in self._matched:
                look = self._look(look, tag, attributes, self._matched[place])
            elif tag in self._styled_tags or not self._styling.isdisjoint(attributes):
                look = self._look(look, tag, attributes, None)
            if look.removed:
                pass
            elif tag in _BREAKS:
                self._seen.append("\n")
            elif tag == "a" and (link := attributes.get("href") or attributes.get("xlink:href")):
                self._page.links.append(link)
        self._open = (look, tag, place, parent)
        self._depth += 1

    def end(self, _: str) -> None:
        look, tag, _, parent = self._open  # type: ignore[assignment]
        self._open = parent or _ROOT
        self._depth -= 1
        if tag in _BREAKS:
            if not look.removed:
                self._seen.append("\n")
        elif tag == "style":
            css = "".join(self._css)
            self._css.clear()
            self.sheet.add(css, late=bool(self._holders))
            self._from_rules.clear()
            if simple := self.sheet.simple:
                self._styling |= {"class", "id"}
                self._styled_tags = _Every() if "*" in simple else simple
            self._page.effort += len(css) // 8

    def data(self, text: str) -> None:
        element = self._open
        look = element[0]
        if not look.hidden:
            self._seen.append(text)
        elif element[1] in _UNSEEN:
            if element[1] == "style":
                self._css.append(text)
            return
        else:
            self._page.hidden_chars += len(text.strip())
            if not (look.removed or look.tiny):  # it still takes up room between words
                self._seen.append(" ")
        if not text.isspace():
            self._holders.append(element)

    def close(self) -> None:
        """lxml asks for this."""

    def _look(self, look: Look, tag: str, attributes: Attributes, more: list[Rule] | None) -> Look:
        declarations = ""
        if self.sheet.simple or more:
            key = (tag, attributes.get("class", ""), attributes.get("id", ""))
            if more:
                declarations = self._cascade(self.sheet.simple_rules(*key) + more)
            elif key in self._from_rules:
                declarations = self._from_rules[key]
            else:
                declarations = self._from_rules[key] = self._cascade(self.sheet.simple_rules(*key))
        if "style" in attributes:
            declarations += attributes["style"]
        if tag == "a" or not _PRESENTATIONAL.isdisjoint(attributes):
            declarations = _presentational(tag, attributes) + declarations
        if not declarations:
            return look
        self._page.effort += _STYLE_EFFORT + len(declarations) // 16
        if len(declarations) > MAX_DECLARATIONS_CHARS:
            declarations = relevant(declarations)
        return restyled(look, declarations)

    def _cascade(self, rules: list[Rule]) -> str:
        if not rules:
            return ""
        self._page.effort += len(rules)
        rules.sort()
        return "".join([f"{rule.declarations};" for rule in rules])

    def deferred_rules_matter(self) -> bool:
        """Whether one of them might hide text that was read, or show text that was not."""
        if not (rules := self.sheet.deferred) or not self._holders:
            return False
        attributes = [attributes for _, attributes in self._tags if attributes]
        present = {tag for tag, _ in self._tags}
        present.update([f"[{name}" for name in set().union(*attributes)])
        classes = " ".join([each["class"] for each in attributes if "class" in each])
        present.update([f".{name}" for name in set(classes.split())])
        present.update(["#" + each["id"] for each in attributes if "id" in each])
        if not (rules := [rule for rule in rules if rule.page_needs <= present]):
            return False
        return len(rules) > MAX_TREE_RULES or self._might_change_what_is_seen(rules)

    def _might_change_what_is_seen(self, rules: list[Rule]) -> bool:
        """Follows down to each text every look that it could have, whichever rules match."""
        wanted = frozenset().union(*[rule.needs for rule in rules])
        known: dict[int, tuple[Names, set[Look]]] = {-1: (frozenset(), {_PLAIN})}
        fitting: dict[tuple[Names, Names], list[Rule]] = {}
        own_names: dict[tuple[str | None, ...], Names] = {}
        trials = 0
        for holder in self._holders:
            element, unknown = holder, []
            while element[2] not in known:
                unknown.append(element)
                element = element[3]
            names, looks = known[element[2]]
            for look, tag, place, _ in reversed(unknown):
                attributes = self._tags[place][1]
                kind = (tag, attributes.get("class"), attributes.get("id"), *attributes)
                if (own := own_names.get(kind)) is None:
                    own = own_names[kind] = wanted.intersection(names_of(tag, attributes))
                if self._tags[place - 1][0] == "img":
                    own |= {AFTER_IMAGE}
                names = names | own if own else names
                if (fit := fitting.get((own, names))) is None:
                    fit = [rule for rule in rules if rule.own_needs <= own and rule.needs <= names]
                    fitting[own, names] = fit
                if fit or len(looks) > 1:
                    choices = [[], fit, *[[rule] for rule in fit if len(fit) > 1]] if fit else [fit]
                    trials += len(looks) * len(choices)
                    if len(looks) > _MAX_POSSIBLE_LOOKS or trials > _MAX_TRIALS:
                        return True
                    looks = {
                        outer if outer.removed else self._look(outer, tag, attributes, choice)
                        for outer in looks
                        for choice in choices
                    } | {look}
                else:
                    looks = {look}
                known[place] = names, looks
            if len(looks) > 1 and len({_hiding(look) for look in looks}) > 1:
                return True
        return False


def _hiding(look: Look) -> tuple[bool, ...]:
    return (True,) if look.removed else (look.hidden, look.invisible, look.tiny)


_IDLE: list[_Reader] = []


def _presentational(tag: str, attributes: Attributes) -> str:
    """What HTML itself says of an element's look, which any CSS overrides."""
    declarations = "color:#0000ee;" if tag == "a" and "href" in attributes else ""
    if colour := attributes.get("text" if tag == "body" else "color"):
        declarations += f"color:{colour};"
    if "bgcolor" in attributes:
        declarations += f"background:{attributes['bgcolor']};"
    if "background" in attributes:
        declarations += "background:url();"
    return declarations + "display:none;" if "hidden" in attributes else declarations
