"""Keeps the list of accounts up to date, and says which of them may keep a connection open."""

import logging
import threading
from collections.abc import Iterable

from mailnb.errors import MailnbError
from mailnb.mailboxes.accounts import Account, all_accounts, single_accounts
from mailnb.mailboxes.imap.client import is_loopback
from mailnb.mailboxes.mailbox import Stop
from mailnb.settings import Settings
from mailnb.settings.sync import ServerSettings, parse_imap_url
from mailnb.store.tables.leases import AccountKey

# On a site of up to so many mailboxes, the inbox and Junk are looked at this often. Not by IDLE:
# each would take one of the 128 inotify instances that Linux allows the owner of the mail.
KEPT_OPEN = 200
# With TLS each connection holds one of Dovecot's 100 login processes, which people need.
KEPT_OPEN_WITH_TLS = 20
LOOK_SECONDS = 5

log = logging.getLogger(__name__)


class Roster:
    """`accounts` is replaced, never changed, so any thread may read it."""

    def __init__(self, settings: Settings) -> None:
        self.accounts: dict[AccountKey, Account] = {}
        self.listed = threading.Event()
        self._settings = settings

    def keep_listing(self, stop: Stop) -> None:
        """On a thread apart from the leases, which a slow `users_command` must not let run out."""
        self.accounts = by_key(single_accounts(self._settings))
        server, interval, complaint = self._settings.sync.server, self._settings.sync.interval, ""
        while True:
            try:
                if (accounts := by_key(all_accounts(self._settings))) != self.accounts:
                    self.accounts = accounts
                if not accounts:
                    raise MailnbError("there are none. Check the pattern or list in [sync.server].")
                complaint = ""
            except MailnbError as error:
                if complaint != (complaint := str(error)):
                    log.error("sync cannot list the server's users: %s", complaint)
            self.listed.set()
            if not server:
                return
            cheap = not server.users_command and len(self.accounts) <= KEPT_OPEN
            if stop.wait(min(interval, LOOK_SECONDS) if cheap else interval):
                return


def by_key(accounts: Iterable[Account]) -> dict[AccountKey, Account]:
    return {(account.user, account.key): account for account in accounts}


def kept_open(
    accounts: dict[AccountKey, Account], server: ServerSettings | None
) -> set[AccountKey]:
    """All of the server's among these, or none."""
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
