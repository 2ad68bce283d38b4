import os
import pwd

import pytest

from mailnb import safe_file
from mailnb.errors import MailnbError
from testbed.shell import Shell

NOBODY = pwd.getpwnam("nobody").pw_uid
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")


def test_a_file_that_was_open_to_all_is_replaced_by_a_private_one(tmp_path):
    (path := tmp_path / "report").touch(0o644)
    with safe_file.new_file(path) as draft:
        draft.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_a_failure_leaves_the_old_file(tmp_path):
    (path := tmp_path / "report").write_text("old")
    with pytest.raises(MailnbError, match="No space"), safe_file.new_file(path):
        raise OSError(28, "No space left on device")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@as_root
def test_what_root_makes_for_the_service_is_the_services_with_its_folders(tmp_path):
    os.chown(tmp_path, NOBODY, -1)
    safe_file.replace_private(tmp_path / "tokens/new/alice.json", b"{}")
    made = [(each.stat().st_uid, each.stat().st_mode & 0o077) for each in tmp_path.rglob("*")]
    assert made == [(NOBODY, 0)] * 3


@as_root
def test_login_refuses_a_token_that_the_service_could_not_read(tmp_path):
    (tmp_path / "service").mkdir()
    os.chown(tmp_path / "service", NOBODY, -1)
    (config := tmp_path / "mailnb.toml").write_text(
        '[[sync.accounts]]\nuser = "alice"\nimap = "imap://alice@127.0.0.1:1"\n'
        'oauth = { provider = "microsoft", client_id = "x", token_file = "alice.json" }'
    )
    assert "Only root could read" in Shell(tmp_path / "service/db", config).refusal("login")
