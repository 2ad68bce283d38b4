"""One message from a stream to a stream, for procmail, maildrop, fetchmail and getmail.

A child process scores it, so that neither a crash nor a hang there keeps it from going on.
"""

import os
import pickle
import re
import select
import shutil
import signal
from collections.abc import Callable
from typing import BinaryIO, NoReturn

from mailnb.delivery.stamp import Stamper
from mailnb.errors import MailnbError
from mailnb.printable import printable
from mailnb.settings import Settings
from mailnb.verdict import Verdict

# `From : alice@example.org` is a header, in RFC 5322's obsolete syntax.
_MBOX_LINE = re.compile(rb"From (?![ \t]*:)[^\n]*\n")


def split_mbox_line(raw: bytes) -> tuple[bytes, bytes]:
    """The `From ` line that delivery agents put first and want back first, and the message."""
    end = found.end() if (found := _MBOX_LINE.match(raw)) else 0
    return raw[:end], raw[end:]


def sender_in(mbox_line: bytes) -> str | None:
    """MAIL FROM, as a delivery agent wrote it there: "" for a bounce, None if it is not told."""
    word = b"".join(mbox_line.split()[1:2]).strip(b"<>").decode(errors="replace")
    if mbox_line.startswith((b"From MAILER-DAEMON ", b"From <> ")):
        return ""
    return word if "@" in word else None


def filter_message(
    source: BinaryIO,
    sink: BinaryIO,
    address: str,
    db: str,
    settings: Settings,
    warn: Callable[[str], None],
) -> None:
    """Unless this raises, the whole message has been written."""
    mbox_line, raw = split_mbox_line(source.read(settings.serve.max_message_bytes))
    stamper = Stamper(settings)
    recipient = stamper.recipient(address)
    verdict = None
    if recipient.user is None:
        warn(f"the message goes on unscored: '{printable(address, 60)}' cannot be a user")
    elif recipient.wants_verdict:
        try:
            renamed, sender = stamper.rename(raw), sender_in(mbox_line)
            verdict = _score_in_child(recipient.user, renamed, sender, db, settings)
        except (MailnbError, OSError) as error:
            warn(f"the message goes on unscored: {error}")
    sink.write(mbox_line)
    sink.write(stamper.stamp(raw, recipient, verdict))
    shutil.copyfileobj(source, sink)
    sink.flush()


def _score_in_child(
    user: str, raw: bytes, sender: str | None, db: str, settings: Settings
) -> Verdict:
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as answers, os.fdopen(writing, "wb") as answering:
        child = os.fork()
        if not child:
            _answer(answering, user, raw, sender, db, settings)
        try:
            answering.close()
            if not select.select([answers], [], [], settings.serve.score_timeout)[0]:
                raise MailnbError("scoring took longer than serve.score_timeout")
            answer: Verdict | str = pickle.load(answers)
        except (EOFError, pickle.UnpicklingError) as error:
            raise MailnbError("the scoring process died") from error
        finally:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
    if isinstance(answer, str):
        raise MailnbError(answer)
    return answer


def _answer(
    answering: BinaryIO, user: str, raw: bytes, sender: str | None, db: str, settings: Settings
) -> NoReturn:
    try:
        # Should the parent be killed, this must not hold its output open for ever.
        signal.alarm(int(settings.serve.score_timeout) + 2)
        answer: Verdict | str
        try:
            from mailnb.spamfilter import SpamFilter

            with SpamFilter(db, settings, create=False) as spam_filter:
                [answer] = spam_filter.score_each([user], raw, sender)
        except Exception as error:
            answer = str(error) if isinstance(error, MailnbError) else printable(repr(error))
        pickle.dump(answer, answering)
        answering.flush()
    finally:
        os._exit(0)
