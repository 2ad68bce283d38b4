"""One user's mail: what is in Junk, why, and what was learned. `g.owner` is the user."""

import time

from flask import g, render_template
from werkzeug.exceptions import NotFound

from mailnb.admin import choices
from mailnb.admin.delivered.corrections import CORRECTIONS
from mailnb.admin.delivered.mail_log import Search
from mailnb.admin.delivered.report import report
from mailnb.admin.history import Selection
from mailnb.errors import MailnbError
from mailnb.web import visit
from mailnb.web.pages import charts, listing
from mailnb.web.pages.corrections import NO_RECORD, learner, recorded, trouble_with
from mailnb.web.pages.marking import marked

pages = visit.pages_for("user", "user")

JUNK_DAYS = 14


@pages.get("/")
def home() -> str:
    spam_filter, since = visit.spam_filter(), time.time() - JUNK_DAYS * 86_400
    names = visit.person().names
    counted = report(spam_filter.db, spam_filter.settings, names)
    usual = spam_filter.users.policy(g.owner).threshold
    return render_template(
        "user/junk.html",
        page=listing.mail(Search(names, since=since, in_junk=True)),
        days=min(JUNK_DAYS, spam_filter.settings.record_days),
        threshold=choices.preferences(spam_filter, g.owner).threshold or usual,
        mode=visit.mode(),
        report=counted,
        unplaced=visit.person().unplaced,
        chart=charts.mail_chart(counted.days),
    )


@pages.get("/mail")
def search() -> str:
    page = listing.mail(Search(visit.person().names, text=visit.text_field("q") or None))
    return render_template("user/search.html", page=page)


@pages.get("/mail/<identity>")
def message(identity: str) -> str:
    if not (found := recorded(identity)):
        raise NotFound(NO_RECORD)
    explanation = trouble = None
    if found.decision.result == "passed":
        with visit.mailboxes() as mailboxes:
            try:
                raw = mailboxes.read(found.decision)
            except MailnbError as error:
                trouble = trouble_with(error)
            else:
                explanation = visit.spam_filter().explain(found.decision.user, raw)
    return render_template(
        "user/message.html",
        # Looking for it has told the record where it is.
        found=recorded(identity) or found,
        trouble=trouble,
        explanation=explanation,
        pieces=explanation and marked(explanation),
    )


@pages.get("/learned")
def learned() -> str:
    everything = bool(visit.text_field("all"))
    page = listing.events(Selection(learner(), sources=() if everything else tuple(CORRECTIONS)))
    return render_template("user/learned.html", page=page, everything=everything)
