"""Text as words, and as its shape."""

import string
import unicodedata
from collections.abc import Iterable

import numpy as np

from mailnb.mail.text.invisible import beyond_ascii

_FORMS = bytes.maketrans(
    (string.digits + string.ascii_uppercase + string.ascii_lowercase + "\t").encode()
    + bytes(range(128, 256)),
    b"9" * 10 + b"A" * 26 + b"a" * 26 + b" " + b"8" * 128,
)


class _Spelling(dict[int, str]):
    """For str.translate: letters in lower case, spaces for punctuation."""

    MAX_REMEMBERED = 50_000

    def __missing__(self, code: int) -> str:
        char = chr(code)
        kind = unicodedata.category(char)[0]
        # Chinese, Japanese and Korean characters are each a word, and so are symbols and emoji.
        if code > 127 and (kind == "S" or unicodedata.east_asian_width(char) == "W"):
            spelling = f" {char} "
        else:
            spelling = char.lower() if kind in "LNM" or char in "$'" else " "
        if len(self) < self.MAX_REMEMBERED:
            self[code] = spelling
        return spelling


_SPELLING = _Spelling()
_ASCII_SPELLING = bytes(ord(_SPELLING[code]) if code < 128 else code for code in range(256))
_FEW_CHARACTERS = 20
MOST_WORDS = 1000


def words_of(text: str, most: int = MOST_WORDS) -> list[bytes]:
    # str.translate takes ten times as long as bytes.translate, and is seldom needed for much.
    if odd := beyond_ascii(text):
        if len(odd) > len(text) // 4 or len(chars := set(odd)) > _FEW_CHARACTERS:
            return _words_of_any_script(text, most)
        for char in chars:
            text = text.replace(char, _SPELLING[ord(char)])
    return utf8(text).translate(_ASCII_SPELLING).split(None, most)[:most]


def _words_of_any_script(text: str, most: int) -> list[bytes]:
    """Where each character is a word, a fraction of the text is enough."""
    words = text[: 2 * most].translate(_SPELLING).encode().split()
    if len(words) <= most and len(text) > 2 * most:
        words = text.translate(_SPELLING).encode().split()
    return words[:most]


def form_of(data: bytes) -> bytes:
    """`Order #1234, now!` has the form `Aa #9, a!`."""
    forms = np.frombuffer(shapes := data.translate(_FORMS), np.uint8)
    rest = forms[1:]
    return shapes[:1] + rest.compress(rest != forms[:-1]).tobytes()


def utf8(text: str) -> bytes:
    return text.encode(errors="replace")


def as_tokens(facts: Iterable[str]) -> list[bytes]:
    """Encoding them all in one call is several times as fast as a loop."""
    return utf8("\n".join(facts)).split(b"\n")
