"""What a user chooses: their allowed and blocked senders, mode, strictness and digest."""

from flask import g, redirect, render_template, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import BadRequest

from mailnb.addresses import registered_domain
from mailnb.admin import choices, links
from mailnb.admin.choices import ChoiceError, Entry, Kind
from mailnb.settings.lists import entry_key
from mailnb.web import visit
from mailnb.web.pages import listing
from mailnb.web.visit import PageNotice
from mailnb.web.wording import entry_text, line

pages = visit.pages_for("user", "choices")

KINDS: tuple[Kind, ...] = ("allow", "block")
# Each is a multiple of the threshold that the settings give this user.
STRICTNESS = {"careful": 1.5, "usual": 1.0, "strict": 0.7}
MAX_THRESHOLD = 100


@pages.get("/senders")
def senders() -> str:
    return render_template(
        "user/senders.html",
        page=listing.part_of(_own_entries()),
        newsletters=_stopped_newsletters(),
        mode=visit.mode(),
        can_prove=visit.spam_filter().settings.can_prove,
    )


@pages.post("/senders")
def change_senders() -> ResponseReturnValue:
    try:
        notice = _change_sender(visit.one_of("kind", KINDS), _typed_sender())
    except ChoiceError as error:
        g.problem = str(error)
        return senders(), 400
    return visit.go_back(notice, url_for(".senders"))


@pages.get("/settings")
def settings() -> str:
    spam_filter = visit.spam_filter()
    chosen, thresholds = choices.preferences(spam_filter, g.owner), _thresholds()
    return render_template(
        "user/settings.html",
        thresholds=thresholds,
        threshold=chosen.threshold or thresholds["usual"],
        digest=chosen.digest or spam_filter.settings.web.digest,
        mode=choices.mode_of(spam_filter, g.owner),
        turned_off=spam_filter.users.policy(g.owner).mode == "off",
        shadow=spam_filter.settings.shadow,
        has_mailbox=bool(visit.accounts()),
    )


@pages.post("/settings")
def change_settings() -> ResponseReturnValue:
    """A choice that is the site's own is not stored, so that it goes on following the site's."""
    spam_filter, thresholds = visit.spam_filter(), _thresholds()
    usual_mode, usual_digest = (
        spam_filter.users.policy(g.owner).mode,
        spam_filter.settings.web.digest,
    )
    old = choices.preferences(spam_filter, g.owner)
    digest = visit.one_of("digest", choices.DIGESTS)
    mode = visit.one_of("mode", choices.MODES) if visit.text_field("mode") else usual_mode
    try:
        threshold = thresholds.get(text := visit.text_field("strictness")) or float(text)
        choices.set_threshold(spam_filter, g.owner, None if text == "usual" else threshold)
        choices.set_mode(spam_filter, g.owner, None if mode == usual_mode else mode)
    except (ValueError, ChoiceError):
        raise BadRequest("That is not one of the choices. Load the page again.") from None
    choices.set_digest(spam_filter, g.owner, None if digest == usual_digest else digest)
    before = {
        "strictness": str(old.threshold or "usual"),
        "digest": old.digest or usual_digest,
        "mode": old.mode or usual_mode,
    }
    saved = "Saved. It counts from the next message on."
    notice = PageNotice("good", saved, "choices.change_settings", list(before.items()))
    return visit.go_back(notice, url_for(".settings"))


@pages.post("/revoke")
def revoke() -> ResponseReturnValue:
    links.revoke(visit.spam_filter().db, g.owner)
    visit.end_session("user")
    return redirect(url_for("user.home"), 303)


def _own_entries() -> list[Entry]:
    """The site's own lists tell whom others deal with, and are not theirs to see."""
    entries = choices.entries(visit.spam_filter(), g.owner, with_login=visit.person().has_login)
    return [each for each in entries if each.scope == "user"]


def _stopped_newsletters() -> list[str]:
    """A bare login's labels may score a namesake's mail, who must not see what they are."""
    spam_filter = visit.spam_filter()
    own = visit.person().has_login or spam_filter.model_for(g.owner) == g.owner
    return spam_filter.stopped_newsletters(g.owner) if own else []


def _typed_sender() -> str:
    try:
        return entry_key(visit.text_field("sender"))
    except ValueError:
        raise ChoiceError(
            "That is neither an address nor a domain. Give one, such as news@example.com or "
            "example.com."
        ) from None


def _change_sender(kind: Kind, key: str) -> PageNotice:
    spam_filter, sender = visit.spam_filter(), entry_text(key)
    old = next((each for each in _own_entries() if each.stored and each.sender == key), None)
    undo = {"sender": sender, "kind": kind, "remove": "1"}
    if old:
        undo = {"sender": sender, "kind": old.kind, "unproven": "1" * (not old.verify)}
    if visit.text_field("remove"):
        if not old:
            raise ChoiceError(f"{line(sender)} is not on your list.")
        with_login = visit.person().has_login
        choices.remove_entries(spam_filter, g.owner, kind, [sender], with_login=with_login)
        said = PageNotice("good", f"{line(sender)} is off your list.")
    else:
        verify = not visit.text_field("unproven")
        choices.add_entries(spam_filter, g.owner, kind, [sender], verify=verify)
        said = _effect_of(kind, line(sender), verify=verify)
    return said._replace(undo="choices.change_senders", fields=list(undo.items()))


def _effect_of(kind: Kind, sender: str, *, verify: bool) -> PageNotice:
    """Say what the new entry will do to the next message, which may be nothing."""
    whole_ending = "@" not in sender and _is_public_suffix(sender.lstrip("."))
    whom = f"every address that ends in .{sender.lstrip('.')}" if whole_ending else sender
    if visit.mode() != "flag":
        effect = (
            "marks its mail as spam"
            if kind == "block" and visit.mode() == "tag"
            else "changes nothing"
        )
        return PageNotice(
            "warning",
            f"{sender} is on your list. But no mail is put in Junk for you, "
            f"so that {effect} for now.",
        )
    if kind == "block":
        text = f"Mail from {whom} now goes to Junk."
    elif not verify:
        text = f"Mail that says it is from {whom} now stays out of Junk."
    elif visit.spam_filter().settings.can_prove:
        text = (
            f"Mail from {whom} now stays out of Junk if it can be proven to be from there. "
            "Not every sender's can. The rest is filtered as before."
        )
    else:
        return PageNotice(
            "warning",
            f"{sender} is on your list, but that has no effect: this site cannot prove who sent a "
            "message. Allow it again, and tick “Allow without proof”.",
        )
    if whole_ending:
        return PageNotice("warning", f"{text} That is a great many senders.")
    return PageNotice("good", text)


def _is_public_suffix(domain: str) -> bool:
    """Such as com or co.uk, under which each name has another owner."""
    return registered_domain(f"a.{domain}") != registered_domain(f"b.{domain}")


def _thresholds() -> dict[str, float]:
    usual = visit.spam_filter().users.policy(g.owner).threshold
    return {
        name: usual if factor == 1 else min(max(round(usual * factor, 1), 0.1), MAX_THRESHOLD)
        for name, factor in STRICTNESS.items()
    }
