"""Takes changes of label back.

A message is left with the label of its latest change that still stands, or else with the one it
had before them all. So undoing an old change never overrides a later one.
"""

from collections.abc import Iterator, Sequence

from mailnb.admin.history import Selection
from mailnb.admin.progress import Track
from mailnb.learning.learner import Taught
from mailnb.spamfilter import SpamFilter
from mailnb.store.database import Database
from mailnb.store.tables import history
from mailnb.store.tables.history import Event
from mailnb.verdict import Label


class Undo:
    """The selected changes that stand now. Later ones are spared, since nobody has seen them."""

    def __init__(self, spam_filter: SpamFilter, selection: Selection) -> None:
        self._filter = spam_filter
        self._selection = selection
        with spam_filter.db.snapshot():
            users = selection.users(spam_filter)
            if span := selection.everyones_span:
                found = history.extents_not_undone(spam_filter.db, *span)
                extents = {user: found[user] for user in users if user in found}
            else:
                extents = {user: self._not_undone(user).extent() for user in users}
        self._last = {user: last for user, (count, last) in extents.items() if count}
        self.users = list(self._last)
        self.changes = sum(count for count, _ in extents.values())

    def preview(self, most: int | None = None) -> Iterator[tuple[Event, Label | None]]:
        """Each change, or each user's latest up to `most` in all, and the label that is left."""
        for user in self.users:
            if most == 0:
                return
            with self._filter.db.snapshot():
                chosen = self._chosen(user)
                left = _outcome(self._filter.db, user, chosen)
            if most is not None:
                chosen = chosen[-most:]
                most -= len(chosen)
            yield from ((event, left[event.identity].label) for event in chosen)

    def run(self, track: Track = iter) -> None:
        """Each user's changes go in one transaction."""
        for user in track(self.users):
            self._take_back(user)
        if self.users:
            self._filter.update_site_model(force=True)

    def _take_back(self, user: str) -> None:
        db = self._filter.db
        with self._filter.learner(user) as learner:
            if not (chosen := self._chosen(user)):
                return
            learner.restore(_outcome(db, user, chosen))
            history.mark_undone(db, user, (event.position for event in chosen))

    def _not_undone(self, user: str) -> history.Query:
        return self._selection.query(self._filter.db, user).not_undone()

    def _chosen(self, user: str) -> list[Event]:
        return self._not_undone(user).positions(None, self._last[user]).events()


def _outcome(db: Database, user: str, chosen: Sequence[Event]) -> dict[bytes, Taught]:
    """What undoing these events would leave each of their messages with."""
    positions = {event.position for event in chosen}
    identities = {event.identity for event in chosen}
    left: dict[bytes, Taught] = {}
    for event in history.events(db, user):
        if event.identity in identities:
            before = Taught(event.previous_label, event.previous_strong, event.previous_kept)
            left.setdefault(event.identity, before)
            if not event.undone and event.position not in positions:
                left[event.identity] = Taught(event.label, event.strong, event.kept)
    return left
