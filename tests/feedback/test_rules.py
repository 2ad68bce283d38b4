"""Each row of the table in docs/learning.md, against Dovecot and on a Maildir."""

import time

import pytest

from mailnb.feedback.status import account_status
from mailnb.mail.identity import identity
from mailnb.store.tables.ledger import Ledger
from testbed.mail import ALICE, message
from testbed.people import (
    ANSWERED,
    DELETED,
    FLAGGED,
    OUR_STATUS,
    SEEN,
    STARRED,
    STRONG_HAM,
    STRONG_SPAM,
    WEAK_HAM,
    WEAK_SPAM,
)


@pytest.fixture(
    params=[
        *((where, how) for where in ("dovecot", "maildir") for how in ("move", "copy", "append")),
        ("plain", "copy"),
    ],
    ids="-".join,
)
def mover(request, new_person):
    return new_person(*request.param)


def test_a_move_to_junk_is_spam_and_a_move_back_is_ham(mover):
    mail, archived = mover.gets("INBOX"), mover.gets("Archive")
    assert mover.labels(mail, archived) == [None, None]
    mover.moves(mail, "INBOX", "Junk")
    mover.moves(archived, "Archive", "Junk/Old")
    assert mover.labels(mail, archived) == [STRONG_SPAM, STRONG_SPAM]
    mover.moves(mail, "Junk", "INBOX")
    mover.moves(archived, "Junk/Old", "Receipts")
    assert mover.labels(mail, archived) == [STRONG_HAM, STRONG_HAM]
    assert not mover.sync().outcomes


def test_trash_in_between_does_not_matter(mover):
    flagged, missed = mover.gets("Junk", headers=FLAGGED), mover.gets("INBOX")
    mover.sync()
    mover.moves(flagged, "Junk", "Trash")
    mover.moves(missed, "INBOX", "Trash")
    assert mover.labels(flagged, missed) == [None, None]
    mover.moves(flagged, "Trash", "Archive")
    mover.moves(missed, "Trash", "Junk")
    assert mover.labels(flagged, missed) == [STRONG_HAM, STRONG_SPAM]


def test_deleting_teaches_nothing(mover):
    junked = [mover.gets() for _ in range(3)]
    unlabelled = [mover.gets("INBOX", SEEN) for _ in range(3)]
    mover.sync()
    for mail in junked:
        mover.moves(mail, "INBOX", "Junk")
    mover.sync()
    for (trashed, marked, expunged), folder in ((junked, "Junk"), (unlabelled, "INBOX")):
        mover.moves(trashed, folder, "Trash")
        mover.flag(marked, folder, DELETED, STARRED, "$Junk")
        mover.expunge(expunged, folder)
    assert mover.labels(*junked, *unlabelled) == [STRONG_SPAM] * 3 + [None] * 3


def test_filing_mail_is_weak_ham_unless_it_was_flagged(mover):
    mail, flagged = mover.gets(), mover.gets(headers=FLAGGED)
    mover.sync()
    mover.moves(mail, "INBOX", "Projects")
    mover.moves(flagged, "INBOX", "Projects")
    assert mover.labels(mail, flagged) == [WEAK_HAM, None]


@pytest.mark.parametrize("junk", ["Junk-E-Mail", "Courrier indésirable", "垃圾邮件", "INBOX/Spam"])
def test_folders_are_known_by_their_usual_names(mover, junk):
    junked, deleted = mover.gets(), mover.gets(junk, headers=FLAGGED)
    mover.sync()
    mover.moves(junked, "INBOX", junk)
    mover.moves(deleted, junk, "Deleted Items")
    assert mover.labels(junked, deleted) == [STRONG_SPAM, None]
    mover.moves(deleted, "Deleted Items", "INBOX")
    assert mover.labels(deleted) == [STRONG_HAM]


def test_in_both_places_the_later_arrival_decides(person):
    mail, flagged = person.gets(), person.gets("Junk", headers=FLAGGED)
    person.sync()
    person.copy(mail, "INBOX", "Junk")
    person.copy(flagged, "Junk", "INBOX")
    assert person.labels(mail, flagged) == [STRONG_SPAM, STRONG_HAM]
    person.expunge(mail, "Junk")
    person.expunge(flagged, "INBOX")
    assert person.labels(mail, flagged) == [STRONG_SPAM, STRONG_HAM]
    person.copy(mail, "INBOX", "Archive")
    assert person.labels(mail) == [STRONG_HAM]


def test_the_later_arrival_decides_at_first_sight_too(person):
    mail, flagged = person.gets(days_ago=1), person.gets("Junk", headers=FLAGGED, days_ago=1)
    time.sleep(1.05)  # IMAP tells arrivals apart by the second
    person.append(mail, "Junk", (), time.time())
    person.append(flagged, "INBOX", (), time.time())
    assert person.labels(mail, flagged) == [WEAK_SPAM, WEAK_HAM]


