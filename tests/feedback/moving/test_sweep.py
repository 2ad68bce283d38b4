import shutil
from contextlib import closing

import pytest

from mailnb.admin.delivered.waves import Sweep, current_waves
from mailnb.delivery.decision import Heading, decide, keep
from mailnb.delivery.stamp import Recipient
from mailnb.mail.identity import identity
from testbed.mail import ALICE, BOB, ham, message
from testbed.page import Page
from testbed.people import SEEN, STRONG_HAM, MaildirPerson
from testbed.samples.waves import JUNKERS, junk, phish
from testbed.shell import Shell


@pytest.fixture(params=["dovecot", "maildir"])
def alice(request, new_person, tmp_path):
    person = new_person(request.param)
    person.create("Junk")
    person.configure(tmp_path / "db")
    return person


def shell_for(person, tmp_path, top="", user=ALICE):
    account = "".join(f'{key} = "{value}"\n' for key, value in person.account_settings.items())
    (tmp_path / "settings").write_text(f'{top}\n[[sync.accounts]]\nuser = "{user}"\n{account}')
    return Shell(tmp_path / "db", tmp_path / "settings")


def is_in(person, raw, folder):
    try:
        person.flags(raw, folder)
    except StopIteration:
        return False
    return True


@pytest.mark.parametrize("synced", [True, False])
def test_unread_copies_are_shown_moved_when_asked_and_teach_nothing(alice, tmp_path, synced):
    shell = shell_for(alice, tmp_path)
    alice.spam.learn(ALICE, message(from_="hr@example.net"), "ham")
    copy = alice.gets(raw=phish(10))
    spared = [
        alice.gets("INBOX", SEEN, raw=phish(11)),
        alice.gets(raw=phish(13, "hr@example.net")),
        alice.gets(raw=phish(14), days_ago=8),
        alice.gets(raw=ham()),
    ]
    if synced:
        alice.sync()
    junk(alice.spam, JUNKERS[:2])
    assert "no wave" in shell.run("sweep", "--yes").stdout
    junk(alice.spam)
    for options, answer in ((["--dry-run"], None), ([], "n\n"), ([], None)):
        said = shell.run("sweep", *options, stdin=answer).stdout
        assert said.count(ALICE) == 1 and "case 10" in said and "Nothing was moved" in said
    assert is_in(alice, copy, "INBOX")
    assert "moved to Junk: 1." in shell.run("sweep", stdin="y\n").stdout
    assert is_in(alice, copy, "Junk") and not is_in(alice, copy, "INBOX")
    assert all(is_in(alice, raw, "INBOX") for raw in spared)
    assert alice.labels(copy) == [None]
    [told] = shell.json("log", "--subject", "case 10")["messages"]
    assert (told["flagged"], told["place"], told["moves"][0]["mover"]) == (False, "junk", "sweep")
    assert "put back: 1." in shell.run("sweep", "--like", told["id"], "--undo", "--yes").stdout
    assert is_in(alice, copy, "INBOX") and alice.labels(copy) == [None]


def test_a_rescue_stands_even_before_sync_has_seen_it(alice, tmp_path):
    shell = shell_for(alice, tmp_path)
    copy = alice.gets(raw=phish(10))
    alice.sync()
    junk(alice.spam)
    shell.run("sweep", "--yes")
    alice.moves(copy, "Junk", "INBOX")
    assert "No unread copy" in shell.run("sweep", "--yes").stdout
    assert alice.labels(copy) == [STRONG_HAM]
    assert "no wave" in shell.run("sweep", "--yes").stdout


def test_each_wave_is_swept_by_itself_and_not_once_it_has_ended(alice, tmp_path):
    def parcel(number):
        text = "Your parcel is held at the depot until the customs fee has been paid in full. " * 2
        return message(f"{text}Pay today or it goes back, number {number}.", subject="Parcel held")

    shell = shell_for(alice, tmp_path)
    payroll, held = alice.gets("INBOX", "NonJunk", raw=phish(10)), alice.gets(raw=parcel(10))
    junk(alice.spam)
    for number, user in enumerate(JUNKERS):
        alice.spam.learn(user, parcel(number), "spam")
    shell.run("sweep", "--wave", identity(phish(0)).hex()[:10], "--yes")
    assert is_in(alice, payroll, "Junk") and is_in(alice, held, "INBOX")

    sweep = Sweep(waves := current_waves(alice.spam))
    sweep.find(alice.spam, [alice.account])
    assert [len(sweep.copies(wave)) for wave in waves] == [1, 0]
    alice.spam.forget(JUNKERS[0], parcel(0))
    sweep.move(alice.spam, waves[0])
    assert is_in(alice, held, "INBOX")


def test_the_copies_of_any_message_in_the_log_are_swept_stopped_and_put_back(new_person, tmp_path):
    page = Page(person := new_person("maildir"), tmp_path / "db")
    shell, (read, rescued) = shell_for(person, tmp_path), map(page.delivers, (phish(1), phish(2)))
    person.flag(read, "INBOX", SEEN)
    for source, target in (("INBOX", "Junk"), ("Junk", "INBOX")):
        person.sync()
        person.move(rescued, source, target)
    person.sync()
    like = ("sweep", "--like", shell.json("log")["messages"][0]["id"])

    def rule():
        return shell.json("score", "--user", BOB, "-", stdin=phish(3))["messages"][0]["rule"]

    assert shell.run(*like, "--dry-run").stdout.count(ALICE) == 2 and rule() is None
    assert "moved to Junk: 1." in shell.run(*like, "--yes").stdout
    assert (page.holds("Junk"), rule()) == ([read], "stopped")
    assert "moved to Junk by a sweep" in shell.run("log").stdout
    shell.run(*like, "--undo", "--yes")
    assert (page.holds("Junk"), rule()) == ([], None)
    assert "no message with that id" in shell.refusal("sweep", "--like", "00" * 5)


