"""Runs a command in this process, as a user would type it."""

import json

from click.testing import CliRunner

from mailnb.cli import cli


class Shell:
    def __init__(self, db, config=None):
        self.db = str(db)
        self._options = ["--db", self.db, *(["--config", str(config)] if config else [])]

    def run(self, *arguments, stdin=None, code=0):
        words = [*self._options, *map(str, arguments)]
        result = CliRunner().invoke(cli, words, input=stdin, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def refusal(self, *arguments, code=1, **options):
        return self.run(*arguments, code=code, **options).stderr


def folder_of(path, messages):
    path.mkdir(parents=True)
    for number, raw in enumerate(messages):
        (path / f"{number:03}.eml").write_bytes(raw)
    return path
