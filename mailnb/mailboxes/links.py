"""Which symbolic links may be followed on the way to someone's mail.

One that leads to another person's mail would teach the wrong model, and show their subjects. One
that leads to the same person's, as when a home has moved to another disk, is followed.
"""

import errno
import os
import stat
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from mailnb.mailboxes.mailbox import MailboxError
from mailnb.printable import printable
from mailnb.users import bare_login, domain_of

MAX_LINKS = 40


class SymlinkError(MailboxError):
    def __init__(self, path: Path, target: Path, owner: str = "another user") -> None:
        super().__init__(
            f"{printable(str(path), 1000)} leads by a link to {printable(str(target), 1000)}, "
            f"which seems to be {printable(owner)}'s mail. If that is meant, give that path itself."
        )


class Way(NamedTuple):
    """How a path leads to a Maildir."""

    real: Path
    # How many links were followed, from the directory that is named after the user if there is one.
    links: int
    # The real path is named after the user too.
    named: bool

    @property
    def remoteness(self) -> tuple[bool, int]:
        """Of several users whose paths lead to one Maildir, the least remote is its owner."""
        return bool(self.links) and not self.named, self.links


def follow(path: Path, logins: Collection[str] = ()) -> Way:
    """`logins` are the names of the user whose mail this should be. May raise OSError."""
    path = path.absolute()
    names = {name.lower() for login in logins for name in (login, bare_login(login))}
    passed: list[Path] = []
    real = _resolve(path, passed)
    named = _first(real.parts, names) is not None
    if not passed or (home := _first(path.parts, names)) is None:
        return Way(real, len(passed), named)
    above: list[Path] = []
    _resolve(Path(*path.parts[:home]), above)
    way = Way(real, len(passed) - len(above), named)
    # Virtual users share one Unix owner, and are told apart only by their directories.
    domains = {domain_of(login).lower() for login in logins}
    if (top := _first(path.parts[:home], domains)) is not None:
        named = named and _first(real.parts, domains) is not None
    if (
        way.links
        and not named
        and real.is_relative_to(_resolve(Path(*path.parts[: top or home]), []))
    ):
        raise SymlinkError(path, real)
    return way


def _resolve(path: Path, passed: list[Path]) -> Path:
    """A link counts if root, we ourselves or the owner of its target made it."""
    real = Path(path.anchor)
    for part in path.parts[1:]:
        step = real.parent if part == ".." else real / part
        status = step.lstat()
        if stat.S_ISLNK(status.st_mode):
            passed.append(step)
            if len(passed) > MAX_LINKS:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), str(path))
            target = _resolve(real / step.readlink(), passed)
            if status.st_uid not in (0, os.geteuid(), target.lstat().st_uid):
                raise SymlinkError(step, target)
            step = target
        real = step
    return real


def _first(parts: Iterable[str], names: Collection[str]) -> int | None:
    return next((index for index, part in enumerate(parts) if part.lower() in names), None)
