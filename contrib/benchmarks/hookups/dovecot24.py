"""Runs filters/dovecot/2.4/ in Debian 13's stock Dovecot, behind Postfix and mailnb.

    debootstrap --include=dovecot-imapd,dovecot-lmtpd,dovecot-sieve trixie FOLDER
    .venv/bin/python -m contrib.benchmarks.hookups.dovecot24 FOLDER

Dovecot runs chrooted in FOLDER, where this adds users and configuration. Needs root.
"""

import shutil
import subprocess
import sys
from pathlib import Path

from contrib.benchmarks.hookups.rig import check, check_deliveries
from mailnb import SpamFilter
from testbed.mail import spam, train
from testbed.servers.dovecot import PASSWORD, Dovecot
from testbed.servers.hookups import hooked_up
from testbed.servers.process import FILTERS, HOST, listening, wait_for


class StockDovecot(Dovecot):
    """Debian's own configuration and the shipped files, but on a loopback port."""

    def __init__(self, root):
        super().__init__()
        self.root = root
        self.write("mailnb.password", PASSWORD)
        (self.dir / "run").symlink_to(root / "run/dovecot")
        for user in ("alice", "bob", "mailnb"):
            if f"\n{user}:" not in (root / "etc/passwd").read_text():
                self.inside("useradd", *(["--system"] if user == "mailnb" else ["-m"]), user)
            self.inside("chpasswd", input=f"{user}:{PASSWORD}")
            shutil.rmtree(root / "home" / user / "mail", ignore_errors=True)
            (root / "var/mail" / user).unlink(missing_ok=True)
        etc = root / "etc/dovecot"
        shutil.copytree(FILTERS / "dovecot/2.4", etc / "conf.d", dirs_exist_ok=True)
        shutil.copy(FILTERS / "dovecot/junk.sieve", etc)
        (etc / "mailnb.passwd").write_text(f"mailnb:{{PLAIN}}{PASSWORD}\n")
        (etc / "local.conf").write_text(
            f"listen = {HOST}\nlog_path = /dev/stderr\nssl = no\n"
            f"service imap-login {{\n inet_listener imap {{\n port = {self.imap_port}\n}}\n}}\n"
        )
        self.inside("sievec", "/etc/dovecot/junk.sieve")

    def inside(self, *command, **options):
        return subprocess.check_output(["chroot", self.root, *command], text=True, **options)

    def command(self):
        (self.root / "run/dovecot/master.pid").unlink(missing_ok=True)
        return ["chroot", self.root, "dovecot", "-F"]

    def ready(self):
        return listening(self.imap_port)


def main():
    if len(sys.argv) != 2 or not Path(sys.argv[1], "etc/dovecot").is_dir():
        sys.exit(__doc__)
    root = Path(sys.argv[1]).absolute()
    changes = {
        "[sync.server]": "[sync]\ninterval = 0.5\n[sync.server]",
        '"doveadm"': f'"chroot", "--userspec=mailnb:mailnb", "{root}", "doveadm"',
        # That command runs inside FOLDER, where the socket has its usual path.
        "/run/dovecot/mailnb-userdb": "/run/dovecot/mailnb-userdb",
    }
    with (
        StockDovecot(root) as dovecot,
        hooked_up("lmtp", dovecot, changes=changes) as site,
        SpamFilter(site.mailnb.db) as spam_filter,
    ):
        print("Dovecot", dovecot.inside("dovecot", "--version").strip())
        train(spam_filter, "alice")
        check_deliveries(site.postfix.port, dovecot, shared_copy=False)
        with dovecot.imap("alice") as client:
            client.select_folder("Junk")
            client.move(client.search(["HEADER", "X-Mark", "spam"]), "INBOX")
        label = wait_for(lambda: spam_filter.label("alice", spam()), site.mailnb.log)
        check("a rescue is learned through the master login", label == "ham")


if __name__ == "__main__":
    main()
