"""Allow and block lists and preferences, as people set them for themselves.

`user` is an address or a login; None is the site. A change counts from the next message on.
"""

from collections.abc import Iterable
from typing import Any, get_args

from mailnb import lists
from mailnb.errors import MailnbError
from mailnb.lists import Entry, Kind
from mailnb.rulings.listed import stored_entry
from mailnb.settings import Mode, Override
from mailnb.settings.lists import entry_key
from mailnb.settings.root import Scope
from mailnb.settings.web import Digest
from mailnb.spamfilter import SpamFilter
from mailnb.store.tables import choices
from mailnb.store.tables.choices import ListRow, Preferences
from mailnb.store.tables.schema import SITE
from mailnb.users import names_of

__all__ = ["Digest", "Entry", "Kind", "Mode", "Preferences"]

MAX_USER_ENTRIES = 5_000
MAX_SITE_ENTRIES = 100_000
DIGESTS: tuple[Digest, ...] = get_args(Digest)
MODES: tuple[Mode, ...] = get_args(Mode)


class ChoiceError(MailnbError):
    """Nothing was changed. The message suits whoever typed the choice."""


def entries(spam_filter: SpamFilter, user: str | None, *, with_login: bool = True) -> list[Entry]:
    """All that apply: the user's own, the domain's and the site's, stored or in the settings.

    Those of the bare login apply too, though it may be someone else's.
    """
    settings = spam_filter.settings
    levels: dict[Scope, Override] = {"site": Override(allow=settings.allow, block=settings.block)}
    if user is not None:
        users = spam_filter.users
        levels = dict(users.policy(user).levels)
        if not with_login and users.resolve(user) not in map(users.resolve, settings.users):
            levels.pop("user", None)
    owners = (*_owners(spam_filter, user, with_login), SITE)
    rows = [row for o in dict.fromkeys(owners) for row in choices.list_rows(spam_filter.db, o)]
    found = [*map(stored_entry, rows)]
    found += [entry for scope, level in levels.items() for entry in lists.configured(scope, level)]
    return sorted(set(found), key=lambda entry: (lists.SCOPES.index(entry.scope), entry))


def add_entries(
    spam_filter: SpamFilter,
    user: str | None,
    kind: Kind,
    senders: Iterable[str],
    *,
    verify: bool = True,
) -> list[str]:
    """Each replaces the same owner's entry for that sender. Gives them as they are stored.

    With `verify`, an allow entry counts only for mail whose sender is proven.
    """
    db, owner, keys = spam_filter.db, _owners(spam_filter, user)[0], _keys(senders)
    most = MAX_SITE_ENTRIES if user is None else MAX_USER_ENTRIES
    with db.transaction(owner):
        if len({row.sender for row in choices.list_rows(db, owner)}.union(keys)) > most:
            raise ChoiceError(f"These lists hold at most {most:,} entries. Remove some first.")
        needs_proof = int(verify and kind == "allow")
        choices.put_list_rows(db, [ListRow(owner, key, kind, needs_proof) for key in keys])
    return keys


def remove_entries(
    spam_filter: SpamFilter,
    user: str | None,
    kind: Kind,
    senders: Iterable[str],
    *,
    with_login: bool = True,
) -> list[str]:
    """Remove all of them, or none. Gives them as they were stored."""
    db, owners = spam_filter.db, _owners(spam_filter, user, with_login)
    with db.transaction(*owners):
        rows = [row for owner in owners for row in choices.list_rows(db, owner) if row.kind == kind]
        stored = {row.sender for row in rows}
        # A stored entry can be removed even if it would be refused as a new one.
        keys = [key for each in senders for key in ([each] if each in stored else _keys([each]))]
        if missing := sorted(set(keys) - stored):
            raise ChoiceError(
                f"{missing[0]} is not on the stored {kind} list of {owners[0] or 'the site'}. "
                "Nothing was changed. An entry in the settings file is removed there."
            )
        for owner in owners:
            listed = {row.sender for row in rows if row.owner == owner}
            choices.drop_list_rows(db, owner, listed.intersection(keys))
    return list(dict.fromkeys(keys))


def preferences(spam_filter: SpamFilter, user: str) -> Preferences:
    """What the user has chosen. `users.policy(user).threshold` is the default threshold."""
    found = [choices.preferences(spam_filter.db, owner) for owner in _owners(spam_filter, user)]
    return Preferences._make(own or login for own, login in zip(found[0], found[-1], strict=True))


def mode_of(spam_filter: SpamFilter, user: str) -> Mode:
    """The mode that applies to the user: their own choice, unless the settings say "off"."""
    configured = spam_filter.users.policy(user).mode
    return "off" if configured == "off" else preferences(spam_filter, user).mode or configured


def digest_choices(spam_filter: SpamFilter) -> dict[str, Digest]:
    """By user, for everyone who has chosen how often to get a digest."""
    return choices.digests(spam_filter.db)


def set_threshold(spam_filter: SpamFilter, user: str, threshold: float | None) -> None:
    """None goes back to the settings' value."""
    if threshold is not None and not 0 < threshold <= 100:
        raise ChoiceError("A threshold is above 0, and at most 100. A lower one flags more mail.")
    _choose(spam_filter, user, threshold=threshold and float(threshold))


def set_digest(spam_filter: SpamFilter, user: str, digest: Digest | None) -> None:
    """None goes back to the settings' value."""
    if digest is not None and digest not in DIGESTS:
        raise ChoiceError(f"The digest is one of: {', '.join(DIGESTS)}.")
    _choose(spam_filter, user, digest=digest)


def set_mode(spam_filter: SpamFilter, user: str, mode: Mode | None) -> None:
    """None goes back to the settings' value."""
    if mode not in (None, "off") and spam_filter.users.policy(user).mode == "off":
        raise ChoiceError(
            f"The settings turn the filter off for {user}, so a mode of their own would have no "
            'effect. Give them mode = "tag" there first.'
        )
    _choose(spam_filter, user, mode=mode)


def _choose(spam_filter: SpamFilter, user: str, **chosen: Any) -> None:
    owner = spam_filter.users.resolve(user)
    with spam_filter.db.transaction(owner):
        old = choices.preferences(spam_filter.db, owner)
        choices.put_preferences(spam_filter.db, owner, old._replace(**chosen))


def _owners(spam_filter: SpamFilter, user: str | None, with_login: bool = True) -> tuple[str, ...]:
    if user is None:
        return (SITE,)
    user = spam_filter.users.resolve(user)
    return names_of(user) if with_login else (user,)


def _keys(senders: Iterable[str]) -> list[str]:
    try:
        return list(dict.fromkeys(map(entry_key, senders)))
    except ValueError as error:
        raise ChoiceError(f"{error}. Nothing was changed.") from None
