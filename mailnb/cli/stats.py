"""`mailnb stats`."""

from datetime import datetime

import click
from rich.filesize import decimal

from mailnb.admin.whose_model import scoring_warnings
from mailnb.cli.common.context import Context
from mailnb.cli.common.output import json_option, print_json
from mailnb.cli.common.whose_model import print_warnings
from mailnb.model.summary import Summary
from mailnb.model.tuning import MIN_LABELS
from mailnb.printable import printable
from mailnb.spamfilter import SpamFilter
from mailnb.store.tables.schema import FORMAT_VERSION, SITE
from mailnb.store.tables.usage import usage


@click.command()
@click.option("--user", metavar="ADDRESS", help="One user's figures, in place of the site's.")
@json_option
@click.pass_obj
def stats(context: Context, user: str | None, as_json: bool) -> None:
    """Show how much has been learned, by the whole site or by one user.

    \b
    Example:
      mailnb stats --user alice@example.org
    """
    with context.open_filter() as spam_filter, spam_filter.db.snapshot():
        figures = _of_site(spam_filter) if user is None else _of_user(spam_filter, user)
    if as_json:
        print_json(figures)
        return
    for name, value in figures.items():
        if name == "bytes" and isinstance(value, int):
            name, value = "size", decimal(value)
        elif isinstance(value, bool):
            value = "yes" if value else "no"
        shown = "none" if value is None else printable(str(value), 1000)
        click.echo(f"{name.replace('_', ' '):<12}{shown}")


def shown_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).isoformat(" ", "seconds")


def _of_site(spam_filter: SpamFilter) -> dict[str, object]:
    summaries = spam_filter.models.summaries()
    site = summaries.pop(SITE, None)
    return {
        "db": spam_filter.db.name,
        "format": FORMAT_VERSION,
        "bytes": spam_filter.db.size(),
        "users": len(summaries),
        "spam": sum(summary.spam for summary in summaries.values()),
        "ham": sum(summary.ham for summary in summaries.values()),
        "site_model": bool(site and site.scarcer >= MIN_LABELS and spam_filter.settings.site_model),
    }


def _of_user(spam_filter: SpamFilter, user: str) -> dict[str, object]:
    user = spam_filter.users.resolve(user)
    print_warnings(scoring_warnings(spam_filter, user))
    summary = spam_filter.models.summary(user) or Summary()
    used = usage(spam_filter.db, user)
    return {
        "user": user,
        "db": spam_filter.db.name,
        "scored_by": spam_filter.model_for(user),
        "spam": summary.spam,
        "ham": summary.ham,
        "strong": used.strong,
        "counted": used.counted,
        "expired": used.expired,
        "bytes": used.data_bytes,
    }
