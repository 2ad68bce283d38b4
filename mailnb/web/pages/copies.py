"""The administrator's pages for a phish: waves, who got a copy, and pulling the copies."""

import hashlib
from contextlib import suppress

from flask import render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import NotFound

from mailnb.admin.delivered import copies
from mailnb.admin.delivered.copies import Example, Pull
from mailnb.admin.delivered.mail_log import Found
from mailnb.admin.delivered.waves import current_waves, wave_with
from mailnb.web import visit
from mailnb.web.pages import listing
from mailnb.web.pages.corrections import NO_RECORD
from mailnb.web.pulls import Run
from mailnb.web.visit import PageNotice

pages = visit.pages_for("admin", "copies")

# So many messages are compared on each side of the example, and so many copies are shown.
MOST_COMPARED = 20_000
MOST_SHOWN = 1000


@pages.get("/waves")
def waves() -> str:
    spam_filter = visit.spam_filter()
    return render_template(
        "admin/waves.html",
        page=listing.part_of(current_waves(spam_filter)),
        stopped=copies.stopped(spam_filter),
        settings=spam_filter.settings,
    )


@pages.get("/copies/<identity>")
def of(identity: str) -> str:
    spam_filter, example = visit.spam_filter(), _example(identity)
    found, sync = copies.copies_of(spam_filter, example, MOST_COMPARED), spam_filter.settings.sync
    is_wave = bool(visit.text_field("wave"))

    def row(copy: Found) -> tuple[Found, str, bool]:
        """The copy, its checkbox's value ("" if it cannot be pulled), and whether to tick it."""
        # A wave is only users' opinion, so mail that its own reader has dealt with is left.
        untouched = not copy.now or (copy.now.place == "inbox" and not copy.now.opened)
        ticked = not copies.is_rescued(copy) and (untouched or not is_wave)
        return copy, _tick(copy) if copies.can_be_pulled(copy) else "", ticked

    return render_template(
        "admin/copies.html",
        example=example,
        copies=found,
        rows=list(map(row, found.found[:MOST_SHOWN])),
        stops=copies.stops_of(spam_filter, example),
        stop_days=copies.STOP_DAYS,
        is_wave=is_wave,
        has_mailboxes=bool(sync.server or sync.accounts),
        run=visit.shared().pulls.latest(example.identity),
    )


@pages.post("/copies/<identity>")
def pull(identity: str) -> ResponseReturnValue:
    spam_filter, example = visit.spam_filter(), _example(identity)
    back, ticked = visit.one_of("do", ("pull", "back")) == "back", set(request.form.getlist("c"))
    found = copies.copies_of(spam_filter, example, MOST_COMPARED).found

    def move(pull: Pull) -> None:
        if back:
            pull.back(found)
        else:
            pull.into_junk(copy for copy in found if _tick(copy) in ticked)

    # The stop comes first, so that no copy slips in while the others are being moved.
    if back:
        copies.unstop(spam_filter, example)
    elif visit.text_field("stop"):
        copies.stop(spam_filter, example)
    started = visit.shared().pulls.start(Run(example.identity, back), move)
    busy = PageNotice("warning", "Another sweep is still running, so nothing was moved. Try again.")
    return visit.go_back(None if started else busy, url_for(".of", identity=identity))


def _example(identity: str) -> Example:
    spam_filter, example = visit.spam_filter(), None
    with suppress(ValueError):
        start = bytes.fromhex(identity)
        if not visit.text_field("wave"):
            example = copies.example_named(spam_filter, start, visit.text_field("user") or None)
        elif wave := wave_with(current_waves(spam_filter), start):
            example = wave.example._replace(identity=start)
        else:
            raise NotFound(
                "That wave has ended: someone has kept a copy or taken a label back, or it is a "
                "week old. Nothing more was moved. Its copies can still be found from the log."
            )
    if not example:
        raise NotFound(NO_RECORD)
    return example


def _tick(copy: Found) -> str:
    """The value of a copy's checkbox. It is short, so that MOST_SHOWN of them fit in a form."""
    return hashlib.sha256(copy.decision.identity + copy.decision.user.encode()).hexdigest()[:12]
