"""No link brings one user's mail into another's model, and honest links keep working."""

import os
import shutil

import pytest

from mailnb import SpamFilter
from mailnb.mailboxes.mailbox import FolderError
from mailnb.mailboxes.maildir import Maildir
from mailnb.settings.sync import SyncSettings
from testbed.people import MaildirPerson
from testbed.shell import Shell

ALICE, BOB = "alice@a.example", "bob@a.example"
as_root = pytest.mark.skipif(os.geteuid(), reason="only root can give files away")


class Site:
    def __init__(self, folder):
        self.folder = folder
        (folder / "toml").write_text('[sync.server]\nmaildir = "vmail/{domain}/{local}/Maildir"')
        self.shell = Shell(folder / "db", folder / "toml")

    def mail_in(self, path):
        return MaildirPerson(self.folder / path).gets("Junk")

    def link(self, path, target):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).symlink_to(self.folder / target)
        return self.folder / path

    def learned_by(self, raw, *users):
        with SpamFilter(self.shell.db) as spam_filter:
            return [user for user in users or (ALICE, BOB) if spam_filter.label(user, raw)]


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.mark.parametrize(
    ("link", "target"),
    [
        ("vmail/a.example/alice/Maildir", "vmail/a.example/bob/Maildir"),
        ("vmail/a.example/alice", "vmail/a.example/bob"),
        ("vmail/a.example/alice/Maildir", "vmail/a.example/bob/Maildir/.Junk"),
    ],
)
def test_a_link_to_another_users_maildir_is_refused(site, link, target):
    private = site.mail_in("vmail/a.example/bob/Maildir")
    site.link(link, target)
    maildir = site.folder / "vmail/a.example/alice/Maildir"
    for command in (
        ("sync", "--once"),
        ("sync", "--once", "--user", ALICE, "--maildir", maildir),
        ("train", "--user", ALICE, "--spam", maildir),
    ):
        assert "leads by a link to" in site.shell.run(*command, code=1).output
    assert site.learned_by(private) == [BOB]


def test_a_namesake_in_another_domain_is_another_user(site):
    site.mail_in("vmail/b.example/alice/Maildir")
    link = site.link("vmail/a.example/alice", "vmail/b.example/alice")
    assert "leads by a link" in site.shell.refusal("train", "--user", ALICE, "--spam", link)


def test_a_home_on_another_disk_is_read_for_its_owner_alone(site):
    private = site.mail_in("disk2/bob/Maildir")
    home = site.link("vmail/a.example/bob", "disk2/bob")
    site.shell.run("sync", "--once")
    site.link("vmail/a.example/alice", "disk2/bob")
    assert f"{BOB}'s mail" in site.shell.run("sync", "--once", code=1).output
    assert site.learned_by(private) == [BOB]
    assert site.shell.json("train", "--user", BOB, "--spam", home / "Maildir/.Junk")["known"] == 1


def test_a_whole_domain_may_be_a_link(site):
    mail = site.mail_in("vmail/a.example/alice/Maildir")
    site.link("vmail/b.example", "vmail/a.example")
    site.shell.run("sync", "--once")
    assert site.learned_by(mail, ALICE, "alice@b.example") == [ALICE, "alice@b.example"]


@as_root
@pytest.mark.parametrize(("owner", "code"), [(1001, 0), (1002, 1)])
def test_a_users_link_is_followed_only_to_what_they_own(site, owner, code):
    mail = site.mail_in("disk2/7/Maildir")
    os.chown(site.folder / "disk2/7/Maildir", owner, -1)
    link = site.link("vmail/a.example/alice/Maildir", "disk2/7/Maildir")
    os.lchown(link, 1001, -1)
    site.shell.run("sync", "--once", code=code)
    site.shell.run("train", "--user", ALICE, "--spam", link.parent, code=code)
    assert site.learned_by(mail) == ([] if code else [ALICE])


def test_train_leaves_a_maildirs_links_to_others_but_follows_the_users_own(site):
    private, archived = site.mail_in("two"), site.mail_in("disk2/alice")
    site.mail_in("one")
    site.link("one/.Work", "two/.Junk")
    site.link("one/cur/1", next((site.folder / "two/.Junk/new").iterdir()))
    site.link("one/.Old", "disk2/alice/.Junk")
    said = site.shell.run("train", "--user", ALICE, "--ham", site.folder / "one").stdout
    assert "2 skipped, a link that may lead to another user's mail" in said
    assert (site.learned_by(private), site.learned_by(archived)) == ([], [ALICE])


def test_a_plain_folder_of_links_to_messages_is_read(site):
    mail = site.mail_in("corpus")
    site.link("chosen/1", next((site.folder / "corpus/.Junk/new").iterdir()))
    site.shell.run("train", "--user", ALICE, "--spam", site.folder / "chosen")
    assert site.learned_by(mail) == [ALICE]


def test_a_folder_that_becomes_a_link_during_a_pass_is_not_read(site):
    for name in ("one", "two"):
        site.mail_in(name)
    mailbox = Maildir(site.folder / "one", SyncSettings())
    junk = mailbox.folders()[-1]
    shutil.rmtree(site.folder / "one/.Junk")
    site.link("one/.Junk", "two/.Junk")
    with pytest.raises(FolderError):
        mailbox.latest(junk, 5)
