import pytest

from testbed.page import Page


@pytest.fixture
def page(new_person, tmp_path):
    return Page(new_person("maildir"), tmp_path / "mail.db")


@pytest.fixture
def any_page(person, tmp_path):
    """On each kind of mailbox."""
    return Page(person, tmp_path / "mail.db")
