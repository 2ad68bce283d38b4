"""Whose model an address means. Delivery, feedback and the CLI all ask here."""

import os
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

from mailnb.addresses import plain_domain
from mailnb.errors import MailnbError
from mailnb.printable import printable
from mailnb.settings import Override, Policy, Settings
from mailnb.settings.endpoints import maildir_pattern, parse_destination
from mailnb.settings.root import Scope

MAX_ADDRESS_LENGTH = 512
# A mailbox's own name may have this many delimiters. Each costs a look for it.
MAX_DETAILS = 8


class AddressError(MailnbError):
    """The text cannot name a user."""


def bare_login(user: str) -> str:
    """`alice` for `alice@example.org`, and for `alice`."""
    return user.rpartition("@")[0] or user


def names_of(user: str) -> tuple[str, ...]:
    """What is stored for a bare login serves its addresses too."""
    login = bare_login(user)
    return (user,) if login == user else (user, login)


def domain_of(user: str) -> str:
    return user.rpartition("@")[2] if "@" in user else ""


class Users:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        # Scoring one message asks several times.
        self._readings = lru_cache(maxsize=4096)(self._make_readings)
        self.policy_of = lru_cache(maxsize=4096)(self._make_policy)
        self._default_domain = _domain(settings.default_domain or "")
        self._local_domains = {_domain(name) for name in settings.local_domains}
        self._named = {self._readings(name)[0] for name in _mailbox_names(settings)}
        self._named_logins = {bare_login(name) for name in self._named}
        self._maildirs = _maildir_patterns(settings)
        self._aliases = {self._plain(a): self._plain(b) for a, b in settings.aliases.items()}
        self._by_user = {self.resolve(name): own for name, own in settings.users.items()}
        self._by_domain = {_domain(name): own for name, own in settings.domains.items()}
        self._site = Override(settings.threshold, settings.mode, settings.allow, settings.block)

    def resolve(self, address: str) -> str:
        """The user for an envelope recipient or a login. Resolving twice changes nothing."""
        user = self._plain(address)
        if user not in self._aliases:
            return user
        chain = [user]
        while (user := self._aliases.get(user, user)) not in chain:
            chain.append(user)
        return min(chain[chain.index(user) :])  # a loop of aliases is one user

    def policy(self, address: str) -> Policy:
        """Outside `local_domains` the mode is "off": such mail passes untouched."""
        policy = self.policy_of(self.resolve(address))
        return policy if self.is_local(address) else Policy(policy.threshold, "off", policy.levels)

    def _make_policy(self, user: str) -> Policy:
        """For a user who is resolved already, and taken to be local."""
        found: dict[Scope, Override | None] = {
            "user": self._by_user.get(user) or self._by_user.get(bare_login(user)),
            "domain": self._by_domain.get(domain_of(user)),
            "site": self._site,
        }
        levels = {scope: level for scope, level in found.items() if level is not None}
        threshold = next(own.threshold for own in levels.values() if own.threshold is not None)
        mode = next(own.mode for own in levels.values() if own.mode is not None)
        return Policy(threshold, mode, levels)

    def is_local(self, address: str) -> bool:
        domain = domain_of(self._readings(address)[0])
        return not self._local_domains or not domain or domain in self._local_domains

    def _plain(self, address: str) -> str:
        """Without its detail, but a mailbox that is known stays whole: mary-ann is not mary."""
        readings = self._readings(address)
        if len(readings) == 1:
            return readings[0]
        return next(filter(self._is_mailbox, readings[:-1]), readings[-1])

    def _is_mailbox(self, user: str) -> bool:
        login = bare_login(user)
        # A login without a domain stands for any, as it does for models.
        logins = self._named_logins if user == login else self._named
        if user in self._named or login in logins:
            return True
        from mailnb.settings.logins import is_listed, maildir_of

        paths = (maildir_of(pattern, name) for pattern in self._maildirs for name in (user, login))
        if any(path and os.path.isdir(path) for path in paths):  # noqa: PTH112 - Path's raises
            return True
        server = self.settings.sync.server
        # Logins hardly ever have a "+", and details often do: those are not worth a command.
        if not server or (server.users_command and "+" in login):
            return False
        return is_listed(server, user, login)

    def _make_readings(self, address: str) -> tuple[str, ...]:
        """The whole address, and then what is left before each delimiter, the longest first."""
        text = _fold(address).removeprefix("<").removesuffix(">")
        local, domain = bare_login(text).strip('"'), _domain(domain_of(text))
        if not local or len(text) > MAX_ADDRESS_LENGTH or not text.isprintable():
            raise AddressError(
                f"'{printable(address, 60)}' cannot be a user. Give an address or a login of at "
                f"most {MAX_ADDRESS_LENGTH} printable characters."
            )
        delimiters = self.settings.recipient_delimiter
        ends = [end for end in range(len(local) - 1, 0, -1) if local[end] in delimiters]
        domain = domain or self._default_domain
        at_domain = f"@{domain}" if domain else ""
        return tuple(local[:end] + at_domain for end in (len(local), *ends[-MAX_DETAILS:]))


def _mailbox_names(settings: Settings) -> Iterator[str]:
    yield from (*settings.users, *settings.aliases)
    yield from (target for target in settings.aliases.values() if "+" not in target)
    yield from (account.user for account in settings.sync.accounts)


def _maildir_patterns(settings: Settings) -> list[str]:
    server, hop = settings.sync.server, settings.serve.next_hop
    patterns = [str(server.maildir)] if server and server.maildir else []
    if hop and (destination := parse_destination(hop)).protocol == "maildir":
        patterns.append(maildir_pattern(destination.address.path))
    return [pattern for pattern in patterns if "{user}" in pattern or "{local}" in pattern]


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip().lower())


def _domain(name: str) -> str:
    return plain_domain(name.strip().strip("@."))
