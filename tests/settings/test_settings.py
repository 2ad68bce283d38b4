import pytest

from mailnb.errors import SettingsError
from mailnb.settings import load_settings


def load(tmp_path, data):
    (tmp_path / "mailnb.toml").write_bytes(data)
    return load_settings(tmp_path / "mailnb.toml")


def test_a_file_saved_on_windows(tmp_path):
    assert load(tmp_path, b"\xef\xbb\xbf# caf\xc3\xa9\r\nthreshold = 6\r\n").threshold == 6


def test_paths_start_beside_the_file(tmp_path):
    assert load(tmp_path, b'db = "data/mail.db"').db == str(tmp_path / "data/mail.db")
    assert load(tmp_path, b'db = "~no-such-user/a"').db == str(tmp_path / "~no-such-user/a")
    assert load(tmp_path, b'db = "postgresql:///mail"').db == "postgresql:///mail"


@pytest.mark.parametrize(
    ("data", "named"),
    [
        (b"treshold = 6", "`treshold`"),
        (b"[serve]\nnexthop = 'x'", "`nexthop`"),
        (b'[users."a@b"]\nmod = "tag"', "`mod`"),
        (b"[users.alice.smith]\nmode = 'tag'", "in quotes"),
        (b'threshold = "6"', "threshold"),
        (b"threshold = 6,5", "line 1"),
        (b"threshold = 0", "threshold"),
        (b'mode = "Tag"', '.Tag.*"flag", "tag" or "off"'),
        (b'block = ["not an address"]', "not an address"),
        ("mode = “tag”".encode(), "line 1"),
        ("threshold = 6".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_mistake_is_named(tmp_path, data, named):
    with pytest.raises(SettingsError, match=named):
        load(tmp_path, data)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(SettingsError, match=r"absent\.toml"):
        load_settings(tmp_path / "absent.toml")
