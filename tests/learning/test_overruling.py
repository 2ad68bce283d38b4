"""One move against what was merely found in Junk, or merely read."""

import pytest

from mailnb import SpamFilter
from mailnb.mail.identity import identity
from testbed.mail import ALICE, BOB, message, newsletter, train


@pytest.fixture(params=["own model", "site model"])
def spam_filter(request):
    with SpamFilter(":memory:") as opened:
        for user in [ALICE] if request.param == "own model" else [BOB, "carol", "dave"]:
            train(opened, user)
        opened.update_site_model(force=True)
        yield opened


def counted(spam_filter, raw):
    with spam_filter.learner(ALICE) as learner:
        return learner.ledger.entry(identity(raw)).weight > 0


@pytest.mark.parametrize(("earlier", "moved"), [("spam", "ham"), ("ham", "spam")])
def test_one_move_outweighs_a_newsletters_earlier_issues(spam_filter, earlier, moved):
    for number in range(8):
        spam_filter.learn(ALICE, newsletter(number), earlier, strong=False)
    spam_filter.learn(ALICE, newsletter(8), moved)
    assert spam_filter.score(ALICE, newsletter(9)).is_spam == (moved == "spam")
    stored = spam_filter.models.summary(ALICE).stored
    spam_filter.retrain(ALICE)
    assert spam_filter.score(ALICE, newsletter(9)).is_spam == (moved == "spam")
    assert spam_filter.models.summary(ALICE).stored == stored

    spam_filter.forget(ALICE, newsletter(8))
    spam_filter.retrain(ALICE)
    assert spam_filter.score(ALICE, newsletter(9)).is_spam == (earlier == "spam")


def test_junking_a_forgery_leaves_a_colleagues_mail_counted(spam_filter):
    letter = message("Minutes of the allotment committee.", From="dora@choir.test")
    spam_filter.learn(ALICE, letter, "ham", strong=False)
    forged = message("Buy gift cards.", From="dora@choir.test", List_Unsubscribe="<x>")
    spam_filter.learn(ALICE, forged, "spam")
    assert counted(spam_filter, letter)


def issue(number, more="", signer="garden.test"):
    return message(
        f"Garden news {number}: roses, tulips, compost and hedges. {more}",
        From="Garden <news@garden.test>",
        Subject=f"Garden {number}",
        List_Unsubscribe="<https://garden.test/leave>",
        DKIM_Signature=f"d={signer}",
    )


def test_a_rescue_overrules_the_senders_weak_spam_whatever_it_says(spam_filter):
    spam_filter.learn(ALICE, issue(0), "spam", strong=False)
    assert counted(spam_filter, issue(0))
    spam_filter.learn(ALICE, issue(1, "Any questions? Only $5!"), "ham")
    assert not counted(spam_filter, issue(0))


def test_junking_a_forged_issue_leaves_the_signed_ones_counted(spam_filter):
    spam_filter.learn(ALICE, issue(0), "ham", strong=False)
    spam_filter.learn(ALICE, issue(1, signer="forger.test"), "spam")
    assert counted(spam_filter, issue(0))
