"""What one pass has read of an account. The code that decides knows nothing else of it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from mailnb.feedback.memory import Called, Copy, Side
from mailnb.mailboxes.mailbox import Folder, MailboxError, Scan


class Followed(NamedTuple):
    """A copy as the last pass left it."""

    fingerprint: int
    flags: int


class Newcomer(NamedTuple):
    """A copy that is new in its folder. `received`, `saved` and `dated` are as in a Glimpse."""

    fingerprint: int
    called: Called
    received: float
    saved: float
    dated: bool
    copy: Copy

    @property
    def came_late(self) -> bool:
        """Whether it reached its folder after its delivery, which suggests a move.

        Some servers also say so of a file that was renamed because its flags changed.
        """
        return self.saved - self.received >= 1


@dataclass
class Reading:
    """One folder that has changed. Copies are given by key."""

    folder: Folder
    number: int
    side: Side
    scan: Scan
    # The folder has just appeared, or the first sync has not finished reading it.
    new: bool
    # The flags of the copies to follow from now on.
    flags: dict[int, int]
    # The copies that the last pass knew here.
    followed: dict[int, Followed]
    # The copies that were followed until now, and have been crowded out by newer ones.
    let_go: set[int]
    newcomers: list[Newcomer] = field(default_factory=list)
    # For each message that was newly delivered to the inbox, whether it had passed mailnb.
    stamped: list[bool] = field(default_factory=list)
    # The answers to a digest that reached the inbox without passing mailnb, each with its time.
    requests: dict[int, float] = field(default_factory=dict)
    # The flags of the copies whose start has not been read, by failure or for lack of time.
    pending: dict[int, int] = field(default_factory=dict)


@dataclass
class Look:
    folders: list[Folder]
    # For each folder that has changed, by its number.
    readings: dict[int, Reading] = field(default_factory=dict)
    # The folders that are neither Junk nor ordinary. Each has 0, or a Trash its UIDVALIDITY.
    other_folders: dict[str, int] = field(default_factory=dict)
    # The folders of a first sync that the next pass is to go on with.
    postponed: set[str] = field(default_factory=set)
    # Why each of these folders could not be read, wholly or in part.
    problems: dict[str, str] = field(default_factory=dict)
    # At most so many messages went through Junk while the other folders were being read.
    later_junk_gaps: float = 0
    # The subscribed folders, for lazy_expunge.py. They are read only if a folder is new.
    subscriptions: list[str] | None = None
    # What cut a first sync short.
    failure: MailboxError | None = None
