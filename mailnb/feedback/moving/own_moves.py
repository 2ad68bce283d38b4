"""Moves mail on mailnb's own behalf, as a sweep or the page does, so that sync learns nothing.

The move is noted in the account's `Tracker` before it is made. If a crash follows, the arrival
still teaches nothing. A person who moves the message back afterwards teaches as with any move.
"""

import time
from collections import Counter
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from mailnb.feedback import rules
from mailnb.feedback.borrow import Borrow
from mailnb.feedback.fingerprint import as_recorded, read_fingerprint
from mailnb.feedback.memory import Copy, Memory, side_of
from mailnb.feedback.tracker import ATTEMPTS, Tracker
from mailnb.feedback.whereabouts import place_of
from mailnb.mailboxes.accounts import Account
from mailnb.mailboxes.mailbox import SEEN, Cursor, Folder, FolderError, Glimpse, Mailbox
from mailnb.store.tables.delivered import places
from mailnb.store.tables.delivered.places import Move, Mover, Whereabouts
from mailnb.store.tables.folders import OvertakenError


def move_unlearned(
    account: Account,
    borrow: Borrow,
    mailbox: Mailbox,
    *,
    source: Folder,
    cursor: Cursor,
    keys: Sequence[int],
    target: Folder,
    mover: Mover,
    at: float | None = None,
) -> None:
    """As `Mailbox.refile`, into Junk or out of it. It makes any loaded `Tracker` stale."""
    copies = [(read_fingerprint(each)[0], each) for each in mailbox.glimpse(source, keys)]
    glimpses, flags = dict(copies), mailbox.flags(source, keys)

    def announce(tracker: Tracker) -> None:
        for fingerprint, glimpse in glimpses.items():
            memory = tracker.messages.get(fingerprint) or _first_memory(tracker, source, glimpse)
            tracker.remember(fingerprint, replace(memory, expected=side_of(target)))

    def conclude(tracker: Tracker, *, made: bool) -> None:
        for fingerprint in glimpses:
            if (memory := tracker.messages.get(fingerprint)) and memory.expected:
                after = rules.own_move_made(memory) if made else replace(memory, expected=None)
                tracker.remember(fingerprint, after)
                if made and (folder := tracker.state.folders.get(target.name)):
                    folder.moved_here.append(fingerprint)

    _change(account, borrow, announce)
    try:
        mailbox.refile(source, cursor, keys, target)
    except FolderError:  # refused; after any other failure it may have been made
        _change(account, borrow, lambda tracker: conclude(tracker, made=False))
        raise
    _change(account, borrow, lambda tracker: conclude(tracker, made=True))
    seen = {
        as_recorded(fingerprint): Whereabouts(
            place_of(source), source.name, int(bool(flags.get(each.key, 0) & SEEN)), each.received
        )
        for fingerprint, each in copies
    }
    move = Move(at or time.time(), mover, source.name, place_of(target), target.name)
    _record(account, borrow, seen, move, Counter(as_recorded(f) for f, _ in copies))


def _record(
    account: Account, borrow: Borrow, seen: dict[int, Whereabouts], move: Move, copies: Counter[int]
) -> None:
    """Say where each message was first, since that may be new to the record too."""
    moved = {f: each._replace(place=move.place, folder=move.folder) for f, each in seen.items()}
    with borrow() as spam:
        if spam.settings.record_days:
            with spam.db.transaction(account.user):
                for found in (seen, moved):
                    places.put(spam.db, account.user, found)
                moves = [(f, move._replace(copies=count)) for f, count in copies.items()]
                places.add_moves(spam.db, account.user, moves)


def _first_memory(tracker: Tracker, source: Folder, glimpse: Glimpse) -> Memory:
    """It includes the copy, which a pass before the move would otherwise take for an arrival."""
    folder = tracker.state.folders.get(source.name)
    copies = (Copy(folder.number, glimpse.key, 0),) if folder else ()
    return Memory(int(glimpse.received), copies=copies, side=side_of(source), no_weak_ham=True)


def _change(account: Account, borrow: Borrow, change: Callable[[Tracker], None]) -> None:
    for attempts_left in reversed(range(ATTEMPTS)):
        tracker = Tracker(account, borrow)
        change(tracker)
        try:
            return tracker.commit()
        except OvertakenError:
            if not attempts_left:
                raise
