"""Finds the moves of mail that was delivered and moved between two passes. Pure functions.

Such a message is first seen where it ended, but it used up a UID in the folder that it passed
through, and so left a gap there. Flagged mail outside Junk was rescued if Junk has a gap for it.
Unflagged mail in Junk was put there by a person if an ordinary folder has a gap for it.

A gap does not say which message made it. On a server that leaves flagged mail in the inbox, a
message that a person junks and then deletes makes a gap in Junk too. So a gap counts as a rescue
only once it is known that delivery files flagged mail in Junk: see `_filing`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mailnb.feedback.changes.look import Newcomer
from mailnb.feedback.memory import Called, Side
from mailnb.feedback.tracker import State
from mailnb.mailboxes.mailbox import Gaps

# Delivery files an account's flagged mail in Junk if this share of the latest went there.
NEARLY_ALL = 0.9
LATEST_DELIVERIES = 50
# No delivery takes so long to file a message, and no person is much quicker.
HUMAN_SECONDS = 3


class FirstSeen(NamedTuple):
    """A message that sync has not seen before, by one of its copies."""

    newcomer: Newcomer
    in_junk: bool
    in_inbox: bool
    # It needs no gap to explain it, as when it was there before the first sync or was restored.
    old: bool


class Traffic(NamedTuple):
    """What came and went since the last pass."""

    junk: Gaps
    ordinary: Gaps
    # How many known copies have left an ordinary folder for no folder that is followed.
    lost: int


@dataclass
class Findings:
    """Messages are given by fingerprint. The last four fields go back into the `State`."""

    # These came from the other side.
    moved: set[int]
    # These are flagged and outside Junk. No gap can tell why, but other flagged mail goes to Junk.
    perhaps_rescued: set[int]
    delivered_to_junk: list[bool]
    unconfirmed_rescues: list[int]
    others_file: bool
    gaps_at: dict[Side, int]


class _Filing(NamedTuple):
    """What is known of whether delivery files this account's flagged mail in Junk."""

    # For this pass's flagged mail, as far as can be told, whether each was delivered there.
    delivered_to_junk: list[bool]
    # More has entered Junk in this pass than people can have put there.
    proved: bool
    # No flagged message is known to have been delivered elsewhere.
    without_exception: bool
    # Enough is known to take a gap in Junk for a rescue.
    sure: bool


def find_moves(seen: Sequence[FirstSeen], traffic: Traffic, state: State, now: int) -> Findings:
    old_flagged, flagged, unflagged_in_junk = _grouped(seen)

    # Into Junk. If more has come there than people can have moved, another filter files there too.
    junked = _junked(unflagged_in_junk, traffic.ordinary, state)
    unexplained = len(unflagged_in_junk) > len(junked) + traffic.ordinary.most
    others_file = state.others_file or unexplained

    # Out of Junk.
    outside = _outside_junk(flagged)
    through_junk = _passed_through(outside, traffic.junk, state, Side.JUNK)
    earlier = state.delivered_to_junk
    filing = _filing(earlier, flagged, through_junk, junked, traffic, others_file=others_file)
    rescued, unconfirmed = _rescues(_fingerprints(through_junk), filing, traffic.junk, state)
    if not state.started_at:
        rescued += _first_rescues(old_flagged, traffic)

    # Where gaps cannot be counted, flagged mail outside Junk is at most weak ham.
    deliveries = [each.in_junk or each.newcomer.fingerprint in rescued for each in old_flagged]
    deliveries += filing.delivered_to_junk
    uncounted = old_flagged + (outside if traffic.junk.most == math.inf else [])
    perhaps_rescued = _fingerprints(uncounted) if _go_to_junk(earlier, deliveries) else []
    moved = {*rescued, *_fingerprints(junked)}

    gaps_at = dict(state.gaps_at)
    if _has_gap_left_over(traffic.junk, through_junk, state, Side.JUNK):
        gaps_at[Side.JUNK] = now
    if _has_gap_left_over(traffic.ordinary, junked, state, Side.ORDINARY):
        gaps_at[Side.ORDINARY] = now
    return Findings(
        moved=moved,
        perhaps_rescued=set(perhaps_rescued) - moved,
        delivered_to_junk=(earlier + deliveries)[-LATEST_DELIVERIES:],
        unconfirmed_rescues=unconfirmed[-LATEST_DELIVERIES:],
        others_file=others_file,
        gaps_at=gaps_at,
    )


def likeliest_rescued(arrivals: Sequence[Newcomer], gaps: int) -> set[int]:
    """The new mail in a lone account's inbox that may be a rescue, and must not be junked again.

    There is at most one for each gap in Junk. A gap is no proof, since deletions leave them too.
    A rescued message reached the inbox late, or after younger mail. Only the last to arrive can
    hide that, and only where the server does not say when it arrived.
    """
    ranked, latest = [], 0.0
    in_order = sorted(arrivals, key=lambda each: each.copy.key)
    for each in in_order:
        overtaken = each.received < latest - 1
        if each.came_late or overtaken or (each is in_order[-1] and not each.dated):
            ranked.append((each.came_late, overtaken, each.copy.key, each.fingerprint))
        latest = max(latest, each.received)
    return {fingerprint for *_, fingerprint in sorted(ranked, reverse=True)[:gaps]}


def _grouped(seen: Sequence[FirstSeen]) -> tuple[list[FirstSeen], list[FirstSeen], list[FirstSeen]]:
    """Old flagged mail, new flagged mail, and new unflagged mail in Junk, the earliest first."""
    old_flagged, flagged, unflagged_in_junk = (list[FirstSeen]() for _ in range(3))
    for each in sorted(seen, key=lambda each: each.newcomer.received):
        if each.newcomer.called.flagged:
            (old_flagged if each.old else flagged).append(each)
        elif each.in_junk and not each.old and each.newcomer.called is Called.NOT_SPAM:
            unflagged_in_junk.append(each)
    return old_flagged, flagged, unflagged_in_junk


