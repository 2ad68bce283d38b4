"""What worked before `mailnb setup` works after it, on real, private Postfix and Dovecot."""

import email
import pwd
import re
import subprocess
from pathlib import Path

import pytest

from mailnb.doctor import round_trip
from mailnb.setup.shipped import shipped
from testbed.mail import ALICE, BOB, ham, message
from testbed.servers.dovecot import DEFAULT_LIMITS
from testbed.servers.process import HOST, wait_for
from testbed.servers.site import TEST_SPAM, Site

AS_DEBIAN = "!include_try conf.d/*.conf\n!include_try local.conf"
# Postfix runs this in place of dovecot-lda, which would read the machine's own configuration.
LDA = """#!/bin/sh
exec /usr/lib/dovecot/dovecot-lda -c "$(dirname "$0")/dovecot.conf" \\
    -o log_path=/dev/null -o stats_writer_socket_path= "$@"
"""
PLUGINS = "mail_plugins = $mail_plugins mail_crypt quota\n"
PLUGIN_SETTINGS = """plugin {
  mail_crypt_global_private_key = <{dir}/private.pem
  mail_crypt_global_public_key = <{dir}/public.pem
  mail_crypt_save_version = 2
  quota = maildir:User quota
  quota_rule = *:storage=100K
}
"""


def with_keys(site):
    script = "openssl ecparam -name prime256v1 -genkey | openssl pkey >private.pem"
    script += " && openssl pkey -in private.pem -pubout >public.pem"
    subprocess.run(script, shell=True, check=True, cwd=site.dovecot.dir)
    return site


def with_lda(site):
    site.dovecot.write("dovecot-lda", LDA).chmod(0o755)
    return site


def require_encryption_and_quota(site):
    assert site.deliver(TEST_SPAM) == ("Junk", True)
    stored = [p for p in site.dovecot.maildir(ALICE).rglob("*") if p.parent.name in ("cur", "new")]
    assert stored and all(path.read_bytes().startswith(b"CRYPTED") for path in stored)
    site.postfix.send(message(b"Too much.\r\n" * 20_000), [ALICE])
    wait_for(lambda: "Quota exceeded" in site.postfix.log(), site.postfix.log)


def added_by_delivery(raw):
    header = email.message_from_bytes(raw)
    return header.get_all("Delivered-To"), header.get_all("X-Original-To")


def test_plugins_in_local_conf_stay_in_force():
    site = with_keys(Site([ALICE], extra=AS_DEBIAN))
    settings = PLUGIN_SETTINGS.replace("{dir}", str(site.dovecot.dir))
    site.dovecot.write("local.conf", PLUGINS + settings)
    with site:
        site.setup("--yes")
        require_encryption_and_quota(site)
        assert "nothing to change" in site.setup("--yes")


def test_all_that_dovecot_lda_did_is_still_done():
    extra = f"protocol lda {{\n{PLUGINS}{PLUGIN_SETTINGS}lda_mailbox_autocreate = yes\n}}\n"
    extra += f"protocol imap {{\n{PLUGINS}{PLUGIN_SETTINGS}}}\n"
    main = """
virtual_transport = dovecot
dovecot_destination_recipient_limit = 1
virtual_alias_maps = inline:{ sales@example.org=alice@example.org }
smtputf8_enable = yes
default_transport = discard:sent out
"""
    master = "dovecot unix - n n - - pipe flags=DORhu user=nobody argv={dir}/dovecot-lda"
    master += " -f ${sender} -d ${user}@${domain} -m ${extension}"
    with with_lda(with_keys(Site([ALICE], main=main, master=master, extra=extra))) as site:

        def outcomes():
            addresses = ("alice+shop@example.org", "Sales@example.org")
            arrivals = [site.arrival(address=address, login=ALICE) for address in addresses]
            utf8 = {"sender": "jürgen@example.net", "mail_options": ["SMTPUTF8"]}
            arrivals.append(site.arrival(**utf8))
            return [(folder, *added_by_delivery(raw)) for folder, raw in arrivals]

        files, before = site.files(), outcomes()
        assert before[0][0] == "shop" and before[1][1:] == ([ALICE], ["Sales@example.org"])
        site.setup("--yes")
        assert outcomes() == before
        require_encryption_and_quota(site)
        site.postfix.send(ham(), ["jürgen@example.net"], mail_options=["SMTPUTF8"])
        sent_out = re.compile(r"to=<jürgen@example.net>.*status=sent")
        wait_for(lambda: sent_out.search(site.postfix.log()), site.postfix.log)
        assert "nothing to change" in site.setup("--yes")
        site.setup("--undo", "--yes")
        assert site.files() == files


