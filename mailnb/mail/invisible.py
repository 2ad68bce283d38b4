"""Characters that show as nothing, which senders put inside words and use as padding."""

import re

_INVISIBLE = re.compile(
    "[\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f"
    "\u202a-\u202e\u2060-\u206f\u2800\u3164\ufe00-\ufe0f\ufeff\uffa0\U000e0000-\U000e0fff]+"
)
_ASCII = bytes(range(128))


def without_invisible(text: str) -> str:
    return _INVISIBLE.sub("", text) if _INVISIBLE.search(beyond_ascii(text)) else text


def beyond_ascii(text: str) -> str:
    """Its other characters. In most mail they are few, so a search of them alone is quick."""
    return "" if text.isascii() else text.encode(errors="replace").translate(None, _ASCII).decode()