def test_sync_sweeps_only_with_the_setting(alice, tmp_path):
    copy = alice.gets(raw=phish(10))
    junk(alice.spam)
    assert alice.sync().junked == []
    alice.configure(tmp_path / "db", sweep=True)
    assert [each.subject for each in alice.sync().junked] == ["Action needed, case 10"]
    assert is_in(alice, copy, "Junk") and alice.labels(copy) == [None]


@pytest.mark.parametrize("top", ['mode = "tag"', 'mode = "off"', "shadow = true"])
def test_nothing_is_swept_where_nothing_is_flagged(new_person, tmp_path, top):
    person = new_person("maildir")
    person.configure(tmp_path / "db")
    person.gets(raw=phish(10))
    junk(person.spam)
    assert "No unread copy" in shell_for(person, tmp_path, top).run("sweep", "--yes").stdout


def test_a_mailbox_that_fails_does_not_stop_the_rest(new_person, tmp_path):
    person = new_person("maildir")
    person.create("Junk")
    person.configure(tmp_path / "db")
    copy = person.gets(raw=phish(10))
    junk(person.spam)
    shell = shell_for(person, tmp_path, '[[sync.accounts]]\nuser = "bob"\nmaildir = "gone"')
    assert "bob at" in shell.refusal("sweep", "--yes")
    assert is_in(person, copy, "Junk")


def test_the_record_shows_a_bare_logins_swept_copy_once(new_person, tmp_path):
    person = new_person("maildir")
    person.create("Junk")
    shell = shell_for(person, tmp_path, user="alice")
    person.configure(tmp_path / "db")
    copy = person.gets(raw=phish(10))
    shell.run("sync", "--once")
    delivery = decide(
        Heading.of(copy),
        Recipient(ALICE, ALICE, "flag"),
        None,
        flagged=False,
        via="lmtp",
        sender="x@y",
    )
    keep(person.spam.db, person.spam.settings, [delivery])
    junk(person.spam)
    shell.run("sweep", "--yes")
    rows = person.spam.db.rows("SELECT owner, at, envelope_sender, rule, flagged FROM decisions")
    assert rows == [(ALICE, delivery.at, "x@y", None, 0)]


def test_a_move_to_junk_is_a_third_label_and_a_delivery_there_is_not(alice):
    junk(alice.spam, JUNKERS[:2])
    alice.gets("Junk", raw=phish(10))
    copy = alice.gets(raw=phish(11))
    alice.sync()
    assert not alice.spam.score(BOB, phish(12)).is_spam
    alice.moves(copy, "INBOX", "Junk")
    alice.sync()
    assert alice.spam.score(BOB, phish(12)).rule == "wave"


def test_a_maildir_without_an_inbox_is_named(new_person, tmp_path):
    person = new_person("maildir")
    person.create("Junk")
    person.configure(tmp_path / "db")
    junk(person.spam)
    for part in ("cur", "new"):
        shutil.rmtree(person.maildir / part)
    assert "shows no inbox" in shell_for(person, tmp_path).run("sweep", "--yes", code=1).output


@pytest.mark.parametrize("like", [False, True])
@pytest.mark.parametrize("where", ["plain", "maildir"])
def test_someone_without_a_junk_folder_is_given_one(new_person, tmp_path, where, like):
    page = Page(person := new_person(where), tmp_path / "db")
    if where == "maildir":
        shutil.rmtree(person.directory("Junk"))
        (person.maildir / "subscriptions").write_text("V\t2\n\nSent\n")
    else:
        person.client.unsubscribe_folder("Junk")
        person.client.delete_folder("Junk")
        assert not person.client.folder_exists("Junk")
    shell, copies = shell_for(person, tmp_path), [page.delivers(phish(n)) for n in (10, 11)]
    person.sync()
    if not like:
        junk(person.spam)
    which = ["--like", shell.json("log")["messages"][0]["id"]] * like
    assert "moved to Junk: 2." in shell.run("sweep", *which, "--yes").stdout
    assert (set(page.holds("Junk")), page.holds("INBOX")) == (set(copies), [])
    assert person.labels(*copies) == [None, None]
    if where == "maildir":
        assert (person.maildir / "subscriptions").read_text() == "V\t2\n\nSent\nJunk\n"
        assert (person.directory("Junk") / "tmp").is_dir()
    else:
        assert "Junk" in [name for _, _, name in person.client.list_sub_folders()]


def test_a_new_folder_fits_a_nested_maildir(new_person):
    person = new_person("maildir")
    (person.maildir / "Sent/cur").mkdir(parents=True)
    for _ in range(2):
        person.account.open(person.spam.settings.sync).create("Junk")
    assert (person.maildir / "Junk/cur").is_dir() and not (person.maildir / ".Junk").exists()
    assert (person.maildir / "subscriptions").read_text() == "Junk\n"


@pytest.mark.parametrize("way", ["imap", "maildir"])
def test_dovecot_can_use_the_new_folder_below_its_prefix(new_person, way):
    person = new_person("dotted")
    raw = person.gets()
    assert not person.client.folder_exists("INBOX.Junk")
    account = (person if way == "imap" else MaildirPerson(person.maildir)).account
    with closing(account.open(person.spam.settings.sync)) as mailbox:
        mailbox.create("Junk")
    person.client = person.dovecot.imap(person.login)  # a session keeps its list of folders
    assert person.client.folder_exists("INBOX.Junk")
    assert "INBOX.Junk" in [name for _, _, name in person.client.list_sub_folders()]
    person.move(raw, "INBOX", "INBOX.Junk")
    assert is_in(person, raw, "INBOX.Junk")
