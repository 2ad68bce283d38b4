"""What the runs of other mail software share: unpacked packages, mailnb, and the checks."""

import os
import re
import subprocess
import sys
from pathlib import Path

from testbed.mail import ALICE, BOB, ham, message, spam, trained_filter
from testbed.servers.mailnb import Mailnb
from testbed.servers.process import Server, listening, send_mail


def unpacked(*packages):
    """The folder named on the command line, holding these Debian packages and what they need.

    They conflict with Postfix, so nothing is installed. An existing folder is used as it is.
    """
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit(sys.modules["__main__"].__doc__)
    root = Path(sys.argv[1]).absolute()
    if not (root / "usr").exists():
        root.mkdir(parents=True, exist_ok=True)
        simulate = ["apt-get", "--simulate", "--no-install-recommends", "--reinstall", "install"]
        plan = subprocess.check_output([*simulate, *packages], text=True)
        wanted = re.findall(r"(?m)^Inst (\S+)", plan)
        subprocess.run(["apt-get", "-qq", "download", *wanted], cwd=root, check=True)
        for package in root.glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, root], check=True)
    libraries = [root / "usr/lib", *root.glob("lib/*-linux-*"), *root.glob("usr/lib/*-linux-*")]
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(map(str, libraries))
    return root


def trained_mailnb(*listen, **options):
    """alice has a model. bob has none, and without the starter nothing is spam to him."""
    mailnb = Mailnb(*listen, settings="starter = false", **options)
    trained_filter(mailnb.db, "alice").close()
    return mailnb


class Mta(Server):
    """An MTA that takes mail on `port`, given the command that starts it in the foreground."""

    def __init__(self, port):
        super().__init__()
        self.port = port
        self.arguments = []

    def command(self):
        return self.arguments

    def ready(self):
        return listening(self.port)


def check(what, holds):
    print(f"{'ok    ' if holds else 'FAILED'} {what}")
    if not holds:
        sys.exit(1)


def check_deliveries(port, dovecot, *, shared_copy):
    """Send mail to the MTA on this port, and look at what Dovecot has stored."""

    def deliver(raw, mark, recipients=(ALICE,), **options):
        send_mail(port, f"X-Mark: {mark}\r\n".encode() + raw, recipients, **options)
        logins = [recipient.partition("@")[0] for recipient in recipients]
        return [dovecot.find(login, f"X-Mark: {mark}".encode()) for login in logins]

    [(folder, stored)] = deliver(spam(), "spam")
    check("spam goes to Junk, unchanged", folder == "Junk" and stored.endswith(spam()))
    check("it has mailnb's three headers", len(re.findall(rb"\nX-Spam[\w-]*: Y", stored)) == 3)
    [(folder, stored)] = deliver(b"X-Spam-Flag: YES\r\n" * 2 + ham(), "forged")
    check("ham with a forged flag goes to the inbox", folder == "INBOX")
    check("the flag is renamed", re.search(rb"\nX-Original-Spam-Flag: +YES", stored))
    folders = [folder for folder, _ in deliver(spam(1), "both", (ALICE, BOB))]
    if shared_copy:
        check("a shared copy is not flagged for one recipient's sake", folders == ["INBOX"] * 2)
    else:
        check("each recipient has their own verdict", folders == ["Junk", "INBOX"])
    return deliver


def check_long_line(deliver):
    body = b"x" * 5000 + b"\r\n"
    check("a long line arrives whole", deliver(message(body), "long")[0][1].endswith(body))