def test_a_client_may_undo_a_move_by_undeleting(person):
    mail = person.gets()
    person.sync()
    person.copy(mail, "INBOX", "Junk")
    person.flag(mail, "INBOX", DELETED)
    assert person.labels(mail) == [STRONG_SPAM]
    person.flag(mail, "INBOX", without=[DELETED])
    person.flag(mail, "Junk", DELETED)
    assert person.labels(mail) == [STRONG_HAM]


def test_mail_first_seen_in_junk_is_weak_spam_unless_mailnb_put_it_there(person):
    person.sync()
    others = b"X-Spam-Flag: YES\r\nX-Spam-Status: Yes, score=9.1 required=5.0\r\n"
    forged_below_ours = b"X-Spam-Status: No, score=0.1 by=mailnb\r\n" + FLAGGED
    mails = [
        person.gets("Junk", SEEN, "$Junk", headers=headers)
        for headers in (b"", others, forged_below_ours, FLAGGED, OUR_STATUS)
    ]
    assert person.labels(*mails) == [WEAK_SPAM, WEAK_SPAM, WEAK_SPAM, None, None]


def test_in_shadow_mode_no_header_is_ours(person):
    person.configure(site={"shadow": True})
    assert person.labels(person.gets("Junk", headers=FLAGGED)) == [WEAK_SPAM]


@pytest.mark.parametrize(("in_junk", "label"), [(9, WEAK_HAM), (8, None)])
def test_old_flagged_mail_outside_junk_is_ham_only_if_the_rest_reached_junk(person, in_junk, label):
    for _ in range(in_junk):
        person.gets("Junk", headers=FLAGGED)
    assert person.labels(person.gets(headers=FLAGGED)) == [label]
    status = account_status(person.spam.db, person.account)
    assert (status.flagged_in_junk, status.flagged_elsewhere) == (in_junk, 1)


def test_what_only_the_filter_ahead_flagged_is_learned(person):
    ahead = FLAGGED.replace(b"by=mailnb", b"by=mailnb rule=upstream")
    left, rescued = (person.gets("Junk", headers=ahead) for _ in range(2))
    assert person.labels(left, rescued) == [WEAK_SPAM, WEAK_SPAM]
    person.move(rescued, "Junk", "INBOX")
    assert person.labels(rescued) == [STRONG_HAM]


def test_junk_counts_as_opened_once_mail_is_read_there(person):
    read, flagged = person.gets("INBOX", SEEN), person.gets("Junk", headers=FLAGGED)
    person.sync()
    person.move(read, "INBOX", "Junk")
    person.sync()
    assert person.tracker().state.junk_opened_at is None
    person.flag(flagged, "Junk", SEEN)
    person.sync()
    assert person.tracker().state.junk_opened_at


@pytest.mark.parametrize(
    ("junk", "not_junk"), [("$Junk", "$NotJunk"), ("Junk", "NonJunk"), ("Junk", "NotJunk")]
)
def test_keywords_are_weak(person, junk, not_junk):
    mail, only_not_junk, trashed = person.gets(), person.gets(), person.gets("Trash")
    person.sync()
    person.flag(mail, "INBOX", junk)
    person.flag(only_not_junk, "INBOX", not_junk)
    person.flag(trashed, "Trash", junk)
    assert person.labels(mail, only_not_junk, trashed) == [WEAK_SPAM, None, None]
    person.flag(mail, "INBOX", not_junk, without=[junk])
    assert person.labels(mail) == [WEAK_HAM]
    person.move(mail, "INBOX", "Junk")
    person.sync()
    person.flag(mail, "Junk", junk, without=[not_junk])
    person.sync()
    person.flag(mail, "Junk", not_junk, without=[junk])
    assert person.labels(mail) == [STRONG_SPAM]


def test_a_keyword_set_in_trash_teaches_nothing_later(person):
    mail = person.gets("Junk", "$Junk")
    person.sync()
    person.move(mail, "Junk", "Trash")
    person.flag(mail, "Trash", "NotJunk", without=["$Junk"])
    person.sync()
    person.move(mail, "Trash", "Junk")
    assert person.labels(mail) == [WEAK_SPAM]


def test_answered_or_starred_mail_is_weak_ham(person):
    answered, starred, flagged = person.gets(), person.gets(), person.gets(headers=FLAGGED)
    person.sync()
    person.flag(answered, "INBOX", ANSWERED)
    person.flag(starred, "INBOX", STARRED)
    person.flag(flagged, "INBOX", ANSWERED, STARRED)
    assert person.labels(answered, starred, flagged) == [WEAK_HAM, WEAK_HAM, None]


