"""The whole round, from digest to undo, as different sites are set up."""

import time

import pytest

from mailnb.settings.sync import SyncSettings
from mailnb.web.digest import Digests
from mailnb.web.links import ADMIN
from testbed.mail import ALICE, message, spam
from testbed.page import Page, address_of, link_in, text_of
from testbed.servers.postgresql import location, postgresql  # noqa: F401


@pytest.mark.parametrize("login", [ALICE, "alice"])
def test_from_digest_to_undo(new_person, location, login):  # noqa: F811
    page = Page(new_person("maildir"), location, login)
    stored, at_desk, on_phone = page.delivers(spam()), page.signed_in(ALICE), page.guest()
    at_desk.post("/settings", strictness="usual", digest="daily")
    Digests(page.site).send_due(time.time() + 2)
    [digest] = page.notices()
    assert page.spam.score(ALICE, page.holds("INBOX")[0]).rule == "own mail"

    assert address_of(stored) in on_phone.get(link_in(digest)).text
    assert "Moved to your inbox" in text_of(on_phone.presses("/", "Not spam"))
    assert (page.spam.label(login, stored), page.spam.model_for(ALICE)) == ("ham", login)
    assert "Rescued" in text_of(at_desk.get("/"))
    admin = page.signed_in(ADMIN)
    for name in ("", "log?subject=pills", "waves", "learned?days=1", "health"):
        assert admin.get(f"/admin/{name}").status_code == 200

    at_desk.presses("/learned", "Undo")
    assert page.spam.label(login, stored) is None
    at_desk.presses("/settings", "End all my links")
    assert [on_phone.get(each).status_code for each in ("/", link_in(digest))] == [403, 403]


def test_mail_to_a_namesake_at_another_site_is_not_shown(new_person, tmp_path):
    page = Page(new_person("maildir"), tmp_path / "db", "alice")
    page.configure(local_domains=("example.org",))
    page.delivers(message(subject="Lunch"))
    outgoing = page.delivers(message(subject="Salary offer"), "alice@elsewhere.example")
    visitor = page.signed_in("alice")
    listed = text_of(visitor.get("/mail"))
    assert "Lunch" in listed and "Salary" not in listed
    assert visitor.get(address_of(outgoing)).status_code == 404
    assert "Received1 " in text_of(visitor.get("/"))


def test_a_bare_logins_labels_are_shown_only_to_whom_its_mailbox_serves(new_person, tmp_path):
    page = Page(new_person("maildir"), tmp_path / "db", "alice")
    page.spam.learn("alice", secret := message(subject="Test results"), "ham")
    assert "Test results" in text_of(page.signed_in(ALICE).get("/learned?all=1"))
    page.configure(sync=SyncSettings())
    namesake = page.signed_in("alice@example.net")
    assert "Test results" not in text_of(namesake.get("/learned?all=1"))
    namesake.post("/learned", position=page.spam.models.summary("alice").position)
    assert page.spam.label("alice", secret) == "ham"
