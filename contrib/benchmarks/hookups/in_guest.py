"""What fresh_debian.py has its guest do, as root, on a stock Postfix and Dovecot.

It changes the machine for good, and so refuses to run anywhere else.
"""

import imaplib
import itertools
import os
import re
import site
import smtplib
import subprocess
import sys
import time
from pathlib import Path

CHECKOUT = Path(__file__).parents[3]
PASSWORD = "open-sesame"
PLUG_INS = {
    "2.3": """mail_plugins = acl
protocol imap {
  mail_plugins = $mail_plugins last_login
}
plugin {
  acl = vfile
  last_login_dict = file:%h/last-login
  sieve_before = /etc/dovecot/own.sieve
}
""",
    "2.4": """mail_plugins {
  acl = yes
}
protocol imap {
  mail_plugins {
    last_login = yes
  }
}
acl_driver = vfile
last_login {
  dict file {
    path = %{home}/last-login
  }
}
sieve_script own {
  type = before
  path = /etc/dovecot/own.sieve
}
""",
}
numbers = itertools.count()
failures = []


def sh(command, answers="", *, codes=(0,)):
    print(f"[{time.monotonic():.0f} s] # {command}")
    done = subprocess.run(
        command,
        shell=True,
        input=answers,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    print("\n".join(done.stdout.splitlines()[-(8 if re.search("apt|pip", command) else 90) :]))
    if done.returncode not in codes:
        check(command, False)
    return done.stdout


def check(what, holds):
    print(f"{'ok    ' if holds else 'FAILED'} {what}")
    if not holds:
        subprocess.run(["journalctl", "--no-pager", "-n", "40"])
        failures.append(what)


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(1)
    return value


def files():
    folders = (
        "/etc/postfix",
        "/etc/dovecot",
        "/etc/mailnb",
        "/etc/systemd/system",
        "/usr/local/bin",
    )
    return {p: p.is_file() and p.read_bytes() for f in folders for p in Path(f).rglob("*")}


def imap(user):
    client = imaplib.IMAP4("127.0.0.1")
    client.login(user, PASSWORD)
    return client


def send(user, raw=b"Subject: Hello\r\n\r\nHello.\r\n"):
    mark = f"number-{next(numbers)}-"
    with smtplib.SMTP("127.0.0.1", local_hostname="client.example.net") as client:
        mail = f"X-Mark: {mark}\r\n".encode() + raw
        client.sendmail("sender@example.net", [f"{user}@example.org"], mail)
    return mark


def find(user, mark, folders=("INBOX", "Junk"), move_to=None):
    """The folder that has it, and its bytes."""

    def look():
        with imap(user) as client:
            for folder in folders:
                if client.select(f'"{folder}"')[0] == "OK":
                    for number in client.search(None, "HEADER", "X-Mark", mark)[1][0].split():
                        raw = client.fetch(number, "BODY.PEEK[]")[1][0][1]
                        if move_to:
                            # Unmarked, mail filed within a second looks like Sieve's work.
                            client.store(number, "+FLAGS", r"(\Seen \Answered)")
                            client._simple_command("MOVE", number, move_to)
                        return folder, raw
        return None

    return wait_for(look, 60) or (None, b"")


def install():
    for user in ("alice", "bob", "carol"):
        sh(f"useradd -m -s /bin/bash {user} && echo {user}:{PASSWORD} | chpasswd")
    check("stock Postfix and Dovecot deliver", find("alice", send("alice"))[0] == "INBOX")
    readme = (CHECKOUT / "README.md").read_text().partition("\n## Install")[2]
    *preparations, setup = re.search(r"```sh\n(.*?)```", readme, re.DOTALL)[1].splitlines()
    for command in preparations:
        sh(command)
    before = files()
    sh(setup, "y\n")
    if failures:
        sys.exit(1)
    check("the unit runs", sh("systemctl is-active mailnb").strip() == "active")
    check("a second run changes nothing", "nothing to change" in sh("mailnb setup --yes"))
    return before


def learn_and_filter():
    from testbed.mail import ham, spam

    with imap("alice") as client:
        client.create("Archive")
    for number in range(20):
        find("alice", send("alice", spam(number)), move_to="Junk")
        find("alice", send("alice", ham(number)), move_to="Archive")
    fresh = itertools.count(100)
    junked = wait_for(lambda: find("alice", send("alice", spam(next(fresh))))[0] == "Junk")
    check("after alice has sorted her mail, new spam goes to Junk", junked)
    folder, raw = find("alice", send("Alice+shop", ham(100)))
    check("wanted mail is scored, and goes to the inbox", folder == "INBOX" and b"by=mailnb" in raw)
    mark = send("root").encode()
    box = Path("/var/mail/root")
    check("root still gets mail", wait_for(lambda: box.exists() and mark in box.read_bytes()))
    sh("runuser -u mailnb -- mailnb doctor", codes=(0, 1))
    sh("runuser -u mailnb -- mailnb users")
    settings = Path("/etc/mailnb/mailnb.toml")
    sound = settings.read_text()
    settings.write_text(f'mode = "of"\n{sound}')
    sh("systemctl reload mailnb", codes=(1,))
    settings.write_text(sound)
    sh("systemctl reload mailnb")
    check("a refused reload stops no mail", b"by=mailnb" in find("alice", send("alice"))[1])


def undo(before):
    sh("mailnb setup --undo --yes")
    after = files()
    changed = [str(path) for path in before | after if before.get(path) != after.get(path)]
    check(f"undo restores every file {changed or ''}", not changed)
    sh("systemctl is-active mailnb", codes=(3, 4))
    folder, raw = find("alice", send("alice"))
    check("mail flows as before", folder == "INBOX" and b"X-Spam" not in raw)
    check("what was learned is kept", Path("/var/lib/mailnb/mailnb.db").exists())


def with_plug_ins():
    from mailnb.lists import GTUBE

    with imap("bob") as client:
        client.create('"Junk E-mail"')
    own = 'require ["fileinto", "mailbox"]; if exists "List-Id" { fileinto :create "Lists"; }'
    Path("/etc/dovecot/own.sieve").write_text(own)
    Path("/etc/dovecot/conf.d/95-own.conf").write_text(PLUG_INS[sh("dovecot --version")[:3]])
    sh("sievec /etc/dovecot/own.sieve && systemctl restart dovecot")
    before, record = files(), Path("/home/carol/last-login")
    sh("/opt/mailnb/bin/mailnb setup --yes --user carol@example.org")
    check("the master login, with ACLs, is not carol's last login", not record.exists())
    with imap("carol") as client:
        check("her own login is", wait_for(record.exists, 10))
        check("her new Junk folder is subscribed", b"Junk" in (client.lsub()[1][0] or b""))
    mark = send("bob", b"Subject: Test\r\n\r\n" + GTUBE + b"\r\n")
    check("bob's own Junk folder is used", find("bob", mark, ["Junk E-mail"])[0])
    mark = send("bob", b"List-Id: <news.example.net>\r\n\r\nNews.\r\n")
    check("the site's own script still runs", find("bob", mark, ["Lists"])[0])
    return before


def lone_account():
    from mailnb.lists import GTUBE

    uid = sh("loginctl enable-linger carol && id -u carol").strip()
    sh(f"systemctl start user@{uid}")
    as_carol = f"runuser -u carol -- env -C /home/carol XDG_RUNTIME_DIR=/run/user/{uid}"
    mailnb = f"{as_carol} /opt/mailnb/bin/mailnb"
    sh(f"{mailnb} setup --imap imap://carol@127.0.0.1", f"{PASSWORD}\ny\n")
    test_spam = b"Subject: Test %d\r\n\r\n" + GTUBE + b"\r\n"

    def moved():  # what came before its first pass stays
        mark = send("carol", test_spam % next(numbers))
        time.sleep(5)
        return find("carol", mark)[0] == "Junk"

    check("a user's own service moves spam", wait_for(moved))
    sh(f"{mailnb} explain -", "Subject: Hello\n\nHello.\n")
    sh(f"{mailnb} setup --undo --yes")
    sh(f"{as_carol} systemctl --user is-active mailnb", codes=(3, 4))


def main():
    if not Path("/etc/systemd/system/check.service").exists() or Path("/root/mailnb") != CHECKOUT:
        sys.exit(__doc__)
    os.chdir(CHECKOUT)
    # Compiling every package takes minutes under emulation.
    os.environ |= {"DEBIAN_FRONTEND": "noninteractive", "PIP_COMPILE": "no"}
    sh("cat /etc/debian_version; postconf mail_version; dovecot --version; ls /sys/class/net")
    sh("systemctl is-system-running --wait || systemctl status --failed", codes=range(5))
    before = install()
    site.addsitedir(str(next(Path("/opt/mailnb/lib").glob("*/site-packages"))))
    sys.path.append(str(CHECKOUT))
    learn_and_filter()
    undo(before)
    undo(with_plug_ins())
    lone_account()
    print(f"FAILED: {failures}" if failures else "All checks passed.")


if __name__ == "__main__":
    main()
