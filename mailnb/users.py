"""Whose model an address means. Delivery, feedback and the CLI all ask here."""

import unicodedata
from functools import lru_cache

from mailnb.addresses import plain_domain
from mailnb.errors import MailnbError
from mailnb.printable import printable
from mailnb.settings import Override, Policy, Settings
from mailnb.settings.root import Scope

MAX_ADDRESS_LENGTH = 512


class AddressError(MailnbError):
    """The text cannot name a user."""


def bare_login(user: str) -> str:
    """`alice` for `alice@example.org`, and for `alice`."""
    return user.rpartition("@")[0] or user


def domain_of(user: str) -> str:
    return user.rpartition("@")[2] if "@" in user else ""


class Users:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        # Scoring one message asks several times.
        self._plain = lru_cache(maxsize=1024)(self._make_plain)
        self._default_domain = _domain(settings.default_domain or "")
        self._local_domains = {_domain(name) for name in settings.local_domains}
        self._aliases = {self._plain(a): self._plain(b) for a, b in settings.aliases.items()}
        self._by_user = {self.resolve(name): own for name, own in settings.users.items()}
        self._by_domain = {_domain(name): own for name, own in settings.domains.items()}
        self._site = Override(settings.threshold, settings.mode, settings.allow, settings.block)

    def resolve(self, address: str) -> str:
        """The user for an envelope recipient or a login. Resolving twice changes nothing."""
        user = self._plain(address)
        chain = [user]
        while (user := self._aliases.get(user, user)) not in chain:
            chain.append(user)
        return min(chain[chain.index(user) :])  # a loop of aliases is one user

    def policy(self, address: str) -> Policy:
        """Outside `local_domains` the mode is "off": such mail passes untouched."""
        user = self.resolve(address)
        found: dict[Scope, Override | None] = {
            "user": self._by_user.get(user) or self._by_user.get(bare_login(user)),
            "domain": self._by_domain.get(domain_of(user)),
            "site": self._site,
        }
        levels = {scope: level for scope, level in found.items() if level is not None}
        threshold = next(own.threshold for own in levels.values() if own.threshold is not None)
        mode = next(own.mode for own in levels.values() if own.mode is not None)
        return Policy(threshold, mode if self.is_local(address) else "off", levels)

    def is_local(self, address: str) -> bool:
        domain = domain_of(self._plain(address))
        return not self._local_domains or not domain or domain in self._local_domains

    def _make_plain(self, address: str) -> str:
        text = _fold(address).removeprefix("<").removesuffix(">")
        local, domain = bare_login(text).strip('"'), _domain(domain_of(text))
        if not local or len(text) > MAX_ADDRESS_LENGTH or not text.isprintable():
            raise AddressError(
                f"'{printable(address, 60)}' cannot be a user. Give an address or a login of at "
                f"most {MAX_ADDRESS_LENGTH} printable characters."
            )
        for delimiter in self.settings.recipient_delimiter:
            local = local[0] + local[1:].partition(delimiter)[0]
        domain = domain or self._default_domain
        return f"{local}@{domain}" if domain else local


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip().lower())


def _domain(name: str) -> str:
    return plain_domain(name.strip().strip("@."))
