"""One model from many users' labels, which none of them can spoil or be read from."""

from collections.abc import Mapping, Sequence
from statistics import median

import numpy as np

from mailnb.model import tuning
from mailnb.model.counts import CLASSES
from mailnb.model.model import Model, lead
from mailnb.model.replay import Example, Replay
from mailnb.model.summary import Summary

# A site model needs this many users, and knows only features that this many have in common.
MIN_USERS = 3
# A feature speaks for spam, or for ham, only where this many users have it on that side.
MIN_WITNESSES = 2
# A label is left out where the other users' contradict it by so many points,
CONTRADICTED_POINTS = 2.0
# and all of a user's are where that is true of this share.
MAX_DISAGREEMENT = 0.4
# For that, at least so many of each user's labels of each class are counted.
VOICE = 3

# For each user, the numbers of their examples, the most telling first.
Shares = list[list[int]]


def build_site_model(samples: Mapping[str, list[Example]]) -> Model | None:
    """Each user's sample has their most telling examples first."""
    if len(samples) < MIN_USERS:
        return None
    # No user brings more than a third.
    most = sorted(map(len, samples.values()))[-MIN_USERS]
    examples: list[Example] = []
    shares = []
    for _, sample in sorted(samples.items()):
        shares.append(list(range(len(examples), len(examples) + len(sample[:most]))))
        examples += sample[:most]
    replay = Replay(examples)
    while len(shares) >= MIN_USERS:
        _pool(replay, shares)
        _give_each_a_voice(replay, shares)
        agreed = [_uncontradicted(replay, own) for own in shares]
        agreement = [len(left) / len(own) for left, own in zip(agreed, shares, strict=True)]
        if min(agreement) > 1 - MAX_DISAGREEMENT:
            return _pool(replay, agreed)
        # One at a time, since the worst makes the others look wrong too.
        del shares[agreement.index(min(agreement))]
    return None


def _pool(replay: Replay, shares: Shares) -> Model:
    _count_only_what_is_shared(replay, shares)
    # Users take turns, and the most telling examples come last.
    turns = sorted((-(rank + 0.5) / len(own), n) for own in shares for rank, n in enumerate(own))
    spam = sum(replay.examples[number].label == "spam" for _, number in turns)
    model = replay.run([number for _, number in turns], Summary(spam, len(turns) - spam))
    model.summary.spam_standings = _usual_standings(replay, shares)
    return model


def _count_only_what_is_shared(replay: Replay, shares: Shares) -> None:
    holders = np.zeros(len(replay.vocabulary), np.int16)
    witnesses = np.zeros((len(CLASSES), len(holders)), np.int16)
    for own in shares:
        held = np.zeros(witnesses.shape, bool)
        for number in own:
            held[CLASSES[replay.examples[number].label]][replay.places[number]] = True
        witnesses += held
        holders += held.any(axis=0)
    shared = (witnesses >= MIN_WITNESSES) & (holders >= MIN_USERS)
    replay.countable = [
        shared[CLASSES[example.label]].take(places)
        for example, places in zip(replay.examples, replay.places, strict=True)
    ]


def _give_each_a_voice(replay: Replay, shares: Shares) -> None:
    """Easy mail is counted from whoever comes first, and the rest could not then vouch for them."""
    for own in shares:
        for label in CLASSES:
            numbers = [number for number in own if replay.examples[number].label == label]
            lacking = VOICE - sum(bool(replay.weights[number]) for number in numbers)
            for number in [n for n in numbers if not replay.weights[n]][: max(lacking, 0)]:
                replay.count(number, tuning.UNIT)


def _uncontradicted(replay: Replay, own: Sequence[int]) -> list[int]:
    """Judged by the counts without any of this user's."""
    weights = {number: replay.weights[number] for number in own}
    for number, weight in weights.items():
        replay.count(number, -weight)
    agreed = [
        number
        for number in own
        if lead(replay.evidence(number).points, replay.examples[number].label)
        > -CONTRADICTED_POINTS
    ]
    for number, weight in weights.items():
        replay.count(number, weight)
    return agreed


def _usual_standings(replay: Replay, shares: Shares) -> list[float]:
    """As the middle user has them, so that no one user can end the doubt about a kind of mail."""
    each = []
    for own in shares:
        if spam := [number for number in own if replay.examples[number].label == "spam"]:
            summary = Summary()
            for number in spam:
                summary.note_spam(replay.layouts[number].kind)
            whole = 1 - (1 - 1 / tuning.LATEST_SPAM) ** len(spam)
            each.append([share / whole for share in summary.spam_standings])
    return [median(column) for column in zip(*each, strict=True)] or Summary().spam_standings
