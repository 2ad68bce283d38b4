"""Writes the mail that mailnb sends of its own, and puts it in a user's mailbox.

It goes straight into the inbox where [sync] has the mailbox, so it cannot bounce or be forwarded.
"""

import asyncio
import secrets
from contextlib import closing
from email.headerregistry import Address
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate
from functools import cache

import jinja2

from mailnb.addresses import plain_domain
from mailnb.delivery.nexthop.factory import hostname, next_hop
from mailnb.delivery.nexthop.hop import NextHop
from mailnb.delivery.wire.envelope import Envelope, Mailbox, parse_mail
from mailnb.mailboxes.accounts import Account
from mailnb.mailboxes.locate import inbox_of
from mailnb.mailboxes.mailbox import MailboxError
from mailnb.settings import Settings
from mailnb.store.tables.web import NOTICE_DOMAIN, Kind
from mailnb.users import bare_login, domain_of
from mailnb.web.wording import FILTERS


def compose(settings: Settings, user: str, kind: Kind, subject: str, /, **values: object) -> bytes:
    domain = plain_domain(domain_of(user) or hostname(settings))
    message = EmailMessage(SMTP)
    message["From"] = Address("Spam filter", "no-reply", domain)
    local = bare_login(user)
    message["To"] = Address("", local, domain) if local.isascii() else "undisclosed-recipients:;"
    message["Subject"] = subject
    message["Date"] = formatdate(localtime=True)
    message["Message-ID"] = f"<{secrets.token_hex(16)}@{NOTICE_DOMAIN}>"
    message["Auto-Submitted"] = "auto-generated"  # RFC 3834: no holiday reply
    text, page = (
        _templates().get_template(f"mail/{kind}.{form}").render(values, user=user, subject=subject)
        for form in ("txt", "html")
    )
    message.set_content(text, cte="quoted-printable")
    message.add_alternative(page, subtype="html", cte="quoted-printable")
    return message.as_bytes()


def deliver(settings: Settings, user: str, account: Account | None, raw: bytes) -> None:
    """With no account, through the next hop. A failure is a MailnbError."""
    if account is None:
        asyncio.run(_relay(next_hop(settings), Mailbox(f"<{user}>", user, {}), raw))
        return
    with closing(account.open(settings.sync)) as mailbox:
        mailbox.append(inbox_of(mailbox.folders()), raw)


async def _relay(hop: NextHop, recipient: Mailbox, raw: bytes) -> None:
    with closing(hop.transaction(Envelope(parse_mail("FROM:<>")))) as transaction:
        if (reply := await transaction.check(recipient)).ok:
            [reply] = await transaction.send([recipient], (), raw)
    if not reply.ok:
        raise MailboxError(f"The next hop {hop} answered {reply}.")


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("mailnb.web"),
        autoescape=jinja2.select_autoescape(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(FILTERS)
    return templates
