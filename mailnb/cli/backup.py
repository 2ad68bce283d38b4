"""`mailnb backup` and `mailnb restore`."""

import shlex
from pathlib import Path

import click
from rich.filesize import decimal

from mailnb.admin import backup as backups
from mailnb.cli.common.context import Context
from mailnb.cli.common.whose_model import print_warnings
from mailnb.settings.location import is_url, name_of

file_argument = click.argument("file", type=click.Path(dir_okay=False, path_type=Path))


@click.command()
@file_argument
@click.pass_obj
def backup(context: Context, file: Path) -> None:
    """Copy the database to FILE, while mail goes on being scored and learned.

    \b
    Example:
      mailnb backup /var/backups/mailnb.db
    """
    if str(file) == "-":
        raise click.UsageError("A backup is a file. For standard output, use `mailnb export`.")
    with context.open_filter() as spam_filter:
        print_warnings(backups.back_up(spam_filter.db, file))
    click.echo(f"Backed up {spam_filter.db.name} to {file} ({decimal(file.stat().st_size)}).")


@click.command()
@file_argument
@click.option("--yes", is_flag=True, help="Replace the database without asking.")
@click.pass_obj
def restore(context: Context, file: Path, yes: bool) -> None:
    """Replace the database with a backup. The server may keep running.

    \b
    Example:
      mailnb restore /var/backups/mailnb.db
    """
    name = name_of(context.db)
    if not yes and (is_url(context.db) or Path(context.db).exists()):
        click.confirm(f"Replace all that {name} holds with {file}? (--yes says so)", abort=True)
    returned = backups.restore(file, context.db)
    click.echo(f"Restored {name} from {file}.")
    if returned is None:
        print_warnings(["Anyone erased since the backup is back. `mailnb users` lists everyone."])
    for user in returned or ():
        erase = f"mailnb users erase {shlex.quote(user)}"
        print_warnings([f"{user} was erased or renamed, and is back. To erase again: {erase}"])
