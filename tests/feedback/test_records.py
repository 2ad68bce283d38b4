import pytest

from testbed.people import FLAGGED, STRONG_HAM, STRONG_SPAM


@pytest.mark.parametrize("table", ["sync_accounts", "sync_pages"])
def test_damaged_folder_state_is_read_afresh_and_changes_no_label(person, table):
    junked, later = person.gets(), person.gets()
    rescued, flagged = (person.gets("Junk", headers=FLAGGED) for _ in range(2))
    person.sync()
    person.move(junked, "INBOX", "Junk")
    person.move(rescued, "Junk", "INBOX")
    person.sync()
    person.spam.db.rows(f"UPDATE {table} SET data = ?", [b"\xc1"])
    person.gets()
    [warning] = person.sync().warnings
    assert "damaged" in warning
    person.move(later, "INBOX", "Junk")
    labels = person.labels(junked, rescued, flagged, later)
    assert labels == [STRONG_SPAM, STRONG_HAM, None, STRONG_SPAM]
