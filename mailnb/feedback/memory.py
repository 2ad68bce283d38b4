"""What sync remembers of one message. `rules.py` says how that changes.

The structs and the enums' numbers are stored: add to them only at the end.
"""

from enum import IntEnum

import msgspec

from mailnb.mailboxes.mailbox import Folder


class Side(IntEnum):
    """The two kinds of folder that teach. Only a move from one to the other is a strong label."""

    ORDINARY = 1
    JUNK = 2


def side_of(folder: Folder) -> Side | None:
    """None for a folder that teaches nothing."""
    label = folder.role.label
    return None if label is None else Side.JUNK if label == "spam" else Side.ORDINARY


class Called(IntEnum):
    """What mailnb itself said of the message."""

    NOT_SPAM = 0
    FLAGGED = 1
    # Called spam, but left for the user's own rules to file.
    TAGGED = 2
    # Flagged only because a filter ahead of mailnb had.
    UPSTREAM = 3

    @property
    def flagged(self) -> bool:
        return self in (Called.FLAGGED, Called.UPSTREAM)

    @property
    def own_verdict(self) -> bool:
        return self in (Called.FLAGGED, Called.TAGGED)


class Cause(IntEnum):
    """Why a message is owed a label."""

    MOVED_TO_JUNK = 1
    RESCUED = 2
    FOUND_IN_JUNK = 3
    FOUND_OUTSIDE_JUNK = 4
    JUNK_KEYWORD = 5
    NOT_JUNK_KEYWORD = 6
    # Read, and left where it was.
    KEPT = 7
    # Answered, starred or filed.
    HANDLED = 8
    # Read, and moved to Trash.
    DELETED = 9


class Copy(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One message in one folder, which is given by its number."""

    folder: int
    key: int
    flags: int


class Memory(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """All that is remembered of one message. Times are in seconds since 1970."""

    received: int
    called: Called = Called.NOT_SPAM
    copies: tuple[Copy, ...] = ()
    # Where it last arrived, and when that was or when its last copy went.
    side: Side | None = None
    folder: int = 0
    touched: int = 0
    read_at: int = 0
    # Being kept, handled or deleted teaches nothing more, as after a move or once it has counted.
    no_weak_ham: bool = False
    # Why it is owed a label, if it is, and when that is due. 0 is at once, whatever the clock says.
    cause: Cause | None = None
    due: int = 0
    # It has been both in Junk and in an ordinary folder.
    crossed: bool = False
    # It had the junk keyword when it was last seen.
    junk_keyword: bool = False
    # Its last copy vanished along with its whole folder, so if it reappears, that is no move.
    orphaned: bool = False
    # The IMAP filter has yet to score it.
    unjudged: bool = False
    # While the IMAP filter is moving it, the next UID that Junk had before the move.
    moving: int = 0
    # mailnb itself is about to move it to this side.
    expected: Side | None = None
    # Its latest copy in Trash, which may have gone since.
    trashed: Copy | None = None
    # Its copies are no longer followed, for lack of room. They may well be where they were.
    let_go: bool = False
    # Until then, coming back to Junk with a junk keyword is the work of a mail program's filter.
    guarded_until: int = 0
    # How often it has left Junk and come back with a junk keyword between two passes.
    round_trips: int = 0
    # While it waits in Trash, its packed lesson, since Trash may be emptied before that is due.
    held: bytes = b""

    @property
    def is_to_be_held(self) -> bool:
        return self.cause is Cause.DELETED and not self.held

    @property
    def can_be_fetched(self) -> bool:
        return bool(self.copies) or self.cause is Cause.DELETED
