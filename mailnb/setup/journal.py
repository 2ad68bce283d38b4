"""Applies a plan, writing down each edit before it is made.

A failure takes back the edits of its run. After a kill or a power cut, the next run does.
"""

import fcntl
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from mailnb.errors import MailnbError
from mailnb.safe_file import new_file
from mailnb.setup.edits import Compiled, Edit, File, Run, read
from mailnb.setup.host import Host, SetupError

Say = Callable[[str], None]


@dataclass
class Step:
    title: str
    edits: Sequence[Edit] = ()
    # Runs after the edits, and raises a MailnbError if they have not had their effect.
    check: Callable[[], None] | None = None


@dataclass
class Plan:
    """What was found, what is to be done, and what to tell afterwards."""

    findings: list[str] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    afterwards: str = ""
    # Why the plan can be shown here, but not carried out.
    obstacle: str = ""

    @property
    def changes_something(self) -> bool:
        return any(step.edits for step in self.steps)


class _Contents(msgspec.Struct):
    edits: list[Edit] = []
    # How many of the edits belong to runs that ended well.
    settled: int = 0


class Journal:
    def __init__(self, path: Path, host: Host, say: Say) -> None:
        self.path, self._host, self._say = path, host, say
        self._contents = self._load()

    @property
    def edits(self) -> Sequence[Edit]:
        return self._contents.edits

    @property
    def interrupted(self) -> bool:
        return len(self.edits) > self._contents.settled

    def remainder(self, plan: Plan) -> Plan:
        """The plan without the edits that are in place already, or would overwrite somebody's."""
        written = {edit.path: edit.data for edit in self.edits if type(edit) is File}
        left = Plan(list(plan.findings), [], plan.afterwards, plan.obstacle)
        for step in plan.steps:
            edits = []
            for edit in step.edits:
                if type(edit) is File and edit.needed() and _edited_since(edit, written):
                    left.findings.append(f"{edit.path} was edited after setup, and stays so.")
                elif edit.needed() or isinstance(edit, Run | Compiled):
                    edits.append(edit)
            if any(edit.needed() for edit in edits):
                left.steps.append(Step(step.title, edits, step.check))
            elif not step.edits:
                left.steps.append(step)
        return left

    def apply(self, plan: Plan) -> None:
        with self._locked():
            try:
                for step in plan.steps:
                    self._say(step.title)
                    for edit in step.edits:
                        self._contents.edits.append(edit)
                        self._save()
                        edit.apply(self._host)
                    if step.check:
                        step.check()
            except BaseException as error:
                # The cause is printed first, in case putting back fails too.
                cause = str(error) if isinstance(error, MailnbError | OSError) else "Stopped."
                self._say(f"{cause}\nPutting everything back")
                self._revert_to(self._contents.settled)
                if isinstance(error, MailnbError | OSError):
                    raise SetupError("Setup failed, and its changes were taken back.") from error
                raise
            self._contents.settled = len(self.edits)
            self._save()

    def take_back_interrupted(self) -> None:
        with self._locked():
            self._revert_to(self._contents.settled)

    def undo(self) -> None:
        with self._locked():
            self._revert_to(0)

    def _revert_to(self, length: int) -> None:
        contents = self._contents
        while len(contents.edits) > length:
            if note := contents.edits[-1].revert(self._host):
                self._say(note)
            contents.edits.pop()
            # An undo that is cut short is an interrupted run, which the next one completes.
            contents.settled = min(contents.settled, length)
            with suppress(MailnbError):  # a full disk must not stop the files from going back
                self._save()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        folder = self.path.parent
        folder.mkdir(0o700, parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            if self._load() != self._contents:
                raise SetupError("Another `mailnb setup` has run meanwhile. Run this one again.")
            yield
        finally:
            os.close(descriptor)

    def _load(self) -> _Contents:
        try:
            return msgspec.json.decode(read(self.path) or b"{}", type=_Contents)
        except msgspec.DecodeError as error:
            raise SetupError(
                f"{self.path} is damaged ({error}), so what setup changed is not known. Remove it "
                "to set up afresh. docs/hookups.md says how to bypass mailnb."
            ) from error

    def _save(self) -> None:
        if not self.edits:
            self.path.unlink(missing_ok=True)
            return
        with new_file(self.path) as draft:
            draft.write_bytes(msgspec.json.encode(self._contents))


def _edited_since(file: File, written: dict[str, bytes]) -> bool:
    return file.path in written and file.old_data not in (None, written[file.path])