def test_a_secret_is_not_copied_into_a_file_that_all_can_read():
    master = "dovecot unix - n n - - pipe user=nobody argv={dir}/dovecot-lda -d ${recipient}"
    extra = "protocol lda {\nplugin {\nmail_crypt_private_password = hush\n}\n}"
    with Site([ALICE], main="virtual_transport = dovecot", master=master, extra=extra) as site:
        said = site.setup("--dry-run", code=1)
    assert "would lack mail_crypt_private_password" in said and "hush" not in said


@pytest.fixture
def person(tmp_path, monkeypatch):
    """The tests add no account to the machine, so `nobody` is passed off as a person."""
    account = pwd.struct_passwd(("nobody", "x", 1000, 1000, "", str(tmp_path), "/bin/sh"))
    others = [each for each in pwd.getpwall() if each.pw_uid < 1000]
    monkeypatch.setattr(pwd, "getpwall", lambda: [account, *others])
    return account


def site_of_accounts(main=""):
    local = """
virtual_mailbox_domains =
mydestination = example.org
myorigin = example.org
mail_spool_directory = {dir}/homes/
alias_maps = inline:{ alice=nobody }
virtual_alias_maps = inline:{ sales@example.org=nobody@example.org }
"""
    site = Site(["nobody"], main=local + main, extra="mail_location = maildir:~")
    site.dovecot.homes.chmod(0o1777)
    site.host.path("/etc/mailnb").mkdir()
    site.host.path("/etc/mailnb/users").write_text("nobody\n")
    return site


@pytest.mark.parametrize(
    ("main", "folder"),
    [("", "INBOX"), ('mailbox_command = {dir}/dovecot-lda -d "$USER" -m "${EXTENSION}"', "shop")],
)
def test_accounts_whose_mail_postfix_delivered_by_itself(person, main, folder):
    with with_lda(site_of_accounts(main)) as site:
        with site.dovecot.imap("nobody") as client:
            client.create_folder("shop")

        def outcomes():
            addresses = ("nobody+shop@example.org", "Sales@example.org")
            arrivals = [site.arrival(address=address, login="nobody") for address in addresses]
            return [(folder, *added_by_delivery(raw)) for folder, raw in arrivals]

        files, before = site.files(), outcomes()
        assert before[0][0] == folder
        assert "give commands --user nobody." in (said := site.setup("--yes"))
        assert outcomes() == before
        assert "For a name in alias_maps, Delivered-To will" in said
        aliased = site.arrival(address=ALICE, login="nobody")[1]
        assert added_by_delivery(aliased) == (["nobody@example.org"], [ALICE])
        assert site.deliver(TEST_SPAM, ALICE, "nobody") == ("Junk", True)
        if not main:  # Dovecot would never deliver this
            site.postfix.send(ham(), ["root@example.org"])
            wait_for((site.dovecot.homes / "root/new").exists, site.postfix.log)
        assert "nothing to change" in site.setup("--yes")

        (forward := Path(person.pw_dir, ".forward")).write_text("|procmail\n")
        said = site.setup("--dry-run", "--user", ALICE)
        assert f"piped by {forward} will not pass mailnb" in said
        site.setup("--undo", "--yes")
        assert site.files() == files
        assert "status=bounced" not in site.postfix.log()


@pytest.mark.parametrize("origin", ["Example.org", "{dir}/mailname"])
def test_the_test_messages_go_to_the_domain_that_people_use(person, origin):
    """Once mail has come for two addresses of one login, neither is known to be its own."""
    main = f"mydestination = mail.example.org, example.org\nmyorigin = {origin}"
    site = site_of_accounts(main)
    site.dovecot.write("mailname", "example.org\n")
    with site:
        assert "Send nobody@example.org a test" in site.setup("--dry-run")


def test_mail_is_not_moved_from_where_people_read_it(person, monkeypatch):
    monkeypatch.setattr(round_trip, "WAIT_SECONDS", 0.5)
    with site_of_accounts("mail_spool_directory = {dir}/spool") as site:
        (site.dovecot.dir / "spool").mkdir()
        (site.dovecot.dir / "spool").chmod(0o1777)
        files = site.files()
        assert "Postfix seems to put it elsewhere" in site.setup("--yes", code=1)
        assert site.files() == files


