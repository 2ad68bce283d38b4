"""`mailnb score`."""

from dataclasses import dataclass
from itertools import starmap

import click

from mailnb.admin.whose_model import scoring_warnings
from mailnb.cli.common.context import Context
from mailnb.cli.common.mail_paths import MailPaths, paths_argument
from mailnb.cli.common.output import json_option
from mailnb.cli.common.tally import Tally
from mailnb.cli.common.verdicts import print_verdicts_as_json, verdict_as_json
from mailnb.cli.common.whose_model import print_warnings, user_option
from mailnb.learning.parallel import Chunk, by_chunks
from mailnb.printable import printable
from mailnb.settings import Settings
from mailnb.spamfilter import SpamFilter
from mailnb.verdict import Verdict


@click.command()
@user_option
@json_option
@paths_argument
@click.pass_obj
def score(context: Context, user: str, as_json: bool, paths: tuple[str, ...]) -> None:
    """Score messages as delivery would, and learn nothing.

    A PATH is a message, a folder, a Maildir, an mbox, or - for standard input.

    \b
    Example:
      mailnb score --user alice@example.org offer.eml
    """
    mail = MailPaths(paths, user)
    with context.open_filter() as spam_filter:
        tally = Tally(spam_filter.users.resolve(user), spam_filter.db.name)
        print_warnings(scoring_warnings(spam_filter, user))
        found = ((message.name, message.raw) for _, message in mail.read(tally, "Scoring"))
        scorer = _Scorer(context.db, context.settings, user, spam_filter)
        scored = [(name, verdict) for name, _, verdict in by_chunks(scorer, found)]
    if as_json:
        print_verdicts_as_json(tally, [verdict_as_json(name, verdict) for name, verdict in scored])
    elif scored:
        click.echo("\n".join(["verdict  score  probability  message", *starmap(_line, scored)]))
    tally.print_skips(err=True)
    mail.fail_if_unread()


@dataclass
class _Scorer:
    """A worker gets it without the open filter, and opens its own."""

    db: str
    settings: Settings
    user: str
    opened: SpamFilter | None = None

    def __call__(self, chunk: Chunk[str]) -> list[Verdict]:
        self.opened = self.opened or SpamFilter(self.db, self.settings, create=False)
        return self.opened.score_many(self.user, [raw for _, raw in chunk])

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"opened": None}


def _line(name: str, verdict: Verdict) -> str:
    figures = f"{verdict.shown_score:6.1f}  {verdict.probability:11.3f}"
    return f"{verdict.name:<7} {figures}  {printable(name, 1000)}"
