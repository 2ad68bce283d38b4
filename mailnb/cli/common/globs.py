"""Lets --spam and --ham take a shell glob."""

from collections.abc import Sequence

import click

from mailnb.mailboxes.files import STDIN
from mailnb.mailboxes.sorting import SortedMail, SortingError
from mailnb.settings.sync import SyncSettings

_GLOBS = "mailnb.globs"


class TakesGlobs(click.Command):
    """The shell turns `--spam *.eml` into one option and many words. Each word gets the option."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spelt: list[str] = []
        label = ""
        groups: list[tuple[str, list[str]]] = []
        for word in args:
            if word.startswith("-") and word != STDIN:
                label = name if (name := word.partition("=")[0]) in ("--spam", "--ham") else ""
                groups.append((label.lstrip("-"), []))
            elif label:
                if spelt[-1] != label:
                    spelt.append(label)
                groups[-1][1].append(word)
            spelt.append(word)
        ctx.meta[_GLOBS] = [(label, words) for label, words in groups if len(words) > 1]
        return super().parse_args(ctx, spelt)


def sorted_mail(
    settings: SyncSettings, spam: Sequence[str], ham: Sequence[str], others: Sequence[str] = ()
) -> SortedMail:
    """Call it inside a TakesGlobs command."""
    try:
        return SortedMail(settings, spam, ham, others, click.get_current_context().meta[_GLOBS])
    except SortingError as error:
        raise click.UsageError(str(error)) from None
