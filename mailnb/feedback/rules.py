"""What folders teach: from where a message was and where it is, to the label that it has earned.

A message belongs to the side on which it last arrived, ordinary or Junk, whether or not a copy is
still there. Only an arrival changes that, so Trash is no side. It is owed at most one label at a
time. A later cause replaces an earlier one, but a weak cause never replaces a strong one.

    Side      Event                                      Label that is owed
    --------  -----------------------------------------  ------------------------------------------
    none yet  first seen in Junk                         weak spam, unless mailnb called it spam
              first seen, and a gap shows a move         as for that move
    ordinary  moved to Junk                              spam
              put back there by a mail program's filter  none: the rescue stands
              answered, starred or filed                 weak ham, once
              read, then left or deleted to Trash        weak ham, once, after `kept_days`
    Junk      moved to an ordinary folder                ham
              taken out and put back unseen, twice       ham, if it has the junk keyword
    either    a junk keyword comes or goes               weak spam, or weak ham
              moved by mailnb, or with its whole folder  none
              restored from a backup                     none

These are pure functions from one `Memory` to the next.
"""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from msgspec.structs import replace

from mailnb.feedback.memory import Called, Cause, Copy, Memory, Side
from mailnb.mailboxes.mailbox import (
    ANSWERED,
    DELETED,
    JUNK_KEYWORD,
    NOT_JUNK_KEYWORD,
    SEEN,
    STARRED,
)
from mailnb.verdict import Label

# A mail program's filter that is going to put rescued mail back has done so by then.
PUT_BACK_SECONDS = 300
_FOR_EVER = 1 << 40


class Teaching(NamedTuple):
    label: Label
    strong: bool
    source: str


TEACHINGS = {
    Cause.MOVED_TO_JUNK: Teaching("spam", True, "moved to Junk"),
    Cause.RESCUED: Teaching("ham", True, "rescued from Junk"),
    Cause.FOUND_IN_JUNK: Teaching("spam", False, "found in Junk"),
    Cause.FOUND_OUTSIDE_JUNK: Teaching("ham", False, "found outside Junk"),
    Cause.JUNK_KEYWORD: Teaching("spam", False, "junk keyword"),
    Cause.NOT_JUNK_KEYWORD: Teaching("ham", False, "not-junk keyword"),
    Cause.KEPT: Teaching("ham", False, "kept"),
    Cause.HANDLED: Teaching("ham", False, "handled"),
    Cause.DELETED: Teaching("ham", False, "deleted"),
}

# These are learned first. Many of them at once may be a slip, which sync warns of.
DELIBERATE = (Cause.MOVED_TO_JUNK, Cause.RESCUED, Cause.JUNK_KEYWORD, Cause.NOT_JUNK_KEYWORD)
# These wait for `kept_days`, in case the person junks the message after all.
NOT_JUNKED = (Cause.KEPT, Cause.DELETED)
_KEEPING = (*NOT_JUNKED, Cause.HANDLED)


class Arrival(Enum):
    """How a copy came to be where it was not before."""

    MOVED = auto()
    # Into a folder that was renumbered or restored: perhaps moved, perhaps put back.
    PERHAPS_RESTORED = auto()
    # With its whole folder, as in a rename.
    WITH_FOLDER = auto()


class Sighting(NamedTuple):
    """A copy in Junk or an ordinary folder, which are the folders that are followed."""

    copy: Copy
    side: Side
    arrival: Arrival | None = None
    saved: float = 0


class Circumstances(NamedTuple):
    now: int
    kept_seconds: int
    # It is flagged, and so may have been in Junk before it was first seen.
    perhaps_rescued: bool
    # Some message has passed through an ordinary folder since the last pass.
    ordinary_gap: bool = False


def live(sightings: Sequence[Sighting]) -> list[Sighting]:
    return [each for each in sightings if not each.copy.flags & DELETED]


def observe(before: Memory, sightings: Sequence[Sighting], given: Circumstances) -> Memory:
    """The memory of a message once it has been seen in these places, and no others."""
    present = live(sightings)
    if any(each.arrival and each.side is before.expected for each in present):
        before = own_move_made(before)
    memory = replace(before, copies=tuple(each.copy for each in sightings))
    if not present:
        return _deleted(replace(memory, touched=given.now, unjudged=False), given.kept_seconds)
    arrived = [each for each in present if each.arrival]
    if memory.cause in NOT_JUNKED:
        memory = replace(memory, cause=None, due=0)  # `_kept` works it out afresh
    if arrived:
        memory = replace(memory, trashed=None, let_go=False, held=b"")
    if before.side is None:
        memory = _first_seen(memory, present, given)
    elif arrived:
        memory = _arrived(memory, present, arrived, given)
        if given.ordinary_gap and _has_come_back_to_junk(before, present):
            memory = _after_round_trip(memory)
    memory = _keywords(before, memory, present)
    return _kept(before, memory, present, given)


def trashed(memory: Memory, copy: Copy, kept_seconds: int) -> Memory:
    """The memory of a message once this copy of it has come into Trash."""
    memory = replace(memory, trashed=copy)
    elsewhere = any(not each.flags & DELETED for each in memory.copies)
    return memory if elsewhere else _deleted(memory, kept_seconds)


def moved_unseen(memory: Memory) -> Memory:
    """It is now known to have come from the other side, before it was first seen."""
    if memory.crossed:
        return memory
    cause = Cause.MOVED_TO_JUNK if memory.side is Side.JUNK else Cause.RESCUED
    return _teach(replace(memory, crossed=True), cause)


def own_move_made(memory: Memory) -> Memory:
    """mailnb itself has moved it to the `expected` side, which teaches nothing."""
    moved = replace(memory, side=memory.expected, expected=None, crossed=True, unjudged=False)
    return replace(moved, cause=None, due=0, no_weak_ham=True)


def not_after(memory: Memory, given: Circumstances, retry_seconds: int) -> Memory:
    """For when the clock has been set back: no time is in the future, and no wait is longer."""
    wait = given.kept_seconds if memory.cause in NOT_JUNKED else retry_seconds
    return replace(
        memory,
        received=min(memory.received, given.now),
        touched=min(memory.touched, given.now),
        read_at=min(memory.read_at, given.now),
        due=min(memory.due, given.now + wait),
    )


def learned(memory: Memory) -> Memory:
    return replace(
        _owed_nothing(memory), no_weak_ham=memory.no_weak_ham or memory.cause in _KEEPING
    )


def passed_over(memory: Memory) -> Memory:
    """The label that it is owed is not going to be learned.

    Deleted mail may yet be taken out of Trash and kept, and can then still become weak ham.
    """
    return _owed_nothing(memory) if memory.cause is Cause.DELETED else learned(memory)


def _first_seen(memory: Memory, present: Sequence[Sighting], given: Circumstances) -> Memory:
    # Sieve can file one message in two folders at once. Junk wins such a tie.
    last = max(present, key=lambda each: (each.saved, each.side))
    in_junk = any(each.side is Side.JUNK for each in present)
    memory = replace(memory, side=last.side, folder=last.copy.folder, touched=given.now)
    if last.arrival is Arrival.WITH_FOLDER:
        return replace(memory, no_weak_ham=True, crossed=True)
    if last.side is Side.JUNK:
        return memory if memory.called.own_verdict else _teach(memory, Cause.FOUND_IN_JUNK)
    if in_junk or (given.perhaps_rescued and not _flags(present) & JUNK_KEYWORD):
        return _teach(replace(memory, crossed=True), Cause.FOUND_OUTSIDE_JUNK)
    return memory


def _arrived(
    memory: Memory, present: Sequence[Sighting], arrived: Sequence[Sighting], given: Circumstances
) -> Memory:
    """For a known message with a new copy. If that changes its side by a move, a label is owed."""
    moved = [each for each in arrived if _is_move(memory, each)]
    # Of two arrivals at the same time, the one that changes the side counts.
    last = max(moved or arrived, key=lambda each: (each.saved, each.side != memory.side))
    before = memory
    memory = replace(memory, touched=given.now, orphaned=False, unjudged=False)
    if memory.cause:
        memory = replace(memory, due=0)
    if any(each.side is Side.ORDINARY for each in arrived):
        memory = replace(memory, moving=0)
    if not moved and any(each.side == memory.side for each in present):
        stayed = [each.copy.folder for each in present if each.side == memory.side]
        return memory if memory.folder in stayed else replace(memory, folder=stayed[0])
    memory = replace(memory, side=last.side, folder=last.copy.folder)
    if last.side == before.side:
        return memory
    marked_as_junk = last.side is Side.JUNK and last.copy.flags & JUNK_KEYWORD
    if marked_as_junk and given.now < memory.guarded_until:
        return memory
    memory = replace(memory, crossed=True, no_weak_ham=True, cause=None, guarded_until=0)
    if not moved:
        return memory
    if last.side is Side.JUNK:
        return _teach(memory, Cause.MOVED_TO_JUNK)
    return _teach(replace(memory, guarded_until=_guard(last.copy.flags, given.now)), Cause.RESCUED)


def _guard(flags: int, now: int) -> int:
    """Until when a filter may put back a message that was rescued with these flags.

    A phone moves mail without touching its keywords. A desktop program that finds the junk keyword
    files the message again whenever it next runs, and one that finds none may judge it anew.
    """
    if flags & NOT_JUNK_KEYWORD:
        return 0
    return _FOR_EVER if flags & JUNK_KEYWORD else now + PUT_BACK_SECONDS


