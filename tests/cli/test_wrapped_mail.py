"""Every command learns, forgets and tests the original, and never its wrapper."""

import pytest

from mailnb import SpamFilter
from testbed.mail import ALICE, ham, message, new_spam, spam
from testbed.people import WEAK_SPAM, MaildirPerson
from testbed.samples.wrappers import forward, report
from testbed.shell import Shell, folder_of

REMEDY = "forward each message by itself, as an attachment"
wrappers = pytest.mark.parametrize("wrap", [report, forward])


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path / "mail.db")


@wrappers
def test_train_and_forget(shell, tmp_path, wrap):
    wanted = folder_of(tmp_path / "ham", map(ham, range(1, 31)))
    junk = folder_of(tmp_path / "junk", (wrap(spam(n)) for n in range(1, 31)))
    shell.run("train", "--user", ALICE, "--ham", wanted, "--spam", junk)
    with SpamFilter(shell.db) as spam_filter:
        assert [spam_filter.score(ALICE, raw).name for raw in (spam(), ham())] == ["spam", "ham"]
    assert shell.json("train", "--user", ALICE, "--spam", "-", stdin=spam(1))["known"] == 1
    for raw in (wrap(spam(1)), spam(2)):
        assert shell.json("forget", "--user", ALICE, "-", stdin=raw)["forgotten"] == 1


@wrappers
def test_sync(tmp_path, wrap):
    person = MaildirPerson(tmp_path / "Maildir")
    person.gets("Junk", raw=wrap(spam()))
    assert person.labels(spam()) == [WEAK_SPAM]


@wrappers
@pytest.mark.parametrize("command", ["trial", "evaluate"])
def test_a_measurement_is_that_of_the_originals(shell, tmp_path, wrap, command):
    wanted = folder_of(tmp_path / "ham", map(ham, range(40)))
    originals = [*map(spam, range(39)), new_spam(40)]

    def measured(name, messages):
        # The wrappers have no date, so that they would be in another order.
        dated = (b"Received: by mx; 1 Jan 2030 10:%02d +0000\r\n" % n + m for n, m in messages)
        junk = folder_of(tmp_path / name / "junk", dated)
        found = shell.json(command, "--ham", wanted, "--spam", junk)
        worst = [(each["sender"], each["subject"]) for each in found["mistakes"]["spam"]]
        return found["spam_missed"], found["ham_lost"], worst

    plain = measured("plain", enumerate(originals))
    assert measured("wrapped", enumerate(map(wrap, originals))) == plain


def test_a_forward_that_cannot_be_opened_is_refused_with_the_remedy(shell, tmp_path):
    unclear = [forward(spam(90), spam(91)), message("> Buy", to="spam@x.org", subject="Fwd: Buy")]
    junk = folder_of(tmp_path / "junk", [*unclear, *map(spam, range(30))])
    wanted = folder_of(tmp_path / "ham", map(ham, range(30)))
    result = shell.run("train", "--user", ALICE, "--spam", junk, code=1)
    assert "30 new" in result.stdout
    assert REMEDY in result.stderr
    for command in ("trial", "evaluate"):
        skipped = shell.json(command, "--ham", wanted, "--spam", junk)["skipped"]
        assert [count for reason, count in skipped.items() if REMEDY in reason] == [2]
    person = MaildirPerson(tmp_path / "Maildir")
    person.gets("Junk", raw=unclear[0])
    assert [REMEDY in reason for reason in person.sync().skipped] == [True]
