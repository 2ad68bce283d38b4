"""The server's log, on stderr. A sender's text is quoted, escaped and cut short."""

import logging
import os
import re
import time
import traceback
from contextlib import suppress
from typing import Literal

from mailnb.delivery.stamp import Recipient
from mailnb.errors import MailnbError
from mailnb.printable import printable
from mailnb.verdict import Verdict

Result = Literal["passed", "deferred", "refused"]

STDERR = 2
QUIET_SECONDS = 10
MAX_HEADER_BYTES = 64 << 10

log = logging.getLogger("mailnb")

_BARE_VALUE = re.compile(r"[!#-<>-\[\]-~]{1,200}")
_HEADER_END = re.compile(rb"\n\r?\n")
_MESSAGE_ID = re.compile(rb"\n(?i:message-id):\s{0,99}([^\r\n]{0,200})")
_RECEIVED = re.compile(rb"\nReceived:([^\n]*(?:\n[ \t][^\n]*)*)")
_QUEUE_ID = re.compile(rb"\sid ([\w.-]{1,60})")

_last_said: dict[str, float] = {}


def start_logging() -> None:
    """No time stamps: the journal, or whatever else keeps stderr, adds its own."""
    logging.basicConfig(format="%(message)s", level=logging.WARNING)
    log.setLevel(logging.INFO)
    # aiosmtpd logs a client's text as it came.
    logging.getLogger("mail.log").setLevel(logging.CRITICAL)


def write_line(line: str) -> None:
    """For the line that every message gets: `logging` would cost a tenth of the proxy's time."""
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
    """For the log. Of a foreign exception only the place is told: its text may quote mail."""
    if isinstance(error, MailnbError):
        return str(error)
    places = traceback.extract_tb(error.__traceback__)[-1:]
    return type(error).__name__ + "".join(f" at {at.filename}:{at.lineno}" for at in places)


def message_fields(raw: bytes, sender: str, queue_id: str) -> str:
    """Without a queue id from the protocol, the one in the latest Received header will do."""
    end = _HEADER_END.search(raw, 0, MAX_HEADER_BYTES)
    header = b"\n" + raw[: end.start() if end else MAX_HEADER_BYTES]
    received = None if queue_id else _RECEIVED.search(header)
    if received and (found := _QUEUE_ID.search(received[1])):
        queue_id = found[1].decode()
    message_id = found[1].decode(errors="replace") if (found := _MESSAGE_ID.search(header)) else ""
    return (
        f"queue_id={value(queue_id)} message_id={value(message_id.strip())} "
        f"sender={value(sender or '<>')}"
    )


def verdict_name(recipient: Recipient, verdict: Verdict | None) -> str:
    return verdict.name if verdict else "skipped" if recipient.mode == "off" else "unscored"


def verdict_fields(recipient: Recipient, verdict: Verdict | None) -> str:
    user = value(recipient.user or recipient.address)
    fields = f"user={user} verdict={verdict_name(recipient, verdict)}"
    if verdict is None:
        return f"{fields} score=- model=-"
    fields += f" score={verdict.shown_score:.1f} model={value(verdict.model)}"
    return f"{fields} rule={value(verdict.rule)}" if verdict.rule else fields


def value(text: str | None) -> str:
    """A logfmt value, which cannot pass for a further field or line."""
    if not text or _BARE_VALUE.fullmatch(text):
        return text or "-"
    return '"' + printable(text).replace("\\", "\\\\").replace('"', '\\"') + '"'
