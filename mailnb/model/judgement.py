"""From a user's model and the site's to a verdict."""

import math
from operator import sub

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mailnb.features.hashing import Features
from mailnb.features.kinds import KIND_FEATURES, Standing
from mailnb.model import tuning
from mailnb.model.counts import HAM, SPAM
from mailnb.model.evidence import Evidence, Layout
from mailnb.model.lookup import look_up
from mailnb.model.model import Model
from mailnb.model.summary import Summary
from mailnb.verdict import DEFAULT_THRESHOLD, Verdict

# The score of a message about which nothing is known.
BASE_SCORE = DEFAULT_THRESHOLD - tuning.THRESHOLD_POINTS / tuning.POINTS_PER_SCORE


class Judgement(Struct):
    own: Evidence
    # The readings that the score is the blend of, each with its share.
    blend: list[tuple[float, Evidence]]
    # Points taken off for mail of a kind that has been little taught.
    doubt: float
    can_flag: bool
    verdict: Verdict


def judge(
    features: Features, own: Model, site: Model | None, threshold: float, owner: str | None
) -> Judgement:
    layout, known = Layout.of(features), own.summary
    pairs = look_up(own.segments, features)
    evidence = Evidence(layout, pairs, known)
    blend = [(1.0, evidence)]
    youth = _youth(known)
    if site and site.summary.can_flag and (maturity := _maturity(known)) < 1:
        site_pairs = look_up(site.segments, features)
        known = _pooled(site.summary, own.summary)
        overlaid = site_pairs + tuning.OWN_WEIGHT_OVER_SITE * pairs.clip(0, 5000)
        blend = [(maturity, evidence), (1 - maturity, Evidence(layout, overlaid, known))]
        youth = maturity * youth + (1 - maturity) * _youth(known)
        if own.summary.kept and not _is_cleared(layout, evidence, own.summary):
            alone = Evidence(layout, site_pairs, site.summary)
            if sub(*alone.doubted()) - _youth(site.summary) > sub(*_blended(blend)) - youth:
                share = (1 - maturity**4) * own.summary.kept / own.summary.ham
                blend = [*((part * (1 - share), each) for part, each in blend), (share, alone)]
                youth += share * (_youth(site.summary) - youth)
    points, doubt = _blended(blend)
    if not known.can_flag:  # every kind is untaught
        doubt = max(doubt, tuning.EARLY_DOUBT * points)

    score = BASE_SCORE + (points - doubt) / tuning.POINTS_PER_SCORE
    past = (score - threshold) * tuning.POINTS_PER_SCORE
    unsure = not known.can_flag or -doubt <= past < youth
    log_odds = (points - doubt - youth) * tuning.LOG_ODDS_PER_POINT
    probability = 1 / (1 + math.exp(-log_odds * min(1, known.scarcer / tuning.MIN_LABELS)))
    verdict = Verdict(score, probability, threshold, unsure, owner)
    return Judgement(evidence, blend, doubt, known.can_flag, verdict)


def is_narrow(own: Model, site: Model | None) -> bool:
    """Whether little ham from shops, services and newsletters stands behind the verdicts."""
    established = [f for f, kind in KIND_FEATURES.items() if kind.standing is Standing.ESTABLISHED]
    features = np.sort(np.array(established, np.uint32))
    models = [own, site] if site and _maturity(own.summary) < 1 else [own]
    ham = sum(look_up(model.segments, features)[:, HAM].sum() for model in models)
    return bool(ham < tuning.MIN_LABELS * tuning.UNIT)


def _blended(blend: list[tuple[float, Evidence]]) -> tuple[float, float]:
    """The points and the doubt."""
    points = doubt = 0.0
    for share, each in blend:
        if share:
            its_points, its_doubt = each.doubted()
            points, doubt = points + share * its_points, doubt + share * its_doubt
    return points, doubt


def _is_cleared(layout: Layout, evidence: Evidence, own: Summary) -> bool:
    """What was merely kept may be spam. It clears its own sender, and nobody else.

    Where much of it is spam, it does not even clear a sender who shows nothing of who they are.
    """
    anybody = not (layout.kind and layout.kind.standing)
    suspect = anybody and own.suspect_kept > tuning.SUSPECT_KEPT
    return evidence.origin[HAM] > evidence.origin[SPAM] and not suspect


def _youth(summary: Summary) -> float:
    return tuning.youth(summary.spam, summary.ham, summary.kept)


def _maturity(own: Summary) -> float:
    ham = own.ham - own.kept * own.suspect_kept
    return min(1, min(own.spam, ham) / tuning.MATURE_LABELS) if own.can_flag else 0


def _pooled(site: Summary, own: Summary) -> Summary:
    """The user's counts are laid over the site's, so that even one label corrects it."""
    weight = tuning.OWN_WEIGHT_OVER_SITE
    spam, ham = np.array(own.spam_totals), np.array(own.ham_totals)
    # A larger ham total tilts every feature that the user has not seen towards spam, which
    # would cost ham after learning an inbox. So its excess over the user's spam counts by half.
    ham = (ham + np.minimum(ham, spam)) // 2
    return replace(
        site,
        spam=site.spam + own.spam,
        ham=site.ham + own.ham,
        kept=own.kept,
        spam_totals=(site.spam_totals + weight * spam).tolist(),
        ham_totals=(site.ham_totals + weight * ham).tolist(),
        spam_standings=list(map(max, site.spam_standings, own.spam_standings)),
    )
