"""`mailnb login`: OAuth2 consent for an account in the settings."""

import os
from contextlib import closing
from pathlib import Path

import click

from mailnb.cli.common.context import Context
from mailnb.cli.common.whose_model import print_warnings
from mailnb.errors import SettingsError
from mailnb.mailboxes.accounts import Account, single_accounts
from mailnb.mailboxes.imap.oauth import Authorization
from mailnb.mailboxes.imap.oauth_redirect import RedirectListener
from mailnb.mailboxes.mailbox import LoginError
from mailnb.safe_file import folders_owner
from mailnb.settings.location import is_url


@click.command()
@click.argument("name", required=False, metavar="[LOGIN]")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="PORT",
    help="The loopback port that the browser comes back to. Default: any free one.",
)
@click.pass_obj
def login(context: Context, name: str | None, port: int) -> None:
    """Sign in to Gmail or Microsoft 365 with OAuth2.

    LOGIN names an account that has `oauth` in the settings, if there are several. The browser may
    be on another machine.

    \b
    Example:
      mailnb login alice@example.org
    """
    account = _account(context, name)
    assert account.oauth
    _check_the_service_can_use(account.oauth.token_file, context.db)
    with RedirectListener(port) as listener:
        authorization = Authorization(account.oauth, account.login, listener.port)
        click.echo(f"Open this in a browser, and sign in as {account.login}:\n")
        click.echo(authorization.url)
        click.echo(
            "\nA browser on another machine ends on a page that does not load. "
            "Paste that page's address here."
        )
        redirect = listener.wait(authorization, lambda text: click.echo(text, err=True))
    authorization.finish(redirect)
    click.echo(f"The tokens are in {account.oauth.token_file}")
    try:
        with closing(account.open(context.settings.sync)) as mailbox:
            click.echo(f"Signed in to {account.location}: {len(mailbox.folders())} folders.")
    except LoginError as error:
        raise LoginError(
            f"The provider gave a token, but the mail server does not take it. Check that you "
            f"signed in as {account.login}, and that IMAP is on for that mailbox. {error}"
        ) from error


def _check_the_service_can_use(token_file: Path, db: str) -> None:
    """Root gives the token to the owner of its folder, who must be the one that renews it."""
    if os.geteuid() or folders_owner(token_file):
        return
    advice = "Put `token_file` in a folder of the user who runs mailnb, such as /var/lib/mailnb."
    if not is_url(db) and folders_owner(Path(db)):
        raise SettingsError(f"Only root could read {token_file}, and {db} is not root's. {advice}")
    print_warnings([f"Only root will be able to read {token_file}. {advice}"])


def _account(context: Context, name: str | None) -> Account:
    accounts = [account for account in single_accounts(context.settings) if account.oauth]
    if not accounts:
        raise SettingsError("No account in the settings has `oauth`. docs/accounts.md shows one.")
    wanted = (name or "").strip().lower()
    found = [account for account in accounts if wanted in ("", account.login.lower())]
    found = found or [account for account in accounts if account.user == wanted]
    if len(found) != 1:
        logins = ", ".join(account.login for account in accounts)
        raise SettingsError(f"Name one of the logins that use OAuth2: {logins}.")
    return found[0]
