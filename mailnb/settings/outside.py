"""Text that a setting has mailnb fetch from a file or a command. Read anew at each use."""

import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryFile

from mailnb.errors import SettingsError
from mailnb.printable import printable

MAX_BYTES = 64 << 20
COMMAND_SECONDS = 120


def file_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return _text(file.read(MAX_BYTES + 1), str(path))
    except OSError as error:
        raise SettingsError(
            f"Cannot read {path}: {error.strerror}. Check the path, and who may read it."
        ) from error


def command_text(command: Sequence[str]) -> str:
    """No shell. Only the program is ever named: its arguments and output may be secret."""
    program = printable(command[0])
    with TemporaryFile() as output:
        try:
            subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                timeout=COMMAND_SECONDS,
                check=True,
            )
        except OSError as error:
            raise SettingsError(
                f"Cannot run '{program}': {error.strerror}. Give the program and each argument "
                'apart, as in ["doveadm", "user", "*"].'
            ) from None
        except subprocess.SubprocessError as error:
            status = getattr(error, "returncode", None)
            problem = f"failed with status {status}" if status else "did not finish"
            raise SettingsError(f"'{program}' {problem}. Try it as mailnb's own user.") from None
        output.seek(0)
        return _text(output.read(MAX_BYTES + 1), f"The output of '{program}'")


def _text(data: bytes, origin: str) -> str:
    if len(data) > MAX_BYTES:
        raise SettingsError(
            f"{origin} is over {MAX_BYTES >> 20} MiB. Check that it is the right one."
        )
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise SettingsError(f"{origin} is not UTF-8. Save it again as UTF-8.") from None
