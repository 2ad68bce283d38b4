"""A page's style sheets, and which elements their rules apply to.

A rule for one tag, class or id is looked up as the page is read. Any other needs a tree and
soupsieve, which cost ten times as much as the reading, so it waits until it is seen to matter.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from mailnb.mail.html.style import relevant, uncommented

MAX_SHEET_CHARS = 128 << 10
MAX_RULES = 2000
MAX_SELECTOR_CHARS = 120
MAX_ATTRIBUTE_CHARS = 200
MAX_CLASSES = 30
MAX_TREE_RULES = 60
MAX_TREE_TAGS = 6000
# Looks at an element, while the tree is built and searched: about a tenth of a second.
MAX_TREE_STEPS = 200_000
# The device that @media rules are held against.
SCREEN_PIXELS = 800
# Stands among the names of an element whose start tag comes next after an image's.
AFTER_IMAGE = "+img"

_BRACE = re.compile(r"([{}])")
_WIDTH = re.compile(r"\( ?(min|max)-(?:device-)?width ?: ?(\d{1,5})(?:px)? ?\)")
_SIMPLE = re.compile(r"(\*|[a-zA-Z][a-zA-Z0-9]*)?([.#][\w-]+|:link)?")
# What holds only as the reader acts, what is no element, and counting that soupsieve is slow at.
_UNUSABLE = re.compile(
    r":(?!not\(|is\(|where\(|has\(|root|link|empty|first-[co]|last-|only-|nth-)|\([-+n\d ]*\d{3}"
)
_ATTRIBUTE = re.compile(r"\[\s*([\w-]+)[^\]]*\]")
_CLASS_ATTRIBUTE = re.compile(r"""\[class~?=["']?([\w-]+)["']?\]""")
_ARGUMENTS = re.compile(r"\(.*\)")
_SIBLING = re.compile(r"[^\s>+~]+\s*[+~]")
_AFTER_IMAGE = re.compile(r"(?<![^ >+~])img(?:[.#][\w-]+)* ?\+ ?[^ >+~]+$")
_NAME = re.compile(r"[.#\[:]?[\w-]+")
_SELECTOR = re.compile(r"(?:[^,(]|\([^()]*+\)?)++")

Names = frozenset[str]


class Rule(NamedTuple):
    """Sorts as the cascade does: by specificity, then by place."""

    specificity: int
    place: int
    declarations: str
    selector: str
    # What an element that it applies to must have among its `names_of`.
    own_needs: Names
    # What it and its ancestors must have between them.
    needs: Names
    # What the page must have somewhere.
    page_needs: Names


class Sheet:
    def __init__(self) -> None:
        # By `p`, `.note`, `p.note`, `#top` or `*`.
        self.simple: dict[str, list[Rule]] = {}
        self.deferred: list[Rule] = []
        self._chars = self._rules = 0

    @property
    def too_large(self) -> bool:
        return self._chars > MAX_SHEET_CHARS or self._rules > MAX_RULES

    def add(self, css: str, *, late: bool) -> None:
        """`late` is for a sheet that follows text, which has been read without it."""
        self._chars += len(css)
        if self.too_large:
            return
        for selector, declarations in _rules(css):
            self._rules += 1
            key, specificity, *needs = _read_selector(selector)
            rule = Rule(specificity, self._rules, declarations, selector, *needs)
            if key:
                self.simple.setdefault(key, []).append(rule)
            if (late or not key) and "img" not in rule.own_needs:
                self.deferred.append(rule)

    def simple_rules(self, tag: str, classes: str, id_: str) -> list[Rule]:
        simple = self.simple
        found = simple.get("*", []) + simple.get(tag, [])
        names = ["." + name for name in classes.split(None, MAX_CLASSES)]
        for name in [*names, "#" + id_] if id_ else names:
            if name in simple:
                found += simple[name]
            if tag + name in simple:
                found += simple[tag + name]
        return found


def names_of(tag: str, attributes: Mapping[str, str]) -> list[str]:
    """`p`, `[class`, `[id`, `.note` and `#top` for `<p class=note id=top>`."""
    names = [tag, *[f"[{name}" for name in attributes]]
    if "class" in attributes:
        names += [f".{name}" for name in attributes["class"].split(None, MAX_CLASSES)]
    if "id" in attributes:
        names.append("#" + attributes["id"])
    return names


class TooCostlyError(Exception):
    """The page is built so that matching its rules would take too long."""


def matched(markup: str, rules: list[Rule]) -> dict[int, list[Rule]]:
    """The rules for each element, by its place among the start tags. Or TooCostlyError."""
    import soupsieve
    from bs4 import BeautifulSoup, Tag  # 60 ms

    steps = 0

    class MeteredTag(Tag):
        """Matching backtracks, and soupsieve has no limit of its own."""

        def __getattribute__(self, name: str) -> Any:
            nonlocal steps
            steps += 1
            if steps > MAX_TREE_STEPS:
                raise TooCostlyError
            return object.__getattribute__(self, name)

    if markup.count("<") > MAX_TREE_TAGS:
        raise TooCostlyError
    # The comment keeps Beautiful Soup from warning of what looks like a URL or like XML.
    soup = BeautifulSoup(
        "<!---->" + markup, "lxml", element_classes={Tag: MeteredTag}, multi_valued_attributes=None
    )
    places, present = {}, set()
    for place, element in enumerate(soup.find_all(True)):
        places[id(element)] = place
        attributes = {name: value[:MAX_ATTRIBUTE_CHARS] for name, value in element.attrs.items()}
        element.attrs = attributes  # type: ignore[assignment]
        present.update(names_of(element.name, attributes))  # type: ignore[arg-type]
    rules = [rule for rule in rules if rule.page_needs <= present]
    if len(rules) > MAX_TREE_RULES:
        raise TooCostlyError
    found: dict[int, list[Rule]] = {}
    for rule in rules:
        with suppress(soupsieve.SelectorSyntaxError, NotImplementedError, ValueError):
            for element in soup.select(rule.selector):
                found.setdefault(places[id(element)], []).append(rule)
    return found


@lru_cache(maxsize=32)
def _rules(css: str) -> list[tuple[str, str]]:
    """Each selector with its declarations, where they bear on what is seen."""
    rules: list[tuple[str, str]] = []
    for selectors, block in _blocks(uncommented(css).replace("<!--", "").replace("-->", "")):
        if declarations := relevant(block):
            for selector in map(str.strip, _SELECTOR.findall(selectors)):
                if 0 < len(selector) <= MAX_SELECTOR_CHARS and not _is_unusable(selector):
                    rules.append((selector, declarations))
                if len(rules) > MAX_RULES:
                    return rules
    return rules


def _is_unusable(selector: str) -> bool:
    return ":" in selector and bool(_UNUSABLE.search(_ATTRIBUTE.sub("", selector)))


def _blocks(css: str) -> Iterator[tuple[str, str]]:
    """Selectors and declarations, but not those inside an at-rule that does not hold."""
    pieces = iter(_BRACE.split(css))
    selectors, skipped = "", 0
    for text, brace in zip(pieces, pieces, strict=False):
        if skipped:
            skipped += 1 if brace == "{" else -1
        elif brace == "}":
            if selectors:
                yield selectors, text
            selectors = ""
        elif not (text := text.rpartition(";")[2].strip()).startswith("@"):
            selectors = text
        elif not _holds(text[:300]):
            skipped = 1


@lru_cache(maxsize=256)
def _holds(at_rule: str) -> bool:
    name, _, queries = " ".join(at_rule.lower().replace("(", " (").split()).partition(" ")
    for query in queries.split(",") if name == "@media" else ():
        widths = [(bound, int(pixels)) for bound, pixels in _WIDTH.findall(query)]
        if set(_WIDTH.sub("", query).split()) <= {"only", "screen", "all", "and"} and all(
            pixels <= SCREEN_PIXELS if bound == "min" else pixels >= SCREEN_PIXELS
            for bound, pixels in widths
        ):
            return True
    return False


@lru_cache(maxsize=4096)
def _read_selector(selector: str) -> tuple[str, int, Names, Names, Names]:
    """Its key if it is simple, its specificity, and the names that it needs."""
    bare = _ATTRIBUTE.sub(r"[\1", _CLASS_ATTRIBUTE.sub(r".\1", " ".join(selector.split())))
    weights = {"#": 10_000, ".": 100, "[": 100, ":": 100}
    specificity = sum([weights.get(name[0], 1) for name in _NAME.findall(bare)])
    whole = "" if "\\" in bare else _ARGUMENTS.sub("", bare)
    path = _SIBLING.sub(" ", whole).replace(">", " ")
    own = _needs(path.rpartition(" ")[2])
    if _AFTER_IMAGE.search(whole):  # in many templates, to hide a button that Gmail adds
        own |= {AFTER_IMAGE}
    key = ""
    if simple := _SIMPLE.fullmatch(selector):
        tag, name = (simple[1] or "*").lower(), simple[2] or ""
        key = "a" if name == ":link" else (tag + name).removeprefix("*") or "*"
    return key, specificity, own, _needs(path) | own, _needs(whole)


def _needs(path: str) -> Names:
    names = [name for name in _NAME.findall(path) if name[0] != ":"]
    return frozenset([name if name[0] in ".#" else name.lower() for name in names])
