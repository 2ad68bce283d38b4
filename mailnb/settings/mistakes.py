"""Says what msgspec found wrong in a settings file, in the file's own terms."""

import difflib
import json
import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec import inspect

from mailnb.printable import printable
from mailnb.settings.root import Settings

Step = str | int

_KINDS = {
    "float": "a number",
    "int": "a whole number",
    "bool": "true or false",
    "str": "text in quotes",
    "array": "a list in square brackets",
    "object": "a table",
}
_BOUNDS = {">=": "at least", ">": "above", "<=": "at most", "<": "below"}
# For tomllib's message, a new line, and the rest of the line from the place that it names.
_SYNTAX_HINTS = {
    r"Cannot declare": "Move its settings under the same heading further up.",
    r"Cannot overwrite": "That setting is there already: keep one.",
    r".*\n\r(?!$)": "Its lines end in CR alone: save it with LF or CRLF.",
    r".*\n```": "Remove that line.",
    r"Expected '.*\n@": 'An address goes in quotes: "alice@example.org".',
    r"Expected '='|Invalid statement": "A line is NAME = VALUE, a [heading] or a # comment.",
    r"Invalid value.*\n(?i:true|false|yes|no)\b": "Write true or false, in lower case.",
    r"Invalid value": "Text goes in straight quotes.",
    r"Expected newline": (
        "A line has one value: text in quotes, a list in square brackets, or a number such as 6.5, "
        "with no unit."
    ),
}
_SEE = "docs/settings.md lists every setting."


def in_plain_words(
    error: msgspec.ValidationError, document: dict[str, Any], convert: Callable[[Any], object]
) -> str:
    problem, _, where = str(error).partition(" - at `$")
    steps: list[Step] = []
    for name, number in re.findall(r"\.(\w+)|\[(\d+|\.\.\.)\]", where):
        steps.append(
            name or (int(number) if number.isdigit() else _entry(steps, document, convert))
        )
    value: Any = document
    kinds: list[inspect.Type] = [inspect.type_info(Settings)]
    for step in steps:
        value, kinds = value[step], [found for kind in kinds for found in _inside(kind, step)]

    if found := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        return _unknown(found[1], value, steps, kinds)
    if found := re.fullmatch(r"Object missing required field `(.*)`", problem):
        return f"{_table(steps)} needs `{found[1]}`. {_SEE}"
    if demand := _demand(problem, steps, kinds):
        return f"{_key(steps)} {demand}, not {_shown(value)}."
    place = _table(steps) if isinstance(value, dict) else _key(steps)
    return f"in {place}: {problem}." if steps else f"{problem}."


def syntax_hint(error: ValueError, text: str) -> str:
    """Text copied from a web page brings spaces and quotes that only look like TOML's."""
    rest = ""
    if place := re.search(r"line (\d+), column (\d+)", str(error)):
        rest = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :]
    if not rest[:1].isascii() and not rest[:1].isalnum():
        return f" That is a {unicodedata.name(rest[0], 'stray character').lower()}: retype it."
    hints = (hint for sign, hint in _SYNTAX_HINTS.items() if re.match(sign, f"{error}\n{rest}"))
    return next((f" {hint}" for hint in hints), "")


def _entry(steps: list[Step], document: dict[str, Any], convert: Callable[[Any], object]) -> str:
    """msgspec does not say which entry of [users], [domains] or [aliases] it refused."""
    table = str(steps[0])
    for name, entry in document[table].items():
        try:
            convert({table: {name: entry}})
        except msgspec.ValidationError as error:
            if "[...]" in str(error):
                return str(name)
    raise AssertionError("one entry was refused")


def _inside(kind: inspect.Type, step: Step) -> Iterator[inspect.Type]:
    if isinstance(kind, inspect.StructType):
        inner = [field.type for field in kind.fields if field.encode_name == step]
    elif isinstance(kind, inspect.DictType):
        inner = [kind.value_type]
    else:
        inner = [kind.item_type] if isinstance(kind, inspect.CollectionType) else []
    for each in inner:
        yield from each.types if isinstance(each, inspect.UnionType) else [each]


def _names(kinds: list[inspect.Type]) -> list[str]:
    tables = (kind for kind in kinds if isinstance(kind, inspect.StructType))
    return [field.encode_name for table in tables for field in table.fields]


def _unknown(name: str, table: dict[str, Any], steps: list[Step], kinds: list[inspect.Type]) -> str:
    top = inspect.type_info(Settings)
    tables = (key for key in _names([top]) if name in _names(list(_inside(top, key))))
    if len(steps) == 2 and steps[0] in ("users", "domains") and isinstance(table[name], dict):
        hint = f'A name with a dot goes in quotes: [{steps[0]}."{steps[1]}.{name}"].'
    elif name in _names([top]):
        hint = "It belongs at the top of the file, before any table."
    elif home := next(tables, None):
        hint = f"It belongs in [{home}]."
    elif close := difflib.get_close_matches(name.lower(), _names(kinds), 1):
        hint = f"Did you mean `{close[0]}`?"
    else:
        hint = _SEE
    return printable(f"{_table(steps)} has no setting `{name}`. {hint}", 500)


def _demand(problem: str, steps: list[Step], kinds: list[inspect.Type]) -> str | None:
    choices = [v for kind in kinds if isinstance(kind, inspect.LiteralType) for v in kind.values]
    if choices:
        return f"must be {' or '.join(map(json.dumps, choices))}"
    if found := re.fullmatch(r"Expected `(.*)`, got `(.*)`", problem):
        if found.groups() == ("array", "object") and steps[0] == "sync":
            return f"must be a list, or be headed [[{'.'.join(map(str, steps))}]]"
        return f"must be {' or '.join(_KINDS[k] for k in found[1].split(' | ') if k in _KINDS)}"
    if found := re.fullmatch(r"Expected `(?:int|float)` ([<>]=?) (\S+?)(?:\.0)?", problem):
        return f"must be {_BOUNDS[found[1]]} {found[2]}"
    if problem.endswith("of length >= 1"):
        return "must hold something"
    if "matching regex" in problem:
        return "must be a plain name"
    return "must be a path in quotes" if problem == "Expected a path" else None


def _table(steps: list[Step]) -> str:
    if not steps:
        return "the top level"
    names = [
        s if re.fullmatch(r"[\w-]+", s, re.ASCII) else f'"{printable(s)}"'
        for s in steps
        if isinstance(s, str)
    ]
    if isinstance(number := steps[-1], int):
        return f"[[{'.'.join(names)}]] number {number + 1}"
    numbers = [f" of number {step + 1}" for step in steps if isinstance(step, int)]
    return f"[{'.'.join(names)}]{''.join(numbers)}"


def _key(steps: list[Step]) -> str:
    *table, key = steps
    if isinstance(key, int):
        return f"entry {key + 1} of {_key(table)}"
    return f"`{printable(key)}` in {_table(table)}" if table else f"`{key}`"


def _shown(value: object) -> str:
    """A password typed in the wrong place must not reach a log."""
    if isinstance(value, str) and not re.fullmatch(r"[\w .,-]{0,16}", value):
        return "text"
    if isinstance(value, dict | list):
        return "a table" if isinstance(value, dict) else "a list" if value else "[]"
    return printable(json.dumps(value, ensure_ascii=False, default=str), 100)
