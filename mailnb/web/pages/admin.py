"""The administrator's pages. Each shows or does what a command does, and none shows a body."""

import time
from dataclasses import replace

from flask import g, render_template, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import BadRequest

from mailnb.admin.delivered.mail_log import Search
from mailnb.admin.delivered.report import cautions, report
from mailnb.admin.delivered.unserved import unserved
from mailnb.admin.history import Selection
from mailnb.admin.undo import Undo
from mailnb.doctor.checkup import Checkup
from mailnb.doctor.findings import worst
from mailnb.users import AddressError
from mailnb.web import visit
from mailnb.web.pages import charts, listing
from mailnb.web.visit import PageNotice
from mailnb.web.wording import counted

pages = visit.pages_for("admin", "admin")

MOST_UNSERVED = 20
LOGINS = 5


@pages.get("/")
def home() -> str:
    site, spam_filter, user = visit.shared().site, visit.spam_filter(), _user()
    counts = report(spam_filter.db, spam_filter.settings, user, listing.since())
    return render_template(
        "admin/report.html",
        user=user,
        report=counts,
        cautions=cautions(spam_filter.db, spam_filter.settings),
        mail_chart=charts.mail_chart(counts.days),
        mistakes_chart=charts.mistakes_chart(counts.days),
        unserved=unserved(
            spam_filter.db, spam_filter.settings, counts, user, lambda _: site.accounts()
        ),
        most_unserved=MOST_UNSERVED,
        page=listing.part_of(list(counts.users.items())),
    )


@pages.get("/log")
def log() -> str:
    search = Search(_user(), _given("sender"), _given("subject"))
    return render_template(
        "admin/log.html",
        page=listing.mail(search),
        recorded=bool(visit.spam_filter().settings.record_days),
    )


@pages.get("/learned")
def learned() -> str:
    selection, seen_at = _selection(), time.time_ns()
    return render_template(
        "admin/learned.html",
        page=listing.events(selection),
        undoing=None if selection == Selection() else Undo(visit.spam_filter(), selection),
        seen_at=seen_at,
    )


@pages.post("/learned")
def undo() -> ResponseReturnValue:
    """One event, or all that a search had found when it was shown."""
    selection, seen_at = _selection(), visit.number_field("seen_at") / 1e9
    if selection.user and (position := visit.number_field("position")):
        selection = Selection(selection.user, position=position)
    elif selection == Selection():
        raise BadRequest("Say what to undo: give a user or a time.")
    else:
        selection = replace(selection, until=seen_at)
    with visit.shared().slow_jobs.admit(g.owner):
        undoing = Undo(visit.spam_filter(), selection)
        undoing.run()
    notice = PageNotice("warning", "There was nothing left to undo.")
    if undoing.changes:
        notice = PageNotice(
            "good", f"Undone: {counted(undoing.changes, 'label')}. No mail was moved."
        )
    return visit.go_back(notice, url_for(".learned"))


@pages.get("/health")
def health() -> str:
    site, logins = visit.shared().site, LOGINS if visit.text_field("logins") else 0
    checkup = Checkup(
        site.db, site.settings, user=None, logins=logins, thorough=False, send_test=False, via=None
    )
    with visit.shared().slow_jobs.admit(g.owner):
        findings = sorted(checkup.run(), key=lambda finding: -finding.status)
    return render_template(
        "admin/health.html", findings=findings, status=worst(findings), logins=logins
    )


def _given(name: str) -> str | None:
    return visit.text_field(name) or None


def _user() -> str | None:
    try:
        return visit.spam_filter().users.resolve(user) if (user := _given("user")) else None
    except AddressError as error:
        raise BadRequest(str(error)) from None


def _selection() -> Selection:
    user, sender, folder = _user(), _given("sender"), _given("folder")
    if (sender or folder) and not user:
        raise BadRequest(
            "Give a user too. To search everyone's labels by sender or folder, which takes longer, "
            "run `mailnb history` or `mailnb undo`."
        )
    return Selection(user, listing.since(), sender=sender, folder=folder)
