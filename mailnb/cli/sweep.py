"""`mailnb sweep`."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress

import click

from mailnb.admin.waves import current_waves
from mailnb.cli.common.context import Context
from mailnb.cli.common.output import print_table, shown_time, with_progress
from mailnb.delivery.decision import Decision
from mailnb.errors import MailnbError
from mailnb.feedback.sweep import Sweeper
from mailnb.mailboxes.accounts import Account, all_accounts
from mailnb.mailboxes.mailbox import Mailbox
from mailnb.printable import printable
from mailnb.spamfilter import SpamFilter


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
        site = _Site(spam_filter)
        site.find(accounts)
        click.echo()
        if not site.copies:
            click.echo("No unread copy was found.")
        else:
            site.show()
            if yes or (not dry_run and _agreed()):
                click.echo(f"Copies moved to Junk: {site.move():,}.")
            else:
                click.echo("Nothing was moved. `mailnb sweep --yes` moves them to Junk.")
    if site.failed:
        raise SystemExit(1)


def _agreed() -> bool:
    with suppress(click.Abort):
        return click.confirm("Move them to Junk?")
    return False


class _Site:
    """A mailbox that fails is reported, and does not stop the rest."""

    def __init__(self, spam_filter: SpamFilter) -> None:
        self._filter = spam_filter
        self.copies: list[tuple[Account, dict[int, Decision]]] = []
        self.failed = False

    def find(self, accounts: list[Account]) -> None:
        for account in with_progress(accounts, "Looking"):
            with self._reported(account), self._opened(account) as mailbox:
                if found := self._sweeper(account).find(mailbox, mailbox.folders()):
                    self.copies.append((account, found))

    def show(self) -> None:
        rows = [(a.user, c.author, c.subject) for a, found in self.copies for c in found.values()]
        print_table(("unread by", "from", "subject"), rows)

    def move(self) -> int:
        moved = 0
        for account, found in self.copies:
            with self._reported(account), self._opened(account) as mailbox:
                moved += len(self._sweeper(account).move(mailbox, mailbox.folders(), found))
        return moved

    def _sweeper(self, account: Account) -> Sweeper:
        return Sweeper(account, self._filter.settings, lambda: nullcontext(self._filter))

    def _opened(self, account: Account) -> closing[Mailbox]:
        return closing(account.open(self._filter.settings.sync))

    @contextmanager
    def _reported(self, account: Account) -> Iterator[None]:
        try:
            yield
        except MailnbError as error:
            self.failed = True
            click.echo(printable(f"{account.user} at {account.location}: {error}", 2000), err=True)
