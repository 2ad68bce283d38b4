"""Picks changes of label out of the history, and takes them back.

A message is left with the label of its latest change that still stands, or else with the one it
had before them all. So undoing an old change never overrides a later one.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from mailnb.addresses import plain_domain
from mailnb.learning.lesson import MAX_NOTE_CHARS
from mailnb.mail.author import address_in
from mailnb.spamfilter import SpamFilter
from mailnb.store.database import Database
from mailnb.store.tables import history
from mailnb.store.tables.history import Event
from mailnb.store.tables.schema import SITE
from mailnb.verdict import Label

# A label, and whether it is strong.
Standing = tuple[Label | None, bool]


@dataclass(frozen=True)
class Selection:
    """Every condition that is given must hold."""

    user: str | None = None
    since: float | None = None
    until: float | None = None
    sender: str | None = None
    folder: str | None = None
    source: str | None = None
    message_id: str | None = None

    def events(self, spam_filter: SpamFilter) -> Iterator[list[Event]]:
        """For each user who has any, oldest first."""
        if self.user is None:
            # A name that the settings now turn into another is out of use, and out of reach.
            stored = (user for user in spam_filter.models.summaries() if user != SITE)
            users = [user for user in stored if spam_filter.users.resolve(user) == user]
        else:
            users = [spam_filter.users.resolve(self.user)]
        for user in users:
            in_period = history.events(spam_filter.db, user, self.since, self.until)
            if chosen := list(filter(self._holds, in_period)):
                yield chosen

    def _holds(self, event: Event) -> bool:
        return (
            (self.sender is None or _is_from(event.sender, self.sender))
            and (self.folder is None or _is_note_of(_folder(event.folder), _folder(self.folder)))
            and (self.source is None or event.source.casefold() == self.source.casefold())
            and (
                self.message_id is None
                or _is_note_of(_bare(event.message_id), _bare(self.message_id))
            )
        )


def outcome(db: Database, chosen: Sequence[Event]) -> dict[bytes, Standing]:
    """What undoing these events of one user would leave each of their messages with."""
    positions = {event.position for event in chosen}
    identities = {event.identity for event in chosen}
    left: dict[bytes, Standing] = {}
    for event in history.events(db, chosen[0].owner):
        if event.identity in identities:
            left.setdefault(event.identity, (event.previous_label, bool(event.previous_strong)))
            if not event.undone and event.position not in positions:
                left[event.identity] = (event.label, bool(event.label and event.strong))
    return left


def undo(spam_filter: SpamFilter, by_user: Iterable[Sequence[Event]]) -> None:
    """Take back these events, each user's in one transaction."""
    for chosen in by_user:
        user = chosen[0].owner
        with spam_filter.learner(user) as learner:
            for identity, (label, strong) in outcome(spam_filter.db, chosen).items():
                learner.restore(identity, label, strong)
            history.mark_undone(spam_filter.db, user, (event.position for event in chosen))
            learner.replay()  # other mail was counted, or not, because of these labels
    spam_filter.update_site_model(force=True)


def _is_note_of(note: str, wanted: str) -> bool:
    """Of a long value, the history has only the two ends."""
    start, cut, end = note.partition("…")
    if cut and len(wanted) > MAX_NOTE_CHARS // 2:
        return wanted.startswith(start) and wanted.endswith(end)
    return note == wanted


def _is_from(header: str, wanted: str) -> bool:
    """`wanted` is an address, or a domain with its subdomains. A display name does not count."""
    address, wanted = address_in(header), address_in(wanted) or plain_domain(wanted)
    if "@" in (wanted := wanted.removeprefix("@")):
        return address == wanted
    return address.endswith((f"@{wanted}", f".{wanted}"))


def _folder(name: str) -> str:
    return name.removeprefix("./").rstrip("/").casefold()


def _bare(message_id: str) -> str:
    return message_id.strip().strip("<>")
