# ruff: noqa: F811 - fixtures are imported
import gzip
import json
import os
import subprocess
import sys

import pytest

from mailnb import SpamFilter
from mailnb.admin import transfer
from mailnb.store.tables.schema import SITE
from testbed.contents import assert_counts_are_the_ledgers_sum, contents, fill_folder_tables
from testbed.mail import ALICE, BOB, ham, new_spam, spam, trained_filter
from testbed.servers.postgresql import location, postgresql, postgresql_url  # noqa: F401
from testbed.shell import Shell


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    shell = Shell(tmp_path_factory.mktemp("site") / "mail.db")
    with trained_filter(shell.db, ALICE, BOB, "carol") as spam_filter:
        fill_folder_tables(spam_filter.db, ALICE)
        spam_filter.update_site_model(force=True)
        spam_filter.learn(ALICE, new_spam(), "spam")  # which the site model has yet to take in
    return shell


@pytest.fixture(scope="module")
def exported(site):
    return site.run("export").stdout_bytes


def scores(location):
    with SpamFilter(location) as spam_filter:
        messages = (ham(), spam(), new_spam(1))
        return [spam_filter.score(user, raw) for user in (ALICE, BOB, "new") for raw in messages]


def test_an_export_whose_reader_has_gone_says_only_that(site, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        command = [sys.executable, "-m", "mailnb", "--db", site.db, "export"]
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, text=True)
    assert done.stderr == "Error: The export is cut short: Broken pipe. Try again.\n"
    assert done.returncode == 1


def test_a_site_goes_to_postgresql_and_back_unchanged(site, exported, postgresql_url, tmp_path):
    there, back = Shell(postgresql_url), Shell(tmp_path / "back.db")
    assert "Imported 3 users" in there.run("import", "-", stdin=exported).stdout
    there.run("export", tmp_path / "site.jsonl.gz")
    assert gzip.decompress((tmp_path / "site.jsonl.gz").read_bytes()) == exported
    assert (tmp_path / "site.jsonl.gz").stat().st_mode & 0o777 == 0o600
    back.run("import", tmp_path / "site.jsonl.gz")
    assert contents(site.db, SITE)["segments"]
    assert contents(site.db) == contents(there.db) == contents(back.db)
    assert scores(site.db) == scores(there.db) == scores(back.db)
    assert there.json("undo", "--source", "api", "--yes")["undone"] == 1
    with SpamFilter(there.db) as spam_filter:
        assert spam_filter.label(ALICE, new_spam()) is None
        assert_counts_are_the_ledgers_sum(spam_filter)


def test_one_user_moves_with_nothing_of_the_others(site, location):
    data = site.run("export", "--user", ALICE.upper()).stdout_bytes
    lines = [json.loads(line) for line in data.splitlines()]
    assert {line[0] for line in lines if isinstance(line, list)} == {ALICE}
    Shell(location).run("import", "-", stdin=data)
    assert contents(location) == contents(site.db, ALICE)


def test_users_who_are_there_already_are_replaced_only_when_asked(site, exported, location):
    shell = Shell(location)
    trained_filter(location, ALICE, "dave", each=12).close()
    before = contents(location)
    assert f"already has {ALICE}" in shell.refusal("import", "-", stdin=exported)
    assert contents(location) == before
    dave = contents(location, "dave")
    shell.run("import", "--replace", "-", stdin=exported)
    assert contents(location, ALICE) == contents(site.db, ALICE)
    assert contents(location, "dave") == dave
    assert contents(location, SITE)["segments"] not in ([], contents(site.db, SITE)["segments"])


def test_a_cut_altered_or_foreign_file_changes_nothing(exported, location, tmp_path):
    trained_filter(location, ALICE, each=12).close()
    before = contents(location)
    lines = exported.splitlines(keepends=True)
    bad = {
        exported[:-5]: "cut short",
        exported[: len(exported) // 2]: "cut short",
        b"".join(lines[:-1]): "cut short",
        lines[0]: "cut short",
        gzip.compress(exported, 1)[:-4]: "cut short",
        b"".join(lines[:20] + lines[21:]): "checksum",
        exported.replace(b'"spam"', b'"ham"', 1): "checksum",
        exported.replace(b'"digest"', b'"digest); DROP"', 1): "damaged at line",
        exported.replace(b'["carol"', b'["mallory"', 1): "damaged at line",
        exported + exported: "more after its end",
        exported.replace(b'"version":', b'"version":9', 1): "newer mailnb",
        b"": "not a mailnb export",
        ham(): "not a mailnb export",
        b"SQLite format 3\0": "mailnb restore",
    }
    for data, why in bad.items():
        (tmp_path / "bad").write_bytes(data)
        assert why in Shell(location).refusal("import", "--replace", tmp_path / "bad")
    assert contents(location) == before


def test_a_line_has_a_limit(exported, tmp_path, monkeypatch):
    monkeypatch.setattr(transfer, "MAX_LINE_BYTES", 500)
    assert "a line of over" in Shell(tmp_path / "a.db").refusal("import", "-", stdin=exported)


def test_an_export_survives_windows(site, exported, tmp_path):
    Shell(tmp_path / "a.db").run(
        "import", "-", stdin=b"\xef\xbb\xbf" + exported.replace(b"\n", b"\r\n")
    )
    assert contents(tmp_path / "a.db") == contents(site.db)


def test_export_replaces_an_export_and_no_other_file(site, tmp_path):
    for _ in range(2):
        site.run("export", tmp_path / "site.jsonl")
    (tmp_path / "notes").write_text("mine")
    for path in (tmp_path / "notes", site.db):
        assert "is no export" in site.refusal("export", path)
    assert "Cannot write" in site.refusal("export", tmp_path / "no/folder")
    assert "no user dave" in site.refusal("export", "--user", "dave", tmp_path / "dave")
    assert "Check --db" in Shell(tmp_path / "typo.db").refusal("export", tmp_path / "site.jsonl")
    assert "Cannot read" in Shell(tmp_path / "typo.db").refusal("import", tmp_path / "missing")
    assert sorted(each.name for each in tmp_path.iterdir()) == ["notes", "site.jsonl"]
