import bz2
import gzip
import io
import lzma
import os
import tarfile
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailnb.mailboxes import files as sources
from mailnb.mailboxes.files import Mail, Skipped, SourceError, read_mail
from mailnb.mailboxes.mbox import split_mbox
from testbed.mail import ham, message

BOM = b"\xef\xbb\xbf"
FROM_LINE = b"From carol@example.org Mon Jan  1 10:00:00 2024"
NEW_YEAR = 1704103200
THREE = [ham(number) for number in range(3)]


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def lf(raw):
    return raw.replace(b"\r\n", b"\n")


def mbox(messages, from_line=FROM_LINE):
    return b"".join(from_line + b"\r\n" + raw + b"\r\n" for raw in messages)


def read(path):
    return [each.raw if isinstance(each, Mail) else each.reason for each in read_mail(path)]


@pytest.mark.parametrize("name", ["a.eml", "A.EML", "0001.3f2a", "a"])
@pytest.mark.parametrize("start", [b"", BOM, b"\r\n", FROM_LINE + b"\n", BOM + FROM_LINE + b"\r\n"])
@pytest.mark.parametrize("raw", [ham(), lf(ham())], ids=["crlf", "lf"])
def test_one_message_however_it_was_saved(tmp_path, name, start, raw):
    assert read(write(tmp_path / name, start + raw)) == read(tmp_path) == [raw]


def test_apple_mails_wrapping_is_taken_off(tmp_path):
    write(tmp_path / "1.emlx", b"%d   \n%s<?xml?><plist/>" % (len(ham()), ham()))
    assert read(tmp_path) == [ham()]


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize(
    "from_line",
    [
        FROM_LINE,
        b"From - Mon Jan 01 10:00:00 2024",
        b"From ",
        b"From 1786@xxx Mon Jan 01 10:00:00 +0000 2024",
    ],
)
def test_each_kind_of_mbox(tmp_path, pack, from_line):
    assert read(write(tmp_path / "Inbox", pack(mbox(THREE, from_line)))) == THREE
    assert read(write(tmp_path / "Inbox", pack(lf(mbox(THREE, from_line))))) == list(map(lf, THREE))


def test_from_lines_in_a_body_start_no_message(tmp_path):
    body = "Hello\n\nFrom here on\nNote: this\n\nFrom 9:30 on\nwe rest\n\n{}From me\n{}>From you"
    box = mbox([message(body.format(">", ">")), ham()])
    assert read(write(tmp_path / "box", box)) == [message(body.format("", "")), ham()]


def test_an_eml_file_that_quotes_an_mbox_is_one_message(tmp_path):
    raw = message(b"See:\r\n\r\n" + mbox(THREE))
    assert read(write(tmp_path / "a.eml", FROM_LINE + b"\n" + raw)) == [raw]


@given(st.integers(1, 3000), st.lists(st.integers(0, 4000), min_size=1, max_size=6))
def test_where_the_chunks_end_makes_no_difference(chunk, sizes):
    entries = [FROM_LINE + b"\n" + lf(message("x" * size + "y")) for size in sizes]
    file = io.BytesIO(b"\n".join(entries))
    found = split_mbox(b"", lambda _: file.read(chunk), limit=2000)
    expected = [len(entry) + (entry is not entries[-1]) <= 2000 for entry in entries]
    assert list(found) == [e if fits else None for e, fits in zip(entries, expected, strict=True)]


def test_a_maildir_and_its_subfolders(tmp_path):
    names = ["cur/1.a:2,S", "new/2.b", ".Archive.2024/cur/3.c,S=9:2,RS", ".Junk/new/4.d"]
    for number, name in enumerate([*names, "tmp/5.e", "cur/6.f:2,ST"]):
        write(tmp_path / name, gzip.compress(ham(number)) if number == 1 else ham(number))
    write(tmp_path / "dovecot-uidlist", b"3 V1 N2\n1 :1.a\n")
    write(tmp_path / ".Junk/maildirfolder", b"")
    write(tmp_path / "cur/7.g:2,S", b"")
    found = list(read_mail(tmp_path))
    assert {each.raw: each.folder for each in found if isinstance(each, Mail)} == {
        ham(0): (),
        ham(1): (),
        ham(2): ("Archive", "2024"),
        ham(3): ("Junk",),
    }
    assert [each for each in found if isinstance(each, Skipped)] == [
        Skipped(str(tmp_path / "cur/6.f:2,ST"), "marked as deleted"),
        Skipped(str(tmp_path / "cur/7.g:2,S"), "empty"),
    ]


