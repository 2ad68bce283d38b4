"""Who gets little or nothing from the filter, and why."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from mailnb.admin.delivered.report import Report, Totals
from mailnb.admin.junk_readers import digest_for, junk_seen_at
from mailnb.delivery.stamp import why_no_flags
from mailnb.errors import MailnbError
from mailnb.feedback.status import bypass_warning
from mailnb.feedback.tracker import DamagedStateError, decode_state
from mailnb.mailboxes.accounts import Account, all_accounts
from mailnb.settings import Settings
from mailnb.store.database import Database
from mailnb.store.tables import choices
from mailnb.store.tables.delivered import sums
from mailnb.store.tables.delivered.record import learners, recorded_as
from mailnb.store.tables.folders import stored_accounts, stored_for
from mailnb.store.tables.models import Models
from mailnb.store.tables.schema import SITE
from mailnb.users import AddressError, Users, bare_login, domain_of

Lister = Callable[[Settings], list[Account]]
Reason = Literal[
    "filter off",
    "no labels",
    "too few labels",
    "model not theirs",
    "junk never opened",
    "mail bypasses mailnb",
    "domain left out",
    "name matches no mail",
    "mailbox gone",
    "mailbox unreadable",
]

# Someone is named for never opening Junk only once this many messages have gone there.
UNREAD_JUNK = 5


class Unserved(NamedTuple):
    user: str
    reason: Reason
    # What was found and what to do, in a sentence or two.
    advice: str


def unserved(
    db: Database,
    settings: Settings,
    counted: Report,
    user: str | None = None,
    accounts: Lister = all_accounts,
) -> list[Unserved]:
    """`counted` is the report for the same user, or for the site. `accounts` may run a command."""
    with db.snapshot():
        site = _Site(db, settings)
        found = [*site.domains_left_out(), *site.unmatched_names(), *site.bypassed()]
        for name, counts in counted.users.items():
            found += site.troubles_of(name, counts, counted.since)
        names = None if user is None else recorded_as(db, site.users.resolve(user))
    found += site.gone_mailboxes(accounts)
    if names:
        names.append(site.learner.get(names[0], names[0]))
    return sorted(one for one in found if names is None or one.user in names)


class _Site:
    def __init__(self, db: Database, settings: Settings) -> None:
        self._db = db
        self._settings = settings
        self.users = Users(settings)
        self._recipients, self._labelled = sums.recipients(db), sums.labelled(db)
        self._errors = sums.sync_errors(db)
        self._modes, self._digests = choices.modes(db), choices.digests(db)
        # Once the site model can flag, it serves those who have few labels of their own.
        models = Models(db)
        site = models.summary(SITE) if settings.site_model else None
        summaries = {} if site and site.can_flag else models.summaries()
        self._too_few = {name: s for name, s in summaries.items() if not s.can_flag}
        self._synced = set(self._errors)
        self.learner = learners(db, self._recipients)
        # Labels that score no mail, by the login that they are under.
        self._idle = {bare_login(n): n for n in self._labelled - set(self.learner.values())}

    def troubles_of(self, user: str, counts: Totals, since: float) -> Iterator[Unserved]:
        mode = self.users.policy(user).mode
        learner, login = self.learner.get(user, user), bare_login(user)
        chosen = self._modes.get(user) or self._modes.get(login)
        if "off" in (mode, chosen):
            if self.users.is_local(user):
                how = "The settings give them" if mode == "off" else "They have chosen"
                yield Unserved(user, "filter off", f'{how} the mode "off", so nothing is flagged.')
            return
        if advice := self._other_model(user, learner, login):
            yield Unserved(user, "model not theirs", advice)
        elif learner not in self._labelled:
            how = "Add their mailbox under [sync], or use `mailnb train`."
            if learner in self._synced:
                how = "Their mailbox is read, but nothing in it has taught anything yet."
            yield Unserved(user, "no labels", f"Nothing has been learned from them. {how}")
        elif few := self._too_few.get(learner):
            yield Unserved(
                user,
                "too few labels",
                f"They have taught {few.spam:,} spam and {few.ham:,} ham, which is too little "
                "for a model of their own to work alone. Have them move spam to Junk.",
            )
        junked = counts.flagged >= UNREAD_JUNK and not counts.rescued and learner in self._synced
        if junked and not why_no_flags(chosen or mode, shadow=self._settings.shadow):
            seen_at = junk_seen_at(self._db, learner)
            wish = self._digests.get(user) or self._digests.get(login) or self._settings.web.digest
            if seen_at is not None and seen_at < since and digest_for(wish, seen_at) == "off":
                yield Unserved(
                    user,
                    "junk never opened",
                    f"{counts.flagged} messages went to Junk, and none there has been read, so a "
                    'mistake would go unseen. Turn on their digest, or give them mode = "tag".',
                )

    def bypassed(self) -> Iterator[Unserved]:
        """Such mail is in no record, so only sync sees it."""
        keys = stored_accounts(self._db)
        for (user, _), stored in zip(keys, stored_for(self._db, keys), strict=True):
            with suppress(DamagedStateError, AddressError):  # which doctor reports
                warning = bypass_warning(decode_state(stored.state), self._settings)
                if warning and "off" not in (self.users.policy(user).mode, self._modes.get(user)):
                    yield Unserved(user, "mail bypasses mailnb", warning)

    def domains_left_out(self) -> Iterator[Unserved]:
        if not self._settings.local_domains:
            return
        for user in self._recipients | self._labelled | self._synced | self._named():
            with suppress(AddressError):
                if not self.users.is_local(user):
                    advice = f"Their mail passes unscored. Add {domain_of(user)} to local_domains."
                    yield Unserved(user, "domain left out", advice)

    def unmatched_names(self) -> Iterator[Unserved]:
        matched = self._recipients | {bare_login(user) for user in self._recipients}
        for user in self._named() - matched if matched else ():
            if self.users.is_local(user):
                yield Unserved(
                    user,
                    "name matches no mail",
                    "The settings name them under [users], but no recorded mail was for that "
                    "name. Compare its spelling with `mailnb log`.",
                )

    def gone_mailboxes(self, accounts: Lister) -> Iterator[Unserved]:
        listed = self._synced
        if self._settings.sync.server or self._settings.sync.accounts:
            with suppress(MailnbError):  # doctor says why there is no list
                listed = {account.user for account in accounts(self._settings)}
        # People leave one by one. If most go at once, a disk or a directory server is missing.
        outage = len(self._synced - listed) > max(1, len(self._synced) // 2)
        for user, errors in self._errors.items():
            if user not in listed and outage:
                advice = "[sync] finds neither this one nor most others. Run `mailnb doctor`."
                yield Unserved(user, "mailbox unreadable", advice)
            elif user not in listed:
                erase = f"If they have left, run `mailnb users erase {shlex.quote(user)}`."
                yield Unserved(user, "mailbox gone", f"[sync] no longer finds it. {erase}")
            elif all(errors):
                advice = f"Their moves are learned once it can be read again. {errors[0]}"
                yield Unserved(user, "mailbox unreadable", advice)

    def _other_model(self, user: str, learner: str, login: str) -> str | None:
        if learner == user and user not in self._labelled and login in self._labelled:
            learner = login
        if learner != user and learner in self._labelled and learner not in self._synced:
            return (
                f"Their mail is scored by the labels of {learner}. If that is someone else, give "
                "them labels of their own."
            )
        idle = self._idle.get(login)
        if idle is None or idle == user or (learner in self._labelled and idle != login):
            return None
        rename = f"mailnb users rename {shlex.quote(idle)} {shlex.quote(user)}"
        return f"The labels of {idle} score no mail. If they are this user's, run `{rename}`."

    def _named(self) -> set[str]:
        return {self.users.resolve(name) for name in self._settings.users}
