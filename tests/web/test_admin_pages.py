import json
import threading
import time

import lxml.html
import pytest
from click.testing import CliRunner

from mailnb.cli import cli
from mailnb.feedback.status import note_pass
from mailnb.feedback.sweep import Sweeper
from mailnb.mail.identity import identity
from mailnb.settings.sync import AccountSettings, SyncSettings
from mailnb.web import sweeps
from mailnb.web.links import ADMIN
from testbed.mail import ALICE, BOB, ham, message, spam
from testbed.page import text_of
from testbed.people import SEEN
from testbed.samples.waves import junk, phish
from testbed.servers.process import wait_for


@pytest.fixture
def admin(page):
    return page.signed_in(ADMIN)


def test_the_report_is_the_commands(page, admin):
    for raw in (ham(1), ham(2), spam(1), spam(2), spam(3)):
        page.delivers(raw)
    page.delivers(ham(), BOB)
    page.spam.learn(ALICE, spam(1), "ham")
    told = json.loads(CliRunner().invoke(cli, ["--db", page.db, "report", "--json"]).output)
    answer = admin.get("/admin/")
    document = lxml.html.fromstring(answer.text)
    columns = ("received", "flagged", "unsure", "missed", "rescued")
    for user in told["users"]:
        cells = document.xpath("//tr[th/a = $user]/td/text()", user=user["user"])
        assert cells == [str(user[name]) for name in columns]
    assert document.xpath("//dd/strong/text()") == [str(told["total"][name]) for name in columns]
    assert "3 called spam, 3 let through" in answer.text and "0 missed, 1 rescued" in answer.text
    assert f"{BOB} No labels" in text_of(answer)
    assert BOB not in admin.get("/admin/", user=ALICE).text


def test_the_log_is_searched_and_shows_no_body(page, admin):
    page.delivers(message("Secret.", From="zoe@harbour.example", Subject="Ferry"))
    page.delivers(message("Secret.", From="zoe@harbour.example", Subject="Tides"), BOB)
    for query, found in (
        ({"sender": "harbour.example"}, ["Tides", "Ferry"]),
        ({"user": BOB}, ["Tides"]),
        ({"subject": "ferry", "days": 1}, ["Ferry"]),
        ({"verdict": "skipped"}, []),
    ):
        answer = admin.get("/admin/log", **query)
        assert lxml.html.fromstring(answer.text).xpath("//*[@class='subject']/bdi/text()") == found
        assert "Secret" not in answer.text


def test_undo_takes_back_only_what_was_shown(page, admin):
    first, second, later = (message(str(n), From="zoe@harbour.example") for n in range(3))
    page.spam.learn(ALICE, first, "spam")
    page.spam.learn(BOB, second, "spam")
    assert admin.get("/admin/learned", sender="harbour.example").status_code == 400
    query = {"user": ALICE, "sender": "harbour.example"}
    shown = lxml.html.fromstring(admin.get("/admin/learned", **query).text)
    [form] = shown.xpath("//form[button = 'Undo them all']")
    assert "1 label, of 1 user" in form.text_content()
    page.spam.learn(ALICE, later, "spam")
    admin.post(form.action, **dict(form.form_values()))
    assert [page.spam.label(ALICE, first), page.spam.label(BOB, second)] == [None, "spam"]
    assert page.spam.label(ALICE, later) == "spam"

    admin.presses("/admin/learned", "Undo:")
    assert page.spam.label(ALICE, later) is None
    assert admin.post("/admin/learned", seen_at=1 << 62).status_code == 400


def test_current_waves(page, admin):
    assert "There is no wave" in text_of(admin.get("/admin/waves"))
    junk(page.spam)
    shown = text_of(admin.get("/admin/waves"))
    assert "Action needed" in shown and "3 people" in shown


def sweep_shows(admin, text):
    wait_for(lambda: text in text_of(admin.get("/admin/waves")), text)


def test_a_sweep_moves_the_unread_copies_that_it_has_shown(any_page):
    page, admin = any_page, any_page.signed_in(ADMIN)
    unread = page.person.gets(raw=phish(10))
    page.person.append(phish(11), "INBOX", (SEEN,), time.time())
    junk(page.spam)
    admin.presses("/admin/waves", "Find unread copies")
    sweep_shows(admin, "Found 1 unread copy in 1 mailbox")
    assert "case 10" in text_of(admin.get("/admin/waves")) and not page.holds("Junk")
    page.person.gets(raw=phish(12))
    assert "out of date" in text_of(admin.post("/admin/waves", shown=1))
    admin.presses("/admin/waves", "Move 1 copy")
    sweep_shows(admin, "Moved 1 copy to Junk")
    assert list(map(identity, page.holds("Junk"))) == [identity(unread)]
    assert page.spam.label(ALICE, unread) is None


def test_a_slow_sweep_holds_up_no_page_and_an_old_list_moves_nothing(page, monkeypatch, days_pass):
    answers, find = threading.Event(), Sweeper.find
    monkeypatch.setattr(sweeps, "WAIT_SECONDS", 0)
    monkeypatch.setattr(Sweeper, "find", lambda *given: answers.wait(60) and find(*given))
    admin = page.signed_in(ADMIN)
    page.person.gets(raw=phish(10))
    junk(page.spam)
    assert 'http-equiv="refresh"' in admin.presses("/admin/waves", "Find unread copies").text
    sweep_shows(admin, "Looking: 0 of 1 mailbox")
    answers.set()
    sweep_shows(admin, "Found 1 unread copy")
    document = lxml.html.fromstring(admin.get("/admin/waves").text)
    [shown] = document.xpath("//*[@name='shown']/@value")
    days_pass(0.1)
    assert "out of date" in text_of(admin.post("/admin/waves", shown=shown))
    assert not page.holds("Junk")


def test_a_sweep_names_a_mailbox_that_is_down(page):
    junk(page.spam)
    page.person.account_settings["maildir"] = page.person.maildir / "missing"
    page.configure()
    (admin := page.signed_in(ADMIN)).presses("/admin/waves", "Find unread copies")
    sweep_shows(admin, f"1 mailbox could not be swept. The first: {ALICE}")


def test_health_names_each_mailbox_that_is_in_trouble(page, tmp_path):
    gone = [AccountSettings(user=user, maildir=tmp_path / user) for user in ("dan", "eve")]
    page.configure(sync=SyncSettings(accounts=(*page.settings.sync.accounts, *gone)))
    for account in page.site.accounts()[1:]:
        note_pass(page.spam.db, account, f"{account.user} is lost.", completed=False)
    shown = text_of(page.signed_in(ADMIN).get("/admin/health"))
    assert "dan is lost" in shown and "eve is lost" in shown


def test_health_has_doctors_findings(page, admin):
    assert "undamaged" in text_of(admin.get("/admin/health"))
    page.person.account_settings["maildir"] = page.person.maildir / "missing"
    page.configure()
    assert "Something is broken" in text_of(page.signed_in(ADMIN).get("/admin/health", logins=1))
