"""Checks the configuration of the Dovecot that mailnb delivers to, if that is on this machine."""

import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from mailnb.doctor.findings import Finding, Status
from mailnb.feedback.schedule.kept_open import kept_open
from mailnb.feedback.schedule.roster import by_key
from mailnb.mailboxes.accounts import server_accounts
from mailnb.settings import Settings
from mailnb.settings.endpoints import parse_destination

COMMAND_SECONDS = 20
# Delivery without one of these plugins stores mail differently from IMAP, or miscounts it.
STORAGE_PLUGINS = {"mail_crypt", "quota", "zlib", "mail_compress", "replication"}


def check_dovecot(settings: Settings) -> Iterator[Finding]:
    socket = settings.serve.next_hop and parse_destination(settings.serve.next_hop).address.path
    # A running Dovecot keeps a link to its configuration beside its sockets.
    if not socket or not (link := Path(socket).with_name("dovecot.conf")).is_symlink():
        return
    file = link.resolve()  # doveconf would look for included files beside the link
    try:
        imap, lmtp = (_plugins(file, protocol) for protocol in ("imap", "lmtp"))
        limit = imap_limit(partial(_ask, file, "-f", "protocol=imap"))
    except (OSError, subprocess.SubprocessError):
        yield Finding("dovecot", Status.SKIPPED, f"This account cannot run doveconf on {file}.")
        return
    problems = []
    if missing := sorted(STORAGE_PLUGINS & imap - lmtp):
        problems.append(
            f"Dovecot loads {' and '.join(missing)} for IMAP, but not when it delivers mail. Add "
            "what is missing to mail_plugins under `protocol lmtp`, in the last file that it reads."
        )
    kept = len(kept_open(by_key(server_accounts(settings)), settings.sync.server))
    if kept > limit / 2:
        problems.append(
            f"Sync keeps {kept} IMAP sessions open, of the {limit} that Dovecot allows, which may "
            "lock people out. Raise process_limit under `service imap`, or set `keep_open = 0` "
            "under [sync.server]."
        )
    for text in problems:
        yield Finding("dovecot", Status.WARNING, text)
    if not problems:
        yield Finding("dovecot", Status.OK, "Its delivery plugins and IMAP limit are in order.")


def imap_limit(doveconf: Callable[[str, str], str]) -> int:
    """How many IMAP sessions Dovecot allows at once. `doveconf` must filter by protocol=imap."""
    for name in ("service/imap/process_limit", "default_process_limit"):
        if (value := doveconf("-h", name).strip()) != "0":
            break
    return int(value) if value.isdigit() else sys.maxsize  # Dovecot 2.4 can say "unlimited"


def _plugins(file: Path, protocol: str) -> set[str]:
    text = _ask(file, "-f", f"protocol={protocol}", "mail_plugins")
    if "{" in text:  # Dovecot 2.4 shows only how this protocol's list differs from the global one
        text += _ask(file, "mail_plugins")
    return set(re.findall(r"\w+", text)) - set(re.findall(r"(?m)(\w+) = no$", text))


def _ask(file: Path, *words: str) -> str:
    command = ("doveconf", "-c", str(file), *words)
    done = subprocess.run(command, capture_output=True, check=True, timeout=COMMAND_SECONDS)
    return done.stdout.decode(errors="replace")
