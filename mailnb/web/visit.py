"""One request: who is asking, what they sent, and whether they may.

A user and the administrator have a cookie each, so one browser can be both.
"""

import base64
import hashlib
import hmac
import json
import re
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar, cast
from urllib.parse import urlencode

from flask import Blueprint, after_this_request, current_app, g, redirect, request
from werkzeug import Response
from werkzeug.exceptions import BadRequest, Forbidden, TooManyRequests

from mailnb.admin import choices, links
from mailnb.admin.delivered.corrections import Mailboxes
from mailnb.mailboxes.accounts import Account
from mailnb.spamfilter import SpamFilter
from mailnb.users import Person
from mailnb.web import limits
from mailnb.web.fresh_links import FreshLinks
from mailnb.web.pulls import Pulls
from mailnb.web.site import Site
from mailnb.web.wording import line

# A guest's cookie is only there to tie the form for a link to one browser.
Role = Literal["user", "admin", "guest"]
Choice = TypeVar("Choice", bound=str)

SESSION_HOURS = 12
# A list is scrolled to a row only if it is further down than this.
ROWS_IN_SIGHT = 3

_OWN_PAGE = re.compile(r"/(?:\w[\w/]*)?(?:\?[\w%+=&.~-]*)?", re.ASCII)


class PageNotice(NamedTuple):
    """What an action did, for the page that follows it."""

    style: Literal["good", "warning"]
    text: str
    # The endpoint that takes it back, and the names and values to post there.
    undo: str = ""
    fields: Sequence[Sequence[str]] = ()


class SignedOutError(Forbidden):
    """No session, or one that has ended."""


@dataclass(frozen=True)
class Shared:
    site: Site
    fresh_links: FreshLinks
    pulls: Pulls
    requests: limits.Rate = field(default_factory=lambda: limits.Rate(limits.REQUESTS_A_MINUTE))
    link_forms: limits.Rate = field(default_factory=lambda: limits.Rate(limits.LINK_FORMS_A_MINUTE))
    slow_jobs: limits.SlowJobs = field(default_factory=limits.SlowJobs)


def shared() -> Shared:
    return cast(Shared, current_app.extensions["mailnb"])


def spam_filter() -> SpamFilter:
    """It is opened at first use, and closed when the request ends."""
    if "spam_filter" not in g:
        g.spam_filter = shared().site.open()
    return cast(SpamFilter, g.spam_filter)


def person() -> Person:
    """The signed-in user, with the names under which their mail is recorded."""
    if "person" not in g:
        g.person = spam_filter().person(g.owner)
    return cast(Person, g.person)


def mode() -> choices.Mode | Literal["shadow"]:
    """What becomes of this user's spam."""
    chosen = choices.mode_of(spam_filter(), g.owner)
    return "shadow" if spam_filter().settings.shadow and chosen != "off" else chosen


def accounts() -> list[Account]:
    found = shared().site.accounts_of(g.owner)
    return [each for each in found if each.user == g.owner or person().has_login]


@contextmanager
def mailboxes() -> Iterator[Mailboxes]:
    with shared().slow_jobs.admit(g.owner), Mailboxes(spam_filter(), accounts()) as opened:
        yield opened


def go_back(notice: PageNotice | None, otherwise: str) -> Response:
    """Redirect to the list, search and row that the form was on, so that nobody loses their place.

    The notice travels in a signed cookie, so that no link can make the page say anything.
    """
    if notice:
        text = base64.urlsafe_b64encode(json.dumps(notice).encode()).decode()
        _set_cookie("notice", f"{text}.{_signature(text)}")
    back, row = request.form.get("back", ""), number_field("row")
    if not _OWN_PAGE.fullmatch(back):
        return redirect(otherwise, 303)
    return redirect(request.script_root + back + f"#row-{row}" * (row > ROWS_IN_SIGHT), 303)


def here() -> str:
    """This page's address, for the `back` field of its forms."""
    if request.method == "POST":
        return ""
    return request.path + f"?{urlencode(request.args)}" * bool(request.args)


