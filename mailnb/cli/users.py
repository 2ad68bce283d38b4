"""`mailnb users`: list, rename and erase."""

from datetime import datetime

import click

from mailnb.admin.whose_model import learning_warnings
from mailnb.cli.common.context import Context
from mailnb.cli.common.existing import open_existing
from mailnb.cli.common.output import json_option, print_json, print_table
from mailnb.cli.common.whose_model import print_warnings, stored_name
from mailnb.cli.stats import shown_time
from mailnb.errors import StoreError
from mailnb.printable import printable
from mailnb.spamfilter import SpamFilter
from mailnb.store.tables import rows
from mailnb.store.tables.schema import LEDGER, SITE
from mailnb.store.tables.usage import changed_at
from mailnb.users import bare_login


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def users(ctx: click.Context, as_json: bool) -> None:
    """List, rename or erase users. With no command, list them.

    \b
    Example:
      mailnb users rename alice alice@example.org
    """
    if ctx.invoked_subcommand is None:
        ctx.invoke(list_users, as_json=as_json)


@users.command("list")
@json_option
@click.pass_obj
def list_users(context: Context, as_json: bool) -> None:
    """List everyone who has a model.

    \b
    Example:
      mailnb users list --json
    """
    with context.open_filter() as spam_filter, spam_filter.db.snapshot():
        summaries, changed = spam_filter.models.summaries(), changed_at(spam_filter.db)
    summaries.pop(SITE, None)
    print_warnings(
        f"{user} is not in use: the settings make it {resolved}. See `mailnb users rename --help`."
        for user in summaries
        if (resolved := spam_filter.users.resolve(user)) != user
    )
    if as_json:
        listed = [
            {"user": user, "spam": summary.spam, "ham": summary.ham}
            | {"changed_at": datetime.fromtimestamp(changed[user]).astimezone().isoformat()}
            for user, summary in summaries.items()
        ]
        print_json({"db": spam_filter.db.name, "users": listed})
    elif summaries:
        lines = [(user, s.spam, s.ham, shown_time(changed[user])) for user, s in summaries.items()]
        print_table(("user", "spam", "ham", "changed"), lines)
    else:
        click.echo(f"{spam_filter.db.name} has no users yet.")


@users.command()
@click.argument("old")
@click.argument("new")
@click.pass_obj
def rename(context: Context, old: str, new: str) -> None:
    """Give NEW the labels, history and folder state of OLD.

    \b
    Example:
      mailnb users rename alice alice@example.org
    """
    with open_existing(context) as spam_filter:
        db = spam_filter.db
        old, new = _own_name(spam_filter, old), spam_filter.users.resolve(new)
        if old == new:
            raise click.ClickException(f"Both names mean {new}. There is nothing to rename.")
        with db.transaction(old, new):
            if rows.has_rows(db, new, [LEDGER]):
                raise click.ClickException(
                    f"{new} has labels of its own. To drop them, first run `mailnb users erase`."
                )
            rows.rename(db, old, new)
        spam_filter.update_site_model(force=True)
        click.echo(f"Renamed {old} to {new} in {db.name}.")
        print_warnings(learning_warnings(spam_filter, new))


@users.command()
@click.argument("names", nargs=-1, required=True, metavar="USER...")
@click.option("--yes", is_flag=True, help="Erase without asking.")
@click.pass_obj
def erase(context: Context, names: tuple[str, ...], yes: bool) -> None:
    """Remove all that is stored about these users, their share of the site model included.

    \b
    Example:
      mailnb users erase bob@example.org
    """
    with open_existing(context) as spam_filter:
        db = spam_filter.db
        owners = sorted({_own_name(spam_filter, name) for name in names})
        what = f"{', '.join(owners)} from {db.name}"
        if not yes:
            click.confirm(f"Erase {what}? This cannot be undone. (--yes says so)", abort=True)
        with db.transaction(*owners):
            rows.delete(db, owners)
        try:
            _remove_traces(spam_filter)
        except StoreError as error:
            raise click.ClickException(
                f"Erased {what}, but traces remain until `mailnb users scrub` succeeds. {error}"
            ) from error
        click.echo(f"Erased {what}. If sync still visits the mailbox, it will learn it afresh.")


@users.command()
@click.pass_obj
def scrub(context: Context) -> None:
    """Finish an erase that was interrupted: rebuild the site model and clear deleted rows.

    \b
    Example:
      mailnb users scrub
    """
    with open_existing(context) as spam_filter:
        _remove_traces(spam_filter)
        click.echo(f"Scrubbed {spam_filter.db.name}.")


def _own_name(spam_filter: SpamFilter, name: str) -> str:
    """Whoever retires an alias does not mean to cost its reader their labels."""
    user = stored_name(spam_filter, name)
    if name != user and name.strip().lower() not in (user, bare_login(user)):
        raise click.ClickException(
            f"{printable(name)} only stands for {user}. Nothing was changed. If you mean {user}, "
            "give that name."
        )
    return user


def _remove_traces(spam_filter: SpamFilter) -> None:
    spam_filter.update_site_model(force=True)
    spam_filter.db.scrub()
