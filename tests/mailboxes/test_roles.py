import unicodedata

import pytest

from mailnb.mailboxes.roles import Role, role_of
from mailnb.settings.sync import SyncSettings


@pytest.mark.parametrize(
    ("name", "role"),
    [
        ("INBOX", "ordinary"),
        ("Archive/2024", "ordinary"),
        ("Junkyard", "ordinary"),
        ("Projects/Shared", "ordinary"),
        ("!!!", "ordinary"),
        ("SPAM", "junk"),
        ("Junk Email", "junk"),
        ("inbox/Spam/2023", "junk"),
        (unicodedata.normalize("NFD", "Courrier indésirable"), "junk"),
        ("Deleted Items/Junk", "trash"),
        ("Удалённые", "trash"),
        ("Gesendete Elemente", "sent"),
        ("Entwürfe", "drafts"),
        ("[Gmail]/Spam", "junk"),
        ("[Google Mail]/Bin", "trash"),
        ("[Gmail]/All Mail", "ignored"),
        ("[Gmail]/Starred", "ignored"),
        ("Virtual/Unread", "ignored"),
        ("Archive/spam", "junk"),
        ("Old account/Junk E-mail/2019", "junk"),
        ("Archives/2024/Sent", "sent"),
        ("Old account/Trash/Spam", "trash"),
        ("Lists/Bulk", "ordinary"),
    ],
)
def test_usual_names(name, role):
    assert role_of(name.split("/"), SyncSettings()) == role


def test_settings_special_use_and_names_all_count():
    settings = SyncSettings(junk=("INBOX.Rubbish", "lists/SPAM"), ignore=("Junk/Samples",))
    marked = {("Quarantine",): Role.JUNK}
    for name in ("Rubbish", "INBOX/Rubbish/Old", "Lists/spam", "Quarantine/Old", "Spam"):
        assert role_of(name.split("/"), settings, marked) is Role.JUNK, name
    assert role_of(("Junk", "Samples"), settings, marked) is Role.IGNORED
    assert role_of(("Lists",), settings, marked) is Role.ORDINARY
