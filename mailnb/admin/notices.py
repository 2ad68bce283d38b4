"""Sends a user the mail that mailnb writes, by the way that the rest of their mail goes.

Their own forwarding then applies to it. Only where no such way is known does it go straight into
their inbox. A failure is a MailnbError.
"""

import asyncio
import re
import time
from contextlib import closing
from typing import NamedTuple

from mailnb.admin.delivered import mail_log
from mailnb.delivery.nexthop.factory import hostname, next_hop
from mailnb.delivery.nexthop.hop import NextHop
from mailnb.delivery.nexthop.relay import Relay
from mailnb.delivery.nexthop.smtp_client import Reply
from mailnb.delivery.stamp import Stamper
from mailnb.delivery.wire.envelope import Envelope, EnvelopeAddress, parse_mail
from mailnb.mail.identity import identity
from mailnb.mail.splice import BLANK_LINE
from mailnb.mailboxes.accounts import Account
from mailnb.mailboxes.locate import inbox_of
from mailnb.mailboxes.mailbox import MailboxError
from mailnb.rulings.listed import ALLOW_SCORE
from mailnb.settings import Settings
from mailnb.settings.endpoints import parse_destination
from mailnb.spamfilter import SpamFilter
from mailnb.store.tables import web
from mailnb.store.tables.web import NOTICE_DOMAIN, Kind
from mailnb.users import bare_login
from mailnb.verdict import Verdict

__all__ = ["NOTICE_DOMAIN", "Kind"]

# For one mailbox, on all hosts together: at most this many links, or answers, in so many seconds.
LIMITS = {3600: 3, 86_400: 6}
# How many of a user's latest deliveries show which way their mail comes.
DELIVERIES_READ = 20

# With these, a second delivery would be taken for a loop.
_DELIVERY_FIELDS = re.compile(rb"(?im)^(?:delivered-to|return-path):.*\n(?:[ \t].*\n)*")


class NoticeRoute(NamedTuple):
    hop: NextHop
    address: str
    # An SMTP server takes mail first and delivers it afterwards. Over LMTP the two are one.
    queues: bool = False


class _UnknownThereError(MailboxError):
    """The server has no such recipient."""


def address_of(spam_filter: SpamFilter, user: str) -> str:
    """Their own address as the mail server spells it, without any alias or detail."""
    return _address(user, _deliveries(spam_filter, user))


def route_to(spam_filter: SpamFilter, account: Account) -> NoticeRoute | None:
    """The server through which their forwarding would apply, or None if none is known."""
    settings, deliveries = spam_filter.settings, _deliveries(spam_filter, account.user)
    address, serve = _address(account.user, deliveries), settings.serve
    protocol = serve.next_hop and parse_destination(serve.next_hop).protocol
    proxied = any(each.via in ("smtp", "lmtp") for each in deliveries)
    if account.filter or (proxied and protocol == "maildir"):
        return None
    if settings.web.send_via and not (proxied and protocol):
        queues = parse_destination(settings.web.send_via).protocol == "smtp"
        return NoticeRoute(_own_hop(settings), address, queues)
    # An SMTP server may relay anywhere, so it is given only those whose mail it is known to take.
    if protocol == "lmtp" or (proxied and protocol):
        return NoticeRoute(next_hop(settings), address, protocol == "smtp")
    return None


def send(spam_filter: SpamFilter, user: str, account: Account | None, raw: bytes) -> None:
    """With no account, the caller must know that the user is one of the site's."""
    settings = spam_filter.settings
    route = route_to(spam_filter, account) if account else NoticeRoute(_own_hop(settings), user)
    try:
        if route:
            _relay(route, raw)
    except _UnknownThereError:
        if not account:
            raise
        route = None
    if account and not route:
        with closing(account.open(settings.sync)) as mailbox:
            mailbox.append(inbox_of(mailbox.folders()), raw)
    web.mark_arrived(spam_filter.db, user, identity(raw))


def send_limited(
    spam_filter: SpamFilter, user: str, account: Account | None, kind: Kind, raw: bytes
) -> None:
    """Send it within LIMITS, since a stranger can ask for it. One that fails does not count."""
    db, now = spam_filter.db, time.time()
    with db.transaction(user):
        for seconds, most in LIMITS.items():
            if len(web.notices(db, user, kind, now - seconds)) >= most:
                return
        web.add_notice(db, user, kind, identity(raw), now)
    try:
        send(spam_filter, user, account, raw)
    except Exception:
        web.drop_notice(db, user, identity(raw))
        raise


def send_again(settings: Settings, route: NoticeRoute, raw: bytes) -> None:
    """Deliver a message that was rescued from Junk again, with the headers of wanted mail."""
    end = found.end() if (found := BLANK_LINE.search(raw)) else len(raw)
    stamper, wanted = Stamper(settings), Verdict(ALLOW_SCORE, 0.0, settings.threshold)
    fresh = _DELIVERY_FIELDS.sub(b"", raw[:end]) + raw[end:]
    recipient = stamper.recipient(route.address)
    try:
        _relay(route, stamper.stamp(stamper.rename(fresh), recipient, wanted))
    except _UnknownThereError:
        return  # then nothing there forwards their mail


def _deliveries(spam_filter: SpamFilter, user: str) -> list[mail_log.Decision]:
    search = mail_log.Search(spam_filter.person(user).names)
    found = mail_log.find(spam_filter.db, spam_filter.settings, search, DELIVERIES_READ)
    return [each.decision for each in found if each.decision.result == "passed"]


def _address(user: str, deliveries: list[mail_log.Decision]) -> str:
    own = (d.recipient for d in deliveries if bare_login(d.recipient).lower() == bare_login(d.user))
    return next(own, deliveries[0].user if deliveries else user)


def _own_hop(settings: Settings) -> NextHop:
    if not settings.web.send_via:
        return next_hop(settings)
    return Relay(parse_destination(settings.web.send_via), settings.serve, hostname(settings))


def _relay(route: NoticeRoute, raw: bytes) -> None:
    hop, recipient = route.hop, EnvelopeAddress(f"<{route.address}>", route.address, {})

    async def talk() -> Reply:
        with closing(hop.transaction(Envelope(parse_mail("FROM:<>")))) as transaction:
            if (reply := await transaction.check(recipient)).code >= 500:
                raise _UnknownThereError(f"{hop} answered {reply}.")
            return (await transaction.send([recipient], (), raw))[0] if reply.ok else reply

    if not (reply := asyncio.run(talk())).ok:
        raise MailboxError(f"{hop} answered {reply}.")
