"""Sync reads Sent: on Dovecot and Maildir, for a lone account, and behind the proxy."""

import threading
import time
from contextlib import nullcontext

from msgspec import msgpack

from mailnb import SpamFilter
from mailnb.feedback.account_sync import AccountSync
from mailnb.mail.headers import first, read_fields
from testbed.mail import ALICE, train
from testbed.samples.correspondence import OUTSIDE, SAM, bounce, reply, sent, spammy_reply
from testbed.servers.hookups import hooked_up, stock_dovecot
from testbed.servers.process import wait_for


def known(person, **headers):
    """The rule shows only where the model does not already call the reply ham."""
    return person.spam.score(ALICE, reply(**headers)).rule == "reply"


def writes(person, raw):
    person.append(raw, "Sent", ["\\Seen"], 1.7e9)


def test_sent_is_read_at_first_and_then_as_it_grows_and_teaches_nothing(person):
    person.configure(site={"starter": False})
    writes(person, sent())
    writes(person, OUTSIDE + sent(to="spammer@example.net"))
    person.sync()
    assert known(person) and not known(person, from_="spammer@example.net")
    person.spam.db.rows("DELETE FROM correspondence")
    writes(person, sent(to="kim@example.net"))
    person.sync()
    assert known(person, from_="kim@example.net") and not known(person)
    assert person.spam.model_for(ALICE) is None


def test_an_account_that_release_0_1_synced_has_its_sent_read(new_person):
    person = new_person("maildir")
    person.configure(site={"starter": False})
    writes(person, sent())
    person.sync()
    state = msgpack.decode(msgpack.encode(person.tracker().state))
    del state["sent"]
    person.spam.db.rows("UPDATE sync_accounts SET data = ?", [msgpack.encode(state)])
    person.spam.db.rows("DELETE FROM correspondence")
    person.sync()
    assert known(person)


def test_a_lone_account_spares_a_reply_that_comes_in_the_same_pass(new_person):
    person = new_person()
    person.create("Junk")
    person.configure(filtering=True)
    train(person.spam)
    person.sync()
    writes(person, sent())
    answer = person.gets(raw=OUTSIDE + spammy_reply(0))
    stranger = person.gets(raw=OUTSIDE + spammy_reply(1, "stranger@example.com"))
    dry = AccountSync(
        person.account, person.spam.settings, lambda: nullcontext(person.spam), dry_run=True
    )
    would_move = [each.sender for report in dry.passes(threading.Event()) for each in report.junked]
    assert would_move == ["stranger@example.com"] and not known(person)
    person.sync()
    assert list(person.holds("INBOX").values()) == [answer]
    assert list(person.holds("Junk").values()) == [stranger]
    person.moves(answer, "INBOX", "Junk")
    person.gets(raw=OUTSIDE + spammy_reply(2))
    person.sync()
    assert person.holds("INBOX") == {}


def test_at_the_proxy():
    often = {"[sync.server]": "[sync]\ninterval = 0.2\n[sync.server]"}
    with (
        stock_dovecot([ALICE]) as dovecot,
        hooked_up("lmtp", dovecot, changes=often) as site,
        SpamFilter(site.mailnb.db) as spam_filter,
        dovecot.imap(ALICE) as client,
    ):

        def folder_of(raw, sender=SAM):
            site.postfix.send(raw, [ALICE], sender)
            return dovecot.find(ALICE, first(read_fields(raw), "message-id"))[0]

        def bounced(number):
            return f"Message-ID: <bounce.{number}@example.com>\r\n".encode() + bounce()

        train(spam_filter)
        for number in range(5):
            backscatter = bounce(sent(Message_ID=f"<{number}@example.net>"))
            spam_filter.learn(ALICE, backscatter.replace(b"DAEMON@", b"DAEMON@far."), "spam")
        assert folder_of(spammy_reply(0)) == "Junk"
        if not client.folder_exists("Sent"):
            client.create_folder("Sent")
        client.append("Sent", sent())
        wait_for(lambda: spam_filter.score(ALICE, spammy_reply()).rule == "reply", site.mailnb.log)
        assert folder_of(spammy_reply(1)) == "INBOX"
        assert folder_of(spammy_reply(2, "stranger@example.com")) == "Junk"
        assert folder_of(spammy_reply(3, ALICE)) == "Junk"

        # Postfix itself returns a message for a mailbox that Dovecot does not have.
        lost = sent(to="nobody@example.org", Message_ID="<lost@example.org>")
        site.postfix.send(lost, ["nobody@example.org"], ALICE)
        folder, copy = dovecot.find(ALICE, b"<lost@example.org>")
        assert (folder, spam_filter.score(ALICE, copy).rule) == ("INBOX", "bounce")
        assert folder_of(bounced(0), "") == "INBOX"

        time.sleep(1.1)  # dates are whole seconds, and no person moves mail in the one that it came
        client.select_folder("INBOX")
        client.move(client.search(["FROM", SAM]), "Junk")
        wait_for(lambda: spam_filter.score(ALICE, spammy_reply()).rule is None, site.mailnb.log)
        assert folder_of(spammy_reply(4)) == "Junk"
