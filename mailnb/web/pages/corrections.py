"""A user's "Spam", "Not spam" and "Undo". Each says what it did, and what it could not do."""

from contextlib import suppress

from flask import g, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import BadRequest, NotFound

from mailnb.admin.delivered import mail_log
from mailnb.admin.delivered.corrections import Corrected
from mailnb.admin.delivered.mail_log import Found
from mailnb.admin.finder import GoneError, Sought
from mailnb.delivery.log import complain
from mailnb.errors import MailnbError, StoreError
from mailnb.verdict import LABELS, Label
from mailnb.web import visit
from mailnb.web.pages import listing
from mailnb.web.visit import PageNotice
from mailnb.web.wording import counted, line

pages = visit.pages_for("user", "corrections")

NO_RECORD = "There is no record of that message. It may be too old."


@pages.post("/mail/<identity>")
def correct_one(identity: str) -> ResponseReturnValue:
    return _correct([identity], url_for("user.message", identity=identity))


@pages.post("/mail")
def correct_ticked() -> ResponseReturnValue:
    return _correct(_ticked("mail"), url_for("user.search"))


@pages.post("/learned")
def undo() -> ResponseReturnValue:
    """Each `undo` is a message's identity and its label's position, which is 0 for a mere move."""
    labels = moves = 0
    trouble = ""
    with visit.mailboxes() as mailboxes:
        for each in _ticked("undo"):
            identity, _, position = each.partition("-")
            if not (position.isascii() and position.isdigit() and len(position) < 18):
                raise BadRequest("That is nothing that can be undone.")
            try:
                unlearned, moved = mailboxes.undo(learner(), int(position), recorded(identity))
            except MailnbError as error:
                trouble = trouble_with(error)
                break
            labels, moves = labels + unlearned, moves + moved
    if trouble or not (labels or moves):
        done = "Only some of it was undone. " * bool(labels or moves)
        notice = PageNotice("warning", done + (trouble or "There was nothing left to undo."))
    elif moves:
        where = (
            "It is back where it was"
            if moves == 1
            else f"{moves} messages are back where they were"
        )
        notice = PageNotice("good", f"Undone. {where}.")
    else:
        notice = PageNotice("good", "Undone. The filter has forgotten it, and nothing was moved.")
    return visit.go_back(notice, url_for("user.learned"))


def recorded(identity: str) -> Found | None:
    spam_filter = visit.spam_filter()
    with suppress(ValueError):
        names, wanted = visit.person().names, bytes.fromhex(identity)
        return mail_log.find_one(spam_filter.db, spam_filter.settings, names, wanted)
    return None


def learner() -> str:
    """A bare login's labels may score a namesake's mail. Only its mailbox shows whose they are."""
    owner: str = g.owner
    return next((account.user for account in visit.accounts()), owner)


def trouble_with(error: MailnbError) -> str:
    """The cause names hosts, so it is for the log alone."""
    if isinstance(error, StoreError):
        raise error
    if not visit.accounts():
        return (
            "The filter has no access to your mailbox, so it cannot read or move your mail. "
            "Your administrator can set that up."
        )
    if isinstance(error, GoneError):
        return "That message is no longer in your mailbox, so it cannot be read, moved or learned."
    complain(f"the page could not use the mailbox of {g.owner}: {error}")
    return "Your mailbox cannot be reached just now. Try again in a few minutes."


def _ticked(name: str) -> list[str]:
    if len(values := request.form.getlist(name)) > listing.ROWS:
        raise BadRequest(f"At most {listing.ROWS} can be changed at a time.")
    return list(dict.fromkeys(values))


def _correct(identities: list[str], otherwise: str) -> ResponseReturnValue:
    label, mail = (
        visit.one_of("label", LABELS),
        [each for each in map(recorded, identities) if each],
    )
    if len(mail) < len(identities):
        raise NotFound(NO_RECORD)
    done: dict[bytes, Corrected] = {}
    trouble = "" if mail else "Tick the messages first."
    with visit.mailboxes() as mailboxes:
        for each in mail:
            try:
                done[each.decision.identity] = mailboxes.correct(Sought.of(each.decision), label)
            except MailnbError as error:
                trouble = trouble_with(error)
                if not isinstance(error, GoneError):
                    break
    if not done:
        return visit.go_back(PageNotice("warning", trouble), otherwise)
    results = list(done.values())
    warnings = [_not_moved(results), _still_spam(results) if label == "ham" else ""]
    if left := len(mail) - len(done):
        warnings.append(f"{counted(left, 'other')} could not be changed. {trouble}")
    text = " ".join(filter(None, [_what_was_done(results, label), *warnings]))
    undo = [("undo", f"{i.hex()}-{e.position}") for i, e in done.items() if e.position or e.moved]
    notice = PageNotice(
        "warning" if any(warnings) else "good", text, "corrections.undo" * bool(undo), undo
    )
    return visit.go_back(notice, otherwise)


def _what_was_done(results: list[Corrected], label: Label) -> str:
    where, what = ("your inbox", "not spam") if label == "ham" else ("Junk", "spam")
    moved, several = sum(each.moved for each in results), len(results) > 1
    learned = f"The filter has learned that {'they are' if several else 'it is'} {what}."
    count = f"{counted(moved, 'message')} " * several
    return f"Moved {count}to {where}. {learned}" if moved else learned


def _not_moved(results: list[Corrected]) -> str:
    if not (failures := [each.failure for each in results if each.failure]):
        return ""
    complain(f"the page could not move mail of {g.owner}: {failures[0]}")
    return "It could not move it for you. Please do that in your mail program."


def _still_spam(results: list[Corrected]) -> str:
    """A label changes the model, but a block or a stop comes before that."""
    for verdict in (each.verdict for each in results):
        if verdict.is_spam and verdict.rule:
            return f"But the next one like it will be called spam again. {line(verdict.reason)}"
    return ""
