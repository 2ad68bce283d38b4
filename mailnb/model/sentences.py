"""Why the model gave its verdict, in a sentence that is cheap enough to keep for every message."""

from operator import itemgetter

from mailnb.features.hashing import View
from mailnb.model.judgement import Judgement
from mailnb.model.model import lead
from mailnb.model.starter import StarterSummary
from mailnb.verdict import Label, Verdict

VERBS: dict[Label, str] = {"spam": "junked", "ham": "kept"}
STARTER, SITE_MODEL = "starter model", "site model"

_ASPECTS = {
    "its wording": (View.SUBJECT, View.TEXT_WORDS, View.WORD_PAIRS),
    "its sender": (View.SENDER, View.SIGNERS, View.NAME, View.STANDING),
    "its links": (View.LINKS,),
    "its layout": (View.STRUCTURE, View.TEXT_FORM),
    "how it was sent": (View.HEADER_WORDS, View.HEADER_FORM, View.CONSISTENCY, View.MANNER),
}


def sentence(judgement: Judgement, verdict: Verdict) -> str:
    if not judgement.can_flag:
        return "Too little has been learned yet to call anything spam."
    if verdict.unsure:
        return f"It looks like spam, but {_why_unsure(judgement, verdict)}, so it was let through."
    if not verdict.is_spam and judgement.points > 0 and (aspects := _aspects(judgement, "spam")):
        return f"Going by {aspects}, it is a little like spam: not enough to junk."
    label: Label = "spam" if verdict.is_spam else "ham"
    if not (aspects := _aspects(judgement, label)):
        return "Nothing in it is like the spam that has been learned."
    own = sum([share for share, each in judgement.blend if each is judgement.own])
    spam, ham = judgement.own.origin
    if verdict.model and (own >= 0.5 or lead(spam - ham, label) > 0):
        return f"Going by {aspects}, it is like mail that you {VERBS[label]}."
    if general_name(judgement) == SITE_MODEL:
        return f"Going by {aspects}, it is like mail that several people here {VERBS[label]}."
    kind = "spam" if verdict.is_spam else "wanted mail"
    return f"Going by {aspects}, it is like the {kind} that mailnb's {STARTER} knows."


def general_name(judgement: Judgement) -> str:
    """Of the models behind the user's own, the one that had the most say."""
    shares = {STARTER: 0.0, SITE_MODEL: 0.0}
    for share, each in judgement.blend:
        if each is not judgement.own or not judgement.owner:
            shares[STARTER if isinstance(each.summary, StarterSummary) else SITE_MODEL] += share
    return max(shares, key=shares.__getitem__)


def _why_unsure(judgement: Judgement, verdict: Verdict) -> str:
    if judgement.is_foreign(verdict.threshold):
        return "no wanted mail in its language has been learned"
    if verdict.score >= verdict.threshold:
        return "too little wanted mail has been learned to be sure"
    if judgement.own.is_carried:
        return "the junked mail that came the same way may have been somebody else's"
    return "you have kept too little mail of its kind to be sure"


def _aspects(judgement: Judgement, label: Label) -> str:
    """The one or two that speak most for this label, in the evidence that had the most say."""
    of_view = max(judgement.blend, key=itemgetter(0))[1].views.__getitem__
    points = [(lead(sum(map(of_view, own)), label), name) for name, own in _ASPECTS.items()]
    (most, first), (next_most, second), *_ = sorted(points, reverse=True)
    return "" if most <= 0 else f"{first} and {second}" if next_most > most / 2 else first
