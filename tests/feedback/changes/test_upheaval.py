"""What happens to whole folders must teach nothing false."""

import shutil
import subprocess
import time
from unittest import mock

import pytest

from mailnb.feedback.changes import backlog, reading
from mailnb.feedback.teaching.teacher import Teacher
from testbed.mail import ALICE
from testbed.people import (
    ANSWERED,
    FLAGGED,
    SEEN,
    STRONG_HAM,
    STRONG_SPAM,
    WEAK_HAM,
    WEAK_SPAM,
    ImapPerson,
    MaildirPerson,
)
from testbed.servers.dovecot import Dovecot


def renumber(person, folder):
    if isinstance(person, MaildirPerson):
        directory = person.directory(folder)
        spare = directory.with_name("spare")
        shutil.copytree(directory, spare)
        shutil.rmtree(directory)
        spare.rename(directory)
    else:
        arguments = ("-u", person.login, "--uid-validity", "12345", folder)
        person.client.select_folder("Elsewhere")
        person.dovecot.doveadm("mailbox", "update", *arguments)


def copy_tree(source, target):
    subprocess.run(["cp", "-a", f"{source}/.", target], check=True)


def reconnect(person):
    if not isinstance(person, MaildirPerson):
        person.client.logout()
        person.client = person.dovecot.imap(person.login)
        person.client.has_capability = lambda _: True


def test_new_uidvalidity_teaches_nothing_and_loses_no_move(person):
    person.create("Elsewhere")
    both, undone, unread, later = (person.gets() for _ in range(4))
    flagged = person.gets("Junk", headers=FLAGGED)
    person.sync()
    person.copy(both, "INBOX", "Junk")
    person.move(undone, "INBOX", "Junk")
    person.sync()
    person.spam.forget(ALICE, undone)
    for folder in ("INBOX", "Junk"):
        renumber(person, folder)
        assert not person.sync().outcomes
    person.move(later, "INBOX", "Junk")
    person.move(flagged, "Junk", "INBOX")
    expected = [STRONG_SPAM, None, None, STRONG_SPAM, STRONG_HAM]
    assert person.labels(both, undone, unread, later, flagged) == expected


@pytest.mark.parametrize("renumbered", ["Lists", "Junk"])
def test_a_move_beside_a_new_uidvalidity_is_learned(person, renumbered):
    person.create("Elsewhere")
    person.create("Junk")
    mail = person.gets("Lists")
    person.sync()
    person.move(mail, "Lists", "Junk")
    renumber(person, renumbered)
    assert person.labels(mail) == [STRONG_SPAM]


@pytest.mark.parametrize("new_name", ["Newsletters", "Junk/Lists", "Spam", "Trash/Lists"])
def test_renaming_an_ordinary_folder_teaches_nothing(person, new_name):
    person.create("Junk")
    unread, answered = person.gets("Lists"), person.gets("Lists", ANSWERED)
    person.sync()
    person.rename("Lists", new_name)
    assert person.labels(unread, answered) == [None, WEAK_HAM]
    person.rename(new_name, "Lists again")
    assert person.labels(unread, answered) == [None, WEAK_HAM]


def test_renaming_junk_teaches_nothing_but_later_moves_do(person, days_pass):
    flagged = [person.gets("Spam", SEEN, headers=FLAGGED) for _ in range(10)]
    found = person.gets("Spam", SEEN)
    person.sync()
    unseen = person.gets("Spam", SEEN, headers=FLAGGED)
    person.rename("Spam", "Old rubbish")
    person.create("Spam")
    person.sync()
    days_pass(4)
    assert person.labels(flagged[0], found, unseen) == [None, WEAK_SPAM, None]
    person.move(flagged[0], "Old rubbish", "Spam")
    assert person.labels(flagged[0]) == [STRONG_SPAM]


def test_renaming_trash_rescues_nothing(person):
    person.create("Deleted Items")
    mail, rescued = (person.gets("Junk", headers=FLAGGED) for _ in range(2))
    person.sync()
    person.move(mail, "Junk", "Deleted Items")
    person.sync()
    person.rename("Deleted Items", "Old")
    person.create("Deleted Items")
    person.move(rescued, "Junk", "INBOX")
    assert person.labels(mail, rescued) == [None, STRONG_HAM]


def test_giving_a_folder_a_role_in_the_settings_teaches_nothing(person, tmp_path):
    person.configure(tmp_path / "mail.db")
    mail = person.gets("Rubbish")
    person.sync()
    person.spam.close()
    person.configure(tmp_path / "mail.db", junk=("Rubbish",))
    assert person.labels(mail) == [None]
    person.move(mail, "Rubbish", "INBOX")
    assert person.labels(mail) == [STRONG_HAM]


