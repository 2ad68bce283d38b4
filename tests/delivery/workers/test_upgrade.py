"""After an upgrade, every stored model is out of date. Mail must not wait for the recount."""

import threading

from msgspec.structs import replace

from mailnb import SpamFilter
from mailnb.delivery.workers.scoring_job import ScoringJob
from mailnb.delivery.workers.worker import Scorer
from mailnb.model import tuning
from mailnb.model.replay import Replay
from mailnb.verdict import Verdict
from testbed.mail import NO_STARTER, ham, spam, trained_filter

USERS = [f"user{number}@example.org" for number in range(20)]


def test_mail_to_twenty_outdated_models_is_scored_while_no_recount_can_end(tmp_path, monkeypatch):
    settings = replace(NO_STARTER, site_model=False)
    with trained_filter(tmp_path / "mail.db", *USERS, each=20, settings=settings) as before:
        expected = [before.score_each(USERS, raw, "a@example.net") for raw in (spam(), ham())]
    assert [{each.name for each in verdicts} for verdicts in expected] == [{"spam"}, {"ham"}]

    monkeypatch.setattr(tuning, "REVISION", tuning.REVISION + 1)
    job_thread, may_recount, run = threading.current_thread(), threading.Event(), Replay.run

    def held_up(*arguments):
        assert threading.current_thread() is not job_thread, "a recount inside the scoring job"
        may_recount.wait()
        return run(*arguments)

    monkeypatch.setattr(Replay, "run", held_up)
    scorer = Scorer()
    scorer.db, scorer.settings = str(tmp_path / "mail.db"), settings

    def score(raw):
        [(verdicts, _)] = scorer.do("score", [(ScoringJob(USERS, "a@example.net"), raw)])
        return [Verdict(*each) for each in verdicts]

    def outdated():
        with SpamFilter(scorer.db, settings) as reader:
            return sum(summary.outdated for summary in reader.models.summaries().values())

    try:
        assert [score(spam()), score(ham())] == expected
        assert outdated() == len(USERS)
    finally:
        may_recount.set()
        scorer.close()

    # Each later message has at least one more model recounted. Closing waits for that.
    for _ in USERS[1:]:
        assert all(verdict.is_spam for verdict in score(spam()))
        scorer.close()
    assert outdated() == 0
