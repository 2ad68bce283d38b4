"""The kinds of change that setup makes. Each holds what is needed to take it back.

`revert` may be called whether or not `apply` was reached, and more than once. It never discards
what somebody else has written since, and returns a note if it had to leave something.
"""

import grp
import os
import pwd
import shlex
import stat
import tempfile
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Self

from msgspec import Struct

from mailnb.safe_file import new_file
from mailnb.setup.host import Host, SetupError


class Saved(Struct):
    """A file as it was."""

    data: bytes
    mode: int
    uid: int
    gid: int
    modified_ns: int

    @classmethod
    def of(cls, path: Path) -> Self | None:
        if (data := read(path)) is None:
            return None
        status = path.stat()
        mode = stat.S_IMODE(status.st_mode)
        return cls(data, mode, status.st_uid, status.st_gid, status.st_mtime_ns)

    def restore(self, path: Path) -> None:
        with new_file(path) as draft:
            draft.write_bytes(self.data)
            os.chown(draft, self.uid, self.gid)
            draft.chmod(self.mode)
            os.utime(draft, ns=(self.modified_ns, self.modified_ns))


class Change(Struct, tag=True):
    """The journal stores each subclass under its name, so renaming one would break `--undo`."""

    def needed(self) -> bool:
        return True

    def describe(self) -> str:
        """This edit's line in the plan, or nothing if it is too small to mention."""
        return ""

    def apply(self, host: Host) -> None:
        raise NotImplementedError

    def revert(self, host: Host) -> str | None:
        raise NotImplementedError


class Run(Change):
    """A command to run when setup applies its edits, and one to run when it takes them back.

    A reload has to come after its files in both directions, so it is two of these: one with only
    `undo` ahead of the files, and one with only `do` behind them.
    """

    do: tuple[str, ...] = ()
    undo: tuple[str, ...] = ()
    # Whether it is needed even if nothing else in its step is.
    alone: bool = False
    # Runs after either command, and returns once that has taken effect.
    wait: tuple[str, ...] = ()

    def needed(self) -> bool:
        return self.alone

    def describe(self) -> str:
        return f"run {shlex.join(self.do)}" if self.do else ""

    def apply(self, host: Host) -> None:
        self._run(host, self.do)

    def revert(self, host: Host) -> str | None:
        try:
            self._run(host, self.undo)
        except SetupError as error:  # a server that is down must not keep the files from going back
            return str(error)
        return None

    def _run(self, host: Host, command: tuple[str, ...]) -> None:
        if command:
            host.run(*command)
            if self.wait:
                host.run(*self.wait)


class Account(Change):
    name: str
    home: str

    def needed(self) -> bool:
        with suppress(KeyError):
            return not pwd.getpwnam(self.name)
        return True

    def describe(self) -> str:
        return f"add the system account {self.name}"

    def apply(self, host: Host) -> None:
        options = ("--system", "--user-group", "--no-create-home", "--shell", "/usr/sbin/nologin")
        host.run("useradd", *options, "--home-dir", self.home, self.name)

    def revert(self, host: Host) -> str | None:
        if self.needed():
            return None
        if Path(self.home).exists():
            return f"What was learned stays in {self.home}, and so does its owner, {self.name}."
        return Run(undo=("userdel", self.name)).revert(host)


class Folder(Change):
    path: str
    mode: int = 0o755

    def needed(self) -> bool:
        return not Path(self.path).is_dir()

    def apply(self, host: Host) -> None:
        Path(self.path).mkdir(exist_ok=True)
        Path(self.path).chmod(self.mode)

    def revert(self, host: Host) -> None:
        with suppress(OSError):  # it is gone already, or it holds somebody's files
            Path(self.path).rmdir()


class Link(Change):
    path: str
    target: str

    def needed(self) -> bool:
        return not os.path.lexists(self.path)

    def describe(self) -> str:
        return f"link {self.path} to {self.target}"

    def apply(self, host: Host) -> None:
        Path(self.path).symlink_to(self.target)

    def revert(self, host: Host) -> None:
        path = Path(self.path)
        if path.is_symlink() and path.readlink() == Path(self.target):
            path.unlink()


class File(Change, kw_only=True):
    """A file to write. If it exists already, it keeps its owner and mode."""

    path: str
    data: bytes
    before: Saved | None
    mode: int = 0o644
    group: str | None = None

    @classmethod
    def planned(cls, path: Path, text: str, mode: int = 0o644, group: str | None = None) -> Self:
        data = text.encode(errors="surrogateescape")
        return cls(path=str(path), data=data, before=Saved.of(path), mode=mode, group=group)

    @property
    def old_data(self) -> bytes | None:
        return self.before.data if self.before else None

    @property
    def is_secret(self) -> bool:
        return not self.mode & stat.S_IROTH

    def needed(self) -> bool:
        return self.data != self.old_data

    def describe(self) -> str:
        return f"{'change' if self.before else 'write'} {self.path}"

    def apply(self, host: Host) -> None:
        if read(Path(self.path)) != self.old_data:
            raise SetupError(f"{self.path} has changed since it was read. Run setup again.")
        self.write(self.data)

    def revert(self, host: Host) -> str | None:
        path = Path(self.path)
        now = read(path)
        if now is None or now == self.old_data:
            return None
        if now != self.data:
            return self.revert_edited(host, now)
        put_back(path, self.before)
        return None

    def revert_edited(self, host: Host, now: bytes) -> str | None:
        # mailnb's settings do nothing by themselves, and the next setup will use them again.
        if self.before or self.path.endswith(".toml"):
            return f"{self.path} was edited after setup, and is left as it is."
        names = (Path(f"{self.path}.saved{number or ''}") for number in count())
        aside = Path(self.path).rename(next(name for name in names if not name.exists()))
        return f"{self.path} was edited after setup, and is kept as {aside}."

    def write(self, data: bytes) -> None:
        path = Path(self.path)
        group = grp.getgrnam(self.group).gr_gid if self.group else -1
        file = Saved.of(path) or Saved(data, self.mode, -1, group, 0)
        Saved(data, file.mode, file.uid, file.gid, self.modified_ns()).restore(path)

    def modified_ns(self) -> int:
        return time.time_ns()


