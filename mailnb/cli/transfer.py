"""`mailnb export` and `mailnb import`."""

import gzip
import sys
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from io import BufferedReader
from pathlib import Path
from typing import IO, cast

import click

from mailnb.admin.transfer import MAGIC, ExportError, Import, export_lines
from mailnb.admin.users import namesakes, stored_name, with_addresses
from mailnb.admin.whose_model import learning_warnings
from mailnb.cli.common.context import Context
from mailnb.cli.common.output import tracking, with_progress
from mailnb.cli.common.whose_model import print_warnings
from mailnb.printable import printable
from mailnb.safe_file import new_file

_GZIP = b"\x1f\x8b"
_FILE = click.Path(dir_okay=False, allow_dash=True, readable=False)


@click.command()
@click.option("--user", "names", multiple=True, metavar="ADDRESS", help="Default: the whole site.")
@click.argument("file", type=_FILE, default="-")
@click.pass_obj
def export(context: Context, names: tuple[str, ...], file: str) -> None:
    """Write users' labels, lists, record and all else to FILE, or to standard output.

    A name that ends in .gz gives a compressed file.

    \b
    Example:
      mailnb export --user alice@example.org alice.jsonl
    """
    with context.open_filter() as spam_filter:
        owners = [stored_name(spam_filter, name) for name in names]
        users = with_addresses(spam_filter, owners) or None
        print_warnings(
            f"{name} is left out. If that is the same person, name it with another --user."
            for name in namesakes(spam_filter, owners)
            if name not in (users or ())
        )
        with _writing(file) as output, closing(export_lines(spam_filter.db, users)) as lines:
            output.writelines(with_progress(lines, "Exporting"))
    whom = ", ".join(users) if users else "the whole site"
    click.echo(f"Exported {whom} from {spam_filter.db.name}.", err=file == "-")


@click.command("import")
@click.option("--replace", is_flag=True, help="Drop what the database holds for the same users.")
@click.argument("file", type=_FILE)
@click.pass_obj
def import_command(context: Context, replace: bool, file: str) -> None:
    """Read an export from FILE, or from standard input for -. It is all or nothing.

    \b
    Example:
      mailnb --db old.db export | mailnb --db postgresql:///mailnb import -
    """
    with _reading(file) as source:
        export = Import(source, "Standard input" if file == "-" else file)
        with context.open_filter(create=True) as spam_filter:
            export.into(spam_filter, replace=replace, track=tracking("Importing"))
            users = export.users
            whom = users[0] if len(users) == 1 else f"{len(users)} users"
            click.echo(f"Imported {printable(whom)} into {spam_filter.db.name}.")
            for user in users:
                if (resolved := spam_filter.users.resolve(user)) != user:
                    print_warnings([f"The settings make {user} {resolved}: rename the user."])
                elif not export.is_whole_site:
                    print_warnings(learning_warnings(spam_filter, user))


@contextmanager
def _writing(file: str) -> Iterator[IO[bytes]]:
    path = Path(file)
    if file == "-":
        if sys.stdout.isatty():
            raise click.UsageError("Give a FILE, or send the output to one.")
        try:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        except OSError as error:
            with suppress(OSError):  # or Python would try to flush it again on its way out
                sys.stdout.close()
            raise ExportError(f"The export is cut short: {error.strerror}. Try again.") from error
        return
    if path.exists() and not _is_export(path):
        raise ExportError(
            f"{path} exists, and is no export. Give another name, or - for standard output."
        )
    with new_file(path) as draft:
        compressed = path.suffix.lower() == ".gz"
        with gzip.open(draft, "wb", compresslevel=1) if compressed else draft.open("wb") as output:
            yield cast(IO[bytes], output)


def _is_export(path: Path) -> bool:
    if not path.is_file() or Path(f"{path.resolve()}-wal").exists():
        return False
    with _reading(str(path)) as file:
        return MAGIC.startswith(file.read(len(MAGIC)))


@contextmanager
def _reading(file: str) -> Iterator[IO[bytes]]:
    try:
        with click.open_file(file, "rb") as opened:
            start = cast(BufferedReader, opened).peek(2) if hasattr(opened, "peek") else b""
            with gzip.open(opened) if start.startswith(_GZIP) else nullcontext(opened) as source:
                yield cast(IO[bytes], source)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or "it is cut short or damaged"
        raise ExportError(f"Cannot read {file}: {cause}. Nothing was changed.") from error
