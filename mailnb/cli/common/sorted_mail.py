"""The label of each message that a command's --spam and --ham paths lead to."""

import os
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import takewhile
from pathlib import Path

import click

from mailnb.mailboxes.files import STDIN, Mail, Skipped, folder_names
from mailnb.mailboxes.mailbox import folder_name
from mailnb.mailboxes.roles import Role, role_of
from mailnb.settings.sync import SyncSettings
from mailnb.verdict import Label

_HAM_GLOBS = "mailnb.ham_globs"


class TakesGlobs(click.Command):
    """The shell turns `--spam *.eml` into one option and many words. Each word gets the option."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spelt: list[str] = []
        label = ""
        groups: list[list[str]] = []
        for word in args:
            if word.startswith("-") and word != STDIN:
                label = name if (name := word.partition("=")[0]) in ("--spam", "--ham") else ""
                groups.append([])
            elif label:
                if spelt[-1] != label:
                    spelt.append(label)
                if label == "--ham":
                    groups[-1].append(word)
            spelt.append(word)
        ctx.meta[_HAM_GLOBS] = [words for words in groups if len(words) > 1]
        return super().parse_args(ctx, spelt)


class SortedMail:
    """Make it inside a TakesGlobs command."""

    def __init__(self, spam: Sequence[str], ham: Sequence[str], settings: SyncSettings) -> None:
        # Nobody chose the Junk folder that `--ham mail/*` matched, so its name still counts.
        self._matched = _folders_matched(click.get_current_context().meta[_HAM_GLOBS], ham)
        as_spam = {Path(path).resolve() for path in spam}
        both = {path for path in ham if Path(path).resolve() in as_spam}
        if chosen := both - self._matched.keys():
            raise click.UsageError(f"{min(chosen)} is given as both --spam and --ham.")
        ham = [path for path in ham if path not in both]
        self.paths = (*ham, *spam)
        self._inside = _inner_paths(ham, spam) | _inner_paths(spam, ham)
        self._spam = set(spam)
        self._unwanted = lru_cache(partial(_unwanted_folder, settings=settings))

    def label(self, path: str, message: Mail) -> Label | Skipped | None:
        """Of a message found under one of `paths`. None if another of them gives it its label."""
        if any(map(Path(message.name).is_relative_to, self._inside.get(path, ()))):
            return None
        if path in self._spam:
            return "spam"
        place = (*self._matched.get(path, ()), *message.folder)
        if folder := self._unwanted(path, place, message.gmail_labels):
            return Skipped(message.name, f"filed under {folder}, so not taken for ham")
        return "ham"


def _folders_matched(globs: list[list[str]], ham: Sequence[str]) -> dict[str, list[str]]:
    """For each path that only a glob gave, the folders below what the glob's paths share."""
    matched = {}
    chosen = Counter(ham) - Counter(word for words in globs for word in words)
    for words in globs:
        paths = {word: Path(word).absolute() for word in words}
        shared = os.path.commonpath(list(paths.values()))
        for word, path in paths.items():
            if word != STDIN and word not in chosen:
                below = takewhile(lambda n: n not in ("cur", "new"), path.relative_to(shared).parts)
                matched[word] = [name for part in below for name in folder_names(part)]
    return matched


def _inner_paths(outer: Sequence[str], inner: Sequence[str]) -> dict[str, list[Path]]:
    """For each folder in `outer`, those of `inner` that lie in it, which keep their own label."""
    others = [Path(path).resolve() for path in inner if path != STDIN]
    folders = {path: Path(path).resolve() for path in outer if Path(path).is_dir()}
    return {
        path: [path / other.relative_to(real) for other in others if other.is_relative_to(real)]
        for path, real in folders.items()
    }


def _unwanted_folder(
    path: str, folder: tuple[str, ...], gmail_labels: tuple[str, ...], settings: SyncSettings
) -> str | None:
    """Where a message is filed, if that casts doubt on its being ham."""
    names = [folder_name(os.fsencode(name)) for name in folder]
    if role_of(names, settings) is not Role.ORDINARY:
        return "/".join(names)
    # Whoever gives Trash.mbox itself as ham means it.
    doubtful = {Role.JUNK, Role.TRASH, Role.DRAFTS} - {role_of([Path(path).stem], settings)}
    return next((label for label in gmail_labels if role_of([label], settings) in doubtful), None)
