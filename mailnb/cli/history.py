"""`mailnb history` and `mailnb undo`."""

import heapq
import re
import sys
import time
from collections.abc import Callable
from datetime import datetime
from itertools import chain
from typing import Any

import click

from mailnb.admin.undo import Selection, outcome, undo
from mailnb.admin.whose_model import scoring_warnings
from mailnb.cli.common.context import Context
from mailnb.cli.common.output import json_option, print_json, with_progress
from mailnb.cli.common.whose_model import print_warnings
from mailnb.cli.stats import shown_time
from mailnb.printable import printable
from mailnb.store.tables.history import Event

PREVIEWED = 20

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def _moment(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    if ago := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", text.strip()):
        return time.time() - float(ago[1]) * _SECONDS[ago[2]]
    try:
        return datetime.fromisoformat(text.strip()).timestamp()
    except (ValueError, OverflowError):
        raise click.BadParameter(
            "Give an age, such as 30m, 2h or 7d, or a time, such as 2025-01-31 or "
            "'2025-01-31 14:00'."
        ) from None


def _selection(conditions: dict[str, Any]) -> Selection:
    # An unset shell variable must not pick all the mail that has no Message-ID.
    for name, value in conditions.items():
        if isinstance(value, str) and not value.strip(" <>"):
            raise click.UsageError(f"--{name.replace('_', '-')} is empty. Give it a value.")
    return Selection(**conditions)


def _selection_options(command: Callable[..., None]) -> Callable[..., None]:
    options = (
        click.option("--user", metavar="ADDRESS", help="Only this user's. Default: everyone's."),
        click.option("--since", metavar="WHEN", callback=_moment, help="2h, 7d or 2025-01-31."),
        click.option("--until", metavar="WHEN", callback=_moment, help="Only before this."),
        click.option("--sender", metavar="ADDRESS|DOMAIN", help="Only mail with this From."),
        click.option("--folder", metavar="NAME", help="Only from this folder or trained path."),
        click.option("--source", metavar="NAME", help="Only from this command or kind of move."),
        click.option("--message-id", metavar="ID", help="Only this message."),
    )
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@_selection_options
@click.option(
    "--limit", type=click.IntRange(0), default=50, show_default=True, help="The latest N; 0: all."
)
@json_option
@click.pass_obj
def history(context: Context, /, limit: int, as_json: bool, **conditions: Any) -> None:
    """Show what was learned, when, and from which move or command.

    \b
    Example:
      mailnb history --user alice@example.org --since 2d
    """
    selection = _selection(conditions)
    with context.open_filter() as spam_filter, spam_filter.db.snapshot():
        if selection.user is not None:
            print_warnings(scoring_warnings(spam_filter, selection.user))
        found = chain.from_iterable(selection.events(spam_filter))
        latest = heapq.nlargest(limit + 1 if limit else sys.maxsize, found, key=_order)
    shown = latest[: limit or None][::-1]
    if as_json:
        more = len(latest) > len(shown)
        print_json({"db": spam_filter.db.name, "events": list(map(_as_json, shown)), "more": more})
    elif not shown:
        click.echo(f"Nothing in the history of {spam_filter.db.name} matches.")
    else:
        for event in shown:
            _print_event(event)
        if len(latest) > len(shown):
            click.echo(f"These are the latest {limit}. For all, add --limit 0.")


@click.command("undo")
@_selection_options
@click.option("--yes", is_flag=True, help="Undo without asking.")
@click.option("--dry-run", is_flag=True, help="Only show what would be undone.")
@json_option
@click.pass_obj
def undo_command(
    context: Context, /, yes: bool, dry_run: bool, as_json: bool, **conditions: Any
) -> None:
    """Take back what was learned. Shows it first, and changes nothing until you agree.

    \b
    Example:
      mailnb undo --user alice@example.org --folder Junk --since 2h
    """
    selection = _selection(conditions)
    if selection == Selection():
        raise click.UsageError("Say what to undo: give --user, --since, --sender or --folder.")
    with context.open_filter() as spam_filter:
        db = spam_filter.db
        if selection.user is not None:
            print_warnings(scoring_warnings(spam_filter, selection.user))
        with db.snapshot():
            standing = ([e for e in each if not e.undone] for each in selection.events(spam_filter))
            by_user = [events for events in standing if events]
            preview = [
                (event, left[event.identity][0])
                for events in by_user
                for left in [outcome(db, events)]
                for event in events
            ]
        changes = "1 change" if len(preview) == 1 else f"{len(preview)} changes"
        what = f"{changes} for {_names(by_user)} in {db.name}"
        if preview and not as_json:
            for event, label in preview[-PREVIEWED:]:
                _print_event(event, f"; afterwards {label or 'no label'}")
            if len(preview) > PREVIEWED:
                click.echo(f"and {len(preview) - PREVIEWED} more, which --json lists")
            if not yes and not dry_run and sys.stdin.isatty():
                yes = click.confirm(f"Undo {what}?")
        done = yes and not dry_run
        if done and by_user:
            undo(spam_filter, with_progress(by_user, "Undoing", len(by_user)))
    if as_json:
        listed = [_as_json(event) | {"afterwards": label} for event, label in preview]
        print_json({"db": db.name, "undone": len(listed) if done else 0, "events": listed})
    elif not preview:
        click.echo(f"Nothing in the history of {db.name} matches and is still to be undone.")
    else:
        click.echo(f"Undid {what}." if done else f"Nothing was changed. --yes would undo {what}.")


def _print_event(event: Event, ending: str = "") -> None:
    change = "forgotten" if not event.label else f"{'' if event.strong else 'weak '}{event.label}"
    if event.previous_label:
        change += f", was {event.previous_label}"
    if event.undone:
        change += " (undone)"
    whence = ", ".join(filter(None, (event.source, event.folder)))
    click.echo(
        printable(f"{shown_time(event.at)}  {event.owner}  {change}  [{whence}]{ending}", 999)
    )
    click.echo(printable(f"    {event.sender}  {event.subject}", 999))


def _as_json(event: Event) -> dict[str, object]:
    kept = ("label", "previous_label", "source", "folder", "sender", "subject", "message_id")
    return {
        "user": event.owner,
        "at": datetime.fromtimestamp(event.at).astimezone().isoformat(),
        **{name: getattr(event, name) for name in kept},
        "strong": bool(event.strong),
        "undone": bool(event.undone),
    }


def _order(event: Event) -> tuple[float, int]:
    return event.at, event.position


def _names(by_user: list[list[Event]]) -> str:
    return printable(by_user[0][0].owner) if len(by_user) == 1 else f"{len(by_user)} users"
