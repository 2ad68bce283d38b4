"""Sends each digest when it is due, and answers the requests that come back by mail.

It runs with or without the page. One user's failure is logged, and does not stop the rest.
"""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from mailnb.admin import choices, digests, links
from mailnb.admin.notices import address_of, send_limited
from mailnb.delivery.log import complain, fault
from mailnb.feedback.requests import REQUEST, code_in
from mailnb.mailboxes.accounts import Account
from mailnb.mailboxes.mailbox import LoginError
from mailnb.spamfilter import SpamFilter
from mailnb.users import bare_login
from mailnb.web import notices
from mailnb.web.site import Site
from mailnb.web.wording import counted

# The most messages that one digest lists. The rest wait for the next.
MAX_SHOWN = 100
DIGEST_SECONDS = 600
REQUEST_SECONDS = 5
# A request that could not be answered is tried again so often, until it is this old.
RETRY_SECONDS, PATIENCE_SECONDS = 600, 2 * digests.DAY
# A request may be recorded this long after it came.
RECORD_SECONDS = 120


class Digests:
    def __init__(self, site: Site) -> None:
        self._site = site
        # When each user's Junk was last read, so that one with nothing new is read once a period.
        self._looked_at: dict[str, float] = {}
        self._tried: set[tuple[str, bytes]] = set()
        self._retry_at = 0.0

    def run(self, stop: threading.Event) -> None:
        _repeat(self.send_due, DIGEST_SECONDS, "digests were not sent", stop)

    def run_requests(self, stop: threading.Event) -> None:
        _repeat(self.answer_requests, REQUEST_SECONDS, "requests by mail were not read", stop)

    def send_due(self, now: float) -> None:
        usual = self._site.settings.web.digest
        by_user = defaultdict(list)
        for account in self._site.accounts():
            by_user[account.user].append(account)
        with self._site.open() as spam:
            chosen = choices.digest_choices(spam)
            # What was chosen for an address counts for the bare login that has its mailbox.
            chosen = {bare_login(n): c for n, c in chosen.items() if n not in by_user} | chosen
            today = digests.last_turn(digests.DAY, now)
            for user, accounts in by_user.items():
                looked_at = self._looked_at.get(user, 0)
                try:
                    period = looked_at < today and digests.period_of(
                        spam, user, chosen.get(user, usual)
                    )
                    if period and looked_at < digests.last_turn(period, now):
                        if digests.is_due(spam, user, period, now):
                            _send(spam, accounts, period, now)
                        self._looked_at[user] = now
                except Exception as error:
                    complain(f"the digest for {user} was not sent: {fault(error)}")
                    if isinstance(error, LoginError):  # more tries could get this host banned
                        self._looked_at[user] = now

    def answer_requests(self, now: float) -> None:
        since = now - RECORD_SECONDS
        if now >= self._retry_at:
            since, self._retry_at = now - PATIENCE_SECONDS, now + RETRY_SECONDS
            self._tried.clear()
        with self._site.open() as spam:
            requests = digests.requests(spam, since)
            recipients = Counter(request.identity for request in requests)
            for request in requests:
                if request[:2] not in self._tried:
                    self._tried.add(request[:2])
                    try:
                        accounts = self._site.accounts_of(request.user)
                        in_vain = accounts and digests.answer(spam, accounts, request)
                        # A request is forwarded like other mail, and its code is one user's.
                        if in_vain and recipients[request.identity] == 1:
                            _say_so(spam, accounts[0], code_in(request.subject))
                    except Exception as error:
                        complain(f"a rescue for {request.user} failed: {fault(error)}")


def _repeat(job: Callable[[float], None], seconds: int, failed: str, stop: threading.Event) -> None:
    """It waits first, since a new site has no database yet."""
    pause = min(seconds, REQUEST_SECONDS)
    while not stop.wait(pause):
        pause = seconds
        try:
            job(time.time())
        except Exception as error:
            complain(f"{failed}: {fault(error)}")


def _say_so(spam: SpamFilter, account: Account, code: str) -> None:
    """To the mailbox's owner, and never to the request's sender, who may be anyone."""
    raw = notices.compose(
        spam.settings,
        address_of(spam, account.user),
        "answer",
        "That code does not work",
        code=code,
        days=digests.CODE_DAYS,
        link=None,
    )
    send_limited(spam, account.user, account, "answer", raw)


def _send(spam: SpamFilter, accounts: Sequence[Account], period: int, now: float) -> None:
    if not (junked := digests.untold(spam, accounts, now)):
        return
    settings, user, shown = spam.settings, accounts[0].user, junked[:MAX_SHOWN]
    # A request is found in the record, so without one there is no asking by mail.
    codes = [settings.record_days and digests.code_for(spam, user, e.sought) for e in shown]
    raw = notices.compose(
        settings,
        address_of(spam, user),
        "digest",
        f"{counted(len(junked), 'unread message')} in Junk",
        junked=[(e, code and f"{REQUEST} {code}") for e, code in zip(shown, codes, strict=True)],
        total=len(junked),
        by_mail=bool(settings.record_days),
        unasked=(choices.preferences(spam, user).digest or settings.web.digest) == "auto",
        link=settings.web.base and links.new_link(spam.db, settings, user),
        days=links.USER_HOURS // 24,
    )
    digests.send(spam, accounts[0], raw, shown, period=period, now=now)
