"""The model's constants, in points. docs/model.md gives the reasons, and how they were chosen.

Raise REVISION with any change that calls for counting again, and stored models follow by
themselves. None of this is part of the stored format.
"""

import math

from mailnb.features.hashing import View

REVISION = 4

_WEIGHTS = {View.CONSISTENCY: 2.5, View.MANNER: 2.0, View.SUBJECT: 1.5, View.STRUCTURE: 0.5}
_UNWEIGHED = (View.SOURCE, View.ORIGIN, View.KIND)
VIEW_WEIGHTS = [0.0 if view in _UNWEIGHED else _WEIGHTS.get(view, 1.0) for view in View]
# No view gives more than this either way, before its weight.
VIEW_LIMIT = 4.2
# Added to a view's number of features, so that a view with very few says little.
FEW_FEATURES = 3

# Counts and weights are whole numbers, of which this many are one message.
UNIT = 2
MAX_WEIGHT = 6 * UNIT
# A label counts once if its message is this far on its own side; up to twice if less, and not at
# all if much further.
MARGIN = 16.0
SOFTNESS = 2.5
# A label surprises a model that leans the other way by THRESHOLD_POINTS. Up to this share of
# surprises, a user's corrections are counted until they take.
RELIABLE_SURPRISES = 0.01
# Kept mail is not counted against the model's judgement, unless its sender has this many ham and
# no spam.
REGULAR_KEPT = 3

# Where the default threshold lies, and the scale from points to a score.
THRESHOLD_POINTS = 7.5
POINTS_PER_SCORE = 1.6
# The reading that ignores padding takes over from so far below the threshold.
TAKEOVER_POINTS = 3.0
# With fewer labels than this of either class, every verdict is unsure, and this share in doubt.
MIN_LABELS = 10
EARLY_DOUBT = 0.3
# The logistic curve from points to a probability.
LOG_ODDS_PER_POINT = 0.45

# By Standing: the share of its points that an untaught kind of mail is let off, and the share of
# the latest spam with that standing which halves it. A tenth of today's spam looks established.
DOUBT = (0.68, 0.68, 0.82)
FAMILIAR_SHARE = (0.07, 0.07, 0.27)
LATEST_SPAM = 30
# So many counted ham of the kind halve it too.
FAMILIAR_HAM = 10
# A known list's header speaks for every post, its spam too. This much is taken back.
LIST_POINTS = 2.0

# By this experience, smoothing has grown by one message.
EXPERIENCED = 1000

# Laid over the site's counts, each of a user's own counts this many times.
OWN_WEIGHT_OVER_SITE = 3
# A user's model decides alone with this many labels of each class.
MATURE_LABELS = 300
# A model is set against 2 to 4% of honestly kept mail. From this share on, much of that is spam.
SUSPECT_KEPT = 0.15


def experience(spam: int, ham: int) -> float:
    return min(spam, ham) + max(spam, ham) / 5


def smoothing(experience: float) -> float:
    """In messages. A young model learns fast, and an old one moves little for each label."""
    return 0.17 + math.sqrt(experience / EXPERIENCED)


def scale(experience: float) -> float:
    """An old model is surer of everything, and can afford to ask more before it flags."""
    return 1 / (1 + math.sqrt(experience / EXPERIENCED) / 9)


def leeway(experience: float) -> float:
    """What is forgiven of the reading that ignores padding: a young model is easily misled."""
    return TAKEOVER_POINTS / smoothing(experience)


def youth(spam: int, ham: int, kept: int) -> float:
    """Points past the threshold that are still unsure, whatever the kind of mail.

    A model that has seen little ham, above all beside much spam, takes unfamiliar mail for spam.
    One that lives on kept mail has not been taught the ham that looks most like spam.
    """
    ham = max(ham, 1)
    imbalance = math.log(max(spam / ham, 1))
    return (60 + 0.75 * kept) / ham + 10.5 * imbalance / math.sqrt(ham)
