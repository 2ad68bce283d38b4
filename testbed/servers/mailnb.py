"""`mailnb serve` as a process of its own, with its own settings file and database."""

import subprocess
import sys

from testbed.servers.process import HOST, Server, free_port, listening

PROGRAM = (sys.executable, "-m", "mailnb")


class Mailnb(Server):
    """`listen` names the listeners to open; `ports` then has a port for each.

    `settings` is the text of the settings file. If that opens listeners itself, give their
    ports as `ports`, so that the start waits for them. The database `db` may be trained at any
    time, and everything may be changed before a restart.
    """

    def __init__(
        self,
        *listen,
        next_hop=None,
        settings="",
        db=None,
        ports=None,
        arguments=(),
        program=PROGRAM,
    ):
        super().__init__()
        self.listen, self.next_hop, self.arguments = listen, next_hop, arguments
        self.program = program
        self.ports = {name: free_port() for name in listen} | (ports or {})
        self.db = db or self.dir / "mailnb.db"
        self.settings_file = self.write("mailnb.toml", settings)

    def command(self):
        options = [f"--{name}={HOST}:{self.ports[name]}" for name in self.listen]
        if self.next_hop:
            options.append(f"--next-hop={self.next_hop}")
        return self.command_for("serve", *options, *self.arguments)

    def ready(self):
        return all(listening(port) for port in self.ports.values())

    def command_for(self, *arguments):
        options = ("--config", self.settings_file, "--db", self.db)
        return [str(word) for word in (*self.program, *options, *arguments)]

    def run(self, *arguments):
        """The output of another command, run with the same settings and database."""
        done = subprocess.run(self.command_for(*arguments), capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout
