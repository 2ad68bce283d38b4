"""What is done about more mail than can be learned, followed or remembered. Pure functions."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import median_high
from typing import NamedTuple

from mailnb.feedback.changes.look import Look, Newcomer, Reading
from mailnb.feedback.memory import Called, Memory, Side
from mailnb.feedback.rules import TEACHINGS
from mailnb.feedback.tracker import FolderState, State

# How many messages are remembered after they have left all the folders that are read.
GONE_ROOM = 5000
# What was last in Junk is remembered this much longer: it can still be rescued from Trash.
JUNK_GRACE_SECONDS = 30 * 86_400
# What has just left may be on its way to another folder, and has that grace too.
ON_ITS_WAY_SECONDS = 3600


class OlderPart(NamedTuple):
    """A folder's copies that are too old to be followed."""

    size: int
    # By when they had been received.
    horizon: float
    # One of them has left.
    shrank: bool


def older_part(
    reading: Reading, old: FolderState | None, messages: Mapping[int, Memory], now: float
) -> OlderPart:
    old = None if reading.scan.renumbered else old
    expected = (old.older if old else 0) + len(reading.let_go)
    total = reading.scan.total
    count = expected if total is None else max(0, total - len(reading.flags))
    times = [old.horizon if old else 0]
    times += [messages[reading.followed[key].fingerprint].received + 1 for key in reading.let_go]
    if count > expected and reading.newcomers:
        # Mail is filed out of order, so the earliest of those followed would be too early.
        times.append(median_high(each.received for each in reading.newcomers))
    return OlderPart(count, min(max(times), now) if count else 0, count < expected)


def older_origin(
    came: Sequence[Newcomer], look: Look, state: State, shrunk: set[Side]
) -> Side | None:
    """The side from which an unknown message was moved, if it was too old to be remembered.

    It must be as old as the unfollowed mail on the other side, and that side must have lost some.
    """
    first, readings = came[0], [look.readings[each.copy.folder] for each in came]
    origins = {old.side for old in state.folders.values() if 0 < first.received <= old.horizon}
    left = origins & shrunk
    # After a COPY the folder has not shrunk. But an import looks the same, so this holds only for
    # unflagged mail that has come to Junk.
    copied = first.called is Called.NOT_SPAM and not any(each.new for each in readings)
    if not left and copied and origins == {Side.ORDINARY}:
        left = origins
    if len(left) == 1 and not any(each.side in left for each in readings):
        return left.pop()
    return None


def not_worth_learning(
    backlog: Iterable[int], messages: Mapping[int, Memory], most: int, now: float
) -> list[int]:
    """Of the mail that a first sync has found, all but the latest `most` of each label."""
    groups = defaultdict(list)
    for fingerprint in backlog:
        memory = messages.get(fingerprint)
        if memory and memory.cause and memory.due <= now and not TEACHINGS[memory.cause].strong:
            groups[TEACHINGS[memory.cause].label].append((-memory.received, fingerprint))
    return [f for dated in groups.values() for _, f in sorted(dated)[most:]]


def long_gone(messages: Mapping[int, Memory], now: float) -> list[int]:
    """The messages to forget, once too many have left every folder that is followed."""

    def priority(fingerprint: int) -> int:
        memory = messages[fingerprint]
        favoured = memory.side is Side.JUNK or now - memory.touched < ON_ITS_WAY_SECONDS
        return memory.touched + JUNK_GRACE_SECONDS * favoured

    gone = [fingerprint for fingerprint, memory in messages.items() if not memory.copies]
    return heapq.nsmallest(len(gone) - GONE_ROOM, gone, key=priority)
