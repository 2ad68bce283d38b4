"""Lists, retrains, renames and erases users."""

from collections.abc import Sequence
from typing import NamedTuple

from mailnb.admin.progress import Track
from mailnb.delivery.decision import expire_related, kept_since
from mailnb.errors import MailnbError, StoreError
from mailnb.feedback.tracker import damaged_accounts
from mailnb.printable import printable
from mailnb.spamfilter import SpamFilter
from mailnb.store.tables import people, rows
from mailnb.store.tables.delivered import record
from mailnb.store.tables.folders import AccountRows
from mailnb.store.tables.schema import LEDGER, SITE, TABLES
from mailnb.store.tables.usage import changed_at
from mailnb.users import bare_login


class User(NamedTuple):
    name: str
    spam: int
    ham: int
    changed_at: float


def listed(spam_filter: SpamFilter) -> list[User]:
    """Everyone who has a model, by name."""
    with spam_filter.db.snapshot():
        summaries, changed = spam_filter.models.summaries(), changed_at(spam_filter.db)
    return [User(n, s.spam, s.ham, changed[n]) for n, s in summaries.items() if n != SITE]


def names_in_use(spam_filter: SpamFilter) -> list[str]:
    """A name that the settings now turn into another is out of use, and out of reach."""
    stored = sorted(changed_at(spam_filter.db).keys() - {SITE})
    return [name for name in stored if spam_filter.users.resolve(name) == name]


def stored_name(spam_filter: SpamFilter, name: str) -> str:
    """A user who is in the database, even under a name that the settings now turn into another."""
    for user in (name, spam_filter.users.resolve(name)):
        if rows.has_rows(spam_filter.db, user):
            return user
    raise MailnbError(
        f"{spam_filter.db.name} has no user {printable(name)}. `mailnb users` lists them."
    )


def own_name(spam_filter: SpamFilter, name: str) -> str:
    """As `stored_name`, but refuses an alias, or retiring one would cost its reader's labels."""
    user = stored_name(spam_filter, name)
    if name != user and name.strip().lower() not in (user, bare_login(user)):
        raise MailnbError(
            f"{printable(name)} only stands for {user}. Nothing was changed. If you mean {user}, "
            "give that name."
        )
    return user


def retrain(spam_filter: SpamFilter, user: str | None, track: Track = iter) -> list[User]:
    """One user, or everyone and the site model. Gives those who were retrained.

    Folder state that is damaged is dropped, for sync to read afresh.
    """
    db, only = spam_filter.db, None if user is None else spam_filter.users.resolve(user)
    for owner, account in damaged_accounts(db, only):
        with db.transaction(owner):
            AccountRows(db, owner, account).forget()
    names = [name for name in names_in_use(spam_filter) if only in (None, name)]
    for name in track(names):
        spam_filter.retrain(name)
    spam_filter.update_site_model(force=user is None)
    done = set(names)
    return [each for each in listed(spam_filter) if each.name in done]


def rename(spam_filter: SpamFilter, old: str, new: str) -> tuple[str, str]:
    """Gives the two names as they are stored."""
    db = spam_filter.db
    old, new = own_name(spam_filter, old), spam_filter.users.resolve(new)
    if old == new:
        raise MailnbError(f"Both names mean {new}. There is nothing to rename.")
    names = spam_filter.person(old).names
    with db.transaction(*{*names, new}):
        if rows.has_rows(db, new, [LEDGER]):
            raise MailnbError(
                f"{new} has labels of its own. To drop them, first run `mailnb users erase`."
            )
        people.rename(db, names, new)
        people.admit(db, new)
    spam_filter.update_site_model(force=True)
    return old, new


def with_addresses(spam_filter: SpamFilter, owners: Sequence[str]) -> list[str]:
    """These stored names, and the addresses under which the mail of a bare login is recorded."""
    return sorted({name for owner in owners for name in spam_filter.person(owner).names})


def namesakes(spam_filter: SpamFilter, names: Sequence[str]) -> list[str]:
    """The stored names with these logins, which may be the same people's or others'."""
    logins = {bare_login(name) for name in names}
    return sorted({name for login in logins for name in people.namesakes(spam_filter.db, login)})


def erase(spam_filter: SpamFilter, owners: Sequence[str]) -> None:
    """`owners` are as `own_name` gives them. Sync leaves their mailboxes alone from now on.

    Lists and preferences go only where their owner is named, in case a namesake chose them.
    """
    db, names = spam_filter.db, with_addresses(spam_filter, owners)
    with db.transaction(*names):
        rows.delete(db, names, [table for table in TABLES if table not in people.CHOICES])
        rows.delete(db, owners, people.CHOICES)
        for owner in owners:
            people.note_leaver(db, owner)
    try:
        scrub(spam_filter)
    except StoreError as error:
        raise StoreError(
            f"Erased {', '.join(owners)} from {db.name}, but traces remain until "
            f"`mailnb users scrub` succeeds. {error}"
        ) from error


def admit(spam_filter: SpamFilter, name: str) -> str:
    """Let sync learn from an erased user's mailbox again. Gives the user."""
    user = spam_filter.users.resolve(name)
    if not people.has_left(spam_filter.db, user):
        raise MailnbError(
            f"{user} is not an erased user. Give the name as the warning of `mailnb sync` has it."
        )
    people.admit(spam_filter.db, user)
    return user


def scrub(spam_filter: SpamFilter) -> None:
    """Removes what is left of erased users: their share of the site model, and deleted rows."""
    spam_filter.update_site_model(force=True)
    spam_filter.models.cache.keep_only(set(spam_filter.models.owners()) - {SITE})
    while record.expire(spam_filter.db, kept_since(spam_filter.settings)):
        pass
    expire_related(spam_filter.db, kept_since(spam_filter.settings))
    spam_filter.db.scrub()
