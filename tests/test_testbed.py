import subprocess
import sys
from pathlib import Path

from testbed.servers.process import listening, wait_for

KILLED = """
import os
from testbed.servers.mailnb import Mailnb
with Mailnb("spamd") as server:
    print(server.ports["spamd"], server.dir, flush=True)
    os.kill(os.getpid(), 9)
"""


def test_a_server_does_not_outlive_a_test_run_that_is_killed():
    top = Path(__file__).parents[1]
    done = subprocess.run([sys.executable, "-c", KILLED], cwd=top, capture_output=True, text=True)
    port, folder = done.stdout.split(maxsplit=1)
    wait_for(lambda: not listening(int(port)) and not Path(folder.strip()).exists(), "its end")
