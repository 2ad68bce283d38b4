"""A first sync goes on where it was cut off, and one fault stays one fault."""

import threading
from contextlib import suppress

import pytest

from mailnb.feedback.account_sync import AccountSync
from mailnb.feedback.changes import reading
from mailnb.mailboxes.imap import mailbox as imap
from mailnb.mailboxes.mailbox import BusyError, FolderError
from mailnb.mailboxes.maildir import Maildir
from testbed.people import ANSWERED, STRONG_SPAM, WEAK_HAM, WEAK_SPAM


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    monkeypatch.setattr(reading, "GLIMPSES_AT_ONCE", 2)


@pytest.mark.parametrize("where", ["dovecot", "maildir"])
def test_a_server_that_always_throttles_is_read_in_the_end(new_person, monkeypatch, where):
    def throttled(read):
        def a_few(*arguments):
            for each in read(*arguments):
                if len(served) >= 12:
                    raise BusyError("Throttled.")
                served.append(each)
                yield each

        return a_few

    person, served = new_person(where), []
    person.configure(first_sync=6)
    hams = [person.gets(f, ANSWERED, days_ago=20 - n) for n, f in enumerate(["INBOX", "Old"] * 5)]
    spams = [person.gets("Junk", days_ago=20 - n) for n in range(5)]
    kind = Maildir if where == "maildir" else imap.Imap
    for name in ("glimpse", "fetch"):
        monkeypatch.setattr(kind, name, throttled(getattr(kind, name)))
    for _ in range(8):
        served.clear()
        with suppress(BusyError):
            person.sync()
    assert person.labels(*hams, *spams) == [None] * 4 + [WEAK_HAM] * 6 + [WEAK_SPAM] * 5


def test_one_that_is_killed_between_slices_takes_no_copy_for_a_move(person, monkeypatch):
    monkeypatch.setattr(reading, "SLICE_SECONDS", 0)
    both, *spams = (person.gets("Junk") for _ in range(3))
    person.copy(both, "Junk", "INBOX")
    moved, *hams = (person.gets("INBOX", ANSWERED) for _ in range(4))
    read = []
    for _ in range(3):
        sync = AccountSync(person.account, person.spam.settings, person.borrow)
        assert next(sync.passes(threading.Event())).backlog
        read.append(len(person.tracker().messages))
    assert read == sorted(set(read))
    person.move(moved, "INBOX", "Junk")
    assert person.labels(both, *spams, *hams) == [WEAK_SPAM] * 3 + [WEAK_HAM] * 3
    assert person.label(moved) == STRONG_SPAM


@pytest.mark.parametrize("failing", ["glimpse", "fetch"])
def test_a_folder_that_fails_is_reported_and_stops_nothing(new_person, monkeypatch, failing):
    def refuse_archive(mailbox, folder, keys):
        if folder.name == "Archive" and keys:
            raise FolderError("Archive is broken.")
        return read(mailbox, folder, keys)

    person, read = new_person("maildir"), getattr(Maildir, failing)
    archived, mail = person.gets("Archive", ANSWERED), person.gets()
    monkeypatch.setattr(Maildir, failing, refuse_archive)
    assert person.sync().errors == ["Archive is broken."]
    person.move(mail, "INBOX", "Junk")
    assert person.labels(mail, archived) == [STRONG_SPAM, None]


def test_many_unreadable_messages_keep_no_other_from_being_learned(new_person):
    person = new_person()
    broken = [person.gets("Archive", ANSWERED) for _ in range(25)]
    for path in (person.maildir / ".Archive/cur").iterdir():
        path.chmod(0)
    for path in person.maildir.glob(".Archive/dovecot.index.cache"):
        path.unlink()
    mail = person.gets()
    person.sync()
    person.move(mail, "INBOX", "Junk")
    assert person.labels(mail, broken[0]) == [STRONG_SPAM, None]
