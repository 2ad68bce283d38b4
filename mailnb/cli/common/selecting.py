"""Options by which several commands pick out mail."""

import re
import time
from datetime import datetime
from functools import partial
from typing import Any

import click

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


def _not_empty(_: click.Context, option: click.Parameter, given: Any) -> Any:
    """An unset shell variable must not pick all the mail that has no Message-ID."""
    values = given if option.multiple else [given]
    if any(value is not None and not value.strip(" <>") for value in values):
        raise click.UsageError(f"{option.opts[0]} is empty. Give it a value.")
    return given


text_option = partial(click.option, callback=_not_empty)
time_option = partial(click.option, metavar="WHEN", callback=_moment)
user_option = text_option(
    "--user", metavar="ADDRESS", help="Only this user's. Default: everyone's."
)
since_option = time_option("--since", help="2h, 7d or 2025-01-31.")
