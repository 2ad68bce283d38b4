"""Passwords, from a file, a command or the environment. Read anew at each use."""

import os

from mailnb.errors import SettingsError
from mailnb.settings.outside import command_text, file_text
from mailnb.settings.sync import Source


def password(source: Source) -> str:
    if source.password_file:
        text, origin = file_text(source.password_file), str(source.password_file)
    elif source.password_command:
        text, origin = command_text(source.password_command), "`password_command`"
    else:
        text, origin = os.environ.get(source.password_env or "", ""), f"${source.password_env}"
    # Only the line end goes: a password may begin or end with a space.
    if not (line := text.lstrip("\r\n").partition("\n")[0].rstrip("\r")):
        raise SettingsError(f"{origin} gives no password. It must be on the first line.")
    return line
