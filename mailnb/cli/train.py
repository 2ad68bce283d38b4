"""`mailnb train`, `mailnb forget` and `mailnb retrain`."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import click

from mailnb.admin.whose_model import learning_warnings, scoring_warnings
from mailnb.cli.common.context import Context
from mailnb.cli.common.globs import TakesGlobs, sorted_mail
from mailnb.cli.common.mail_paths import MailPaths, paths_argument
from mailnb.cli.common.output import json_option, print_json, tracking
from mailnb.cli.common.tally import Tally
from mailnb.cli.common.whose_model import print_warnings, user_option
from mailnb.features.kinds import newsletter_of
from mailnb.learning.batches import LESSONS_AT_ONCE, in_batches
from mailnb.learning.lesson import Labelled, Lesson, lessons_of
from mailnb.learning.parallel import Chunk, by_chunks
from mailnb.mail.headers import Fields
from mailnb.mail.sender.trust import Trust
from mailnb.mailboxes.files import Mail
from mailnb.mailboxes.roles import Role
from mailnb.mailboxes.skips import Skipped
from mailnb.mailboxes.sorting import SortedMail
from mailnb.spamfilter import SpamFilter
from mailnb.verdict import Label

# More than sync learns at once: while one class follows the other, each batch ends with a recount.
TRAINED_AT_ONCE = 2500


@click.command(cls=TakesGlobs)
@user_option
@click.option("--spam", multiple=True, metavar="PATH", help="Unwanted mail. May be repeated.")
@click.option("--ham", multiple=True, metavar="PATH", help="Wanted mail. May be repeated.")
@json_option
@click.pass_obj
def train(
    context: Context, user: str, spam: tuple[str, ...], ham: tuple[str, ...], as_json: bool
) -> None:
    """Learn from mail that is already sorted.

    A PATH is a message, a folder, a Maildir, an mbox, or - for standard input. Inside a --ham
    PATH or glob, folders such as Junk, Trash, Sent and Quarantine are left out.

    \b
    Example:
      mailnb train --user alice@example.org --ham ~/Maildir --spam ~/Maildir/.Junk
    """
    if not spam and not ham:
        raise click.UsageError("Give the mail to learn: --spam PATH, --ham PATH or both.")
    given = sorted_mail(context.settings.sync, spam, ham)
    mail = MailPaths(given.paths, user)
    with context.open_filter(create=True) as spam_filter:
        tally = Tally(spam_filter.users.resolve(user), spam_filter.db.name)
        note_sent = partial(spam_filter.rulings.note_sent, user)
        labelled = _labelled(mail.read(tally, "Learning"), given, tally, note_sent)
        lessons = _lessons(labelled, spam_filter.trust(user), partial(mail.skip, tally))
        for batch in in_batches(lessons, TRAINED_AT_ONCE):
            tally.add(spam_filter.learn_many(user, batch))
        if tally.outcomes:
            spam_filter.settle(user)
        warnings = learning_warnings(spam_filter, user) + _too_few(spam_filter, tally.user)
    if as_json:
        print_json(tally.as_json() | {"warnings": warnings})
    else:
        tally.print()
        print_warnings(warnings)
    mail.fail_if_unread()


@click.command()
@user_option
@json_option
@paths_argument
@click.pass_obj
def forget(context: Context, user: str, as_json: bool, paths: tuple[str, ...]) -> None:
    """Take messages' labels back out. Sync will not learn them again by itself.

    \b
    Example:
      mailnb forget --user alice@example.org mistake.eml
    """
    mail = MailPaths(paths, user)
    with context.open_filter() as spam_filter:
        tally = Tally(spam_filter.users.resolve(user), spam_filter.db.name)
        warnings = scoring_warnings(spam_filter, user)
        found = ((path, message.raw) for path, message in mail.read(tally, "Forgetting"))
        to_forget = partial(_to_forget, spam_filter.trust(user))
        lessons = (lesson for _, _, lesson in by_chunks(to_forget, found))
        forgotten = unknown = 0
        for batch in in_batches(lessons):
            with spam_filter.learner(user) as learner:
                count = sum(learner.forget(lesson) for lesson in batch)
            forgotten, unknown = forgotten + count, unknown + len(batch) - count
        if forgotten:
            spam_filter.settle(user)
    if as_json:
        report = {"user": tally.user, "db": tally.db, "forgotten": forgotten, "unknown": unknown}
        print_json(report | tally.skips_as_json() | {"warnings": warnings})
    else:
        tally.print_as(f"{forgotten} forgotten, {unknown} had no label")
        print_warnings(warnings)
    mail.fail_if_unread()


@click.command()
@click.option("--user", metavar="ADDRESS", help="Whose model. Default: everyone's.")
@json_option
@click.pass_obj
def retrain(context: Context, user: str | None, as_json: bool) -> None:
    """Count again from the stored labels. It needs no mail, and changes no label.

    \b
    Example:
      mailnb retrain --user alice@example.org
    """
    from mailnb.admin import users  # slow, and each worker of `train` imports this module

    with context.open_filter() as spam_filter:
        if user is not None:
            print_warnings(scoring_warnings(spam_filter, user))
        retrained = users.retrain(spam_filter, user, tracking("Retraining"))
    db = spam_filter.db.name
    done = [{"user": each.name, "spam": each.spam, "ham": each.ham} for each in retrained]
    if as_json:
        print_json({"db": db, "users": done})
        return
    for each in done:
        click.echo(f"{each['user']} in {db}: retrained on {each['spam']} spam, {each['ham']} ham")
    if not done:
        click.echo(f"Nothing to retrain in {db}.")


class _Given(NamedTuple):
    label: Label
    path: str
    name: str


def _labelled(
    found: Iterable[tuple[str, Mail]],
    given: SortedMail,
    tally: Tally,
    note_sent: Callable[[list[Fields]], None],
) -> Iterator[tuple[_Given, bytes]]:
    """Sent mail has no label, but says whom the user writes to."""
    sent: list[Fields] = []
    for path, message in found:
        place = given.sort(path, message, tally)
        if place.label:
            yield _Given(place.label, path, message.name), message.raw
        elif place.role is Role.SENT:
            sent.append(message.fields)
        if len(sent) == LESSONS_AT_ONCE:
            note_sent(sent)
            sent = []
    note_sent(sent)


def _lessons(
    labelled: Iterable[tuple[_Given, bytes]], trust: Trust, skip: Callable[[Skipped], None]
) -> Iterator[Lesson]:
    """The ham comes first, and keeps its label if it turns up among the spam too.

    An issue of a newsletter that is among the ham counts as merely found in Junk, and so does not
    stop it. The order of learning says nothing of which the user did last.
    """
    wanted, wanted_newsletters = set(), set()
    for message, _, lesson in by_chunks(partial(_to_learn, trust), labelled):
        newsletter = newsletter_of(lesson.features)
        if lesson.refusal:
            skip(Skipped(message.name, lesson.refusal, fault=True))
        elif lesson.label == "spam" and lesson.identity in wanted:
            skip(Skipped(message.name, "given as spam, but also as ham"))
        elif lesson.label == "ham":
            wanted.add(lesson.identity)
            if newsletter:
                wanted_newsletters.add((lesson.sender_hash, newsletter))
            yield lesson
        elif newsletter and (lesson.sender_hash, newsletter) in wanted_newsletters:
            yield replace(lesson, strong=False)
        else:
            yield lesson


def _to_learn(trust: Trust, chunk: Chunk[_Given]) -> list[Lesson]:
    mail = [Labelled(raw, each.label, source="train", folder=each.path) for each, raw in chunk]
    return lessons_of(mail, trust)


def _to_forget(trust: Trust, chunk: Chunk[str]) -> list[Lesson]:
    mail = [Labelled(raw, "ham", source="forget", folder=path) for path, raw in chunk]
    return lessons_of(mail, trust)


def _too_few(spam_filter: SpamFilter, user: str) -> list[str]:
    if spam_filter.can_flag(user):
        return []
    return [f"So far nothing is flagged for {user}: the model needs more of both spam and ham."]
