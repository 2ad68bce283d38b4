"""One spelling for text that looks the same. Writing that keeps to one alphabet is left alone."""

import re
import unicodedata
from functools import cache
from itertools import filterfalse

from mailnb.mail.invisible import without_invisible

_LATIN = "A-Za-z\xc0-\xd6\xd8-\xf6\xf8-\u024f\u1e00-\u1eff"
_CYRILLIC = "\u0400-\u0482\u048a-\u052f"
# Greek, Armenian, Cherokee, Coptic and Lisu, and phonetic letters and small capitals.
_OTHER = "\u0386-\u03ff\u0531-\u0587\u13a0-\u13f5\u2c80-\u2ce3\ua4d0-\ua4f7"
_PHONETIC = "\u0250-\u02af\u1d00-\u1d2b\ua730\ua731"
# These belong to no one script. NFKC has joined to their letter the ones that a language needs.
_MARKS = "\u0300-\u036f\u0483-\u0489\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20f0\ufe20-\ufe2f"

_BEYOND_LATIN = re.compile("[\u0250-\u1dff\u20d0-\u20f0\u2c80-\u2dff\ua4d0-\ua731\ufe20-\ufe2f]")
_MARK = re.compile(f"[{_MARKS}]")
_AFTER_LATIN = re.compile(f"[{_LATIN}][\u0250-\u1dff\u20d0-\u20f0\u2c80-\u2dff\ua4d0-\ufe2f]")
_BEFORE_LATIN = re.compile(f"[{_PHONETIC}]|[{_CYRILLIC}{_OTHER}][{_LATIN}]")
_WORD = re.compile(f"[{_LATIN}{_CYRILLIC}{_OTHER}{_PHONETIC}]+")
_FOREIGN = re.compile(f"[{_CYRILLIC}{_OTHER}{_PHONETIC}]")
_IS_LATIN = re.compile(f"[{_LATIN}{_PHONETIC}]")
_IS_CYRILLIC = re.compile(f"[{_CYRILLIC}]")
_RUSSIAN = "асеорхуАВСЕНКМОРТХ"


def fold(text: str) -> str:
    """Without invisible characters, stray marks, or letters that pose as another alphabet's.

    Case is kept. The caller bounds the length.
    """
    if text.isascii():
        return text
    text = unicodedata.normalize("NFKC", without_invisible(text))
    if not _BEYOND_LATIN.search(text):
        return text
    if _MARK.search(text) or _AFTER_LATIN.search(text):
        text = re.sub(r"\S+", lambda word: _without_stray_marks(word[0]), text)
    if _AFTER_LATIN.search(text) or _BEFORE_LATIN.search(text):
        # Where no letter is beyond suspicion, a word made wholly of look-alikes is one as well.
        latin_text = all(map(_latin_twin, set(_FOREIGN.findall(text))))
        text = _WORD.sub(lambda word: _in_one_alphabet(word[0], latin_text), text)
    return text


def _without_stray_marks(word: str) -> str:
    """A Latin word with one stray mark loses them all: the others may have joined by chance."""
    if any(_is_mark(pair[1]) for pair in _AFTER_LATIN.findall(word)):
        return "".join(filterfalse(_is_mark, unicodedata.normalize("NFD", word)))
    return _MARK.sub("", word)


def _is_mark(char: str) -> bool:
    return unicodedata.category(char) in ("Mn", "Me")


def _in_one_alphabet(word: str, latin_text: bool) -> str:
    foreign = _FOREIGN.findall(word)
    if not foreign or not (latin_text or _IS_LATIN.search(word)):
        return word
    if not latin_text and len(_IS_CYRILLIC.findall(word)) == len(foreign):
        russian = word.translate(_russian_twins())
        if not _IS_LATIN.search(russian):
            return russian
    if all(map(_latin_twin, foreign)):
        return _FOREIGN.sub(lambda letter: _latin_twin(letter[0]), word)
    return word


@cache
def _latin_twin(letter: str) -> str:
    """The ASCII letter that this one passes for, by Unicode's table of confusables; or ""."""
    from confusable_homoglyphs.confusables import is_confusable  # 20 ms, and seldom needed

    for found in is_confusable(letter) or ():
        for twin in (homoglyph["c"] for homoglyph in found["homoglyphs"]):
            if twin.isascii() and twin.isalpha():
                return "I" if twin == "l" and letter.isupper() else str(twin)
    # The table leaves out small capitals, and several Cyrillic letters look like those.
    if small := re.fullmatch("LATIN LETTER SMALL CAPITAL (.)", unicodedata.name(letter, "")):
        return small[1].lower()
    if letter != letter.upper() and _IS_CYRILLIC.match(letter):
        return _latin_twin(letter.upper()).lower()
    return ""


@cache
def _russian_twins() -> dict[int, str]:
    return {ord(_latin_twin(letter)): letter for letter in _RUSSIAN}
