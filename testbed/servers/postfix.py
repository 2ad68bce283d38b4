"""A private Postfix that takes mail on loopback and can send none out. Needs root."""

import os
import shutil
import subprocess
import time
from pathlib import Path

from testbed.servers.process import HOST, Server, free_port, listening, require, send_mail, wait_for

FLUSH_SECONDS = 3
QUEUES = ("maildrop", "incoming", "active", "deferred", "hold")
FOLDERS = (*QUEUES, "bounce", "defer", "trace", "corrupt", "flush", "private", "public")

SERVICES = """
pickup   unix n - n 60 1 pickup
cleanup  unix n - n - 0 cleanup
qmgr     unix n - n 300 1 qmgr
rewrite  unix - - n - - trivial-rewrite
bounce   unix - - n - 0 bounce
defer    unix - - n - 0 bounce
trace    unix - - n - 0 bounce
verify   unix - - n - 1 verify
flush    unix n - n - 0 flush
proxymap unix - - n - - proxymap
smtp     unix - - n - - smtp
lmtp     unix - - n - - lmtp
local    unix - n n - - local
error    unix - - n - - error
retry    unix - - n - - error
discard  unix - - n - - discard
showq    unix n - n - - showq
anvil    unix - - n - 1 anvil
scache   unix - - n - 1 scache
postlog  unix-dgram n - n - 1 postlogd
"""


class Postfix(Server):
    """Takes mail for `domains` on `port`, and delivers it to an LMTP port: Dovecot's or mailnb's.

    `main` and `master` go at the end of main.cf and master.cf. `master` comes straight after the
    line of the listener on `port`, so it may begin with indented `-o` options for that.
    Deferred mail is tried again within seconds.
    """

    def __init__(self, lmtp_port, *, domains=("example.org",), main="", master=""):
        self._postconf = require("postconf", "postfix", root=True)
        super().__init__()
        self.lmtp_port, self.domains, self.main, self.master = lmtp_port, domains, main, master
        self.port = free_port()
        self.config_dir = self.dir / "etc"
        self.queue_dir = self.dir / "queue"
        self.config_dir.mkdir()
        (self.queue_dir / "pid").mkdir(parents=True)
        for folder in (self.dir / "data", *(self.queue_dir / name for name in FOLDERS)):
            folder.mkdir(0o700)
            shutil.chown(folder, "postfix")
        shutil.chown(self.queue_dir / "public", group="postdrop")
        (self.queue_dir / "public").chmod(0o710)

    def command(self):
        self._configure("main.cf", self._configuration())
        listener = f"{HOST}:{self.port} inet n - n - - smtpd"
        self._configure("master.cf", f"{SERVICES}{listener}\n{self.master}\n")
        # Rewritten by postconf, a parameter that is set twice keeps its last value in silence.
        self._configure("main.cf", self._run(self._postconf, "-n"))
        daemons = Path(self._run(self._postconf, "-h", "daemon_directory").strip())
        return [daemons / "master", "-c", self.config_dir, "-d"]

    def ready(self):
        return listening(self.port)

    def send(self, raw, recipients, sender="sender@example.net", *, port=None, **options):
        return send_mail(port or self.port, raw, recipients, sender, **options)

    def queued(self):
        """How many messages wait in the queue."""
        return self._run(require("postqueue", "postfix"), "-j").count("\n")

    def flush(self):
        self._run(require("postqueue", "postfix"), "-f")

    def drain(self, timeout=60):
        """Wait for an empty queue. Unflushed, a hasty retry can park a message for a minute."""
        flushed = time.monotonic()

        def empty():
            nonlocal flushed
            if time.monotonic() - flushed > FLUSH_SECONDS:
                self.flush()
                flushed = time.monotonic()
            return not self.queued()

        wait_for(empty, lambda: f"an empty queue:\n{self.log()}", timeout)

    def _configure(self, name, text):
        # Backdated: Postfix waits two seconds for a file that has only just been written.
        os.utime(self.write(f"etc/{name}", text), (0, 0))

    def _run(self, program, *arguments):
        command = [program, "-c", self.config_dir, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def _configuration(self):
        return f"""
compatibility_level = 3.6
queue_directory = {self.queue_dir}
data_directory = {self.dir}/data
maillog_file = {self.log_file}
maillog_file_prefixes = {self.dir}
myhostname = mx.example.org
inet_interfaces = {HOST}
inet_protocols = ipv4
mynetworks = {HOST}/32

# Nothing leaves this machine, and no name is looked up.
default_transport = error:this Postfix sends no mail out
relay_transport = $default_transport
smtp_dns_support_level = disabled
lmtp_dns_support_level = disabled
smtpd_peername_lookup = no

mydestination =
alias_maps =
virtual_mailbox_domains = {" ".join(self.domains)}
virtual_transport = lmtp:inet:{HOST}:{self.lmtp_port}
recipient_delimiter = +

# Loopback clients stand for the Internet: their mail is not touched up.
local_header_rewrite_clients =
lmtp_line_length_limit = 0
smtputf8_enable = no
message_size_limit = 104857600
virtual_mailbox_limit = 0
mailbox_size_limit = 0

queue_run_delay = 1s
minimal_backoff_time = 1s
maximal_backoff_time = 2s
in_flow_delay = 0
{self.main}
"""
