"""Mail that was read and then deleted is weak ham, unless it has had to do with Junk."""

import threading
import time

import pytest

from mailnb.feedback import rules
from mailnb.feedback.account_sync import AccountSync
from mailnb.feedback.memory import Cause
from mailnb.feedback.teaching import held
from mailnb.feedback.trash import TrashReader
from mailnb.learning.lesson import Lesson
from mailnb.mail.identity import identity
from mailnb.store.tables import history
from mailnb.store.tables.ledger import Ledger
from testbed.mail import ALICE, receipt
from testbed.people import DAY, FLAGGED, OUR_STATUS, SEEN, STRONG_SPAM, WEAK_HAM, WEAK_SPAM


def sources(person):
    return sorted(event.source for event in history.Query(person.spam.db, ALICE).events())


def started(person, **settings):
    person.configure(**settings)
    person.create("Junk")
    person.create("Trash")
    person.sync()
    return person


def test_deleted_mail_is_learned_once_kept_days_have_passed(person, days_pass):
    started(person)
    read, read_later = person.gets("INBOX", SEEN, raw=receipt()), person.gets(raw=receipt())
    person.sync()
    person.flag(read_later, "INBOX", SEEN)
    mails = [read, read_later, person.gets("INBOX", SEEN, raw=receipt())]
    for raw in mails:
        person.move(raw, "INBOX", "Trash")
    assert person.labels(*mails) == [None] * 3
    days_pass(3.1)
    assert person.labels(*mails) == [WEAK_HAM] * 3
    assert sources(person) == ["deleted"] * 3
    assert sum(entry.kept for entry in Ledger(person.spam.db, ALICE).entries()) == 3
    assert not person.sync().eventful
    person.move(read, "Trash", "Junk")
    assert person.labels(read) == [STRONG_SPAM]


@pytest.mark.parametrize("how", ["copy", "append"])
def test_any_way_of_moving_to_trash_is_a_deletion(new_person, how, days_pass):
    person = started(new_person("dovecot", how))
    mail = person.gets("INBOX", SEEN, raw=receipt())
    person.sync()
    person.moves(mail, "INBOX", "Trash")
    person.sync()
    days_pass(4)
    assert (person.labels(mail), sources(person)) == ([WEAK_HAM], ["deleted"])


def test_without_standing_only_reading_and_keeping_counts(new_person):
    person = started(new_person("maildir"), kept_days=0)
    deleted, left = person.gets("INBOX", SEEN), person.gets()
    person.move(deleted, "INBOX", "Trash")
    assert not person.sync().eventful
    person.flag(left, "INBOX", SEEN)
    assert person.labels(deleted, left) == [None, WEAK_HAM]


def test_what_anybody_called_spam_teaches_nothing_by_being_deleted(person, days_pass):
    started(person)
    theirs = b"X-Spam-Flag: YES\r\nX-Spam-Status: Yes, score=9.0 required=5.0\r\n"
    mails = {
        person.gets("Junk", SEEN, raw=receipt(), headers=FLAGGED): "Junk",
        person.gets("INBOX", SEEN, raw=receipt(), headers=OUR_STATUS): "INBOX",
        person.gets("INBOX", SEEN, raw=receipt(), headers=theirs): "INBOX",
    }
    found = person.gets("Junk", SEEN, raw=receipt())
    person.sync()
    for raw, folder in (mails | {found: "Junk"}).items():
        person.move(raw, folder, "Trash")
    marked = person.gets("Trash", SEEN, "$Junk", raw=receipt())
    person.sync()
    days_pass(4)
    assert person.labels(*mails, marked, found) == [None] * 4 + [WEAK_SPAM]


def test_mail_that_went_through_junk_between_two_passes_teaches_no_ham(person, days_pass):
    started(person)
    junked, later = (person.gets("INBOX", SEEN, raw=receipt()) for _ in range(2))
    person.sync()
    person.move(junked, "INBOX", "Junk")
    person.move(junked, "Junk", "Trash")
    person.sync()
    person.move(later, "INBOX", "Trash")
    person.sync()
    days_pass(4)
    assert person.labels(junked, later) == [None, WEAK_HAM]


