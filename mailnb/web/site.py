"""What the page's threads share: the settings, the way to the store, and the list of mailboxes."""

import threading
import time

from msgspec.structs import replace

from mailnb.mailboxes.accounts import Account, all_accounts, owned_by
from mailnb.settings import Settings
from mailnb.spamfilter import SpamFilter

# A person is waiting, so a mail server gets less time than sync gives it.
MAILBOX_SECONDS = 10
RELIST_SECONDS = 60


class Site:
    def __init__(self, db: str, settings: Settings) -> None:
        self.db = db
        timeout = min(settings.sync.timeout, MAILBOX_SECONDS)
        self.settings = replace(settings, sync=replace(settings.sync, timeout=timeout))
        self._listing = threading.Lock()
        self._accounts: list[Account] = []
        self._stale_at = 0.0

    def open(self) -> SpamFilter:
        return SpamFilter(self.db, self.settings)

    def accounts(self) -> list[Account]:
        with self._listing:
            if time.monotonic() >= self._stale_at:
                self._accounts = all_accounts(self.settings)
                self._stale_at = time.monotonic() + RELIST_SECONDS
            return self._accounts

    def accounts_of(self, user: str) -> list[Account]:
        return owned_by(self.accounts(), user)