def test_a_thunderbird_profile(tmp_path):
    kept, moved = (b"X-Mozilla-Status: %s\r\n" % status + ham() for status in (b"0001", b"0009"))
    write(tmp_path / "Inbox", mbox([kept, moved]))
    write(tmp_path / "Inbox.msf", b'// <!-- <mdb:mork:z v="1.4"/> -->\n')
    write(tmp_path / "Inbox.sbd/Work", mbox([ham(1)]))
    assert read(tmp_path) == [kept, "marked as deleted", "not mail", ham(1)]
    folders = [each.folder for each in read_mail(tmp_path) if isinstance(each, Mail)]
    assert folders == [("Inbox",), ("Inbox", "Work")]


def test_takeout_names_each_messages_labels(tmp_path):
    write(tmp_path / "All.mbox", mbox([b"X-Gmail-Labels: Spam,=?UTF-8?Q?Non_lu?=\r\n" + ham()]))
    assert next(read_mail(tmp_path)).gmail_labels == ("Spam", "Non lu")


def tar_of(raw):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        tar.addfile(tarfile.TarInfo("to:me"), io.BytesIO(raw))
    return archive.getvalue()


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"\0\0\0\1Bud1" + bytes(99), "not mail"),
        (b"spam ../data/000/000\nham ../data/000/001\n", "not mail"),
        (b"Note: buy milk\n\nand bread\n", "not mail"),
        (b"From time to time\nI write.\n", "not mail"),
        (b'{"from":"a@b"}', "not mail"),
        (b"12\n13\n", "not mail"),
        (b"", "empty"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + ham(), "Outlook .msg"),
        (b"\x28\xb5\x2f\xfd" + ham(), "zstd"),
        (b"PK\3\4" + ham(), "unpack it"),
        (tar_of(ham()), "unpack it"),
        (ham().decode().encode("utf-16"), "UTF-16"),
        (ham().replace(b"\n", b""), "CR alone"),
        ("From: Zoë <z@example.net>\rSubject: Hello\r\rHello.\r".encode(), "CR alone"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_mail_is_skipped_by_name(tmp_path, data, reason):
    (skipped,) = read_mail(write(tmp_path / "a.eml", data))
    assert (skipped.name, skipped.fault) == (str(tmp_path / "a.eml"), False)
    assert reason in skipped.reason


def test_a_cut_archive_and_a_dead_link_are_faults(tmp_path):
    write(tmp_path / "a.gz", gzip.compress(mbox(THREE))[:-20])
    (tmp_path / "b").symlink_to("nowhere")
    assert [each.fault for each in read_mail(tmp_path)] == [True, True]


def test_a_pipe_or_a_loop_of_links_in_a_folder_does_not_hang(tmp_path):
    write(tmp_path / "a", ham())
    os.mkfifo(tmp_path / "b")
    (tmp_path / "c").symlink_to(tmp_path)
    assert read(tmp_path) == [ham(), "not mail"]


@pytest.mark.parametrize("path", ["no/such/folder", ""])
def test_a_missing_path_is_an_error_at_once(path):
    with pytest.raises(SourceError, match=f"Cannot read '{path}'"):
        read_mail(path)


def test_an_oversized_message_is_skipped_in_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_MESSAGE_BYTES", 1 << 20)
    huge = message(b"x" * (40 << 20))
    write(tmp_path / "a.gz", gzip.compress(mbox([ham(0), huge, ham(1)]), 1))
    write(tmp_path / "b.gz", gzip.compress(huge, 1))
    tracemalloc.start()
    try:
        assert read(tmp_path) == [ham(0), "over 1 MiB", ham(1), "over 1 MiB"]
        assert tracemalloc.get_traced_memory()[1] < 12 << 20
    finally:
        tracemalloc.stop()


def test_arrival_time_comes_from_the_best_witness(tmp_path):
    date = "Mon, 1 Jan 2024 10:00:0{} +0000".format
    write(tmp_path / "a", mbox([message(Received=f"by mx; {date(1)}", Date=date(9))]))
    write(tmp_path / "b", mbox([message(Received="by mx", Date=date(9))]))
    write(tmp_path / "c", message(Date=date(2)))
    os.utime(write(tmp_path / "d", message(Date="31 Feb 99999999999 99:99")), (0, NEW_YEAR + 3))
    write(tmp_path / f"new/{NEW_YEAR + 4}.M1P2.host", message(Date=date(9)))
    assert [each.arrived - NEW_YEAR for each in read_mail(tmp_path)] == [1, 0, 2, 3, 4]
