# ruff: noqa: F811 - fixtures are imported
import itertools
import time
from datetime import UTC, datetime

import pytest

from mailnb import SpamFilter
from mailnb.admin.history import Selection, latest
from mailnb.admin.undo import Undo
from mailnb.learning.lesson import Lesson
from testbed.mail import ALICE, BOB, spam
from testbed.servers.postgresql import location, postgresql  # noqa: F401
from testbed.shell import Shell


def teach(spam_filter, user, number, source="move"):
    spam_filter.learn_many(user, [Lesson.of(spam(number), "spam", source=source)])


def labelled(spam_filter, user):
    return [number for number in range(9) if spam_filter.label(user, spam(number))]


@pytest.fixture
def site(location, monkeypatch):
    """Alice and Bob take turns, a millisecond apart."""
    clock = itertools.count(time.time(), 0.001)
    with SpamFilter(location) as spam_filter:
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: next(clock))
            for number, source in enumerate(["move", "train", "rescue", "move", "move"]):
                for user in (ALICE, BOB):
                    teach(spam_filter, user, number, source)
        yield spam_filter


def test_the_latest_of_all_users_come_newest_first(site):
    found = [(event.owner, event.position) for event in latest(site, Selection(), 3)]
    assert found == [(BOB, 5), (ALICE, 5), (BOB, 4)]
    assert len(latest(site, Selection(), 99)) == 10


def test_one_event_is_undone_by_its_position(site):
    Undo(site, Selection(ALICE, position=2)).run()
    assert (labelled(site, ALICE), labelled(site, BOB)) == ([0, 2, 3, 4], [0, 1, 2, 3, 4])


def test_what_is_learned_after_the_preview_is_spared(site):
    undo = Undo(site, Selection(sources=("move",)))
    teach(site, ALICE, 8)
    assert (undo.users, undo.changes) == ([ALICE, BOB], 6)
    assert [event.position for event, _ in undo.preview(4)] == [1, 4, 5, 5]
    undo.run()
    assert labelled(site, ALICE) == [1, 2, 8]


def test_a_command_can_name_an_exact_span_and_several_sources(site, location):
    times = [event.at for event in reversed(latest(site, Selection(ALICE), None))]
    since, until = (datetime.fromtimestamp(times[n] - 1e-5, UTC).isoformat() for n in (1, 4))
    span = ("--since", since, "--until", until, "--source", "move", "--source", "Rescue")
    assert Shell(location).json("undo", "--user", ALICE, *span, "--yes")["undone"] == 2
    assert labelled(site, ALICE) == [0, 1, 4]
