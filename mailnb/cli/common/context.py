"""What every command gets from --config and --db. Nothing is read until a command asks."""

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from mailnb.settings import Settings, find_settings_file, load_settings

if TYPE_CHECKING:
    from mailnb.spamfilter import SpamFilter


class Context:
    def __init__(self, config: Path | None, db: str | None) -> None:
        self._config = config
        self._db = db

    @cached_property
    def settings_file(self) -> Path | None:
        return self._config or find_settings_file()

    @cached_property
    def settings(self) -> Settings:
        return self.read_settings()

    def read_settings(self) -> Settings:
        return load_settings(self.settings_file) if self.settings_file else Settings()

    @property
    def db(self) -> str:
        default = platformdirs.user_data_path("mailnb") / "mailnb.db"
        # The shell leaves the ~ in `--db=~/mail.db`. Path would spoil a URL's slashes.
        given = os.path.expanduser(self._db or "")  # noqa: PTH111
        return given or self.settings.db or str(default)

    def open_filter(self) -> "SpamFilter":
        from mailnb.spamfilter import SpamFilter

        return SpamFilter(self.db, self.settings)
