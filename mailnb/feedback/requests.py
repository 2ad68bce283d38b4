"""Recognises the request by mail that answers a digest, and notes one that went around mailnb.

Requests are answered from the record. With a milter, mail that people send to their own address
may never be shown to mailnb, and so sync adds to the record those that it sees in an inbox.
"""

import re
from collections.abc import Mapping

from mailnb.delivery.decision import Heading, decide
from mailnb.delivery.stamp import Recipient
from mailnb.feedback.borrow import Borrow
from mailnb.feedback.moving.imap_filter import record_decisions
from mailnb.mail.headers import first, read_fields
from mailnb.mailboxes.mailbox import Folder, Glimpse, Mailbox
from mailnb.store.tables.delivered import record

REQUEST = "Not spam"
_CODE = re.compile(rf"(?i){REQUEST}\W+([0-9a-f]{{12}})\b")


def code_in(subject: str) -> str:
    """Empty if this is no request."""
    return found[1].lower() if (found := _CODE.search(subject)) else ""


def is_request(message: Glimpse) -> bool:
    return bool(code_in(first(read_fields(message.header), "subject").decode(errors="replace")))


def record_requests(
    mailbox: Mailbox, inbox: Folder, received: Mapping[int, float], user: str, borrow: Borrow
) -> None:
    """`received` has their times by key. One that is in the record already stays as it is."""
    for key, raw in mailbox.fetch(inbox, list(received)):
        heading, recipient = Heading.of(raw), Recipient(user, user, "flag")
        with borrow() as spam:
            names = record.recorded_as(spam.db, user)
            known = record.read(spam.db, [(name, heading.identity) for name in names])
        if not known:
            made = decide(heading, recipient, None, flagged=False, via="sync")
            record_decisions([made._replace(at=received[key], verdict="skipped")], borrow)
