"""Charsets and base64, read as mail clients read them. Never raises."""

import binascii
import codecs
import re
from functools import lru_cache

import webencodings

# Browsers have dropped these, but mail is still written in them.
_MAIL_ONLY = {
    "utf-7": "utf-7",
    "unicode-1-1-utf-7": "utf-7",
    "iso-2022-kr": "iso2022_kr",
    "hz-gb-2312": "hz",
}
_BASE64_LINE = re.compile(rb"^[A-Za-z0-9+/=]++(?=[ \t]*+$)", re.MULTILINE)


def decode_text(data: bytes, charset: str) -> str:
    """Labels mean what they mean to a browser: gb2312 is GBK, an unknown one is UTF-8."""
    if charset in ("", "us-ascii") and b"\x1b" in data and b"\x1b$B" in data:
        charset = "iso-2022-jp"  # it names itself, as a BOM does
    text: str = webencodings.decode(data, _encoding(charset))[0]
    # UTF-7 can spell half of a surrogate pair, which nothing further on could write.
    return text.encode(errors="replace").decode() if charset in _MAIL_ONLY else text


@lru_cache(maxsize=256)
def _encoding(charset: str) -> webencodings.Encoding:
    if charset in _MAIL_ONLY:
        return webencodings.Encoding(charset, codecs.lookup(_MAIL_ONLY[charset]))
    return webencodings.lookup(charset) or webencodings.UTF8


def decode_base64(data: bytes) -> bytes:
    """Padding may be missing or come after each of many pieces, and a list's footer may follow."""
    first, _, rest = data.partition(b"=")
    if len(rest) < 3:
        return _unpadded(first)
    pieces = b"".join(_BASE64_LINE.findall(rest)).split(b"=")
    return b"".join(map(_unpadded, filter(None, [first, *pieces])))


def _unpadded(data: bytes) -> bytes:
    try:
        return binascii.a2b_base64(data + b"==")
    except binascii.Error:  # one character too many for a whole byte
        return binascii.a2b_base64(data + b"A==")
