from types import SimpleNamespace

import pytest

from mailnb.feedback.schedule import turns


@pytest.mark.parametrize(("held", "pause"), [(0.005, 0.005), (3, turns.PAUSE_SECONDS)])
def test_the_pause_after_a_turn_is_no_longer_than_the_turn(monkeypatch, held, pause):
    """Or a first sync of a thousand small mailboxes would spend two minutes in pauses."""
    clock, slept = SimpleNamespace(now=100.0), []
    fake = SimpleNamespace(monotonic=lambda: clock.now, sleep=slept.append)
    monkeypatch.setattr(turns, "time", fake)
    shared = turns.Turns()
    for _ in range(2):
        with shared.take():
            clock.now += held
    assert slept == [0, pytest.approx(pause)]
