"""Fixtures for people and their mailboxes, on real Dovecot and on disk."""

import time
from contextlib import ExitStack, suppress

import pytest

from testbed.fakes.relay import Relay
from testbed.people import ImapPerson, MaildirPerson
from testbed.servers.dovecot import Dovecot

LOGINS = [f"user{number}" for number in range(400)]
SERVERS = {
    "dovecot": {},
    # No CONDSTORE, MOVE, SPECIAL-USE, UIDPLUS, IDLE, NAMESPACE or UNSELECT.
    "plain": {"junk": None, "extra": "imap_capability = IMAP4rev1"},
    # As Courier and Cyrus name folders, and with a shared namespace.
    "dotted": {
        "junk": None,
        "extra": """
            namespace inbox {
              prefix = INBOX.
              separator = .
            }
            namespace {
              type = public
              prefix = Team.
              separator = .
              location = maildir:~/team
              subscriptions = no
            }""",
    },
    # Gmail shows each label as a folder, and every message again in these.
    "gmail": {
        "junk": "[Gmail]/Spam",
        "extra": """
            namespace inbox {
              mailbox "[Gmail]/Alle Nachrichten" {
                special_use = \\All
              }
              mailbox Markiert {
                special_use = \\Flagged
              }
            }""",
    },
    "no-move": {"extra": "imap_capability = IMAP4rev1 UIDPLUS IDLE"},
}


@pytest.fixture(scope="session")
def new_imap_person():
    """Each has a mailbox that no other test has used."""
    running, logins = {}, iter(LOGINS)

    def create(server="dovecot", how="move"):
        if server not in running:
            running[server] = stack.enter_context(Dovecot(LOGINS, **SERVERS[server]))
        person = ImapPerson(running[server], next(logins), how)
        person.dovecot = running[server]
        # The person's own program may use what the server does not advertise.
        person.client.has_capability = lambda _: True
        return person

    with ExitStack() as stack:
        yield create


@pytest.fixture
def new_person(new_imap_person, tmp_path):
    people = []

    def create(where="dovecot", how="move"):
        on_disk = where == "maildir"
        people.append(
            MaildirPerson(tmp_path / "Maildir", how) if on_disk else new_imap_person(where, how)
        )
        return people[-1]

    yield create
    for person in people:
        person.spam.close()
        with suppress(AttributeError, OSError):
            person.client.shutdown()


@pytest.fixture(params=["dovecot", "plain", "maildir"])
def person(request, new_person):
    return new_person(request.param)


@pytest.fixture
def days_pass(monkeypatch):
    def advance(days):
        earlier = time.time
        monkeypatch.setattr(time, "time", lambda: earlier() + days * 86_400)

    return advance


@pytest.fixture
def relayed():
    """From now on, mailnb reaches this person's server through the Relay that is returned."""

    def reroute(person, **settings):
        relay = stack.enter_context(Relay(person.dovecot.imap_port))
        person.account_settings["imap"] = f"imap://{person.login}@127.0.0.1:{relay.port}"
        person.configure(**settings)
        return relay

    with ExitStack() as stack:
        yield reroute