def test_read_mail_is_ham_once_kept_three_days(person, days_pass):
    kept, trashed, junked = (person.gets("INBOX", SEEN) for _ in range(3))
    unread = person.gets()
    called_spam = [person.gets("INBOX", SEEN, headers=each) for each in (FLAGGED, OUR_STATUS)]
    person.sync()
    days_pass(2.9)
    person.move(trashed, "INBOX", "Trash")
    person.move(junked, "INBOX", "Junk")
    assert person.labels(kept) == [None]
    days_pass(0.2)
    assert person.labels(kept, trashed, junked, unread) == [WEAK_HAM, None, STRONG_SPAM, None]
    assert person.labels(*called_spam) == [None, None]


def test_only_mail_that_was_merely_left_is_kept(person):
    left, answered = (person.gets("INBOX", SEEN, *more, days_ago=4) for more in ((), (ANSWERED,)))
    filed, found = person.gets(), person.gets("Junk")
    person.sync()
    person.move(filed, "INBOX", "Archive")
    person.sync()
    ledger = Ledger(person.spam.db, ALICE)
    entries = [ledger.entry(identity(raw)) for raw in (left, answered, filed, found)]
    assert [bool(entry.kept) for entry in entries] == [True, False, False, False]


def test_marking_old_mail_read_starts_the_three_days(person, days_pass):
    mail = person.gets(days_ago=10)
    person.sync()
    person.flag(mail, "INBOX", SEEN)
    assert person.labels(mail) == [None]
    days_pass(3.1)
    assert person.labels(mail) == [WEAK_HAM]


def test_sent_and_drafts_teach_nothing(person):
    mails = [person.gets(folder, ANSWERED) for folder in ("Sent", "Drafts", "Sent/2024")]
    junk = person.gets("Junk", headers=FLAGGED)
    person.sync()
    person.move(junk, "Junk", "Drafts")
    assert person.labels(*mails, junk) == [None] * 4


def test_a_first_sync_learns_only_the_latest_but_follows_the_rest(person):
    person.configure(first_sync=2)
    hams = [person.gets("INBOX", SEEN, days_ago=days) for days in (9, 8, 7, 1)]
    spams = [person.gets("Junk", days_ago=days) for days in (9, 8, 7)]
    assert person.labels(*hams) == [None, WEAK_HAM, WEAK_HAM, None]
    assert person.labels(*spams) == [None, WEAK_SPAM, WEAK_SPAM]
    person.move(hams[0], "INBOX", "Junk")
    person.move(spams[0], "Junk", "INBOX")
    assert person.labels(hams[0], spams[0]) == [STRONG_SPAM, STRONG_HAM]


def test_what_was_forgotten_stays_so_until_a_new_move(person):
    mail = person.gets("INBOX", SEEN, days_ago=1)
    person.sync()
    person.move(mail, "INBOX", "Junk")
    person.sync()
    person.spam.forget(ALICE, mail)
    person.gets("Junk")
    person.flag(mail, "Junk", STARRED)
    assert person.labels(mail) == [None]
    person.move(mail, "Junk", "INBOX")
    assert person.labels(mail) == [STRONG_HAM]


def test_a_command_outranks_an_earlier_move_and_every_weak_label(person):
    moved, answered = person.gets(), person.gets()
    person.sync()
    person.move(moved, "INBOX", "Junk")
    person.sync()
    person.spam.learn(ALICE, moved, "ham")
    person.spam.learn(ALICE, answered, "spam")
    person.flag(answered, "INBOX", ANSWERED)
    assert person.labels(moved, answered) == [STRONG_HAM, STRONG_SPAM]


def test_a_second_delivery_is_no_move(person):
    first, second = (message("Buy.", Message_ID=f"<{n}@spam.example>") for n in "ab")
    person.gets("Junk", raw=first, headers=FLAGGED)
    person.gets("INBOX", raw=second)
    person.sync()
    person.gets("INBOX", raw=first)
    person.gets("Junk", raw=second, headers=FLAGGED)
    assert person.labels(first, second) == [None, None]


def test_a_borrowed_message_id_is_no_move(person):
    honest, copycat = (message(text, Message_ID="<1@example.net>") for text in ("Hi.", "Buy."))
    person.append(honest, "Junk", (), time.time())
    person.sync()
    person.append(copycat, "INBOX", (), time.time())
    assert person.labels(honest, copycat) == [WEAK_SPAM, None]


def test_a_message_uploaded_without_its_delivery_headers_is_still_known(person):
    raw = message("An invoice.", Message_ID=None)
    stored = person.gets("Junk", raw=raw, headers=FLAGGED)
    person.sync()
    person.append(raw, "INBOX", (), time.time())
    person.expunge(stored, "Junk")
    assert person.labels(raw) == [STRONG_HAM]
