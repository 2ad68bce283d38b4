"""The mail that a command was pointed at."""

from collections.abc import Iterator, Sequence

import click

from mailnb.cli.common.output import with_progress
from mailnb.mailboxes.files import STDIN, Mail, read_mail
from mailnb.mailboxes.skips import Skipped, Skips
from mailnb.printable import printable

paths_argument = click.argument("paths", nargs=-1, required=True, metavar="PATH...")


class MailPaths:
    """Checks every path before any is read, and counts what is skipped in the tally."""

    def __init__(self, paths: Sequence[str], user: str | None = None) -> None:
        if paths.count(STDIN) > 1:
            raise click.UsageError("Standard input can be read only once: give - once.")
        self._sources = {path: read_mail(path, [user] if user else ()) for path in paths}
        self._found = False
        self._fault: Skipped | None = None

    def read(self, tally: Skips, doing: str) -> Iterator[tuple[str, Mail]]:
        """Each message, with the path that led to it."""
        items = ((path, item) for path, source in self._sources.items() for item in source)
        for path, item in with_progress(items, doing) if self._sources else ():
            if isinstance(item, Skipped):
                self.skip(tally, item)
            else:
                self._found = True
                yield path, item

    def skip(self, tally: Skips, skipped: Skipped) -> None:
        tally.skip_once(skipped)
        self._fault = self._fault or (skipped if skipped.fault else None)

    def fail_if_unread(self) -> None:
        """Call after the report, so that a script can tell when mail was missed."""
        if self._fault:
            name = printable(self._fault.name, 1000)
            raise click.ClickException(f"Not everything was read. {name} is {self._fault.reason}.")
        if self._sources and not self._found:
            raise click.ClickException(
                f"There is no mail in {printable(', '.join(self._sources), 1000)}. Give a "
                "message, a folder of messages, a Maildir or an mbox."
            )
