"""mailnb's own headers: how they are written, how they are read back, and when they are ours.

Anyone can write `by=mailnb`. The words prove something only where delivery renames a sender's.
"""

import re
from typing import NamedTuple

from mailnb.mail.headers import Fields, first, header_text
from mailnb.users import Users
from mailnb.verdict import Verdict

Headers = tuple[tuple[str, str], ...]

NAME = "X-Spam"
SHADOW_NAME = "X-Mailnb-Spam"
FLAG = (f"{NAME}-Flag", "YES")
# The `Verdict.rule` of mail that a filter ahead of mailnb flagged, and mailnb itself did not.
UPSTREAM_RULE = "upstream"

# Rules that file by stars start at SpamAssassin's 5, and Mailu's at 13: over 80% of 15.
MOST_STARS_UNFLAGGED = 4
FEWEST_STARS_FLAGGED = 13
MOST_STARS = 50

_ANSWERS = {"spam": "Yes", "ham": "No", "unsure": "Unsure"}
_STATUS = re.compile(rb"(?s)(Yes|No)\b.*\bby=mailnb\b(\s+rule=%s\b)?" % UPSTREAM_RULE.encode())


class Stamp(NamedTuple):
    """What mailnb said of a message when it was delivered."""

    spam: bool
    flagged: bool
    by_upstream: bool
    status: str


def write_headers(
    verdict: Verdict | None, *, flagged: bool, shadow: bool = False, tests: bool = False
) -> Headers:
    """None is a message that could not be scored. `tests` adds what spamd's clients look for."""
    name = SHADOW_NAME if shadow else NAME
    if verdict is None:
        return ((name, "Unsure"),)
    status = (
        f"{'Yes' if verdict.is_spam else 'No'}, score={verdict.shown_score:.1f} "
        f"required={float(verdict.threshold)} probability={verdict.probability:.3f}"
    )
    if tests:  # rspamd adds the score to its own unless this says "none"
        status += f" tests={'MAILNB_SPAM' if flagged else 'none'} autolearn=no"
    status += " by=mailnb" + f" rule={UPSTREAM_RULE}" * (verdict.rule == UPSTREAM_RULE)
    return (
        (name, _ANSWERS[verdict.name]),
        *([(f"{name}-Flag", "YES")] if flagged else []),
        (f"{name}-Status", status),
        (f"{name}-Level", "*" * _stars(verdict, flagged)),
    )


def read_stamp(fields: Fields) -> Stamp | None:
    """None unless the topmost status is in mailnb's words. Act on it only if it is `believed`."""
    status = first(fields, "x-spam-status")[:1000]
    if not (found := _STATUS.match(status)):
        return None
    spam = found[1] == b"Yes"
    flagged = spam and first(fields, "x-spam-flag").strip().upper() == b"YES"
    return Stamp(spam, flagged, bool(found[2]), header_text(status))


def believed(users: Users, user: str, *, lone: bool = False) -> bool:
    """Whether no sender can have written a stamp in this mailbox. No delivery of ours is `lone`."""
    return not lone and not users.settings.shadow and users.is_local(user)


def _stars(verdict: Verdict, flagged: bool) -> int:
    """One for each point, but always on the flag's side of the rules that count them."""
    if flagged:
        return min(max(int(verdict.score), FEWEST_STARS_FLAGGED), MOST_STARS)
    return 0 if verdict.unsure else min(int(verdict.shown_score), MOST_STARS_UNFLAGGED)
