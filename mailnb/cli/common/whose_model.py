"""Says so whenever the model being trained or shown is not the one that scores the mail."""

from collections.abc import Iterable

import click

from mailnb.printable import printable

user_option = click.option(
    "--user", required=True, metavar="ADDRESS", help="Whose model: an address or a login."
)


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        click.echo(f"Warning: {printable(warning, 2000)}", err=True)
