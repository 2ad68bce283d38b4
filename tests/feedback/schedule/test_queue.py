import threading

from mailnb.feedback.schedule import queue
from mailnb.feedback.schedule.queue import Queue, retry_delay
from mailnb.mailboxes.mailbox import BusyError, LoginError, MailboxError


def test_retries_slow_down_to_a_limit():
    assert [retry_delay(MailboxError(), n) for n in (1, 2, 3, 9, 10**6)] == [2, 4, 8, 300, 300]
    assert [retry_delay(LoginError(), n) for n in (1, 2, 10**6)] == [60, 120, 1800]


def test_a_server_that_throttles_is_left_alone_as_long_as_it_asks():
    busy = BusyError()
    busy.retry_after = 90
    assert [retry_delay(busy, n) for n in (1, 8)] == [90, 256]


def test_failing_accounts_get_a_quarter_of_the_connections(monkeypatch):
    monkeypatch.setattr(queue, "FIRST_RETRY_SECONDS", 0)
    turns, broken, sound = Queue(4), [(f"broken{n}", "") for n in range(5)], ("sound", "")
    turns.keep([*broken, sound])
    for key in sorted(turns.take() for _ in range(6)):
        turns.give_back(key, 0, None if key == sound else MailboxError())
    hanging = turns.take()
    assert hanging in broken
    for _ in range(3):
        assert turns.take() == sound
        turns.give_back(sound, 0, None)
    turns.keep(broken)
    threading.Timer(0.05, turns.close).start()
    assert turns.take() is None
