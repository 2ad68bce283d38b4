"""Says which accounts keep a connection open between passes, and makes sure that people can log in.

Each connection takes one of the IMAP server's processes, and the server does not say how many it
allows. So sync tries one login more from time to time, as a person would.
"""

import logging
from collections.abc import Callable

from mailnb.errors import MailnbError
from mailnb.mailboxes.accounts import Account
from mailnb.mailboxes.imap.client import is_loopback
from mailnb.mailboxes.mailbox import LoginError, MailboxError, Stop
from mailnb.settings.sync import ServerSettings, SyncSettings, parse_imap_url
from mailnb.store.tables.leases import AccountKey

# On a site of up to so many mailboxes, the inbox and Junk are looked at this often. Not by IDLE:
# each would take one of the 128 inotify instances that Linux allows the owner of the mail.
KEPT_OPEN = 200
# With TLS each connection holds one of Dovecot's 100 login processes, which people need.
KEPT_OPEN_WITH_TLS = 20
LOOK_SECONDS = 5
SPARE_LOGIN_SECONDS = 30
# A server needs a moment to end the processes of connections that were closed.
RELEASE_SECONDS = 2

log = logging.getLogger(__name__)


class KeptOpen:
    """Any thread may ask whether an account is in it."""

    def __init__(self, settings: SyncSettings, close_idle: Callable[[AccountKey], None]) -> None:
        self._settings = settings
        self._close_idle = close_idle
        self._accounts: dict[AccountKey, Account] = {}
        self._yielding = False

    def __contains__(self, key: AccountKey) -> bool:
        return not self._yielding and key in self._accounts

    def choose(self, accounts: dict[AccountKey, Account]) -> None:
        self._accounts = {key: accounts[key] for key in kept_open(accounts, self._settings.server)}

    def leave_room(self, stop: Stop) -> None:
        """Until stopped, or until the connections turn out to lock people out."""
        turn = 0
        while not stop.wait(SPARE_LOGIN_SECONDS):
            # In turn, so that one login that is always refused cannot hide a full server.
            accounts = [a for a in self._accounts.values() if a.source.imap and not a.refusal]
            turn += 1
            if accounts and self._were_in_the_way(accounts[turn % len(accounts)], stop):
                log.warning(
                    "sync's open connections left the IMAP server no room for another login, so "
                    "it has closed them, and now looks at each mailbox every %g s. Raise the "
                    "server's process_limit and restart mailnb, or set `keep_open = 0`.",
                    self._settings.interval,
                )
                return

    def _were_in_the_way(self, account: Account, stop: Stop) -> bool:
        """If a login still fails once they are closed, the server is merely down."""
        if self._has_room(account):
            return False
        self._yielding = True
        for key in self._accounts:
            self._close_idle(key)
        self._yielding = not stop.wait(RELEASE_SECONDS) and self._has_room(account)
        return self._yielding

    def _has_room(self, account: Account) -> bool:
        try:
            account.open(self._settings).close()
        except MailnbError as error:
            # A wrong or missing password says nothing about room.
            return isinstance(error, LoginError) or not isinstance(error, MailboxError)
        return True


def kept_open(
    accounts: dict[AccountKey, Account], server: ServerSettings | None
) -> set[AccountKey]:
    """All the accounts of [sync.server] if they are few enough, and otherwise none."""
    own = {key for key, account in accounts.items() if isinstance(account.source, ServerSettings)}
    return own if server and len(own) <= _most_kept_open(server) else set()


def _most_kept_open(server: ServerSettings) -> int:
    if server.keep_open is not None:
        return server.keep_open
    if not server.imap:
        return KEPT_OPEN
    address = parse_imap_url(server.imap)
    plain = not address.tls and not server.ca_file and is_loopback(address.host)
    return KEPT_OPEN if plain else KEPT_OPEN_WITH_TLS
