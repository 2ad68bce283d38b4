"""What a user's digest lists, when it is due, and the requests by mail that answer it.

A digest is claimed in the store before it is sent, so no two hosts send it. If it then fails to
arrive it is not sent again, and the next one takes its messages in.

Each message in it has a code. Mail to the user with "Not spam" and that code as its subject
rescues the message, so that nobody needs the page, or a Junk folder, to get one back.
"""

import hashlib
import hmac
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec import msgpack

from mailnb.admin import choices, notices
from mailnb.admin.delivered import mail_log
from mailnb.admin.delivered.corrections import Mailboxes
from mailnb.admin.delivered.mail_log import Decision, Search
from mailnb.admin.finder import GoneError, Sought
from mailnb.admin.junk_readers import digest_for, junk_seen_at
from mailnb.delivery.decision import Heading
from mailnb.delivery.stamp import why_no_flags
from mailnb.feedback.fingerprint import as_recorded, read_fingerprint
from mailnb.feedback.requests import REQUEST, code_in
from mailnb.mail.identity import identity
from mailnb.mail.mime import parse
from mailnb.mailboxes.accounts import Account
from mailnb.mailboxes.mailbox import DELETED, SEEN
from mailnb.mailboxes.roles import Role
from mailnb.settings.web import Digest
from mailnb.spamfilter import SpamFilter
from mailnb.store.tables import web
from mailnb.store.tables.ledger import Ledger
from mailnb.store.tables.people import has_left

DAY = 86_400
# Digests go out from this hour, in the host's time zone. The weekly one goes on Monday.
HOUR = 7
PERIODS = {"daily": DAY, "weekly": 7 * DAY}
# This share of a period must pass between two, since HOUR comes later for a host further west.
LEAST_GAP = 0.55
# Older mail is not listed.
MAX_AGE = 14 * DAY
MAX_READ = 1000
MAX_REQUESTS = 2000
CODE_DAYS = web.LISTED_SECONDS // DAY


class Junked(NamedTuple):
    score: float
    sender: str
    subject: str
    sought: Sought


def period_of(spam_filter: SpamFilter, user: str, choice: Digest) -> int | None:
    """The seconds between the user's digests, or None if they get none."""
    if has_left(spam_filter.db, user):
        return None
    if choice == "auto":
        # Unasked, nobody gets a digest of a Junk folder that mailnb puts nothing in.
        if why_no_flags(choices.mode_of(spam_filter, user), shadow=spam_filter.settings.shadow):
            return None
        choice = digest_for(choice, junk_seen_at(spam_filter.db, user))
    return PERIODS.get(choice)


def last_turn(period: int, now: float) -> float:
    """The latest time at which a digest of this period came due."""
    day = datetime.fromtimestamp(now) - timedelta(hours=HOUR)
    day -= timedelta(days=day.weekday() if period > DAY else 0)
    return day.replace(hour=HOUR, minute=0, second=0, microsecond=0).timestamp()


def is_due(spam_filter: SpamFilter, user: str, period: int, now: float) -> bool:
    since = min(last_turn(period, now), now - LEAST_GAP * period)
    return not web.notices(spam_filter.db, user, "digest", since)


def untold(spam_filter: SpamFilter, accounts: Sequence[Account], now: float) -> list[Junked]:
    """The unread mail in Junk that no digest has listed, the likeliest mistakes first."""
    told = {each.fingerprint for each in _listed(spam_filter, accounts[0].user)}
    found = {
        each.sought.identity: each
        for account in accounts
        for each in _unread(spam_filter, account, now - MAX_AGE, told)
    }
    return sorted(found.values())


def code_for(spam_filter: SpamFilter, user: str, sought: Sought) -> str:
    """A sender cannot work it out, and so cannot rescue their own message."""
    secret = web.secret_or_new(spam_filter.db, user)
    return hmac.digest(secret, b"rescue " + sought.identity, "sha256")[:6].hex()


