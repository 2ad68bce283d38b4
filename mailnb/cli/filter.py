"""`mailnb filter`. Every failure exits 75, which tells a delivery agent to try again later."""

import contextlib
import os
import signal
from typing import NoReturn

import click

from mailnb.cli.common.context import Context
from mailnb.cli.common.whose_model import user_option
from mailnb.delivery.pipe import filter_message
from mailnb.errors import MailnbError
from mailnb.printable import printable


@click.command("filter")
@user_option
@click.pass_obj
def filter_command(context: Context, user: str) -> None:
    """Copy one message from stdin to stdout, adding the verdict's headers.

    Either the whole message comes out, scored or not, or the exit code is 75.

    \b
    Example:
      mailnb filter --user alice@example.org < message.eml
    """
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: _give_up("stopped by a signal"))
    # A caller may have left it ignored, and the scoring process could then not be waited for.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        # Not sys.stdout, which PYTHONUNBUFFERED turns into a stream that may write only a part.
        with open(0, "rb", closefd=False) as source, open(1, "wb", closefd=False) as sink:
            filter_message(source, sink, user, context.db, context.settings, _warn)
    except Exception as error:
        _give_up(str(error) if isinstance(error, MailnbError | OSError) else repr(error))


def _warn(problem: str) -> None:
    with contextlib.suppress(OSError):  # a full log must not hold up mail
        os.write(2, f"mailnb: {printable(problem, 1000)}\n".encode())


def _give_up(problem: str) -> NoReturn:
    _warn(f"the message was not filtered: {problem}")
    # Python's own exit would flush stdout again, and could block or change the exit code.
    os._exit(os.EX_TEMPFAIL)
