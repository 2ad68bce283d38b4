"""The server's log, on stderr. A sender's text is quoted, escaped and cut short."""

import logging
import os
import re
import time
import traceback
from contextlib import suppress

from mailnb.delivery.decision import Decision
from mailnb.errors import MailnbError
from mailnb.printable import printable

STDERR = 2
QUIET_SECONDS = 10

log = logging.getLogger("mailnb")

_BARE_VALUE = re.compile(r"[!#-<>-\[\]-~]{1,200}")

_last_said: dict[str, float] = {}


def start_logging() -> None:
    """No time stamps: the journal, or whatever else keeps stderr, adds its own."""
    logging.basicConfig(format="%(message)s", level=logging.WARNING)
    log.setLevel(logging.INFO)


def write_line(line: str) -> None:
    """Write a message's line directly, since `logging` would cost a tenth of the proxy's time."""
    with suppress(OSError):
        os.write(STDERR, f"{line}\n".encode())


def complain(problem: str) -> None:
    """Log a warning, but not the same one again for a while."""
    now = time.monotonic()
    if now - _last_said.get(problem, -QUIET_SECONDS) >= QUIET_SECONDS:
        if len(_last_said) > 1000:
            _last_said.clear()
        _last_said[problem] = now
        log.warning("warning: %s", printable(problem, 1000))


def fault(error: BaseException) -> str:
    """Describe an error for the log.

    The text of an exception that is not mailnb's own may quote mail, so only its place is given.
    """
    if isinstance(error, MailnbError):
        return str(error)
    places = traceback.extract_tb(error.__traceback__)[-1:]
    return type(error).__name__ + "".join(f" at {at.filename}:{at.lineno}" for at in places)


def line_for(decision: Decision, seconds: float) -> str:
    score = "-" if decision.score is None else f"{decision.score:.1f}"
    rule = f" rule={value(decision.rule)}" if decision.rule else ""
    reply = f" reply={value(decision.reply)}" if decision.reply else ""
    return (
        f"queue_id={value(decision.queue_id)} message_id={value(decision.message_id)} "
        f"sender={value(decision.envelope_sender or '<>')} user={value(decision.user)} "
        f"verdict={decision.verdict} score={score} model={value(decision.model)}{rule} "
        f"ms={seconds * 1000:.1f} via={decision.via} result={decision.result}{reply}"
    )


def value(text: str | None) -> str:
    """A logfmt value, which cannot pass for a further field or line."""
    if not text or _BARE_VALUE.fullmatch(text):
        return text or "-"
    return '"' + printable(text).replace("\\", "\\\\").replace('"', '\\"') + '"'
