import pytest

from mailnb.settings.endpoints import parse_address, parse_destination


@pytest.mark.parametrize("text", ["mx.example.org:24", "mx.example.org.:24", "[::1]:24", "unix:/a"])
def test_an_address_reads_as_it_is_written(text):
    assert str(parse_address(text)) == text


@pytest.mark.parametrize("text", ["a..b:24", ".a:24", "a" * 64 + ":24", "a:65536", "a", "unix:"])
def test_what_could_never_be_connected_to_is_refused(text):
    with pytest.raises(ValueError, match="is not an address"):
        parse_address(text)


@pytest.mark.parametrize("path", ["/m/{users}", "/m/{domain}/{local", "/m/%d/%n", "/m/%{user}"])
def test_a_maildir_with_an_unknown_placeholder_is_refused(path):
    with pytest.raises(ValueError, match="placeholder"):
        parse_destination(f"maildir:{path}")


def test_a_maildir_may_be_at_home(monkeypatch):
    monkeypatch.setenv("HOME", "/home/alice")
    assert parse_destination("maildir:~/{local}").address.path == "/home/alice/{local}"


@pytest.mark.parametrize(
    ("hop", "listener", "loops"),
    [
        ("localhost:24", "24", True),
        ("24", "0.0.0.0:24", True),
        ("[::1]:24", "[::]:24", True),
        ("unix:/a", "unix:/a", True),
        ("unix:/a", "unix:/b", False),
        ("24", "25", False),
        ("[::1]:24", "127.0.0.1:24", False),
        ("imap.example.org:24", "0.0.0.0:24", False),
    ],
)
def test_a_next_hop_that_leads_back(hop, listener, loops):
    assert parse_address(hop).reaches(parse_address(listener)) is loops