@pytest.mark.parametrize("wiped_first", [True, False])
def test_a_restored_backup_takes_no_move_back(person, tmp_path, wiped_first):
    junked, rescued = person.gets("INBOX", SEEN, days_ago=1), person.gets("Junk", headers=FLAGGED)
    later = person.gets()
    person.sync()
    copy_tree(person.maildir, tmp_path / "backup")
    time.sleep(0.02)
    person.move(junked, "INBOX", "Junk")
    person.move(rescued, "Junk", "INBOX")
    assert person.labels(junked, rescued) == [STRONG_SPAM, STRONG_HAM]
    reconnect(person)
    if wiped_first:
        shutil.rmtree(person.maildir)
    copy_tree(tmp_path / "backup", person.maildir)
    assert person.labels(junked, rescued) == [STRONG_SPAM, STRONG_HAM]
    assert not person.sync().outcomes
    person.move(later, "INBOX", "Junk")
    assert person.labels(later) == [STRONG_SPAM]


@pytest.mark.parametrize("emptied_first", [True, False])
def test_a_maildir_restored_with_new_times_takes_no_move_back(new_person, tmp_path, emptied_first):
    person = new_person("maildir")
    junked, later = person.gets(days_ago=1), person.gets(days_ago=1)
    person.sync()
    copy_tree(person.maildir, tmp_path / "backup")
    person.move(junked, "INBOX", "Junk")
    person.sync()
    time.sleep(0.02)
    for path in [*person.maildir.rglob("*.example*")] if emptied_first else ():
        path.unlink()
    subprocess.run(["cp", "-r", f"{tmp_path}/backup/.", person.maildir], check=True)
    assert person.labels(junked) == [STRONG_SPAM]
    person.move(later, "INBOX", "Junk")
    assert person.labels(junked, later) == [STRONG_SPAM, STRONG_SPAM]


def test_a_backup_uploaded_on_top_takes_no_move_back(person):
    junked, *others = (person.gets() for _ in range(4))
    person.sync()
    person.move(junked, "INBOX", "Junk")
    person.sync()
    for mail in (junked, *others):
        person.append(mail, "INBOX", (), time.time())
    assert person.labels(junked, *others) == [STRONG_SPAM, None, None, None]


def test_what_is_remembered_is_bounded_and_forgetting_is_no_move(person, monkeypatch):
    monkeypatch.setattr(reading, "FOLDER_ROOM", 3)
    monkeypatch.setattr(backlog, "GONE_ROOM", 2)
    old = [person.gets(days_ago=40 - day) for day in range(6)]
    for _ in range(8):
        person.sync()
        latest = person.gets()
    assert not person.sync().outcomes
    assert len(person.tracker().messages) <= 6
    person.move(old[0], "INBOX", "Junk")
    person.move(latest, "INBOX", "Junk")
    assert person.labels(old[0], latest) == [STRONG_SPAM, STRONG_SPAM]


@pytest.mark.parametrize("target", ["INBOX", "Receipts"])
def test_a_move_is_not_buried_by_more_arrivals_than_are_followed(person, monkeypatch, target):
    monkeypatch.setattr(reading, "FOLDER_ROOM", 3)
    mail = person.gets(days_ago=1)
    person.sync()
    person.move(mail, "INBOX", "Junk")
    assert person.labels(mail) == [STRONG_SPAM]
    person.move(mail, "Junk", target)
    for _ in range(4):
        person.gets(target)
    assert person.labels(mail) == [STRONG_HAM]


def test_a_move_is_followed_until_it_is_learned(person, monkeypatch):
    monkeypatch.setattr(reading, "FOLDER_ROOM", 3)
    mail = person.gets("Junk", headers=FLAGGED, days_ago=1)
    person.sync()
    person.move(mail, "Junk", "INBOX")
    for _ in range(4):
        person.gets()
    with mock.patch.object(Teacher, "teach"):
        person.sync()
    person.gets()
    assert person.labels(mail) == [STRONG_HAM]


def test_what_has_just_left_is_not_forgotten_on_its_way(person, monkeypatch, days_pass):
    monkeypatch.setattr(reading, "FOLDER_ROOM", 3)
    monkeypatch.setattr(backlog, "GONE_ROOM", 2)
    spams = [person.gets("Junk", headers=FLAGGED) for _ in range(2)]
    for _ in range(2):
        person.gets(days_ago=1)
    person.sync()
    for each in spams:
        person.expunge(each, "Junk")
    mail, *_ = (person.gets() for _ in range(3))
    person.sync()
    days_pass(1)
    person.move(mail, "INBOX", "Trash")
    person.sync()
    person.move(mail, "Trash", "Junk")
    assert person.labels(mail) == [STRONG_SPAM]


@pytest.fixture
def crowded(person, monkeypatch):
    """The two messages given for each of these folders are too old to be followed."""

    def fill(*folders):
        monkeypatch.setattr(reading, "FOLDER_ROOM", 3)
        person.create("Junk")
        mails = [[person.gets(folder, days_ago=40 - day) for day in range(5)] for folder in folders]
        person.sync()
        return [each[:2] for each in mails]

    return fill