def take_notice() -> PageNotice | None:
    text, _, signature = _cookie("notice").partition(".")
    if "role" not in g or not hmac.compare_digest(signature.encode(), _signature(text).encode()):
        return None
    _set_cookie("notice", None)
    return PageNotice(*json.loads(base64.urlsafe_b64decode(text)))


def _signature(text: str) -> str:
    return hmac.digest(_cookie(g.role).encode(), text.encode(), "sha256").hex()


def finish(_: BaseException | None) -> None:
    if opened := g.pop("spam_filter", None):
        opened.close()


def begin_session(granted: links.Grant) -> Role:
    role: Role = "admin" if granted.owner == links.ADMIN else "user"
    expires = min(granted.expires, int(time.time()) + 3600 * SESSION_HOURS)
    _set_cookie(role, links.session_for(spam_filter().db, granted._replace(expires=expires)))
    return role


def end_session(role: Role) -> None:
    if granted := links.check(spam_filter().db, _cookie(role), "session"):
        links.end_session(spam_filter().db, granted)
    _set_cookie(role, None)


def pages_for(role: Role, name: str) -> Blueprint:
    """A group of pages that only a session with this role may use."""
    pages = Blueprint(name, __name__, url_prefix="/admin" if role == "admin" else None)
    pages.before_request(lambda: _admit(role))
    return pages


def _admit(role: Role) -> None:
    """Sets `g.owner`, and lets no change through without the session's token."""
    cookie = _cookie(role)
    granted = links.check(spam_filter().db, cookie, "session") if cookie else None
    if not granted or (granted.owner == links.ADMIN) != (role == "admin"):
        g.wanted_role = role
        raise SignedOutError
    g.role, g.owner = role, granted.owner
    if not shared().requests.allows(granted.owner):
        raise TooManyRequests("That was a lot of requests. Wait a minute.", retry_after=60)
    if request.method == "POST":
        check_form(role)


def form_token(role: Role) -> str:
    """Only a page of this session can know it, since scripts cannot read the cookie."""
    if not (cookie := _cookie(role)):
        _set_cookie(role, cookie := secrets.token_hex(16))
    return _token_of(cookie)


def check_form(role: Role) -> None:
    cookie, token = _cookie(role), request.form.get("token", "")
    if not cookie or not hmac.compare_digest(token.encode(), _token_of(cookie).encode()):
        raise Forbidden("That form is out of date, so nothing was changed. Load its page again.")


def text_field(name: str) -> str:
    """From the form or the query, without what does not show; "" if it is in neither."""
    if len(text := request.values.get(name, "")) > limits.MAX_FIELD_CHARS:
        raise BadRequest(f"A field takes one line of up to {limits.MAX_FIELD_CHARS} characters.")
    return line(text, limits.MAX_FIELD_CHARS)


def one_of(name: str, allowed: Sequence[Choice]) -> Choice:
    for choice in allowed:
        if choice == text_field(name):
            return choice
    raise BadRequest(f"“{name}” is one of: {', '.join(allowed)}.")


def number_field(name: str, most: int = (1 << 63) - 1) -> int:
    """0 if it is missing."""
    text = text_field(name) or "0"
    if not (text.isascii() and text.isdigit() and int(text) <= most):
        raise BadRequest(f"“{name}” must be a whole number up to {most:,}.")
    return int(text)


def _token_of(cookie: str) -> str:
    return hashlib.sha256(f"form {cookie}".encode()).hexdigest()


def _cookie(role: Role | Literal["notice"]) -> str:
    return request.cookies.get(f"mailnb_{role}", "")


def _set_cookie(role: Role | Literal["notice"], value: str | None) -> None:
    web = shared().site.settings.web

    @after_this_request
    def send(response: Response) -> Response:
        # Strict would withhold it from a visit that starts with a click in webmail.
        response.set_cookie(
            f"mailnb_{role}",
            value or "",
            max_age=None if value else 0,
            path=web.prefix or "/",
            secure=web.secure,
            httponly=True,
            samesite="Lax",
        )
        return response
