"""Finds the moves of mail that was delivered and moved between two passes. Pure functions.

Such a message is first seen where it ended, but it left a gap in the UIDs of the folder that it
passed through. So flagged mail outside Junk was rescued if Junk has a gap for it, and other mail
in Junk was put there by a person if an ordinary folder has.

A gap does not say which message made it. On a site that does not file flagged mail, one that a
person junked and deleted makes a gap too, but that one is also missing from an ordinary folder.
So a rescue counts only once more has entered Junk than the ordinary folders have lost: that is
the proof that delivery files mail there. `State.landings` carries it from pass to pass. Until
anything speaks against it, a message's own dates are proof enough.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mailnb.feedback.changes.look import Newcomer
from mailnb.feedback.records import State
from mailnb.feedback.rules import Called, Side
from mailnb.mailboxes.mailbox import Passed

# Delivery files an account's flagged mail if this share of the latest landed in Junk.
NEARLY_ALL = 0.9
LANDINGS = 50
# No delivery takes so long to file a message, and no person is much quicker.
HUMAN_SECONDS = 3


class Stranger(NamedTuple):
    """A message that is seen for the first time, by one of its copies."""

    newcomer: Newcomer
    in_junk: bool
    in_inbox: bool
    # It was there before its folder was first read, or was put back there.
    backlog: bool


class Traffic(NamedTuple):
    """What came and went unseen."""

    junk: Passed
    ordinary: Passed
    # Known copies that left an ordinary folder for no place that is read.
    lost: int


@dataclass
class Findings:
    """Messages are given by fingerprint. The last four fields go back into the `State`."""

    # These came from the other side.
    moved: set[int]
    # Flagged and outside Junk where no gap can tell, though the rest reaches Junk.
    perhaps_rescued: set[int]
    landings: list[bool]
    undecided: list[int]
    others_file: bool
    gaps_at: dict[Side, int]


class _Filing(NamedTuple):
    """What is known of whether delivery files this account's flagged mail in Junk."""

    # For this pass's flagged mail, as far as it tells, whether each landed there.
    landings: list[bool]
    # More has entered Junk in this pass than people can have put there.
    proved: bool
    # None is known to have landed elsewhere.
    spotless: bool
    # Enough to take a gap in Junk for a rescue.
    sure: bool


def find_moves(strangers: Sequence[Stranger], traffic: Traffic, state: State, now: int) -> Findings:
    in_order = sorted(strangers, key=lambda each: each.newcomer.received)
    old = [each for each in in_order if each.backlog and each.newcomer.called.flagged]
    flagged = [each for each in in_order if not each.backlog and each.newcomer.called.flagged]
    outside = [each for each in flagged if not each.in_junk]
    found = [
        each
        for each in in_order
        if each.in_junk and not each.backlog and each.newcomer.called is Called.NOT_SPAM
    ]
    junked = _junked(found, traffic.ordinary, state)
    others_file = state.others_file or len(found) > len(junked) + traffic.ordinary.most
    passed = _passed_through(outside, traffic.junk, state, Side.JUNK)
    explained = len(junked) + sum(not each.in_inbox for each in passed)
    filing = _filing(state.landings, flagged, passed, traffic, explained, others_file=others_file)

    rescued = _fingerprints(passed) if filing.sure else []
    undecided = state.undecided + (_fingerprints(passed) if traffic.junk.least else [])
    if filing.spotless and (filing.sure or (filing.proved and filing.landings)):
        rescued, undecided = rescued + undecided, []
    if not state.started_at:
        rescued += _first_rescues(old, traffic)
    landings = [each.in_junk or each.newcomer.fingerprint in rescued for each in old]
    landings += filing.landings
    untold = old + (outside if traffic.junk.most == math.inf else [])
    gaps = {
        side: seen.least > sum(not _hid(each, state, side) for each in users)
        for side, seen, users in (
            (Side.JUNK, traffic.junk, passed),
            (Side.ORDINARY, traffic.ordinary, junked),
        )
    }
    moved = {*rescued, *_fingerprints(junked)}
    perhaps = _fingerprints(untold) if _reach_junk(state.landings, landings) else []
    return Findings(
        moved=moved,
        perhaps_rescued=set(perhaps) - moved,
        landings=(state.landings + landings)[-LANDINGS:],
        undecided=undecided[-LANDINGS:] if filing.spotless else [],
        others_file=others_file,
        gaps_at=state.gaps_at | {side: now for side in Side if gaps[side] and state.started_at},
    )