@pytest.mark.parametrize("how", ["move", "copy"])
def test_junking_mail_that_is_too_old_to_be_followed_is_strong(person, crowded, how):
    [[old, _]] = crowded("INBOX")
    person.spam.learn(ALICE, old, "ham")
    getattr(person, how)(old, "INBOX", "Junk")
    found, ours = person.gets("Junk"), person.gets("Junk", headers=FLAGGED)
    assert person.labels(old, found, ours) == [STRONG_SPAM, WEAK_SPAM, None]


def test_old_mail_has_crossed_only_if_it_left_the_other_side(person, crowded):
    [junked, filed], [rescued, refiled] = crowded("INBOX", "Junk")
    person.spam.learn(ALICE, rescued, "spam")
    for mail, source, target, label in (
        (rescued, "Junk", "INBOX", STRONG_HAM),
        (junked, "INBOX", "Junk", STRONG_SPAM),
        (filed, "INBOX", "Archive", None),
        (refiled, "Junk", "Junk/Old", WEAK_SPAM),
    ):
        person.move(mail, source, target)
        assert person.labels(mail) == [label]


def test_old_mail_from_elsewhere_is_no_move(person, crowded):
    crowded("Junk")
    assert person.labels(person.gets("INBOX", days_ago=50)) == [None]


def test_old_spam_that_is_imported_is_no_move(person, crowded):
    crowded("INBOX")
    ours, found = (
        person.gets("Junk", headers=FLAGGED, days_ago=50),
        person.gets("Spam", days_ago=50),
    )
    assert person.labels(ours, found) == [None, WEAK_SPAM]


def test_folders_under_inbox_and_shared_folders(new_person):
    person = new_person("dotted")
    junked, shared = person.gets(), person.gets("INBOX.Spam", headers=FLAGGED)
    theirs = person.gets("Team.Sales", ANSWERED)
    person.sync()
    person.move(junked, "INBOX", "INBOX.Spam")
    person.move(shared, "INBOX.Spam", "Team.Sales")
    assert person.labels(junked, shared, theirs) == [STRONG_SPAM, None, None]


def test_gmails_labels_and_all_mail_count_a_message_once(new_person):
    person = new_person("gmail")
    mail = person.gets("INBOX", ANSWERED)
    shown_in = ("Work", "Travel", "[Gmail]/Alle Nachrichten", "[Gmail]/Important", "Markiert")
    for folder in shown_in:
        person.copy(mail, "INBOX", folder)
    assert len(person.sync().outcomes) == 1
    person.copy(mail, "INBOX", "[Gmail]/Spam")
    for folder in ("INBOX", *shown_in):
        person.expunge(mail, folder)
    assert len(person.sync().outcomes) == 1
    for folder in shown_in[2:]:
        person.copy(mail, "[Gmail]/Spam", folder)
    assert person.labels(mail) == [STRONG_SPAM]
    assert person.spam.models.summaries()[ALICE].spam == 1


@pytest.mark.parametrize("folder", ["Learn Spam", "Quarantine", "Lists/Spam", "EXPUNGED"])
def test_an_ambiguous_folder_teaches_nothing_even_once_it_is_declared(new_person, tmp_path, folder):
    person = new_person()
    person.configure(tmp_path / "mail.db")
    flagged = [person.gets("Junk", SEEN, headers=FLAGGED) for _ in range(10)]
    person.sync()
    person.move(flagged[0], "Junk", folder)
    assert person.labels(flagged[0]) == [None]
    person.spam.close()
    person.configure(tmp_path / "mail.db", ordinary=(folder,))
    assert person.labels(flagged[0]) == [None]


def test_emptying_junk_under_lazy_expunge_teaches_nothing():
    plugin = "mail_plugins = lazy_expunge\nplugin {\n lazy_expunge = EXPUNGED\n}"
    with Dovecot(["alice"], extra=plugin) as dovecot:
        person = ImapPerson(dovecot, "alice")
        seen = person.gets("Junk", headers=FLAGGED)
        person.sync()
        unseen = person.gets("Junk", headers=FLAGGED)
        for mail in (seen, unseen):
            person.expunge(mail, "Junk")
        assert len(person.holds("EXPUNGED")) == 2
        assert person.labels(seen, unseen) == [None, None]


def test_what_a_folder_owed_in_its_old_role_is_not_taught(person, tmp_path):
    """As at the upgrade from a release that took these two for ordinary and for Junk."""
    person.configure(tmp_path / "mail.db", ordinary=("EXPUNGED",), junk=("Lists/Spam",))
    emptied, listed = person.gets("Junk", headers=FLAGGED), person.gets()
    person.create("Lists/Spam")
    person.create("EXPUNGED")
    person.sync()
    person.copy(emptied, "Junk", "EXPUNGED")
    person.move(listed, "INBOX", "Lists/Spam")
    with mock.patch.object(Teacher, "teach"):
        person.sync()
    person.spam.close()
    person.configure(tmp_path / "mail.db")
    assert person.labels(emptied, listed) == [None, None]
    person.move(listed, "Lists/Spam", "INBOX")
    assert person.labels(emptied, listed) == [None, None]
