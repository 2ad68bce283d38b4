"""The files in filters/ and contrib/systemd/, which the wheel carries beside this module."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

_PACKED = Path(__file__).parent / "files"
_TOP = _PACKED if _PACKED.is_dir() else Path(__file__).parents[2]


def shipped(name: str, replacements: Mapping[str, object] | None = None) -> str:
    """The file's text, with this machine's values in place of the usual ones."""
    text = (_TOP / name).read_text(encoding="utf-8")
    if not replacements:
        return text
    assert all(old in text for old in replacements), name
    # In one pass, so that no new value is itself replaced.
    pattern = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
    return re.sub(pattern, lambda found: str(replacements[found[0]]), text)


def quoted(value: object) -> str:
    """A string for TOML or Sieve, which escape printable text as JSON does."""
    return json.dumps(str(value), ensure_ascii=False)
