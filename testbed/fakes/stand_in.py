"""Fixes the model's score, for tests of what decides beside it."""

from dataclasses import replace


def scoring(spam_filter, score, *, unsure=False):
    """From now on the model gives every message this score. It still learns."""
    decide = spam_filter.rulings.decide

    def with_fixed_score(user, letter, model, *rest):
        return decide(
            user, letter, lambda at: replace(model(at), score=score, unsure=unsure), *rest
        )

    spam_filter.rulings.decide = with_fixed_score
    return spam_filter
