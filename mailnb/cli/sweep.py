"""`mailnb sweep`."""

from contextlib import suppress

import click

from mailnb.admin.waves import Sweep, current_waves
from mailnb.cli.common.context import Context
from mailnb.cli.common.output import print_table, shown_time, with_progress
from mailnb.mailboxes.accounts import all_accounts
from mailnb.printable import printable


@click.command()
@click.option("--dry-run", is_flag=True, help="Only show the copies.")
@click.option("--yes", is_flag=True, help="Move them without asking.")
@click.pass_obj
def sweep(context: Context, dry_run: bool, yes: bool) -> None:
    """Show current waves, and move their delivered and still unread copies to Junk.

    A moved copy teaches nothing. Exits 1 if a mailbox could not be swept.

    \b
    Example:
      mailnb sweep --dry-run
    """
    if dry_run and yes:
        raise click.UsageError("Give --dry-run or --yes, not both.")
    with context.open_filter() as spam_filter:
        if not (waves := current_waves(spam_filter)):
            off = "" if context.settings.site_model else " They are off with site_model = false."
            click.echo(f"There is no wave.{off}")
            return
        lines = [(len(w.users), shown_time(w.last_at), w.sender, w.subject) for w in waves]
        print_table(("users", "last junked", "from", "subject"), lines)
        if not (accounts := all_accounts(context.settings)):
            raise click.ClickException("[sync] names no mailbox to sweep. See docs/learning.md.")
        found = Sweep()
        found.find(spam_filter, with_progress(accounts, "Looking"))
        click.echo()
        if not found.copies:
            click.echo("No unread copy was found.")
        else:
            rows = [(copy.user, copy.author, copy.subject) for copy in found.copies]
            print_table(("unread by", "from", "subject"), rows)
            if yes or (not dry_run and _agreed()):
                found.move(spam_filter)
                click.echo(f"Copies moved to Junk: {found.moved:,}.")
            else:
                click.echo("Nothing was moved. `mailnb sweep --yes` moves them to Junk.")
    for failure in found.failures:
        click.echo(printable(failure, 2000), err=True)
    if found.failures:
        raise SystemExit(1)


def _agreed() -> bool:
    with suppress(click.Abort):
        return click.confirm("Move them to Junk?")
    return False