class Amendment(File, kw_only=True):
    """A change that is made to a file even if somebody has edited it since setup wrote it."""


class Removal(Change):
    path: str
    before: Saved | None

    def needed(self) -> bool:
        return bool(self.before)

    def describe(self) -> str:
        return f"remove {self.path}"

    def apply(self, host: Host) -> None:
        Path(self.path).unlink()

    def revert(self, host: Host) -> None:
        if not Path(self.path).exists():
            put_back(Path(self.path), self.before)


class Addition(File, kw_only=True):
    """Lines in somebody else's file."""

    lines: bytes

    @classmethod
    def to(cls, path: Path, text: str) -> Self:
        before, lines = Saved.of(path), text.encode()
        old = before.data if before else b""
        data = old + (b"" if old.endswith(b"\n") else b"\n") + lines
        return cls(path=str(path), data=data, before=before, lines=lines)

    def revert_edited(self, host: Host, now: bytes) -> str | None:
        if self.lines not in now:
            return super().revert_edited(host, now)
        self.write(now.replace(self.lines, b"", 1))
        return None


class Parameters(File, kw_only=True):
    """Settings in Postfix's main.cf."""

    new: dict[str, str]
    # The values that main.cf had for those parameters, where it set them.
    old: dict[str, str]
    # A parameter whose value holds one of these strings sends mail to mailnb.
    leads: tuple[str, ...]

    @classmethod
    def of(cls, host: Host, wanted: dict[str, str], leads: tuple[str, ...]) -> Self:
        path = host.postfix_folder / "main.cf"
        before = Saved.of(path)
        assert before
        now = main_cf(host, host.postfix_folder, "-n")
        new = {name: value for name, value in wanted.items() if now.get(name) != value}
        old = {name: now[name] for name in new if name in now}
        data = _edited(host, before.data, new, [])
        return cls(path=str(path), data=data, before=before, new=new, old=old, leads=leads)

    def revert_edited(self, host: Host, now: bytes) -> str | None:
        values = main_cf(host, Path(self.path).parent, "-n")
        ours = [name for name, value in self.new.items() if values.get(name) == value]
        for name, value in values.items():
            was_there = f"{name} " in (text := os.fsdecode(self.old_data or b"")) and value in text
            if name not in ours and not was_there and any(lead in value for lead in self.leads):
                raise SetupError(
                    f"{name} in {self.path} was edited after setup, and leads to mailnb. "
                    "Point it elsewhere, then run `mailnb setup --undo` again."
                )
        old = {name: self.old[name] for name in ours if name in self.old}
        self.write(_edited(host, now, old, [name for name in ours if name not in old]))
        theirs = [n for n in self.new if n not in ours and values.get(n) != self.old.get(n)]
        return f"Edited after setup, and left so: {', '.join(theirs)}." if theirs else None

    def modified_ns(self) -> int:
        # Postfix waits until main.cf is two seconds old, in case it is half written. This one is
        # replaced in one step, so it is backdated.
        return time.time_ns() - 2 * 10**9


class Compiled(Change):
    """A compiled Sieve script. Delivery cannot write in Dovecot's folder to make this itself."""

    script: str
    binary: str
    before: Saved | None

    @classmethod
    def of(cls, script: Path) -> Self:
        binary = script.with_suffix(".svbin")
        return cls(str(script), str(binary), Saved.of(binary))

    def needed(self) -> bool:
        return not self.before

    def apply(self, host: Host) -> None:
        host.run("sievec", "-c", host.dovecot_file, self.script)

    def revert(self, host: Host) -> None:
        put_back(Path(self.binary), self.before)


Edit = Run | Account | Folder | Link | File | Amendment | Removal | Addition | Parameters | Compiled


def read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def put_back(path: Path, before: Saved | None) -> None:
    if before:
        before.restore(path)
    else:
        path.unlink(missing_ok=True)


def folders_for(path: Path, mode: int = 0o755) -> list[Folder]:
    return [Folder(str(each), mode) for each in reversed(path.parents) if not each.is_dir()]


def main_cf(host: Host, folder: Path, option: str) -> dict[str, str]:
    lines = (
        line.partition(" =") for line in host.run("postconf", "-c", folder, option).split("\n")
    )
    return {name: value.strip() for name, _, value in lines if name}


def _edited(host: Host, data: bytes, values: dict[str, str], removed: list[str]) -> bytes:
    """postconf edits a copy, so that all the changes take effect at once."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "main.cf")
        copy.write_bytes(data)
        for option, words in (("-e", [f"{n} = {v}" for n, v in values.items()]), ("-X", removed)):
            if words:
                os.utime(copy, (0, 0))
                host.run("postconf", "-c", folder, option, *words)
        return copy.read_bytes()