def _has_come_back_to_junk(before: Memory, present: Sequence[Sighting]) -> bool:
    """It has a new key in the Junk folder where it lay, and the junk keyword then as now."""
    earlier = [copy for copy in before.copies if not copy.flags & DELETED]
    if len(earlier) != 1 or len(present) != 1:
        return False
    [old], [new] = earlier, present
    returned = new.arrival is Arrival.MOVED and new.copy.folder == old.folder
    return returned and new.side is Side.JUNK and bool(old.flags & new.copy.flags & JUNK_KEYWORD)


def _after_round_trip(memory: Memory) -> Memory:
    """Once may be a slip that the person took back. Twice is a rescue that a filter undoes."""
    if not memory.round_trips:
        return replace(memory, round_trips=1)
    return _teach(replace(memory, crossed=True), Cause.RESCUED)


def _is_move(memory: Memory, sighting: Sighting) -> bool:
    if sighting.arrival is Arrival.PERHAPS_RESTORED:
        # No backup can hold the message on a side where it has never been.
        delivered_to = Side.JUNK if memory.called.flagged else Side.ORDINARY
        return not memory.crossed and memory.side == delivered_to != sighting.side
    return sighting.arrival is Arrival.MOVED


def _keywords(before: Memory, memory: Memory, present: Sequence[Sighting]) -> Memory:
    """A junk keyword that comes, or gives way to its opposite, is a weak label."""
    flags = _flags(present)
    if flags & JUNK_KEYWORD and not before.junk_keyword:
        cause = Cause.JUNK_KEYWORD
    elif flags & NOT_JUNK_KEYWORD and not flags & JUNK_KEYWORD and before.junk_keyword:
        cause, memory = Cause.NOT_JUNK_KEYWORD, replace(memory, guarded_until=0)
    else:
        return memory
    memory = replace(memory, junk_keyword=cause is Cause.JUNK_KEYWORD)
    first_seen = before.side is None
    # Clients set keywords on what they trash, and on what mailnb's own headers call spam.
    back_from_trash = not first_seen and all(copy.flags & DELETED for copy in before.copies)
    restored = any(
        each.arrival in (Arrival.PERHAPS_RESTORED, Arrival.WITH_FOLDER) for each in present
    )
    own_verdict = memory.called is not Called.NOT_SPAM and (first_seen or memory.side is Side.JUNK)
    if back_from_trash or restored or (own_verdict and memory.junk_keyword):
        return memory
    if memory.cause and (first_seen or TEACHINGS[memory.cause].strong):
        return memory
    return replace(memory, cause=cause, due=0)


def _kept(
    before: Memory, memory: Memory, present: Sequence[Sighting], given: Circumstances
) -> Memory:
    """Mail outside Junk is weak ham: at once if it was handled, and after a wait if only read."""
    if memory.no_weak_ham or memory.called.flagged or memory.side is Side.JUNK:
        return memory
    flags = _flags(present)
    # The wait runs from when it is seen to be read, or from its delivery if it is found read.
    read_at = memory.read_at or (memory.received if before.side is None else given.now)
    memory = replace(memory, read_at=read_at if flags & SEEN else 0)
    if memory.cause not in (None, *_KEEPING):
        return memory
    elsewhere = before.side is not None and memory.folder != before.folder
    filed = elsewhere and any(each.arrival is Arrival.MOVED for each in present)
    if flags & JUNK_KEYWORD:
        return _owed_nothing(memory)
    if flags & (ANSWERED | STARRED) or filed or memory.cause is Cause.HANDLED:
        return replace(memory, cause=Cause.HANDLED, due=0)
    if flags & SEEN and memory.called is Called.NOT_SPAM:
        return replace(memory, cause=Cause.KEPT, due=read_at + given.kept_seconds)
    return _owed_nothing(memory)


def _deleted(memory: Memory, kept_seconds: int) -> Memory:
    """For a message that has no copy left outside Trash."""
    if memory.cause not in (None, *_KEEPING):
        return memory
    if not (copy := memory.trashed):
        return _owed_nothing(memory)
    opened = memory.read_at or copy.flags & SEEN
    marked = memory.junk_keyword or copy.flags & JUNK_KEYWORD
    suspect = marked or memory.called is not Called.NOT_SPAM
    been_in_junk = memory.side is Side.JUNK or memory.crossed
    if not opened or suspect or been_in_junk or memory.no_weak_ham:
        return _owed_nothing(memory)
    due = (memory.read_at or memory.received) + kept_seconds
    return replace(memory, cause=Cause.DELETED, due=due)


def _owed_nothing(memory: Memory) -> Memory:
    return replace(memory, cause=None, due=0, held=b"")


def _teach(memory: Memory, cause: Cause) -> Memory:
    return replace(memory, cause=cause, due=0, no_weak_ham=True)


def _flags(present: Sequence[Sighting]) -> int:
    flags = 0
    for each in present:
        flags |= each.copy.flags
    return flags