def likeliest_rescued(arrivals: Sequence[Newcomer], gaps: int) -> set[int]:
    """Of a lone inbox's new mail, what may have made these gaps in Junk, as deletions do too.

    A rescued message came late, or after younger mail. Only the last to come can hide that, and
    only where the server does not say when it came.
    """
    ranked, latest = [], 0.0
    in_order = sorted(arrivals, key=lambda each: each.copy.key)
    for each in in_order:
        overtaken = each.received < latest - 1
        if each.came_late or overtaken or (each is in_order[-1] and not each.dated):
            ranked.append((each.came_late, overtaken, each.copy.key, each.fingerprint))
        latest = max(latest, each.received)
    return {fingerprint for *_, fingerprint in sorted(ranked, reverse=True)[:gaps]}


def _filing(
    earlier: list[bool],
    flagged: Sequence[Stranger],
    passed: Sequence[Stranger],
    traffic: Traffic,
    explained: int,
    *,
    others_file: bool,
) -> _Filing:
    """`passed` have a gap in Junk. `explained` gaps in ordinary folders have their message."""
    in_junk = sum(each.in_junk for each in flagged)
    losses = traffic.lost + max(0, traffic.ordinary.least - explained)
    counted = traffic.ordinary.most < math.inf
    proved = traffic.junk.least + counted * in_junk > losses
    landings = [True] * (in_junk if proved or not counted else 0)
    landings += [False] * (len(flagged) - in_junk - len(passed))
    spotless = all(earlier + landings)
    # Where there is reason to doubt it, the messages themselves must show that they were moved.
    shown = all(landings) and all(each.newcomer.came_late for each in passed)
    unsuspected = spotless and not others_file
    # With no other doubt, a deletion from the inbox need not hold up a plain rescue.
    plain = bool(passed) and all(_wait(each) >= HUMAN_SECONDS for each in passed)
    newly = traffic.junk.least > 0 and ((proved and shown) or (unsuspected and (proved or plain)))
    sure = newly or (bool(earlier) and _reach_junk(earlier, landings))
    return _Filing(landings + [True] * len(passed) * sure, proved, spotless, sure)


def _reach_junk(earlier: list[bool], landings: list[bool]) -> bool:
    """Both of the latest and of this whole pass, which may be a first sync."""
    spans = ((earlier + landings)[-n:] for n in (LANDINGS, max(LANDINGS, len(landings))))
    return all(span and sum(span) >= NEARLY_ALL * len(span) for span in spans)


def _junked(found: Sequence[Stranger], gaps: Passed, state: State) -> list[Stranger]:
    """A lone account's own moves leave gaps too, so there a gap proves nothing."""
    if state.lone:
        return []
    passed = _passed_through(found, gaps, state, Side.ORDINARY)
    if len(passed) < min(gaps.least, len(found)):
        # It is spam whoever put it there, so one without a gap need not cost all the others theirs.
        passed = sorted(found, key=_wait, reverse=True)
        return [each for each in passed[: gaps.least] if each.newcomer.came_late]
    return [each for each in passed if each.newcomer.came_late or not state.others_file]


def _passed_through(
    strangers: Sequence[Stranger], gaps: Passed, state: State, side: Side
) -> list[Stranger]:
    """Those for which this side has a gap, now or earlier."""
    earlier, fresh = list[Stranger](), list[Stranger]()
    for each in strangers:
        (earlier if _hid(each, state, side) else fresh).append(each)
    late = [each for each in fresh if each.newcomer.came_late]
    return earlier + (fresh if len(fresh) <= gaps.least else late if len(late) <= gaps.most else [])


def _wait(stranger: Stranger) -> float:
    """From its delivery until it came to its folder."""
    return stranger.newcomer.saved - stranger.newcomer.received


def _hid(stranger: Stranger, state: State, side: Side) -> bool:
    """It came before an earlier gap was seen, and was then in Trash or between two folders."""
    return state.started_at <= stranger.newcomer.received < state.gaps_at.get(side, 0)


def _first_rescues(flagged: Sequence[Stranger], traffic: Traffic) -> list[int]:
    """A first sync sees the gaps of a mailbox's whole life. In a new one they add up exactly."""
    outside = [each for each in flagged if not each.in_junk]
    filed = sum(not each.in_inbox for each in outside)
    exact = traffic.junk.least == len(outside) and traffic.ordinary.least <= filed
    return _fingerprints(outside) if exact else []


def _fingerprints(strangers: Sequence[Stranger]) -> list[int]:
    return [each.newcomer.fingerprint for each in strangers]