def send(
    spam_filter: SpamFilter,
    account: Account,
    raw: bytes,
    listed: Sequence[Junked],
    *,
    period: int,
    now: float,
) -> None:
    """Send the digest, unless another host has sent one meanwhile."""
    db, user, data = spam_filter.db, account.user, msgpack.encode([e.sought for e in listed])
    with db.transaction(user):
        if not is_due(spam_filter, user, period, now):
            return
        web.add_notice(db, user, "digest", identity(raw), now, data)
    notices.send(spam_filter, user, account, raw)


def requests(spam_filter: SpamFilter, since: float) -> list[Decision]:
    """Recent mail that looks like a request, to anyone."""
    search = Search(subject=REQUEST, since=since)
    found = mail_log.find(spam_filter.db, spam_filter.settings, search, MAX_REQUESTS)
    return [each.decision for each in found if code_in(each.decision.subject)]


def answer(spam_filter: SpamFilter, accounts: Sequence[Account], request: Decision) -> bool:
    """Rescues the message whose code it has, once. After a failure it can be tried again.

    True if a reader of digests has asked in vain, and is still to be told so.
    """
    db, user, code = spam_filter.db, accounts[0].user, code_in(request.subject)
    if not web.notices(db, user, "digest", 0):
        return False
    listed = _listed(spam_filter, user)
    meant = [e for e in listed if hmac.compare_digest(code_for(spam_filter, user, e), code)]
    # A noted identity passes the filter as mailnb's own mail. Anyone can write a request with a
    # wrong code, so that is noted under another hash.
    in_vain = hashlib.sha256(request.identity).digest()[: len(request.identity)]
    noted = request.identity if meant else in_vain
    with db.transaction(user):
        if any(web.is_notice(db, user, each) for each in (request.identity, in_vain)):
            return False
        web.add_notice(db, user, "request", noted, time.time())
    if not meant:
        return not request.flagged
    try:
        with Mailboxes(spam_filter, accounts) as mailboxes:
            if failure := mailboxes.correct(meant[0], "ham").failure:
                raise failure
    except GoneError:
        return True
    except Exception:
        web.drop_notice(db, user, noted)
        raise
    return False


def _listed(spam_filter: SpamFilter, user: str) -> list[Sought]:
    sent = web.notices(spam_filter.db, user, "digest", time.time() - web.LISTED_SECONDS)
    lists = (each.listed for each in sent if each.arrived and each.listed)
    return [sought for data in lists for sought in msgpack.decode(data, type=list[Sought])]


def _unread(
    spam_filter: SpamFilter, account: Account, oldest: float, told: set[int | None]
) -> Iterator[Junked]:
    """The account's unread mail in Junk, without what was listed before or the user junked."""
    db, settings, user = spam_filter.db, spam_filter.settings, account.user
    ledger, names = Ledger(db, user), spam_filter.person(user).names
    with closing(account.open(settings.sync)) as mailbox:
        for folder in (each for each in mailbox.folders() if each.role is Role.JUNK):
            listed = mailbox.latest(folder, MAX_READ)
            unread = [
                e.key for e in listed if e.received >= oldest and not e.flags & (SEEN | DELETED)
            ]
            new = {
                each.key: (fingerprint, each.received)
                for each in mailbox.glimpse(folder, unread)
                if (fingerprint := as_recorded(read_fingerprint(each)[0])) not in told
            }
            for key, raw in mailbox.fetch(folder, list(new)):
                heading, (fingerprint, received) = Heading.of(raw, parse(raw)), new[key]
                entry = ledger.entry(heading.identity)
                if entry and entry.label == "spam" and entry.strong:
                    continue
                found = mail_log.find_one(db, settings, names, heading.identity)
                score = found.decision.score if found and found.decision.flagged else None
                if found and found.is_swept:
                    score = math.inf  # last, since it is probably a phish
                score = spam_filter.score(user, raw).score if score is None else score
                sought = Sought(heading.identity, fingerprint, heading.message_id, received)
                yield Junked(score, heading.author, heading.subject, sought)
