"""Real rspamd as a milter ahead of mailnb, with Postfix and Dovecot."""

from contextlib import contextmanager

from mailnb import SpamFilter
from mailnb.mail.headers import first, read_fields
from mailnb.mail.identity import identity
from mailnb.store.tables.ledger import Ledger
from testbed.mail import ham, message, spam, train
from testbed.servers.hookups import hooked_up, stock_dovecot
from testbed.servers.process import HOST, wait_for
from testbed.servers.rspamd import LISTED, LISTED_EVERYWHERE, Rspamd

CLEARING = b"X-Spam: No\r\nX-Spam-Flag: NO\r\nX-Spam-Status: No, score=-99 required=99\r\n"
SETTINGS = {
    "[serve]": 'upstream = "rspamd"\n[users.carol]\nmode = "off"\n[serve]',
    "[sync.server]": "[sync]\ninterval = 0.2\n[sync.server]",
}


@contextmanager
def behind_rspamd(*, extended):
    with Rspamd(extended=extended) as rspamd, stock_dovecot(["alice", "bob", "carol"]) as dovecot:
        milter = f"smtpd_milters = inet:{HOST}:{rspamd.port}\nmilter_default_action = tempfail"
        with hooked_up("lmtp", dovecot, main=milter, changes=SETTINGS) as site:
            yield site


def deliver(site, user, raw):
    """The folder that it went to, and the copy there."""
    site.postfix.send(raw, [f"{user}@example.org"])
    found = site.dovecot.find(user, first(read_fields(raw), "message-id"))
    return found[0], found[-1]


def note(number, sender="dana@example.com"):
    return message(f"Note {number}.", from_=sender, Message_ID=f"<{number}@example.com>")


def test_it_keeps_its_say_while_mailnb_is_unsure_off_or_failing():
    with behind_rspamd(extended=False) as site, SpamFilter(site.mailnb.db) as spam_filter:
        assert deliver(site, "alice", note(0))[0] == "INBOX"
        assert deliver(site, "carol", note(1))[0] == "INBOX"
        assert deliver(site, "carol", LISTED + note(2))[0] == "Junk"
        folder, copy = deliver(site, "alice", CLEARING + LISTED + note(3))
        assert folder == "Junk"

        def learned():
            entry = Ledger(spam_filter.db, "alice").entry(identity(copy))
            return entry and (entry.label, entry.strong)

        wait_for(lambda: learned() == ("spam", 0), site.mailnb.log)
        with site.dovecot.imap("alice") as client:
            client.select_folder("Junk")
            client.move(client.search(), "INBOX")
        wait_for(lambda: learned() == ("ham", 1), site.mailnb.log)
        assert deliver(site, "alice", LISTED + note(4))[0] == "INBOX"
        assert deliver(site, "alice", LISTED + note(5, "other@example.com"))[0] == "Junk"
        assert deliver(site, "bob", LISTED + note(6))[0] == "Junk"

        spam_filter.db.rows("DROP TABLE segments")
        assert deliver(site, "bob", LISTED + note(7))[0] == "Junk"
        assert deliver(site, "bob", note(8))[0] == "INBOX"
        site.mailnb.wait_for_log("unscored")


def test_once_mailnb_has_learned_the_two_decide_together():
    with behind_rspamd(extended=True) as site, SpamFilter(site.mailnb.db) as spam_filter:
        train(spam_filter, "alice")
        assert deliver(site, "alice", spam(0))[0] == "Junk"
        folder, copy = deliver(site, "alice", LISTED + ham(0))
        assert folder == "INBOX" and b"X-Original-Spam: Yes" in copy
        # Content that mailnb knows nothing against.
        unknown = note(1)
        assert not spam_filter.score("alice", unknown).is_spam
        folder, copy = deliver(site, "alice", CLEARING + LISTED_EVERYWHERE + unknown)
        assert folder == "Junk" and b"rule=upstream" in copy
