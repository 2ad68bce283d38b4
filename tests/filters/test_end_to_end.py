"""The recommended set-up, whole: a move over IMAP changes the next verdict for that user alone."""

import pytest

from mailnb import SpamFilter
from mailnb.mail.headers import first, read_fields
from testbed.mail import new_spam, train
from testbed.servers.hookups import hooked_up, stock_dovecot
from testbed.servers.process import wait_for

OFTEN = {"[sync.server]": "[sync]\ninterval = 0.2\n[sync.server]"}


def deliver(site, raw, addresses, logins):
    """The folder that each user's copy went to."""
    site.postfix.send(raw, addresses)
    message_id = first(read_fields(raw), "message-id")
    return [site.dovecot.find(login, message_id)[0] for login in logins]


def move(dovecot, login, raw, source, target):
    with dovecot.imap(login) as client:
        client.select_folder(source)
        message_id = first(read_fields(raw), "message-id").decode()
        [uid] = client.search(["HEADER", "Message-ID", message_id])
        client.move([uid], target)


@pytest.mark.parametrize(
    ("logins", "addresses"),
    [
        (["alice", "bob"], ["Alice+shop@example.org", "bob@example.org"]),
        (["alice@example.org", "bob@example.org"], ["Alice+shop@example.org", "bob@example.org"]),
        (["alice@example.org", "alice@example.net"], ["alice@example.org", "alice@example.net"]),
    ],
    ids=["bare logins", "full addresses", "one name at two domains"],
)
def test_verdicts_part_ways(logins, addresses):
    mover, other = logins
    domains = ("example.org", "example.net")
    with (
        stock_dovecot(logins) as dovecot,
        hooked_up("lmtp", dovecot, domains=domains, changes=OFTEN) as site,
        SpamFilter(site.mailnb.db) as spam_filter,
    ):

        def learned(raw, label):
            wait_for(lambda: spam_filter.label(mover, raw) == label, site.mailnb.log)

        for login in logins:
            train(spam_filter, login)
        assert deliver(site, new_spam(0), addresses, logins) == ["INBOX", "INBOX"]

        move(dovecot, mover, new_spam(0), "INBOX", "Junk")
        learned(new_spam(0), "spam")
        assert deliver(site, new_spam(1), addresses, logins) == ["Junk", "INBOX"]

        # On second thoughts, both are wanted.
        for number in (0, 1):
            move(dovecot, mover, new_spam(number), "Junk", "INBOX")
            learned(new_spam(number), "ham")
        assert deliver(site, new_spam(2), addresses, logins) == ["INBOX", "INBOX"]
        assert [spam_filter.label(other, new_spam(number)) for number in range(3)] == [None] * 3
        assert site.mailnb.stop() == 0
