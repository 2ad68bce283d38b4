"""Makes sample mail from samples.toml. The same arguments always give the same bytes."""

import html
import re
import textwrap
import tomllib
from datetime import UTC, datetime, timedelta
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime, parseaddr
from functools import cache
from importlib.resources import files
from random import Random
from typing import Any, Literal

Kind = Literal[
    "ham",
    "spam",
    "new_spam",
    "newsletter",
    "wanted_offer",
    "wanted_alert",
    "stranger",
    "reply",
    "wave",
]

_FIRST_DATE = datetime(2025, 3, 3, 8, tzinfo=UTC)


def sample(kind: Kind, number: int, to: str) -> bytes:
    """A message with CRLF line ends. No two numbers give the same one."""
    random = Random(f"{kind} {number}")
    template = _templates()[kind][number % len(_templates()[kind])]
    sender = _filled(template["from"], random)
    domain = parseaddr(sender)[1].partition("@")[2]
    date = format_datetime(_FIRST_DATE + timedelta(hours=number, seconds=random.randrange(3600)))

    message = EmailMessage(SMTP)
    message["Received"] = f"from mail.{domain} by mx.example.org with ESMTP; {date}"
    message["From"] = sender
    message["To"] = to
    message["Subject"] = _filled(template["subject"], random)
    message["Date"] = date
    message["Message-ID"] = f"<{random.getrandbits(48):012x}.{number}@{domain}>"
    for name, value in template.get("headers", {}).items():
        message[name] = _filled(value, random)

    first, *middle, last = template["paragraphs"]
    if not template.get("whole"):
        middle = random.sample(middle, random.randint(2, 3))
    paragraphs = [_filled(text, random) for text in (first, *middle, last)]
    message.set_content("\n\n".join(map(_wrapped, paragraphs)), cte="quoted-printable")
    if template.get("html"):
        message.add_alternative(_page(paragraphs), subtype="html", cte="quoted-printable")
        message.set_boundary(f"part-{random.getrandbits(48):012x}")
    return message.as_bytes()


@cache
def _templates() -> dict[str, list[dict[str, Any]]]:
    return tomllib.loads(files("mailnb.demo").joinpath("samples.toml").read_text("utf-8"))


def _filled(text: str, random: Random) -> str:
    def choose(choices: re.Match[str]) -> str:
        choice = random.choice(choices[1].split("|"))
        return re.sub("#", lambda _: str(random.randint(1, 5)), choice)

    return re.sub(r"\{(.*?)\}", choose, text)


def _wrapped(paragraph: str) -> str:
    return paragraph if "\n" in paragraph else textwrap.fill(paragraph, 72, break_on_hyphens=False)


def _page(paragraphs: list[str]) -> str:
    body = "\n".join(f"<p>{html.escape(text)}</p>" for text in paragraphs)
    linked = re.sub(r"https?://[^\s<]+", r'<a href="\g<0>">\g<0></a>', body)
    return f"<html><body>\n{linked}\n</body></html>"
