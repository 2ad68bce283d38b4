"""`mailnb score`."""

import click

from mailnb.admin.whose_model import scoring_warnings
from mailnb.cli.common.context import Context
from mailnb.cli.common.mail_paths import MailPaths, paths_argument
from mailnb.cli.common.output import json_option
from mailnb.cli.common.tally import Tally
from mailnb.cli.common.verdicts import print_verdicts_as_json, verdict_as_json
from mailnb.cli.common.whose_model import print_warnings, user_option
from mailnb.printable import printable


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
        scored = [
            (message.name, spam_filter.score(user, message.raw))
            for _, message in mail.read(tally, "Scoring")
        ]
    if as_json:
        print_verdicts_as_json(tally, [verdict_as_json(name, verdict) for name, verdict in scored])
    elif scored:
        click.echo("verdict  score  probability  message")
        for name, verdict in scored:
            figures = f"{verdict.shown_score:6.1f}  {verdict.probability:11.3f}"
            click.echo(f"{verdict.name:<7} {figures}  {printable(name, 1000)}")
    tally.print_skips(err=True)
    mail.fail_if_unread()
