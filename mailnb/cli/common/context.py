"""What every command gets from --config and --db. Nothing is read until a command asks."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from mailnb.settings import Settings, find_settings_file, load_settings
from mailnb.settings.location import chosen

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
        return chosen(self._db, lambda: self.settings.db)

    def open_filter(self, *, create: bool = False) -> "SpamFilter":
        """Only a command that learns, serves or imports may `create` the database."""
        from mailnb.spamfilter import SpamFilter

        return SpamFilter(self.db, self.settings, create=create)
