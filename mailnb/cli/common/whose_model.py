"""Says so whenever the model being trained or shown is not the one that scores the mail."""

from collections.abc import Iterable

import click

from mailnb.printable import printable
from mailnb.spamfilter import SpamFilter
from mailnb.store.tables import rows

user_option = click.option(
    "--user", required=True, metavar="ADDRESS", help="Whose model: an address or a login."
)


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        click.echo(f"Warning: {printable(warning, 2000)}", err=True)


def stored_name(spam_filter: SpamFilter, name: str) -> str:
    """A user who is in the database, even under a name that the settings now turn into another."""
    for user in (name, spam_filter.users.resolve(name)):
        if rows.has_rows(spam_filter.db, user):
            return user
    raise click.ClickException(
        f"{spam_filter.db.name} has no user {printable(name)}. `mailnb users` lists them."
    )
