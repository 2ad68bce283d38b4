"""One spelling for each domain, and whose domain a host is in. Never raises."""

import unicodedata
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from publicsuffixlist import PublicSuffixList

MAX_DOMAIN_LENGTH = 255


def plain_domain(name: str) -> str:
    """Lower case, and `xn--` labels for what is not ASCII. What IDNA forbids stays as it is."""
    name = name.strip().lower().strip(".")
    if name.isascii() or len(name) > MAX_DOMAIN_LENGTH:
        return name
    import idna

    try:
        return idna.encode(name, uts46=True).decode().strip(".")
    except UnicodeError:
        return name


def plain_address(address: str) -> str:
    """Lower case, with accents composed and its domain spelled as `plain_domain` does."""
    local, at, domain = unicodedata.normalize("NFC", address.strip().lower()).rpartition("@")
    return f"{local}@{plain_domain(domain)}" if at else domain


def without_detail(address: str) -> str:
    """`sam@example.com` for a correspondent's `sam+invoices@example.com`.

    `recipient_delimiter` says nothing of other people's servers, where mary-ann is seldom mary.
    """
    local, _, domain = address.rpartition("@")
    return f"{local.partition('+')[0] or local}@{domain}"


@lru_cache(maxsize=8192)
def registered_domain(host: str) -> str:
    """`web.de` for `mout.web.de`, `shop.co.uk` for `www.shop.co.uk`, by the Public Suffix List.

    Customers of one hoster, such as `a.github.io` and `b.github.io`, are told apart. An IP address,
    or a name that is itself a public suffix, is returned whole.
    """
    host = plain_domain(host[-MAX_DOMAIN_LENGTH:])
    top = host.rpartition(".")[2]
    if host.count(".") < 2 or not top[:1].isalpha():
        return host
    return _suffixes_under(top).privatesuffix(host) or host


@lru_cache(maxsize=2048)
def _suffixes_under(top: str) -> "PublicSuffixList":
    """Loading the whole list takes 33 ms, which `mailnb filter` would pay for each message."""
    from publicsuffixlist import PublicSuffixList

    # The list writes its names in Unicode.
    written = top.encode(errors="replace")
    if top.startswith("xn--") and top.isascii():  # the codec raises on anything else
        written = written[4:].decode("punycode", "replace").encode(errors="replace")
    ending = b".%s\n" % written
    pieces = _suffix_list().split(ending)[:-1]
    rules = [(piece[piece.rfind(b"\n") + 1 :] + ending).decode() for piece in pieces]
    # The library would encode each rule, which takes longer than all the rest.
    rules = [rule if rule.isascii() else _encoded(rule) for rule in rules if rule[0] != "/"]
    return PublicSuffixList(rules, accept_encoded_idn=False)


def _encoded(rule: str) -> str:
    labels = rule.strip().split(".")
    return ".".join(x if x.isascii() else f"xn--{x.encode('punycode').decode()}" for x in labels)


@cache
def _suffix_list() -> bytes:
    from publicsuffixlist import PSLFILE

    return Path(PSLFILE).read_bytes()
