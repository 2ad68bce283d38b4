"""How an account's sync is going, for `mailnb doctor`."""

import time
from typing import NamedTuple

from mailnb.feedback.changes import lazy_expunge
from mailnb.feedback.teaching import reversals
from mailnb.feedback.tracker import STAMPS_NOTED, State, decode_state
from mailnb.mailboxes.accounts import Account
from mailnb.mailboxes.roles import is_named
from mailnb.printable import printable
from mailnb.settings import Settings
from mailnb.spamfilter import SpamFilter
from mailnb.store.database import Database
from mailnb.store.tables.folders import AccountRows, Status, Stored, stored_for

# Quiet passes come too often for each to be worth a write.
NOTE_SECONDS = 30
WARN_SECONDS = 7 * 86_400
# One or two messages without a verdict may have come while mailnb was being installed.
FEWEST_BYPASSING = 3


class AccountStatus(NamedTuple):
    """`error` is the latest pass's. The two counts are of where flagged mail was first seen."""

    synced_at: float | None
    failed_at: float | None
    error: str | None
    last_move_at: float | None
    flagged_in_junk: int
    flagged_elsewhere: int
    state: State

    @classmethod
    def of(cls, stored: Stored) -> "AccountStatus":
        state = decode_state(stored.state)
        in_junk = sum(state.delivered_to_junk)
        elsewhere = len(state.delivered_to_junk) - in_junk
        return cls(*stored.status, state.last_move_at, in_junk, elsewhere, state)


def account_status(db: Database, account: Account) -> AccountStatus:
    return AccountStatus.of(*stored_for(db, [(account.user, account.key)]))


def reversal_warning(spam: SpamFilter, account: Account, status: AccountStatus) -> str | None:
    """The warning of a mass reversal, for a week or until that is undone."""
    alarm = status.state.alarm
    recent = alarm and time.time() - alarm.until < WARN_SECONDS
    if alarm and recent and reversals.still_stands(spam, account.user, alarm):
        return reversals.warning(spam, account.user, alarm)
    return None


def bypass_warning(state: State, settings: Settings) -> str | None:
    """Whether mail reaches this inbox without passing mailnb. Do not ask for a user who is off."""
    # The LMTP proxy should see all mail. The other hook-ups leave out what local users send.
    fewest = FEWEST_BYPASSING if settings.serve.lmtp else STAMPS_NOTED
    if (missing := state.stamped.count(False)) < fewest or settings.shadow:
        return None
    return (
        f"{missing} of the last {len(state.stamped)} messages delivered to the inbox have no "
        "verdict, so they did not pass mailnb. Look for a transport_maps entry, a .forward file or "
        "a program such as fetchmail that delivers past it."
    )


def lazy_expunge_warnings(spam: SpamFilter, status: AccountStatus) -> list[str]:
    """One for each such folder, until the settings say what it is or it is gone."""
    state = status.state
    unread = (name for name in state.expunge_folders if name in state.other_folders)
    return [
        lazy_expunge.warning(name)
        for name in unread
        if not is_named([name], spam.settings.sync.ignore)
    ]


def note_pass(db: Database, account: Account, error: str | None, *, completed: bool) -> None:
    rows = AccountRows(db, account.user, account.key)
    old, now = rows.status(), time.time()
    if error or old.error or abs(now - (old.synced_at or 0)) > NOTE_SECONDS:
        synced_at = now if completed else old.synced_at
        failed_at = now if error else old.failed_at
        rows.set_status(Status(synced_at, failed_at, error and printable(error, 1000)))
