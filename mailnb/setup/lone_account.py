"""The plan for one person's IMAP account: their settings, and a service of their own."""

import os
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path

import platformdirs

from mailnb.mailboxes.accounts import single_accounts
from mailnb.mailboxes.roles import Role
from mailnb.settings import load_settings
from mailnb.settings.sync import parse_imap_url
from mailnb.setup.edits import Addition, Edit, File, folders_for
from mailnb.setup.host import Host, SetupError, unit_word
from mailnb.setup.journal import Plan, Step
from mailnb.setup.service import Systemd
from mailnb.setup.shipped import quoted, shipped


def journal_file() -> Path:
    return platformdirs.user_state_path("mailnb") / "setup.json"


def plan(
    host: Host,
    ask_password: Callable[[], str],
    imap: str | None = None,
    user: str | None = None,
    password_file: Path | None = None,
    ca_file: Path | None = None,
) -> Plan:
    """Without `imap`, for the accounts that the settings already have, as with OAuth2."""
    settings_file = platformdirs.user_config_path("mailnb") / "mailnb.toml"
    accounts = load_settings(settings_file).sync.accounts if settings_file.exists() else ()
    known = [parse_imap_url(account.imap) for account in accounts if account.imap]
    if not imap and not known:
        raise SetupError(
            "To set up this machine's Postfix and Dovecot, run setup as root. To filter one "
            "account, name it: mailnb setup --imap imaps://LOGIN@HOST"
        )
    systemd = _systemd(host)
    edits: list[Edit] = []
    if imap and (address := parse_imap_url(imap)) not in known:
        edits += folders_for(settings_file, 0o700)
        if not password_file:
            names = (settings_file.with_name(f"password{n if n > 1 else ''}") for n in count(1))
            password_file = next(name for name in names if not name.exists())
            edits.append(File.planned(password_file, f"{ask_password()}\n", 0o600))
        values = {
            "user": user or address.login,
            "imap": imap,
            "password_file": password_file.absolute(),
            "ca_file": ca_file and ca_file.absolute(),
        }
        lines = "".join(f"{name} = {quoted(value)}\n" for name, value in values.items() if value)
        table = f"[[sync.accounts]]\n{lines}filter = true\n"
        add = Addition.to if settings_file.exists() else File.planned
        edits.append(add(settings_file, table))
    for account in accounts:
        # `--undo` leaves settings that were edited, but removes the password that they name.
        is_asked_for = account.imap == imap or (not imap and len(accounts) == 1)
        if is_asked_for and account.password_file and not account.password_file.exists():
            text = password_file.read_text() if password_file else f"{ask_password()}\n"
            edits.append(File.planned(account.password_file, text, 0o600))
    steps = [
        Step("Write down the account", edits),
        Step("Log in, and find the Junk folder", check=partial(_prove, settings_file)),
        Step("Start mailnb", systemd.edits(_unit(host, settings_file), stale=bool(edits))),
    ]
    afterwards = (
        "mailnb is learning from your folders, and will move new spam to Junk.\n"
        "To check on it: mailnb doctor\n"
        "To keep it running while you are logged out: loginctl enable-linger"
    )
    steps = [step for step in steps if step.edits or step.check]
    return Plan([], steps, afterwards, systemd.obstacle)


def left_in_place(host: Host) -> str | None:
    """After an undo, what still filters mail because it was there before setup ran."""
    if not _systemd(host).is_running:
        return None
    return (
        "mailnb was running before setup, and still filters your mail. To stop it, run: "
        "systemctl --user disable --now mailnb"
    )


def _unit(host: Host, settings_file: Path) -> str:
    command = f"{host.command_line()} --config {unit_word(settings_file)}"
    changes = {"=%h/.venvs/mailnb/bin/mailnb": f"={command}"}
    # Without it, the service would fail as soon as it had to refresh an OAuth2 token.
    if authority := os.environ.get("REQUESTS_CA_BUNDLE"):
        variable = unit_word(f"REQUESTS_CA_BUNDLE={Path(authority).absolute()}")
        changes["[Service]\n"] = f"[Service]\nEnvironment={variable}\n"
    return shipped("contrib/systemd/user/mailnb.service", changes)


def _systemd(host: Host) -> Systemd:
    return Systemd(host, platformdirs.user_config_path("systemd") / "user", for_user=True)


def _prove(settings_file: Path) -> None:
    settings = load_settings(settings_file)
    for account in single_accounts(settings):
        with closing(account.open(settings.sync)) as mailbox:
            if not any(folder.role is Role.JUNK for folder in mailbox.folders()):
                raise SetupError(
                    f"{account.location} has no Junk folder. Make one in your mail program."
                )
