"""Sync carries on rightly after undo, forget, rename, import and restore."""

# ruff: noqa: F811 - fixtures are imported
import pytest

from mailnb import SpamFilter
from testbed.mail import ALICE, BOB, ham, spam
from testbed.people import FLAGGED, STRONG_HAM, STRONG_SPAM
from testbed.servers.postgresql import postgresql, postgresql_url  # noqa: F401
from testbed.shell import Shell

FOUND, MOVED, RESCUED = spam(0), spam(1), ham(0)


class Mailbox:
    """After the first sync, FOUND has a weak label and the others have none."""

    def __init__(self, path):
        self.path = path
        for folder in ("cur", "new", ".Junk/cur", ".Junk/new"):
            (path / folder).mkdir(parents=True)
        flagged = b"X-Spam-Flag: YES\r\nX-Spam-Status: Yes, score=9.0 required=5.0 by=mailnb\r\n"
        (path / ".Junk/cur/1.found:2,").write_bytes(FOUND)
        (path / "cur/2.moved:2,").write_bytes(MOVED)
        (path / ".Junk/cur/3.rescued:2,").write_bytes(b"X-Spam: Yes\r\n" + flagged + RESCUED)

    def move(self):
        (self.path / "cur/2.moved:2,").rename(self.path / ".Junk/cur/2.moved:2,")
        (self.path / ".Junk/cur/3.rescued:2,").rename(self.path / "cur/3.rescued:2,")

    def labels_after_sync(self, shell, user=ALICE):
        shell.run("sync", "--once", "--user", user, "--maildir", self.path)
        with SpamFilter(shell.db) as spam_filter:
            return [spam_filter.label(user, raw) for raw in (FOUND, MOVED, RESCUED)]


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path / "mail.db")


@pytest.fixture
def mailbox(shell, tmp_path):
    mailbox = Mailbox(tmp_path / "Maildir")
    assert mailbox.labels_after_sync(shell) == ["spam", None, None]
    return mailbox


def assert_moves_are_seen_as_moves(mailbox, shell, user=ALICE):
    assert mailbox.labels_after_sync(shell, user) == ["spam", "spam", "ham"]
    assert [event["strong"] for event in shell.json("history")["events"]] == [False, True, True]


def test_what_was_undone_or_forgotten_is_not_learned_again(shell, mailbox):
    mailbox.move()
    assert_moves_are_seen_as_moves(mailbox, shell)
    shell.run("undo", "--folder", "Junk", "--yes")
    shell.run("forget", "--user", ALICE, "-", stdin=RESCUED)
    assert mailbox.labels_after_sync(shell) == [None, None, None]


def test_a_move_made_during_a_change_of_store_is_learned(shell, mailbox, postgresql_url):
    mailbox.move()
    Shell(postgresql_url).run("import", "-", stdin=shell.run("export").stdout_bytes)
    assert_moves_are_seen_as_moves(mailbox, Shell(postgresql_url))


def test_a_renamed_user_keeps_the_folder_state(shell, mailbox):
    mailbox.move()
    shell.run("users", "rename", ALICE, BOB)
    assert_moves_are_seen_as_moves(mailbox, shell, BOB)


def test_moves_made_since_a_backup_are_learned_after_its_restore(shell, mailbox, tmp_path):
    shell.run("backup", tmp_path / "backup")
    mailbox.move()
    mailbox.labels_after_sync(shell)
    shell.run("restore", tmp_path / "backup", "--yes")
    assert_moves_are_seen_as_moves(mailbox, shell)


@pytest.mark.parametrize("read_as", ["imap", "maildir"])
def test_so_are_moves_of_mail_that_came_after_the_backup(shell, new_person, tmp_path, read_as):
    person = new_person()
    if read_as == "maildir":
        person.account_settings = {"maildir": person.maildir}
    person.configure(shell.db)
    old = person.gets()
    person.sync()
    shell.run("backup", tmp_path / "backup")
    missed, deleted, kept = (person.gets() for _ in range(3))
    rescued, left, emptied = (person.gets("Junk", headers=FLAGGED) for _ in range(3))
    person.sync()
    person.move(old, "INBOX", "Junk")
    person.move(missed, "INBOX", "Junk")
    person.move(rescued, "Junk", "INBOX")
    person.expunge(deleted, "INBOX")
    person.expunge(emptied, "Junk")
    expected = [STRONG_SPAM, STRONG_SPAM, STRONG_HAM, None, None]
    assert person.labels(old, missed, rescued, kept, left) == expected
    person.spam.close()
    shell.run("restore", tmp_path / "backup", "--yes")
    person.configure(shell.db)
    assert person.label(missed) is None
    assert person.labels(old, missed, rescued, kept, left) == expected
