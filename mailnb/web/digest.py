"""Tells each user who wants it what has gone to Junk and is still unread.

A digest is claimed in the store before it is sent, so no two hosts send it. If it then fails to
arrive it is not sent again, and the next one takes its messages in.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import datetime, timedelta
from typing import NamedTuple

from mailnb.admin import choices
from mailnb.delivery.log import complain, fault
from mailnb.mail.identity import identity
from mailnb.mail.mime import parse
from mailnb.mailboxes.accounts import Account
from mailnb.mailboxes.mailbox import DELETED, SEEN, LoginError
from mailnb.mailboxes.roles import Role
from mailnb.spamfilter import SpamFilter
from mailnb.store.tables import web
from mailnb.store.tables.ledger import Ledger
from mailnb.users import bare_login
from mailnb.web import links, notices
from mailnb.web.site import Site
from mailnb.web.wording import counted

DAY = 86_400
# In the host's time; the weekly one goes on Monday.
HOUR = 7
PERIODS = {"daily": DAY, "weekly": 7 * DAY}
# Of a period, since the last one. Hosts in other time zones reach HOUR at other times.
LEAST_GAP = 0.55
MAX_AGE = 14 * DAY
MAX_READ = 1000
MAX_SHOWN = 25
TICK_SECONDS = 600


class Junked(NamedTuple):
    score: float
    received: float
    sender: str
    subject: str


class Digests:
    def __init__(self, site: Site) -> None:
        self._site = site
        # So that a Junk folder with nothing new is read once a period.
        self._looked_at: dict[str, float] = {}

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                self.send_due(time.time())
            except Exception as error:
                complain(f"digests were not sent: {fault(error)}")
            stop.wait(TICK_SECONDS)

    def send_due(self, now: float) -> None:
        usual = self._site.settings.web.digest
        with self._site.open() as spam:
            chosen = choices.digest_choices(spam)
            if usual == "off" and set(chosen.values()) <= {"off"}:
                return
            by_user = defaultdict(list)
            for account in self._site.accounts():
                by_user[account.user].append(account)
            # What was chosen for an address counts for the bare login that has its mailbox.
            chosen = {bare_login(n): c for n, c in chosen.items() if n not in by_user} | chosen
            for user, accounts in by_user.items():
                period = PERIODS.get(chosen.get(user, usual))
                if not period or self._looked_at.get(user, 0) >= _last_turn(period, now):
                    continue
                try:
                    if _is_due(spam, user, period, now):
                        _send(spam, user, accounts, period, int(now))
                    self._looked_at[user] = now
                except Exception as error:
                    complain(f"the digest for {user} was not sent: {fault(error)}")
                    if isinstance(error, LoginError):  # more tries could get this host banned
                        self._looked_at[user] = now


def _last_turn(period: int, now: float) -> float:
    day = datetime.fromtimestamp(now) - timedelta(hours=HOUR)
    day -= timedelta(days=day.weekday() if period > DAY else 0)
    return day.replace(hour=HOUR, minute=0, second=0, microsecond=0).timestamp()


def _is_due(spam: SpamFilter, user: str, period: int, now: float) -> bool:
    since = min(_last_turn(period, now), now - LEAST_GAP * period)
    return not web.notice_times(spam.db, user, "digest", since)


def _send(spam: SpamFilter, user: str, accounts: Sequence[Account], period: int, now: int) -> None:
    earlier = web.notice_times(spam.db, user, "digest", now - MAX_AGE)
    first = min(earlier, default=now) - period
    since = max((at for at, arrived in earlier.items() if arrived), default=first)
    junked = sorted(each for account in accounts for each in _unread(spam, account, since, now))
    if not junked:
        return
    raw = notices.compose(
        spam.settings,
        user,
        "digest",
        f"{counted(len(junked), 'unread message')} in Junk",
        junked=junked[:MAX_SHOWN],
        total=len(junked),
        since=since,
        link=links.new_link(spam.db, spam.settings, user),
        days=links.USER_HOURS // 24,
    )
    with spam.db.transaction(user):
        if not _is_due(spam, user, period, now):
            return
        web.add_notice(spam.db, user, "digest", identity(raw), now)
    notices.deliver(spam.settings, user, accounts[0], raw)
    web.mark_arrived(spam.db, user, identity(raw))


def _unread(spam: SpamFilter, account: Account, since: float, until: float) -> Iterator[Junked]:
    """What the user junked themselves is no news to them."""
    ledger = Ledger(spam.db, account.user)
    with closing(account.open(spam.settings.sync)) as mailbox:
        for folder in (each for each in mailbox.folders() if each.role is Role.JUNK):
            listed = mailbox.latest(folder, MAX_READ)
            unread = [each.key for each in listed if not each.flags & (SEEN | DELETED)]
            glimpses = mailbox.glimpse(folder, unread)
            received = {each.key: each.received for each in glimpses if since <= each.saved < until}
            for key, raw in mailbox.fetch(folder, list(received)):
                entry = ledger.entry(identity(raw))
                if not (entry and entry.label == "spam" and entry.strong):
                    header, score = parse(raw).header, spam.score(account.user, raw).score
                    yield Junked(score, received[key], header("from"), header("subject"))
