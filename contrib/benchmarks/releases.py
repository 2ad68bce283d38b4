"""What comparing one mailnb executable with another needs. Each makes its own database."""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from testbed.mail import ALICE
from testbed.servers.mailnb import Mailnb

OURS = Path(sys.executable).with_name("mailnb")


@contextmanager
def as_installed() -> Iterator[None]:
    """Processes started within keep their byte code in a scratch folder, as if installed."""
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ):
        os.environ["PYTHONPYCACHEPREFIX"] = cache
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ.pop("PYTHONPATH", None)  # or the other executable might run this source
        yield


def write_by_label(folder: Path, lessons: Iterable[tuple[str, bytes]]) -> None:
    for number, (label, raw) in enumerate(lessons):
        (folder / label).mkdir(parents=True, exist_ok=True)
        (folder / label / f"{number:06}.eml").write_bytes(raw)


def teach(server: Mailnb, lessons: Iterable[tuple[str, bytes]]) -> None:
    """Alice learns each label and message, by the server's own `train`."""
    with tempfile.TemporaryDirectory() as folder:
        write_by_label(Path(folder), lessons)
        server.run("train", "--user", ALICE, "--ham", f"{folder}/ham", "--spam", f"{folder}/spam")