def test_flagged_mail_that_is_emptied_out_of_junk_does_not_hide_a_deletion(new_person):
    person = started(new_person(), kept_days=0)
    flagged = person.gets("Junk", headers=FLAGGED)
    deleted = person.gets("INBOX", SEEN, raw=receipt())
    person.move(flagged, "Junk", "Trash")
    person.move(deleted, "INBOX", "Trash")
    assert person.labels(flagged, deleted) == [None, WEAK_HAM]


def test_a_first_sync_learns_the_latest_opened_mail_in_trash(person):
    person.configure(first_sync=4)
    too_old, opened = (person.gets("Trash", SEEN, raw=receipt(), days_ago=n) for n in (9, 8))
    unopened = person.gets("Trash", raw=receipt(), days_ago=7)
    flagged = person.gets("Trash", SEEN, raw=receipt(), headers=FLAGGED, days_ago=6)
    person.append(draft := receipt(), "Trash", [SEEN], time.time() - 4 * DAY)
    assert person.labels(opened, too_old, unopened, flagged, draft) == [WEAK_HAM] + [None] * 4


def test_deleted_mail_counts_though_trash_is_emptied_meanwhile(person, days_pass):
    started(person)
    emptied, junked = (person.gets("Trash", SEEN, raw=receipt()) for _ in range(2))
    person.sync()
    person.expunge(emptied, "Trash")
    person.move(junked, "Trash", "Junk")
    assert person.labels(emptied, junked) == [None, WEAK_SPAM]
    days_pass(4)
    assert person.labels(emptied, junked) == [WEAK_HAM, WEAK_SPAM]
    stored = Ledger(person.spam.db, ALICE).features(identity(emptied))
    assert sorted(stored) == sorted(Lesson.of(emptied, "ham").features)
    assert not any(memory.held for memory in person.tracker().messages.values())
    assert person.tracker().state.due == float("inf")


def test_a_held_lesson_that_no_longer_fits_is_read_again(new_person, days_pass, monkeypatch):
    monkeypatch.setattr(held, "pack", lambda _: b"\x80")
    person = started(new_person("maildir"))
    there, gone = (person.gets("Trash", SEEN, raw=receipt()) for _ in range(2))
    person.sync()
    person.expunge(gone, "Trash")
    days_pass(4)
    assert not person.sync().skipped
    assert person.labels(there, gone) == [WEAK_HAM, None]


def test_mail_that_was_never_opened_teaches_nothing(person, days_pass):
    started(person)
    left, deleted = person.gets(raw=receipt()), person.gets(raw=receipt())
    person.sync()
    quickly_deleted, opened = person.gets(raw=receipt()), person.gets("INBOX", SEEN, raw=receipt())
    for raw in (deleted, quickly_deleted, opened):
        person.move(raw, "INBOX", "Trash")
    person.sync()
    days_pass(4)
    assert person.labels(left, deleted, quickly_deleted, opened) == [None] * 3 + [WEAK_HAM]


def test_a_dry_run_counts_only_what_would_be_learned(new_person):
    person = started(new_person("maildir"), kept_days=0)
    deleted, _ = person.gets("Trash", SEEN, raw=receipt()), person.gets("Trash", SEEN)
    dry = AccountSync(person.account, person.spam.settings, person.borrow, dry_run=True)
    [report] = dry.passes(threading.Event())
    assert report.taught == {rules.TEACHINGS[Cause.DELETED]: 1}
    assert person.label(deleted) is None


def test_after_an_upgrade_what_is_in_trash_is_offered_once(new_person, monkeypatch, days_pass):
    person = new_person("maildir")
    unread, deleted = (person.gets("INBOX", *f, raw=receipt(), days_ago=1) for f in ((), [SEEN]))
    with monkeypatch.context() as earlier:
        earlier.setattr(TrashReader, "read", lambda *_: [])
        person.sync()
        for raw in (unread, deleted):
            person.move(raw, "INBOX", "Trash")
        person.sync()
    assert person.tracker().state.due == float("inf")
    person.sync()
    days_pass(3)
    assert person.labels(unread, deleted) == [None, WEAK_HAM]
    assert not person.sync().eventful