def test_a_header_that_would_change_is_a_failure(person, monkeypatch):
    def without_a_flag(*arguments):
        return shipped(*arguments).replace("flags=DO", "flags=D")

    monkeypatch.setattr("mailnb.setup.postfix.shipped", without_a_flag)
    with site_of_accounts() as site:
        said = site.setup("--yes", code=1)
    assert "X-Original-To was nobody@example.org before, and is now missing" in said


def test_limits_bypasses_and_edited_settings():
    other = "carol@other.example"
    main = """
virtual_mailbox_domains = example.org other.example
transport_maps = inline:{ other.example=lmtp:inet:127.0.0.1:{lmtp} }
virtual_transport = own:inet:127.0.0.1:{lmtp}
own_destination_recipient_limit = 1
"""
    users = [other, ALICE, BOB, *(f"user{number}@example.org" for number in range(9))]
    extra = f"{DEFAULT_LIMITS}\nservice imap {{\n process_limit = 12\n}}"
    with Site(users, main=main, master="own unix - - n - - lmtp flags=O", extra=extra) as site:
        assert "takes the mail for other.example past mailnb" in site.setup("--yes")
        assert added_by_delivery(site.arrival(address=BOB)[1])[1] == [BOB]
        assert (site.settings.sync.server.keep_open, site.settings.sync.connections) == (3, 3)
        clients = [site.dovecot.imap(user) for user in users[:8]]
        for client in clients:
            client.logout()

        site.postfix.send(message((b"x" * 998 + b"\r\n") * 70_000), [ALICE])
        site.postfix.drain()
        assert max(map(len, site.dovecot.messages(ALICE).values())) > 70_000_000

        file = site.host.path("/etc/mailnb/mailnb.toml")
        file.write_text(edited := "threshold = 7\n" + file.read_text())
        assert "mailnb is taken out" in site.setup("--undo", "--yes")
        site.host.imap_port += 1  # whichever port is free now, the settings name the old one
        site.setup("--yes")
        assert file.read_text() == edited
        assert site.deliver(TEST_SPAM, BOB) == ("Junk", True)


def test_upgrading_what_release_0_1_had_installed_by_hand():
    site = Site(["alice", "bob"], extra=AS_DEBIAN)
    dovecot, host = site.dovecot, site.host
    changes = {
        "/etc/dovecot": dovecot.dir,
        "/run/dovecot": dovecot.dir / "run",
        "user = mailnb": "user = root",
        "/etc/mailnb": host.path("/etc/mailnb"),
        "/var/lib/mailnb": host.path("/var/lib/mailnb"),
        ":10024": f":{host.lmtp_port}",
        ":143": f":{dovecot.imap_port}",
        "60000": 65534,  # the test's users have the uid of nobody
    }
    places = {".conf": dovecot.dir / "conf.d", ".sieve": dovecot.dir}
    for source in Path(__file__).with_name("release_0_1").iterdir():
        text = source.read_text()
        for old, new in changes.items():
            text = text.replace(old, str(new))
        (folder := places.get(source.suffix, host.path("/etc/mailnb"))).mkdir(exist_ok=True)
        (folder / source.name).write_text(text)
    host.path("/etc/mailnb/password").write_text("old-password\n")
    host.path("/etc/mailnb/password").chmod(0o640)
    dovecot.write("mailnb.passwd", "mailnb:{PLAIN}old-password\n")
    # As on Debian, Dovecot also knows the machine's daemons.
    dovecot.extra += "\nuserdb {\n driver = passwd\n}"
    site.postfix.main += f"virtual_transport = lmtp:inet:[{HOST}]:{host.lmtp_port}\n"
    with site:
        files, listed = site.files(), dovecot.doveadm("user", "*")
        site.setup("--yes")
        assert site.deliver(TEST_SPAM, ALICE, "alice") == ("Junk", True)
        assert dovecot.doveadm("user", "*") == listed
        assert dovecot.doveadm("config", "-h", "first_valid_uid") == "1000\n"
        assert "nothing to change" in site.setup("--yes")

        said = site.setup("--undo", "--yes")
        assert "still delivers through it" in said and "is taken out" not in said
        assert site.files() == files
