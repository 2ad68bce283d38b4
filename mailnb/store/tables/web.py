"""The secrets behind the page's links, and the mail that mailnb itself has sent to each user."""

import os
from typing import Literal

from mailnb.store.database import Database
from mailnb.users import bare_login

Kind = Literal["digest", "link"]

# In a Message-ID this proves nothing. Its absence saves all other mail a query.
NOTICE_DOMAIN = "notice.mailnb.invalid"
KEEP_SECONDS = 400 * 86_400


def secret(db: Database, owner: str) -> bytes | None:
    rows = db.rows("SELECT secret FROM web_secrets WHERE owner = ?", (owner,))
    return rows[0][0] if rows else None


def secret_or_new(db: Database, owner: str) -> bytes:
    """Hosts that ask at the same moment all get the first one's."""
    while not (found := secret(db, owner)):
        sql = "INSERT INTO web_secrets (owner, secret) VALUES (?, ?) ON CONFLICT (owner) DO NOTHING"
        db.rows(sql, (owner, os.urandom(32)))
    return found


def drop_secrets(db: Database, owner: str | None) -> None:
    """With None, everybody's."""
    if owner is None:
        db.rows("DELETE FROM web_secrets")
    else:
        db.rows("DELETE FROM web_secrets WHERE owner = ?", (owner,))


def is_notice(db: Database, user: str, identity: bytes) -> bool:
    """Whether mailnb wrote this very message to this user. An identity covers the whole text."""
    sql = "SELECT 1 FROM notices WHERE owner IN (?, ?) AND identity = ?"
    return bool(db.rows(sql, (user, bare_login(user), identity)))


def notice_times(db: Database, owner: str, kind: Kind, since: float) -> dict[float, bool]:
    """When one was due to go, and whether it is known to have arrived."""
    sql = "SELECT at, arrived FROM notices WHERE owner = ? AND kind = ? AND at >= ?"
    return {at: bool(arrived) for at, arrived in db.rows(sql, (owner, kind, since))}


def add_notice(db: Database, owner: str, kind: Kind, identity: bytes, at: float) -> None:
    db.rows("DELETE FROM notices WHERE owner = ? AND at < ?", (owner, at - KEEP_SECONDS))
    sql = "INSERT INTO notices (owner, identity, kind, at, arrived) VALUES (?, ?, ?, ?, 0)"
    db.rows(sql, (owner, identity, kind, at))


def mark_arrived(db: Database, owner: str, identity: bytes) -> None:
    db.rows("UPDATE notices SET arrived = 1 WHERE owner = ? AND identity = ?", (owner, identity))
