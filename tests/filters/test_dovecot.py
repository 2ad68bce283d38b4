"""The files in filters/dovecot/2.3/, in a real Dovecot."""

import re
import socket
import subprocess
import tomllib

import pytest
from imapclient import IMAPClient
from imapclient.exceptions import LoginError

from mailnb.mailboxes.roles import Role, role_of
from mailnb.settings.sync import SyncSettings
from testbed.mail import ham, spam
from testbed.servers.hookups import stock_dovecot
from testbed.servers.process import HOST, shipped, wait_for

FLAGGED = b"X-Spam-Flag: YES\r\n" + spam()
OWN_FOLDERS = ["Junk E-mail", "Spam", "spam", "Courrier indésirable", "迷惑メール", "INBOX/Junk"]


@pytest.fixture(scope="module")
def dovecot():
    dovecot = stock_dovecot(["new", "marked", "owner", "seen", *(f"u{n}" for n in range(9))])
    dovecot.junk = None
    dovecot.extra += """
mail_plugins = acl
protocol imap {
  mail_plugins = $mail_plugins last_login
}
plugin {
  acl = vfile
  last_login_dict = file:%h/last-login
}
namespace inbox {
  mailbox Unwanted {
    special_use = \\Junk
  }
}
userdb {
  driver = passwd
}
"""
    with dovecot:
        yield dovecot


def folders(client):
    return {name for _, _, name in client.list_folders()} - {"INBOX"}


def as_master(dovecot, user):
    client = IMAPClient(HOST, dovecot.imap_port, ssl=False, timeout=60)
    client.plain_login("mailnb", "from-filters", user)
    return client


def test_a_new_junk_folder_is_subscribed(dovecot):
    dovecot.deliver("new", ham())
    with dovecot.imap("new") as client:
        assert folders(client) == set()
        dovecot.deliver("new", FLAGGED)
        assert [name for _, _, name in client.list_sub_folders()] == ["Junk"]
    assert [len(dovecot.messages("new", name)) for name in ("INBOX", "Junk")] == [1, 1]


@pytest.mark.parametrize(("number", "name"), list(enumerate([*OWN_FOLDERS, "Unwanted"])))
def test_a_user_with_a_junk_folder_gets_no_second(dovecot, number, name):
    with dovecot.imap(user := f"u{number}") as client:
        client.create_folder(name)
        dovecot.deliver(user, FLAGGED)
        assert folders(client) == {name}
    assert len(dovecot.messages(user, name)) == 1


def test_the_marked_folder_comes_before_a_usual_name(dovecot):
    with dovecot.imap("marked") as client:
        client.create_folder("Junk")
        client.create_folder("Unwanted")
    dovecot.deliver("marked", FLAGGED)
    assert [len(dovecot.messages("marked", name)) for name in ("Junk", "Unwanted")] == [0, 1]


def test_sync_takes_each_folder_of_the_script_for_junk():
    script = shipped("dovecot/junk.sieve").replace("${top}", "").replace("${below}", "/")
    pairs = re.findall(r'mailboxexists "(.*)" \{ fileinto "(.*)"', script)
    assert len(pairs) > 50
    for tested, name in pairs:
        assert tested == name
        assert role_of(name.split("/"), SyncSettings()) is Role.JUNK, name


def test_the_master_login_has_the_owners_rights(dovecot):
    dovecot.deliver("owner", FLAGGED)
    with as_master(dovecot, "owner") as client:
        assert client.select_folder("Junk", readonly=True)[b"EXISTS"] == 1
    # Another master user gains nothing by it.
    with IMAPClient(HOST, dovecot.imap_port, ssl=False) as client:
        client.plain_login(dovecot.master_user, dovecot.master_password, "owner")
        assert folders(client) == set()


def test_the_master_login_is_not_the_users_last_login(dovecot):
    record = dovecot.homes / "seen/last-login"
    with as_master(dovecot, "seen") as client:
        client.select_folder("INBOX", readonly=True)
    dovecot.wait_for_log("imap(seen)")
    assert not record.exists()
    dovecot.imap("seen").logout()
    wait_for(record.exists)


def test_the_master_login_is_for_this_machine_only(dovecot, monkeypatch):
    connect = socket.create_connection
    monkeypatch.setattr(
        socket, "create_connection", lambda to, *_, **__: connect(to, 60, ("127.0.0.2", 0))
    )
    dovecot.imap("owner").logout()
    with pytest.raises(LoginError):
        as_master(dovecot, "owner")


def test_only_people_are_listed(dovecot):
    assert "nobody" in dovecot.doveadm("user", "*").split()
    text = shipped("postfix/lmtp/mailnb.toml", {"/run/dovecot": dovecot.dir / "run"})
    command = tomllib.loads(text)["sync"]["server"]["users_command"]
    listed = subprocess.check_output(command, text=True).split()
    assert set(dovecot.users) <= set(listed)
    assert "nobody" not in listed
