"""Runs filters/maildrop/mailfilter in Debian's maildrop.

    .venv/bin/python -m contrib.benchmarks.hookups.maildrop FOLDER

maildrop is unpacked into FOLDER, and not installed.
"""

import subprocess
import sys
from mailbox import Maildir
from pathlib import Path

from contrib.benchmarks.hookups.rig import check, trained_mailnb, unpacked
from testbed.mail import ham, spam
from testbed.servers.process import shipped


def main():
    maildrop = unpacked("maildrop") / "usr/bin/maildrop"
    maildrop.chmod(0o755)  # set-group-ID, it would not find the libraries beside it
    site = trained_mailnb()
    inbox = Maildir(site.dir / "Maildir")
    junk = inbox.add_folder("Junk")
    program = Path(sys.executable).with_name("mailnb")
    command = f"{program} --config {site.settings_file} --db {site.db}"
    recipe = site.write(
        "mailfilter",
        f'HOME="{site.dir}"\nLOGNAME=alice\nDEFAULT="$HOME/Maildir"\n'
        + shipped("maildrop/mailfilter", {"/usr/local/bin/mailnb": command}),
    )
    recipe.chmod(0o600)

    def deliver(raw):
        raw = raw.replace(b"\r\n", b"\n")
        return subprocess.run([maildrop, recipe], input=raw).returncode

    try:
        check("spam goes to Junk", (deliver(spam()), len(junk), len(inbox)) == (0, 1, 0))
        forged = b"X-Spam-Flag: YES\n" + ham()
        check("ham goes to the inbox", (deliver(forged), len(junk), len(inbox)) == (0, 1, 1))
        site.settings_file.write_text("not settings")
        check("a failure defers", (deliver(ham()), len(junk), len(inbox)) == (75, 1, 1))
    finally:
        site.close()


if __name__ == "__main__":
    main()
