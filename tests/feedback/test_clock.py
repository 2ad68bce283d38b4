"""A clock that is set back or forward loses no move."""

import os
import time
from unittest import mock

import pytest

from mailnb.feedback.status import account_status
from testbed.people import FLAGGED, SEEN, STRONG_HAM, STRONG_SPAM, WEAK_HAM, MaildirPerson

TEN_MINUTES = 1 / 144


@pytest.mark.parametrize("days", [-TEN_MINUTES, -400, 400])
def test_moves_on_either_side_of_the_jump_are_learned(person, days_pass, days):
    before, after, flagged = person.gets(), person.gets(), person.gets("Junk", headers=FLAGGED)
    person.sync()
    person.move(before, "INBOX", "Junk")
    days_pass(days)
    person.move(flagged, "Junk", "INBOX")
    assert person.labels(before, flagged) == [STRONG_SPAM, STRONG_HAM]
    assert abs(account_status(person.spam.db, person.account).synced_at - time.time()) < 60
    days_pass(-days)
    person.move(after, "INBOX", "Junk")
    assert person.labels(after) == [STRONG_SPAM]


def test_a_maildir_whose_own_times_go_back_with_the_clock_was_not_restored(tmp_path, days_pass):
    def ten_minutes_ahead(path, **options):
        status = lstat(path, **options)
        ahead = {
            name: getattr(status, name) + 600 * 10**9 for name in ("st_mtime_ns", "st_ctime_ns")
        }
        return mock.Mock(
            wraps=status, st_mode=status.st_mode, st_size=0, st_mtime=status.st_mtime + 600, **ahead
        )

    person, lstat = MaildirPerson(tmp_path), os.lstat
    mail = person.gets()
    days_pass(TEN_MINUTES)
    with mock.patch("os.lstat", ten_minutes_ahead):
        person.sync()
        person.move(mail, "INBOX", "Junk")
        assert person.labels(mail) == [STRONG_SPAM]
    days_pass(-TEN_MINUTES)
    person.move(mail, "Junk", "INBOX")
    assert person.labels(mail) == [STRONG_HAM]


def test_mail_read_while_the_clock_was_ahead_waits_three_days_and_no_more(person, days_pass):
    mail = person.gets()
    person.sync()
    days_pass(400)
    person.flag(mail, "INBOX", SEEN)
    person.sync()
    days_pass(-400)
    assert person.labels(mail) == [None]
    days_pass(3.1)
    assert person.labels(mail) == [WEAK_HAM]
