"""A private PostgreSQL server on loopback, and fixtures to import into a test module.

`postgresql` is one server for the module, `postgresql_url` a new empty database in it, and
`location` runs a test once on SQLite and once on PostgreSQL. Import all that a test reaches.
"""

import importlib.util
import itertools
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from testbed.servers.process import HOST, Server, free_port, require, unavailable

PASSWORD = "pg-test-secret"


class PostgreSQL(Server):
    """`settings` go into postgresql.conf. Without fsync, data still outlives a killed server."""

    def __init__(self, **settings):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        self.programs = Path(debian[-1] if debian else require("initdb", "postgresql")).parent
        if not importlib.util.find_spec("psycopg"):
            unavailable("psycopg is missing: pip install '.[postgresql]'")
        super().__init__()
        self.port = free_port()
        self._numbers = itertools.count()
        self._as_user = []
        if os.geteuid() == 0:  # which the server refuses
            self._as_user = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
            shutil.chown(self.dir, "nobody")
        options = ["--pwfile", self.write("password", PASSWORD), "-D", self.dir / "data"]
        options += ["-U", "mailnb", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "-N"]
        initdb = [*self._as_user, self.programs / "initdb", *options]
        subprocess.run(initdb, cwd=self.dir, check=True, stdout=subprocess.DEVNULL)
        own = {"listen_addresses": HOST, "port": self.port, "unix_socket_directories": ""}
        with (self.dir / "data/postgresql.conf").open("a") as file:
            for name, value in (own | {"fsync": "off"} | settings).items():
                file.write(f"{name} = '{value}'\n")

    def command(self):
        return [*self._as_user, self.programs / "postgres", "-D", self.dir / "data"]

    def ready(self):
        import psycopg

        try:
            return self.run("SELECT 1")
        except psycopg.OperationalError:
            return False

    def stop(self):
        """Without waiting for clients to leave, as `systemctl stop` does it."""
        self._end(signal.SIGINT)

    def kill(self):
        """With no checkpoint, so that the next start has to recover."""
        self._end(signal.SIGQUIT)

    def url(self, database="postgres"):
        return f"postgresql://mailnb:{PASSWORD}@{HOST}:{self.port}/{database}"

    def new_database(self):
        """The URL of a new, empty database."""
        name = f"test{next(self._numbers)}"
        self.run(f"CREATE DATABASE {name}")
        return self.url(name)

    def run(self, sql, url=None):
        import psycopg

        with psycopg.connect(url or self.url(), autocommit=True, connect_timeout=10) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def _end(self, how):
        # Each backend has a process group of its own, so only the server can end them all.
        self._dismiss_undertaker()
        if self.process:
            self.process.send_signal(how)
            self.process.wait(120)
            self.process = None


@pytest.fixture(scope="module")
def postgresql():
    with PostgreSQL() as server:
        yield server


@pytest.fixture
def postgresql_url(postgresql):
    return postgresql.new_database()


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "mail.db")
    return request.getfixturevalue("postgresql").new_database()
