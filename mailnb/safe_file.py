"""Private files: for their owner alone, and where it matters whole or not at all.

What root makes for the service goes to the owner of its folder, so that `sudo mailnb train` or
`sudo mailnb login` does not lock the service out. `new_file` is for people, and gives nothing away.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mailnb.errors import MailnbError


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Fill the file that is yielded. It replaces `path` once it is safe on disk."""
    import tempfile  # slow, and `mailnb filter` has no use for it

    try:
        target = path.resolve()
        with tempfile.TemporaryDirectory(prefix=".mailnb-", dir=target.parent) as folder:
            draft = Path(folder, "draft")
            draft.touch(0o600)
            yield draft
            flush_to_disk(draft)
            draft.replace(target)
        flush_to_disk(target.parent)
    except OSError as error:
        raise MailnbError(
            f"Cannot write {path}: {error.strerror}. Check its folder and the free space."
        ) from error


def flush_to_disk(path: Path) -> None:
    """For a file, or for a folder whose entries have changed."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def open_private(path: Path, flags: int = 0) -> int:
    """A descriptor to write the service's file, which is made, with its folders, if need be."""
    for folder in reversed([each for each in path.parents if not each.exists()]):
        with suppress(FileExistsError):
            folder.mkdir(0o700)
            _hand_over(folder)
    descriptor = os.open(path, flags | os.O_CREAT | os.O_WRONLY | os.O_NOFOLLOW, 0o600)
    _hand_over(path, descriptor)
    return descriptor


def replace_private(path: Path, data: bytes) -> None:
    """Write the service's file whole. One writer at a time."""
    draft = path.with_name(f".{path.name}.new")
    draft.unlink(missing_ok=True)
    with os.fdopen(open_private(draft, os.O_EXCL), "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def folders_owner(path: Path) -> int:
    """To whom root would give a file made here."""
    return next(each for each in path.absolute().parents if each.exists()).stat().st_uid


def _hand_over(path: Path, descriptor: int | None = None) -> None:
    with suppress(OSError):  # a file system that has no owners
        if os.geteuid() == 0 and (folder := path.parent.stat()).st_uid:
            if descriptor is None:
                os.lchown(path, folder.st_uid, folder.st_gid)
            else:
                os.fchown(descriptor, folder.st_uid, folder.st_gid)
