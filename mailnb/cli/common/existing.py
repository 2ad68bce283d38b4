"""For commands to which a new, empty database could only be a mistyped --db."""

from pathlib import Path

import click

from mailnb.cli.common.context import Context
from mailnb.spamfilter import SpamFilter
from mailnb.store.location import is_url


def open_existing(context: Context) -> SpamFilter:
    try:
        if not is_url(context.db):
            Path(context.db).stat()
    except OSError as error:
        raise click.ClickException(
            f"Cannot open {context.db}: {error.strerror}. Check --db or --config."
        ) from error
    return context.open_filter()
