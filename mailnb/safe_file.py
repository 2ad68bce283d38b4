"""Writes a private file that appears whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mailnb.errors import MailnbError


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Fill the file that is yielded. It replaces `path` once it is safe on disk."""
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
