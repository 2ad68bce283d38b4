"""Counts again from the stored labels."""

from mailnb.admin import users
from mailnb.admin.progress import Track, untracked
from mailnb.spamfilter import SpamFilter


def retrain(
    spam_filter: SpamFilter, user: str | None, track: Track = untracked
) -> list[users.User]:
    """One user, or everyone and the site model. Gives those who were retrained."""
    names = users.names_in_use(spam_filter)
    if user is not None:
        names = [name for name in names if name == spam_filter.users.resolve(user)]
    for name in track(names):
        spam_filter.retrain(name)
    spam_filter.update_site_model(force=user is None)
    done = set(names)
    return [each for each in users.listed(spam_filter) if each.name in done]
