"""A private Dovecot 2.3 with IMAP, LMTP, Sieve and Maildir storage. Needs root."""

import pwd
import shutil
import smtplib
import ssl
import subprocess

import trustme
from imapclient import IMAPClient

from testbed.servers.process import HOST, Server, free_port, listening, require, shipped, wait_for

PACKAGES = "dovecot-imapd dovecot-lmtpd dovecot-sieve"
PASSWORD = "open-sesame"
MASTER_USER = "mailnb"
MASTER_PASSWORD = "master-sesame"
# As `extra`, it puts back what the configuration below loosens.
DEFAULT_LIMITS = "mail_max_userip_connections = 10\nservice imap-login {\n service_count = 1\n}"


class Dovecot(Server):
    """Users are all bare logins or all full addresses, and all have PASSWORD.

    `tls` adds STARTTLS and `imaps_port`, with a certificate that `ca_file` vouches for.
    `sieve=False` leaves flagged mail in the inbox. `junk` names the folder marked \\Junk; with
    None no folder has a special use. `extra` goes at the end of dovecot.conf; like `sieve`, it
    may be changed before a restart.
    """

    password = PASSWORD
    master_user = MASTER_USER
    master_password = MASTER_PASSWORD

    def __init__(self, users=("alice", "bob"), *, tls=False, sieve=True, junk="Junk", extra=""):
        self._dovecot = require("dovecot", PACKAGES, root=True)
        self._sievec = require("sievec", PACKAGES)
        for service in ("imap", "lmtp"):
            require(f"/usr/lib/dovecot/{service}", PACKAGES)
        super().__init__()
        self.users = list(users)
        self.sieve, self.junk, self.extra = sieve, junk, extra
        self.imap_port, self.lmtp_port = free_port(), free_port()
        self.imaps_port = free_port() if tls else 0
        self.lmtp_socket = self.dir / "run" / "lmtp"
        self.ca_file = self.dir / "ca.pem"
        self.password_file = self.write("password", PASSWORD + "\n")
        self.master_password_file = self.write("master-password", MASTER_PASSWORD + "\n")
        self.homes = self.dir / "homes"
        self.homes.mkdir()
        self._owner = pwd.getpwnam("nobody")
        shutil.chown(self.homes, self._owner.pw_uid, self._owner.pw_gid)
        if tls:
            authority = trustme.CA()
            authority.cert_pem.write_to_path(self.ca_file)
            issued = authority.issue_cert(HOST, "localhost")
            issued.private_key_and_cert_chain_pem.write_to_path(self.dir / "server.pem")

    def command(self):
        self.write("masters", f"{MASTER_USER}:{{PLAIN}}{MASTER_PASSWORD}\n")
        self.write("users", "".join(f"{user}:{{PLAIN}}{PASSWORD}::::::\n" for user in self.users))
        config = self.write("dovecot.conf", self._configuration())
        if self.sieve:
            script = self.write("junk.sieve", shipped("dovecot/junk.sieve"))
            subprocess.run([self._sievec, "-c", config, script], check=True)
        (self.dir / "run" / "master.pid").unlink(missing_ok=True)
        return [self._dovecot, "-F", "-c", config]

    def ready(self):
        return (self.dir / "run" / "master.pid").exists() and listening(self.imap_port)

    def maildir(self, user):
        """It exists after the user's first login or delivery."""
        return self.homes / user / "Maildir"

    def imap(self, user):
        """A logged-in IMAPClient, to act as the user's mail program."""
        context = ssl.create_default_context(cafile=self.ca_file) if self.imaps_port else None
        port = self.imaps_port or self.imap_port
        client = IMAPClient(HOST, port, ssl=bool(context), ssl_context=context, timeout=60)
        client.normalise_times = False
        client.login(user, PASSWORD)
        return client

    def deliver(self, user, raw, sender="sender@example.net"):
        """Straight to Dovecot's LMTP, and so through Sieve."""
        with smtplib.LMTP(HOST, self.lmtp_port, "client.example.net") as client:
            client.sendmail(sender, [user], b"\r\n".join(raw.replace(b"\r\n", b"\n").split(b"\n")))

    def messages(self, user, folder="INBOX"):
        """{UID: bytes} over IMAP, marking nothing read."""
        return dict(self.stream(user, folder))

    def stream(self, user, folder, at_once=500):
        """The same as pairs, for a folder that is too large to hold."""
        with self.imap(user) as client:
            if not client.folder_exists(folder):
                return
            count = client.select_folder(folder, readonly=True)[b"EXISTS"]
            for first in range(1, count + 1, at_once):
                uids = client.search([f"{first}:{min(count, first + at_once - 1)}"])
                fetched = client.fetch(uids, ["BODY.PEEK[]"])
                yield from ((uid, fetched[uid][b"BODY[]"]) for uid in sorted(fetched))

    def find(self, user, text):
        """(folder, bytes) of the first message that holds these bytes, once it has arrived."""

        def look():
            for folder in ("INBOX", self.junk or "Junk"):
                for raw in self.messages(user, folder).values():
                    if text in raw:
                        return folder, raw
            return None

        return wait_for(look, lambda: f"{text!r} reaching {user}:\n{self.log()}")

    def doveadm(self, *arguments):
        command = [require("doveadm", PACKAGES), "-c", self.dir / "dovecot.conf", *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def _configuration(self):
        bare = not any("@" in user for user in self.users)
        certificate = self.dir / "server.pem"
        tls = f"ssl = yes\nssl_cert = <{certificate}\nssl_key = <{certificate}"
        uses = {self.junk: "Junk", "Trash": "Trash", "Sent": "Sent", "Drafts": "Drafts"}
        folders = "".join(
            f'mailbox "{name}" {{\n special_use = \\{use}\n auto = subscribe\n}}\n'
            for name, use in (uses.items() if self.junk else ())
        )
        sieve = shipped(
            "dovecot/2.3/99-mailnb-sieve.conf", {"/etc/dovecot/junk.sieve": self.dir / "junk.sieve"}
        )
        return f"""
base_dir = {self.dir}/run
state_dir = {self.dir}/state
log_path = {self.log_file}
hostname = imap.example.org
postmaster_address = postmaster@example.org
sendmail_path = /bin/false
listen = {HOST}
protocols = imap lmtp
{tls if self.imaps_port else "ssl = no"}

disable_plaintext_auth = no
auth_mechanisms = plain login
auth_username_format = {"%Ln" if bare else "%Lu"}
auth_master_user_separator = *
auth_failure_delay = 0
passdb {{
  driver = passwd-file
  args = {self.dir}/masters
  master = yes
  result_success = continue
}}
passdb {{
  driver = passwd-file
  args = {self.dir}/users
}}
userdb {{
  driver = passwd-file
  args = {self.dir}/users
  default_fields = uid={self._owner.pw_uid} gid={self._owner.pw_gid} home={self.homes}/%u
}}

mail_location = maildir:~/Maildir
mail_fsync = never
mail_max_userip_connections = 100
recipient_delimiter = +
namespace inbox {{
  inbox = yes
  separator = /
  {folders}
}}

service imap-login {{
  service_count = 0
  inet_listener imap {{
    port = {self.imap_port}
  }}
  inet_listener imaps {{
    port = {self.imaps_port}
  }}
}}
service lmtp {{
  inet_listener lmtp {{
    port = {self.lmtp_port}
  }}
}}
# Without this listener, a wrong password does not slow the next login from the same address.
service anvil {{
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
{sieve if self.sieve else ""}
{self.extra}
"""
