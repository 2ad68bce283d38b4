"""The model's constants. docs/model.md gives the reasons for them.

Raise REVISION with any change that calls for counting again, and stored models follow by
themselves. None of this is part of the stored format. `contrib.benchmarks.ablation` switches each
rule off through its constant here, and prints what that costs.
"""

from math import inf

from mailnb.features.hashing import View

REVISION = 5

# A view that is not named here is only looked up, or is found only in old ledgers.
_WEIGHTS = {
    View.HEADER_WORDS: 1.0,
    View.HEADER_FORM: 1.0,
    View.CONSISTENCY: 3.0,
    View.MANNER: 2.0,
    View.STRUCTURE: 0.5,
    View.SUBJECT: 2.0,
    View.TEXT_WORDS: 2.25,
    View.WORD_PAIRS: 1.0,
    View.TEXT_FORM: 1.0,
    View.SENDER: 1.0,
    View.SIGNERS: 1.0,
    View.LINKS: 1.0,
    View.NAME: 1.0,
    View.STANDING: 1.0,
}
VIEW_WEIGHTS = [_WEIGHTS.get(view, 0.0) for view in sorted(View)]
# No view gives more points than this either way, before its weight.
VIEW_LIMIT = 5.0
# This is added to a view's number of features, so that a view with very few says little.
FEW_FEATURES = 3

# Counts and weights are whole numbers, of which this many are one message.
UNIT = 2
# Smoothing, in messages: at the start, and the experience by which it has grown by one message.
FIRST_SMOOTHING = 0.12
EXPERIENCED = 1400
# A label counts once if its message is so many points on its own side, up to twice if it is less,
# and not at all if it is much more. The margin grows with the logarithm of the experience.
FIRST_MARGIN = 14.5
MARGIN_GROWTH = 2.5
SOFTNESS = 1.8
# A person's correction counts until its verdict is right by so many points, up to this weight.
CORRECTED_POINTS = 5.0
MAX_WEIGHT = 6 * UNIT
# A label that the model is set against by more than this is as likely to be a slip of the hand,
# and gets this weight.
SLIP_POINTS = 15.0
SLIP_WEIGHT = 3
# Mail that was merely kept may be spam, and is not counted past so many points. By Standing.
KEPT_POINTS = (0.0, 2.5, inf, 0.0)
# A junked newsletter of an established sender is stopped by a rule. It is no spam to other people,
# and much like the same shop's receipts, so it has this weight at most.
NEWSLETTER_WEIGHT = UNIT

# Where the default threshold lies, and the scale from points to a score.
THRESHOLD_POINTS = 7.5
POINTS_PER_SCORE = 1.6
# The logistic curve from points to a probability.
LOG_ODDS_PER_POINT = 0.45
# Where spam would pass only because its text looks innocent, the text takes off at most this.
TEXT_CREDIT = 1.2
# A discussion list's header looks innocent on every post, so this much is added to each.
LIST_POINTS = 2.5

# A message is a copy of a carrier's junked one if it shares this much of its uncommon wording.
COPY_SHARE = 0.6
# A gateway has added what is on this share of all the spam counted, and on no ham.
GATEWAY_SHARE = 0.9
GATEWAY_SPAM = 12 * UNIT

# By Standing, the share of its points that is in doubt for a kind of mail that was never taught.
DOUBT = (0.4, 0.7, 0.8, 0.0)
# The doubt is so much greater where a more general model can be asked instead.
DOUBT_BESIDE_GENERAL = 1.25
# The doubt is halved by so many counted ham of the kind, or by so many spam. People junk the
# newsletters of established senders too, so there the spam says nothing.
FAMILIAR_HAM = 10
FAMILIAR_SPAM = (5, 5, inf, 5)
# The least doubt about a new author whose carrier has brought only spam so far.
CARRIER_DOUBT = 0.25
# A language is known from so many ham on. Until then, mail in it is flagged only if the views
# that do not read its wording come within so many points of the threshold.
LANGUAGE_HAM = 5
LANGUAGE_SLACK = 6.5

# Without a more general model, nothing is flagged until there are so many labels of each class.
MIN_LABELS = 10
# A score just above the threshold is unsure: by this many points over the number of ham, and by
# more where the spam outnumbers the ham.
LITTLE_HAM_POINTS = 80.0
IMBALANCE_POINTS = 10.5

# Laid over a more general model's counts, each of one's own counts this many times.
OWN_WEIGHT = 2
# One's own model has half the say when it has this share of the site model's labels.
SITE_WORTH = 1 / 8
# A model is set against 2 to 4% of honestly kept mail. From this share on, much of that is spam.
SUSPECT_KEPT = 0.08
