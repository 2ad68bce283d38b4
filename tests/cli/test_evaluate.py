import json
import stat

import pytest
from click.testing import CliRunner

from mailnb.cli import cli
from testbed.mail import ham, new_spam, spam
from testbed.shell import folder_of

MAIL = [pair for n in range(30) for pair in (("ham", ham(n)), ("spam", spam(n)))]
MAIL += [("spam", new_spam(40))]


def evaluate(*arguments):
    return CliRunner().invoke(cli, ["evaluate", *map(str, arguments)], catch_exceptions=False)


def figures(*arguments):
    return json.loads(evaluate(*arguments, "--json").stdout)


@pytest.fixture
def index(tmp_path):
    for folder in ("ham", "spam", "full"):
        (tmp_path / folder).mkdir()
    lines = []
    for number, (label, raw) in enumerate(MAIL):
        (tmp_path / label / f"mail {99 - number}").write_bytes(raw)
        lines.append(f"{label} ../{label}/mail {99 - number}\n")
    (tmp_path / "full/index").write_text("".join(lines))
    return tmp_path / "full/index"


def test_it_reports_the_errors_and_leaves_the_database_alone(index, tmp_path, monkeypatch):
    monkeypatch.setenv("MAILNB_DB", str(tmp_path / "real.db"))
    report = figures(index, "--warm-up", 50)
    assert (report["spam"], report["ham"]) == (31, 30)
    assert report["ham_lost"] == {"errors": 0, "of": 5, "percent": 0}
    assert (report["spam_missed"]["errors"], report["spam_missed"]["of"]) == (1, 6)
    assert "Leadlark" in report["mistakes"]["spam"][0]["sender"]
    assert "16.67%" in evaluate(index, "--warm-up", 50).stdout
    assert not (tmp_path / "real.db").exists()


def test_options_change_the_run(index):
    assert figures(index, "--limit", 7)["messages"] == 7
    assert figures(index, "--delay", 60)["unsure"] == 61
    assert figures(index, "--threshold", 100)["spam_missed"]["percent"] == 100
    assert figures(index, "--wrong-labels", "100%")["roc_error_percent"] > 50
    assert figures(index, "--overlooked", 1)["spam_missed"]["percent"] == 100
    assert figures(index, "--feedback", "corrections")["unsure"] == 61
    noisy = [figures(index, "--wrong-labels", 0.3, "--seed", seed) for seed in (1, 1, 2)]
    assert noisy[0] == noisy[1]
    assert noisy[0]["roc_error_percent"] != noisy[2]["roc_error_percent"]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "# A comment\n\n" + text.replace("\n", " \n\n"),
        lambda text: text.replace("spam ..", "Spam\t..").replace("/", "\\").rstrip(),
    ],
)
def test_an_index_as_people_save_it(index, saved):
    clean = figures(index)
    index.write_text(saved(index.read_text()))
    assert figures(index.parent.parent) == clean


def test_folders_are_replayed_in_order_of_arrival(index, tmp_path):
    (tmp_path / "ham/.DS_Store").write_bytes(b"\0\0\0\1Bud1")
    (tmp_path / "ham/twin").write_bytes(ham(0))
    (tmp_path / "late.mbox").write_bytes(b"From a Mon Mar  3 08:00:00 2025\n" + new_spam(41))
    folders = ["--spam", tmp_path / "late.mbox", "--spam", tmp_path / "spam"]
    report = figures(*folders, "--ham", tmp_path / "ham", "--warm-up", 60)
    assert report["skipped"] == {"not mail": 1, "a second copy": 1}
    assert (report["ham_lost"]["of"], report["spam_missed"]["of"]) == (0, 2)
    assert [each["name"] for each in report["mistakes"]["spam"]] == [str(tmp_path / "spam/mail 39")]


def test_the_report_is_private_and_replaces_only_a_report(index, tmp_path):
    page = tmp_path / "report.html"
    assert figures(index, "--report", page) == figures(index, "--report", page)
    assert "Quick question" in page.read_text()
    assert stat.S_IMODE(page.stat().st_mode) == 0o600
    assert "only an .html file" in evaluate(index, "--report", index).stderr
    assert index.read_text().startswith("ham ")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "Give either INDEX"),
        ("full/index --spam spam", "Give either INDEX"),
        ("nowhere", "No such file"),
        ("ham", "use --spam and --ham"),
        ("bad", "line 2: expected 'spam PATH'"),
        ("missing", "line 1: there is no file 'gone'"),
        ("empty", "no mail there"),
        ("--spam ham --ham ham", "both --spam and --ham"),
        ("--spam copy --ham ham", "both spam and ham"),
        ("full/index --warm-up 61", "only 61 messages"),
        ("full/index --wrong-labels 3", "0.03 or 3%"),
        ("full/index --threshold nan", "above 0"),
        ("full/index --report no/report.html", "not a folder"),
    ],
)
def test_bad_input_is_named(index, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    for name, text in {"bad": "ham bad\nmaybe bad", "missing": "ham gone", "empty": ""}.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "copy").write_bytes(ham(0))
    result = evaluate(*arguments.split())
    assert result.exit_code
    assert cause in result.stderr


def test_junk_and_trash_inside_the_ham_are_not_counted_as_ham(tmp_path):
    inbox = folder_of(tmp_path / "Maildir/cur", map(ham, range(3))).parent
    junk = folder_of(inbox / ".Junk/cur", map(spam, range(2)))
    folder_of(inbox / ".Trash/cur", [spam(9)])
    report = figures("--ham", inbox, "--spam", *junk.iterdir())
    assert (report["ham"], report["spam"]) == (3, 2)
    assert report["skipped"] == {"filed under Trash, so not taken for ham": 1}
