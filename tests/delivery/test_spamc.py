"""`mailnb filter` beside a running server."""

import subprocess

from testbed.mail import ALICE, spam, trained_filter
from testbed.servers.mailnb import Mailnb


def test_the_filter_asks_the_server_while_it_runs_and_gives_the_same_copy(tmp_path):
    server = Mailnb()
    listener = f'serve.spamd = "unix:{server.dir}/spamd"\nserve.workers = 1'
    server.settings_file.write_text(f'db = "{server.db}"\n{listener}')
    for db in (server.db, tmp_path / "other.db"):
        trained_filter(db).close()
    raw = b"From carol@example.net  Thu Jan  1 00:00:00 2026\nX-Spam-Flag: NO\n" + spam()

    def filtered(*options):
        command = server.command_for(*options, "filter", "--user", ALICE)
        return subprocess.run(command, input=raw, capture_output=True, check=True).stdout

    alone = filtered()
    assert b"\nX-Spam: Yes\n" in alone
    with server:
        server.wait_for_log("ready")
        assert filtered() == filtered("--db", tmp_path / "other.db") == alone
        assert server.log().count(f"sender=carol@example.net user={ALICE} verdict=spam") == 1
