"""A person with a mail program, on Dovecot or straight on a Maildir, and mailnb's view of them."""

import itertools
import os
import shutil
import threading
import time
from contextlib import nullcontext, suppress
from datetime import UTC, datetime

from imapclient import IMAPClient, imap_utf7

from mailnb import SpamFilter
from mailnb.feedback.account_sync import AccountSync
from mailnb.feedback.report import Report
from mailnb.feedback.tracker import Tracker
from mailnb.mail.identity import identity
from mailnb.mailboxes.accounts import single_account
from mailnb.settings import Settings
from mailnb.settings.sync import AccountSettings, SyncSettings
from mailnb.store.tables.ledger import Ledger
from testbed.mail import ALICE, message

DAY = 86_400
SEEN, ANSWERED, STARRED, DELETED = "\\Seen", "\\Answered", "\\Flagged", "\\Deleted"
STRONG_SPAM, STRONG_HAM = ("spam", "strong"), ("ham", "strong")
WEAK_SPAM, WEAK_HAM = ("spam", "weak"), ("ham", "weak")
OUR_STATUS = b"X-Spam-Status: Yes, score=9.1 required=5.0 probability=0.999 by=mailnb\r\n"
FLAGGED = b"X-Spam: Yes\r\nX-Spam-Flag: YES\r\n" + OUR_STATUS

_numbers = itertools.count()


def delivered(raw=None, headers=b""):
    """As a server stores it: under a Received line that no other delivery has."""
    number = next(_numbers)
    raw = raw or message(f"Note {number}.", Message_ID=f"<{number}@example.net>")
    return f"Received: by mx.example.org id {number}\r\n".encode() + headers + raw


def sync_once(spam, account):
    """Learn all that is due, on the caller's thread. A failure is raised."""
    sync = AccountSync(account, spam.settings, lambda: nullcontext(spam))
    total = Report(account)
    for report in sync.passes(threading.Event()):
        total.add(report)
    if total.failure:
        raise total.failure
    return total


class Person:
    """`how` is the way this person's program moves mail: "move", "copy" or "append"."""

    def __init__(self, account_settings, how):
        self.how = how
        self.account_settings = account_settings
        self.configure()

    def configure(self, db=":memory:", filtering=False, site=None, **sync):
        self.spam = SpamFilter(db, Settings(sync=SyncSettings(**sync), **(site or {})))
        own = AccountSettings(user=ALICE, filter=filtering, **self.account_settings)
        self.account = single_account(own, self.spam.users)

    def sync(self):
        return sync_once(self.spam, self.account)

    def borrow(self):
        return nullcontext(self.spam)

    def tracker(self):
        return Tracker(self.account, self.borrow)

    def label(self, raw):
        entry = Ledger(self.spam.db, ALICE).entry(identity(raw))
        return (
            (entry.label, "strong" if entry.strong else "weak") if entry and entry.label else None
        )

    def labels(self, *raws):
        self.sync()
        return [self.label(raw) for raw in raws]

    def gets(self, folder="INBOX", *flags, raw=None, headers=b"", days_ago=0):
        raw = delivered(raw, headers)
        self.append(raw, folder, flags, time.time() - days_ago * DAY)
        return raw

    def moves(self, raw, source, target):
        if self.how == "move":
            self.move(raw, source, target)
            return
        if self.how == "copy":
            self.copy(raw, source, target)
            self.flag(raw, source, DELETED)
            self.sync()  # the expunge comes later
        else:
            self.append(raw, target, self.flags(raw, source), time.time())
        self.expunge(raw, source)


class ImapPerson(Person):
    def __init__(self, dovecot, login, how="move"):
        self.client = dovecot.imap(login)
        self.login = login
        self.maildir = dovecot.maildir(login)
        self.url = f"imap://{login}@127.0.0.1:{dovecot.imap_port}"
        super().__init__({"imap": self.url, "password_file": dovecot.password_file}, how)

    def create(self, folder):
        if not self.client.folder_exists(folder):
            self.client.create_folder(folder)
            with suppress(IMAPClient.Error):  # a shared namespace may have no subscriptions
                self.client.subscribe_folder(folder)

    def rename(self, old, new):
        self.client.select_folder("INBOX")
        self.client.rename_folder(old, new)

    def append(self, raw, folder, flags, when):
        self.create(folder)
        self.client.append(folder, raw, flags, datetime.fromtimestamp(when, UTC))

    def move(self, raw, source, target):
        self.create(target)
        self.client.move(self._uid(raw, source), target)

    def copy(self, raw, source, target):
        self.create(target)
        self.client.copy(self._uid(raw, source), target)

    def flag(self, raw, folder, *added, without=()):
        uid = self._uid(raw, folder)
        self.client.set_flags(uid, {*self.flags(raw, folder), *added} - {*without})

    def flags(self, raw, folder):
        [flags] = self.client.get_flags(self._uid(raw, folder)).values()
        return {flag.decode() for flag in flags} - {"\\Recent"}

    def expunge(self, raw, folder):
        uid = self._uid(raw, folder)
        self.client.delete_messages(uid)
        self.client.expunge(uid)

    def holds(self, folder):
        self.client.select_folder(folder)
        fetched = self.client.fetch(self.client.search(), ["BODY.PEEK[]"])
        return {uid: items[b"BODY[]"] for uid, items in fetched.items()}

    def _uid(self, raw, folder):
        return [next(uid for uid, held in self.holds(folder).items() if held == raw)]


class MaildirPerson(Person):
    KEYWORDS = ("$Junk", "Junk", "$NotJunk", "NotJunk", "NonJunk")
    LETTERS = (
        *zip((SEEN, ANSWERED, STARRED, DELETED), "SRFT", strict=True),
        *zip(KEYWORDS, "abcde", strict=True),
    )

    def __init__(self, root, how="move"):
        self.maildir = root
        self.create("INBOX")
        super().__init__({"maildir": root}, how)

    def directory(self, folder):
        name = imap_utf7.encode(folder.replace("/", ".")).decode()
        return self.maildir if folder == "INBOX" else self.maildir / f".{name}"

    def create(self, folder):
        if not (self.directory(folder) / "cur").exists():
            for part in ("cur", "new", "tmp"):
                (self.directory(folder) / part).mkdir(parents=True)
            listing = "".join(f"{n} {keyword}\n" for n, keyword in enumerate(self.KEYWORDS))
            (self.directory(folder) / "dovecot-keywords").write_text(listing)

    def rename(self, old, new):
        self.directory(old).rename(self.directory(new))

    def append(self, raw, folder, flags, when):
        self.create(folder)
        name = f"{int(when)}.M{next(_numbers)}.example"
        path = self.directory(folder) / (
            f"cur/{name}{self._info(flags)}" if flags else f"new/{name}"
        )
        path.write_bytes(raw)
        os.utime(path, (when, when))

    def move(self, raw, source, target):
        self.create(target)
        path = self.path(raw, source)
        path.rename(self.directory(target) / "cur" / path.name)

    def copy(self, raw, source, target):
        self.create(target)
        path = self.path(raw, source)
        shutil.copy2(path, self.directory(target) / "cur" / path.name)

    def flag(self, raw, folder, *added, without=()):
        path = self.path(raw, folder)
        info = self._info({*self.flags(raw, folder), *added} - {*without})
        path.rename(self.directory(folder) / "cur" / (path.name.partition(":")[0] + info))

    def flags(self, raw, folder):
        letters = self.path(raw, folder).name.partition(":2,")[2]
        return {flag for flag, letter in self.LETTERS if letter in letters}

    def expunge(self, raw, folder):
        self.path(raw, folder).unlink()

    def path(self, raw, folder):
        files = self.directory(folder).glob("[cn][ue][rw]/*")
        return next(path for path in files if path.read_bytes() == raw)

    def _info(self, flags):
        return ":2," + "".join(sorted(letter for flag, letter in self.LETTERS if flag in flags))