def _junked(in_junk: Sequence[FirstSeen], gaps: Gaps, state: State) -> list[FirstSeen]:
    """Those that a person moved there from an ordinary folder, which has these gaps."""
    if state.filtered:
        return []  # mailnb's own moves leave gaps too
    with_gap = _passed_through(in_junk, gaps, state, Side.ORDINARY)
    if len(with_gap) < min(gaps.least, len(in_junk)):
        # There are too few gaps for all. They are spam whoever put them there, so a wrong guess
        # costs little: the gaps go to those that took longest to reach Junk.
        slowest = sorted(in_junk, key=_delay, reverse=True)[: gaps.least]
        return [each for each in slowest if each.newcomer.came_late]
    return [each for each in with_gap if each.newcomer.came_late or not state.others_file]


def _filing(
    earlier: list[bool],
    flagged: Sequence[FirstSeen],
    through_junk: Sequence[FirstSeen],
    junked: Sequence[FirstSeen],
    traffic: Traffic,
    *,
    others_file: bool,
) -> _Filing:
    """Work out whether delivery files this account's flagged mail in Junk.

    Whatever a person junks is missing from an ordinary folder. So if more has entered Junk than
    those have lost, delivery has put it there.
    """
    in_junk = sum(each.in_junk for each in flagged)
    explained_gaps = len(junked) + sum(not each.in_inbox for each in through_junk)
    losses = traffic.lost + max(0, traffic.ordinary.least - explained_gaps)
    can_count = traffic.ordinary.most < math.inf
    proved = traffic.junk.least + can_count * in_junk > losses
    deliveries = [True] * (in_junk if proved or not can_count else 0)
    deliveries += [False] * (len(flagged) - in_junk - len(through_junk))
    without_exception = all(earlier + deliveries)

    if without_exception and not others_file:
        # Nothing speaks against it, so a deletion from the inbox need not hold up a plain rescue.
        shown = proved or _moved_by_hand(through_junk)
    else:
        # The messages' own dates must also show that they were moved.
        came_late = all(each.newcomer.came_late for each in through_junk)
        shown = proved and all(deliveries) and came_late
    known_before = bool(earlier) and _go_to_junk(earlier, deliveries)
    sure = known_before or (shown and traffic.junk.least > 0)
    return _Filing(deliveries + [True] * len(through_junk) * sure, proved, without_exception, sure)


def _rescues(
    through_junk: list[int], filing: _Filing, gaps: Gaps, state: State
) -> tuple[list[int], list[int]]:
    """The rescues to learn now, and those that wait to see where flagged mail is delivered."""
    rescued = through_junk if filing.sure else []
    waiting = state.unconfirmed_rescues + (through_junk if gaps.least else [])
    if not filing.without_exception:
        return rescued, []
    if filing.sure or (filing.proved and filing.delivered_to_junk):
        return rescued + waiting, []
    return rescued, waiting


def _first_rescues(flagged: Sequence[FirstSeen], traffic: Traffic) -> list[int]:
    """The rescues that were made before the first sync, which sees all gaps that there ever were.

    Those prove something only if they match the flagged mail exactly, as in a young mailbox.
    """
    outside = _outside_junk(flagged)
    filed = sum(not each.in_inbox for each in outside)
    exact = traffic.junk.least == len(outside) and traffic.ordinary.least <= filed
    return _fingerprints(outside) if exact else []


def _go_to_junk(earlier: list[bool], deliveries: list[bool]) -> bool:
    """Whether nearly all flagged mail was delivered to Junk, both lately and in this pass."""
    lengths = LATEST_DELIVERIES, max(LATEST_DELIVERIES, len(deliveries))
    spans = ((earlier + deliveries)[-length:] for length in lengths)
    return all(span and sum(span) >= NEARLY_ALL * len(span) for span in spans)


def _passed_through(
    seen: Sequence[FirstSeen], gaps: Gaps, state: State, side: Side
) -> list[FirstSeen]:
    """Those that may have come through this side, since it has a gap for each, new or left over.

    If there are too few new gaps for all, only those whose dates show a move are taken.
    """
    earlier, fresh = list[FirstSeen](), list[FirstSeen]()
    for each in seen:
        (earlier if _fits_earlier_gap(each, state, side) else fresh).append(each)
    if len(fresh) <= gaps.least:
        return earlier + fresh
    late = [each for each in fresh if each.newcomer.came_late]
    return earlier + late if len(late) <= gaps.most else earlier


def _has_gap_left_over(gaps: Gaps, makers: Sequence[FirstSeen], state: State, side: Side) -> bool:
    """Whether a gap is unexplained. Its message may turn up later, as out of Trash."""
    made_now = sum(not _fits_earlier_gap(each, state, side) for each in makers)
    return bool(state.started_at) and gaps.least > made_now


def _fits_earlier_gap(seen: FirstSeen, state: State, side: Side) -> bool:
    return state.started_at <= seen.newcomer.received < state.gaps_at.get(side, 0)


def _moved_by_hand(seen: Sequence[FirstSeen]) -> bool:
    return bool(seen) and all(_delay(each) >= HUMAN_SECONDS for each in seen)


def _delay(seen: FirstSeen) -> float:
    """From its delivery until it came to its folder."""
    return seen.newcomer.saved - seen.newcomer.received


def _outside_junk(seen: Sequence[FirstSeen]) -> list[FirstSeen]:
    return [each for each in seen if not each.in_junk]


def _fingerprints(seen: Sequence[FirstSeen]) -> list[int]:
    return [each.newcomer.fingerprint for each in seen]
