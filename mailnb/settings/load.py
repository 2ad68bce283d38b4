"""Finds and reads the settings file."""

import os
import re
import tomllib
from pathlib import Path

import msgspec
import platformdirs

from mailnb.errors import SettingsError
from mailnb.settings.location import located
from mailnb.settings.root import Settings

MAX_FILE_BYTES = 16 << 20
SYSTEM_FILE = Path("/etc/mailnb/mailnb.toml")


def find_settings_file() -> Path | None:
    personal = platformdirs.user_config_path("mailnb") / "mailnb.toml"
    return next((path for path in (personal, SYSTEM_FILE) if os.access(path, os.F_OK)), None)


def load_settings(path: str | os.PathLike[str]) -> Settings:
    path = Path(path)
    folder = path.absolute().parent

    def beside_file(kind: type, value: object) -> Path:
        if kind is not Path or not isinstance(value, str):
            raise TypeError("Expected a path in quotes")
        return folder / os.path.expanduser(value)  # noqa: PTH111 - Path's raises

    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise SettingsError(f"{path} is over {MAX_FILE_BYTES >> 20} MiB: not a settings file.")
        document = tomllib.loads(data.decode("utf-8-sig"))
        settings = msgspec.convert(document, Settings, dec_hook=beside_file)
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}. Check --config.") from error
    except UnicodeDecodeError as error:
        raise SettingsError(f"{path} is not UTF-8. Save it again as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{path} is not valid TOML: {error}.") from error
    except msgspec.ValidationError as error:
        hint = "docs/settings.md lists every setting"
        if re.search(r"unknown field .* at `\$\.(users|domains)", str(error)):
            hint += ', and a name with a dot goes in quotes: [domains."example.org"]'
        elif str(error).endswith(".mode`"):
            hint = 'Use "flag", "tag" or "off"'
        raise SettingsError(f"{path}: {error}. {hint}.") from error
    if settings.db:
        return msgspec.structs.replace(settings, db=located(settings.db, folder))
    return settings
