"""The process in which `mailnb serve` syncs folders and keeps the site model up to date.

It ends when the server closes its stdin. The server starts it again if it ends sooner.
"""

import os
import signal
import sys
import threading
from contextlib import closing
from functools import partial

from mailnb.delivery.log import complain, fault, start_logging
from mailnb.delivery.workers.frames import read_frame
from mailnb.settings import Settings

FIRST_PAUSE_SECONDS = 5
SITE_MODEL_SECONDS = 120
STOP_SECONDS = 3


def main() -> None:
    os.nice(10)  # scoring comes first
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    start_logging()
    (db, settings), _ = read_frame(sys.stdin.buffer)
    stop = threading.Event()
    threading.Thread(target=_end_with_server, args=(stop,), daemon=True).start()
    threading.Thread(target=_keep_site_model, args=(db, settings, stop), daemon=True).start()
    if settings.sync.server or settings.sync.accounts:
        try:
            _sync(db, settings, stop)
        except Exception as error:
            complain(f"sync stopped: {fault(error)}")
            sys.exit(1)
    stop.wait()


def _sync(db: str, settings: Settings, stop: threading.Event) -> None:
    from mailnb.feedback.schedule.runner import Runner
    from mailnb.server.sync_log import log_pass

    with closing(Runner(db, settings)) as runner:
        runner.run(stop, partial(log_pass, db, runner.borrow))


def _end_with_server(stop: threading.Event) -> None:
    os.read(sys.stdin.fileno(), 1)
    stop.set()
    threading.Event().wait(STOP_SECONDS)
    os._exit(0)  # both jobs are safe to cut off at any point


def _keep_site_model(db: str, settings: Settings, stop: threading.Event) -> None:
    pause = FIRST_PAUSE_SECONDS
    while not stop.wait(pause):
        from mailnb.spamfilter import SpamFilter

        pause = SITE_MODEL_SECONDS
        try:
            with SpamFilter(db, settings) as spam_filter:
                spam_filter.update_site_model()
        except Exception as error:
            complain(f"the site model was not updated: {fault(error)}")


if __name__ == "__main__":
    main()
