"""Signed tokens that expire: the one in a link, and the one in the cookie that it is traded for.

Each user, and the administrator, has a secret of their own in the database. So every host honours
a token, checking one writes nothing, and dropping the secret revokes them all.
"""

import base64
import hmac
import re
import secrets
import time
from typing import Literal, NamedTuple

from mailnb.errors import SettingsError
from mailnb.settings import Settings
from mailnb.store.database import Database
from mailnb.store.tables import web
from mailnb.store.tables.delivered.record import learners, recorded_as
from mailnb.store.tables.schema import SITE

Purpose = Literal["link", "session"]

ADMIN = SITE
# A weekly digest's link lasts until the next has come.
USER_HOURS = 8 * 24
ADMIN_HOURS = 24

_FORM = re.compile(r"([\w-]{0,3000})\.([0-9]{1,12})\.(?:([0-9a-f]{16})\.)?[0-9a-f]{32}", re.ASCII)


class Grant(NamedTuple):
    owner: str
    expires: int
    # What tells a session from the owner's others. A link has none.
    nonce: str = ""


def new_link(db: Database, settings: Settings, owner: str, hours: float | None = None) -> str:
    if not settings.web.base:
        raise SettingsError('The page is off. Under [web], set listen = "127.0.0.1:10030".')
    hours = hours or (ADMIN_HOURS if owner == ADMIN else USER_HOURS)
    granted = Grant(owner, int(time.time() + 3600 * hours))
    # A browser sends the fragment to no server, so no log of one can have it.
    return f"{settings.web.base}/enter#{_signed(web.secret_or_new(db, owner), granted, 'link')}"


def session_for(db: Database, granted: Grant) -> str | None:
    secret = web.secret(db, granted.owner)
    return (
        _signed(secret, granted._replace(nonce=secrets.token_hex(8)), "session") if secret else None
    )


def end_session(db: Database, granted: Grant) -> None:
    """From then on its cookie is worthless, even to someone who has copied it."""
    web.end_session(db, granted.owner, granted.nonce, granted.expires, time.time())


def check(db: Database, text: str, purpose: Purpose) -> Grant | None:
    """None for one that is altered, expired or revoked: the caller is not told which."""
    if not (parts := _FORM.fullmatch(text)):
        return None
    try:
        owner = base64.urlsafe_b64decode(parts[1] + "==").decode()
    except ValueError:
        return None
    claimed = Grant(owner, int(parts[2]), parts[3] or "")
    if claimed.expires <= time.time() or not claimed.owner.isprintable():
        return None
    secret = web.secret(db, claimed.owner)
    genuine = secret and hmac.compare_digest(text, _signed(secret, claimed, purpose))
    ended = genuine and purpose == "session" and web.has_ended(db, owner, claimed.nonce)
    return claimed if genuine and not ended else None


def revoke(db: Database, owner: str | None) -> None:
    """Ends the owner's links and sessions; with None, everybody's."""
    if not owner:
        web.drop_secrets(db, owner)
        return
    # A bare login and the addresses that it serves are one person.
    for name in {owner, *recorded_as(db, learners(db, [owner])[owner])}:
        web.drop_secrets(db, name)


def _signed(secret: bytes, granted: Grant, purpose: Purpose) -> str:
    owner = base64.urlsafe_b64encode(granted.owner.encode()).decode().rstrip("=")
    claim = f"{owner}.{granted.expires}" + (granted.nonce and f".{granted.nonce}")
    return f"{claim}.{hmac.digest(secret, f'{purpose} {claim}'.encode(), 'sha256')[:16].hex()}"
