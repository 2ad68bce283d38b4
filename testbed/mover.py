"""A person who keeps moving mail into and out of Junk while it pours in and servers break."""

import contextlib
import imaplib
import random
import threading
from collections import deque

from imapclient import IMAPClient

from mailnb import SpamFilter
from mailnb.errors import StoreError
from mailnb.mail.identity import identity
from mailnb.store.tables.ledger import Ledger
from testbed.servers.dovecot import Dovecot

PAUSE_SECONDS = 0.25
# Nobody moves a message in the second that it came.
HESITATION = 6
OTHER = {"INBOX": "Junk", "Junk": "INBOX"}
LABELS = {"INBOX": "ham", "Junk": "spam"}


class Mover:
    def __init__(self, dovecot: Dovecot, user: str, db: str, seed: int) -> None:
        self._dovecot, self._user, self._db = dovecot, user, db
        self._chance = random.Random(seed)
        # The label that each message's latest move has earned, by identity.
        self.earned: dict[bytes, str] = {}
        self.moves = 0
        self.touched: set[bytes] = set()
        self._noticed: deque[tuple[str, int]] = deque(maxlen=HESITATION)

    def keep_moving(self, over: threading.Event) -> None:
        while not over.wait(PAUSE_SECONDS):
            away = (OSError, imaplib.IMAP4.error, StoreError)
            with contextlib.suppress(*away), self._dovecot.imap(self._user) as client:
                while not over.wait(PAUSE_SECONDS):
                    self._step(client)

    def unlearned(self, identities: list[bytes] | None = None) -> list[bytes]:
        with SpamFilter(self._db) as spam_filter:
            ledger = Ledger(spam_filter.db, self._user)
            entries = {each: ledger.entry(each) for each in identities or self.earned}
        return [
            each
            for each, entry in entries.items()
            if not (entry and entry.strong and entry.label == self.earned[each])
        ]

    def _step(self, client: IMAPClient) -> None:
        folder = self._chance.choice(list(OTHER))
        latest = client.select_folder(folder)[b"UIDNEXT"] - 1
        self._noticed.append((folder, max(1, latest - self._chance.randrange(8))))
        if len(self._noticed) == HESITATION:
            self._move(client, *self._noticed[0])

    def _move(self, client: IMAPClient, folder: str, uid: int) -> None:
        client.select_folder(folder)
        for items in client.fetch([uid], ["BODY.PEEK[]"]).values():
            moved = identity(items[b"BODY[]"])
            # There and back between two passes is no move, and a second copy may disagree.
            again = moved in self.touched
            if again and (self.earned.get(moved) != LABELS[folder] or self.unlearned([moved])):
                return
            self.touched.add(moved)
            self.earned.pop(moved, None)  # in doubt, should Dovecot stop before it answers
            client.move([uid], OTHER[folder])
            self.earned[moved] = LABELS[OTHER[folder]]
            self.moves += 1
