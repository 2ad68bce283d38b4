"""Near copies of one phish, each from another address, and users who junk them."""

from testbed.mail import message

JUNKERS = ("u1@example.org", "u2@example.org", "u3@example.org")
_TEXT = """Dear user{0},
the payroll office has moved to a new portal. Your salary for this month is on hold until you
confirm your bank details. Please sign in before Friday at https://pay{0}.example.net/confirm and
check that the account shown there is yours. Staff who do not confirm will be paid in the next
cycle. Your reference is {0}-{0}.
Kind regards, the payroll team"""


def phish(number, sender=None):
    return message(
        _TEXT.format(number),
        from_=sender or f"payroll{number}@pay{number}.example.net",
        subject=f"Action needed, case {number}",
        Message_ID=f"<phish.{number}@example.net>",
    )


def junk(spam_filter, users=JUNKERS, **how):
    """The first user junks phish(0), the second phish(1), and so on."""
    for number, user in enumerate(users):
        spam_filter.learn(user, phish(number), "spam", **how)
