"""How an account's sync is going, for `mailnb doctor`."""

import time
from typing import NamedTuple

from mailnb.feedback import reversals
from mailnb.feedback.changes import bins
from mailnb.feedback.records import decode_state
from mailnb.mailboxes.accounts import Account
from mailnb.mailboxes.roles import is_named
from mailnb.printable import printable
from mailnb.spamfilter import SpamFilter
from mailnb.store.database import Database
from mailnb.store.tables.folders import AccountRows, Status

# Quiet passes come too often for each to be worth a write.
NOTE_SECONDS = 30
WARN_SECONDS = 7 * 86_400


class AccountStatus(NamedTuple):
    """`error` is the latest pass's. The two counts are of where flagged mail was first seen."""

    synced_at: float | None
    failed_at: float | None
    error: str | None
    last_move_at: float | None
    flagged_in_junk: int
    flagged_elsewhere: int


def account_status(db: Database, account: Account) -> AccountStatus:
    rows = AccountRows(db, account.user, account.key)
    state = decode_state(rows.state()[1])
    in_junk = sum(state.landings)
    return AccountStatus(*rows.status(), state.last_move_at, in_junk, len(state.landings) - in_junk)


def reversal_warning(spam: SpamFilter, account: Account) -> str | None:
    """For a week, unless it has been undone."""
    alarm = decode_state(AccountRows(spam.db, account.user, account.key).state()[1]).alarm
    recent = alarm and time.time() - alarm.until < WARN_SECONDS
    if alarm and recent and reversals.still_stands(spam, account.user, alarm):
        return reversals.warning(spam, account.user, alarm)
    return None


def bin_warnings(spam: SpamFilter, account: Account) -> list[str]:
    """Until the settings say what each is, or it is gone."""
    state = decode_state(AccountRows(spam.db, account.user, account.key).state()[1])
    unread = (name for name in state.bins if name in state.unread_folders)
    return [
        bins.warning(name) for name in unread if not is_named([name], spam.settings.sync.ignore)
    ]


def note_pass(db: Database, account: Account, error: str | None, *, completed: bool) -> None:
    rows = AccountRows(db, account.user, account.key)
    old, now = rows.status(), time.time()
    if error or old.error or abs(now - (old.synced_at or 0)) > NOTE_SECONDS:
        synced_at = now if completed else old.synced_at
        failed_at = now if error else old.failed_at
        rows.set_status(Status(synced_at, failed_at, error and printable(error, 1000)))
