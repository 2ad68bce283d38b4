"""How commands report: text or JSON on stdout, progress on stderr.

rich is imported only where it is used, which a script or a worker need never wait for.
"""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import TypeVar

import click

from mailnb.printable import printable

Item = TypeVar("Item")

json_option = click.option("--json", "as_json", is_flag=True, help="Report as JSON.")


def print_json(report: object) -> None:
    click.echo(json.dumps(report, indent=2))


def shown_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).isoformat(" ", "seconds")


def json_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().isoformat()


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Cells may hold a sender's text: none is read as markup or as a control sequence."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    console = Console()
    (console if console.is_terminal else Console(width=1000)).print(table)


def with_progress(items: Iterable[Item], doing: str, total: int | None = None) -> Iterator[Item]:
    if not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True) as bar:
        yield from bar.track(items, total=total, description=doing)


def tracking(doing: str) -> Callable[[Iterable[str]], Iterable[str]]:
    """A progress bar, for a job in mailnb.admin."""
    return partial(with_progress, doing=doing)
