"""What sync remembers of one account. Changes last only once saved, all together or not at all.

The structs are stored, each blob with a digest: add fields only with defaults. A field that is
renamed keeps its stored `name`.
"""

import math
import time
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TypeVar

import msgspec
from msgspec import field, msgpack
from xxhash import xxh32_digest

from mailnb.delivery.decision import kept_since
from mailnb.errors import DamageError, StoreError
from mailnb.feedback.borrow import Borrow
from mailnb.feedback.fingerprint import as_recorded
from mailnb.feedback.memory import Memory, Side
from mailnb.feedback.rules import Circumstances, not_after
from mailnb.feedback.teaching.reversals import Burst
from mailnb.feedback.whereabouts import is_news, whereabouts
from mailnb.mailboxes.accounts import Account
from mailnb.mailboxes.mailbox import Cursor, Folder
from mailnb.mailboxes.roles import Role
from mailnb.store.database import Database
from mailnb.store.tables.delivered import places
from mailnb.store.tables.folders import AccountRows, stored_accounts

# Messages are stored in so many pages, so that a pass rewrites only those that it has changed.
PAGES = 32
# How many times a change is tried, if another process keeps saving the account first.
ATTEMPTS = 5
# The length of `State.stamped`.
STAMPS_NOTED = 20
RETRY_UNREADABLE_SECONDS = 600
_DIGEST_BYTES = 4

_Stored = TypeVar("_Stored")


class DamagedStateError(StoreError):
    def __init__(self) -> None:
        super().__init__(
            "This account's folder state is damaged. Sync mends that by reading its folders "
            "afresh, and keeps all labels. Check the disk."
        )


class FolderState(msgspec.Struct):
    """A Junk or ordinary folder. Each `Copy` names its folder by `number`, which is our own."""

    number: int
    side: Side
    cursor: Cursor
    # The flags of copies that could not be read when they came.
    unreadable: dict[int, int] = {}
    retry_at: float = math.inf
    # How many copies are too old to be followed, and by when those had been received.
    older: int = 0
    horizon: float = 0
    # The fingerprints of what mailnb itself has put here since the folder was read.
    moved_here: list[int] = []


class TrashState(msgspec.Struct):
    number: int
    cursor: Cursor


class State(msgspec.Struct):
    """All that is remembered of an account, apart from its messages."""

    # When the first sync began, or 0 before that.
    started_at: float = 0
    folders: dict[str, FolderState] = {}
    last_number: int = 0
    # The folders that are not followed. Each has 0, or a Trash its validity, by which it is
    # recognised if it is renamed.
    other_folders: dict[str, int] = field(default_factory=dict, name="unread_folders")
    # For the latest flagged messages, whether each was delivered to Junk.
    delivered_to_junk: list[bool] = field(default_factory=list, name="landings")
    # For the latest messages that were delivered to the inbox, whether each had passed mailnb.
    stamped: list[bool] = []
    # When there is next work to do even if no folder changes, as when kept mail comes due.
    due: float = math.inf
    last_move_at: float | None = None
    # How many labels were learned in bulk since the model was last replayed.
    unsettled: int = 0
    # mailnb has filtered it over IMAP, so its mail does not pass mailnb on the way in, and a
    # header that names mailnb may be a sender's.
    filtered: bool = field(default=False, name="lone")
    # While a first sync is being read: the folders that are left, and the messages found so far.
    unfinished: list[str] = []
    found_so_far: list[int] = field(default_factory=list, name="backlog")
    # These messages were rescued, if flagged mail turns out to be delivered to Junk.
    unconfirmed_rescues: list[int] = field(default_factory=list, name="undecided")
    # Some other filter delivers to Junk too, so unflagged mail there need not be a person's doing.
    others_file: bool = False
    # When each side last had a gap that no message was found for.
    gaps_at: dict[Side, int] = {}
    junk_opened_at: float | None = None
    # The latest burst of reversed labels, and the latest that was large enough to warn of.
    burst: Burst | None = None
    alarm: Burst | None = None
    saved_at: float = 0
    # How far each Sent folder has been read.
    sent: dict[str, Cursor] = {}
    # The folders that look like the one in which Dovecot's lazy_expunge keeps deleted mail.
    expunge_folders: list[str] = field(default_factory=list, name="bins")
    # A bit for each page of messages that has been stored, by which a lost page is noticed.
    pages: int = 0
    # How far each Trash has been read, and how many messages have gone through Junk unseen since.
    trash: dict[str, TrashState] = {}
    junk_gaps: int = 0

    def in_first_sync(self, folder: Folder) -> bool:
        return not self.started_at or folder.name in self.unfinished

    def folders_by_number(self) -> dict[int, Folder]:
        """Only the name and the role: these cannot be opened."""
        roles = {Side.JUNK: Role.JUNK, Side.ORDINARY: Role.ORDINARY}
        followed = {f.number: Folder(name, roles[f.side], b"") for name, f in self.folders.items()}
        return followed | {
            f.number: Folder(name, Role.TRASH, b"") for name, f in self.trash.items()
        }


def decode_state(data: bytes) -> State:
    return _decoded(data, State) if data else State()


def damaged_accounts(db: Database, owner: str | None = None) -> list[tuple[str, str]]:
    """Reads all of one owner's folder state, or everyone's. Gives each owner with the account."""
    keys = [key for key in stored_accounts(db) if owner in (None, key[0])]
    return [key for key in keys if _is_damaged(db, AccountRows(db, *key))]


def whose_state(owner: str) -> str:
    return f"the folder state of {owner}"


def _is_damaged(db: Database, rows: AccountRows) -> bool:
    try:
        with db.snapshot():
            _messages_in(rows.pages(), _decoded(rows.state()[1], State))
    except (DamagedStateError, DamageError):
        return True
    return False


def _messages_in(pages: Mapping[int, bytes], state: State) -> dict[int, Memory]:
    if any(state.pages >> page & 1 and page not in pages for page in range(PAGES)):
        raise DamagedStateError
    messages: dict[int, Memory] = {}
    for page in pages.values():
        messages |= _decoded(page, dict[int, Memory])
    return messages


def _encoded(content: object) -> bytes:
    data = msgpack.encode(content)
    return data + xxh32_digest(data)


def _decoded(data: bytes, kind: type[_Stored]) -> _Stored:
    """Format 1 stored no digest. One that does not match is left on, and so fails to decode."""
    try:
        content, digest = data[:-_DIGEST_BYTES], data[-_DIGEST_BYTES:]
        return msgpack.decode(content if xxh32_digest(content) == digest else data, type=kind)
    except (msgspec.DecodeError, TypeError, UnicodeError) as error:
        raise DamagedStateError from error


class Tracker:
    """One account's `State`, and a `Memory` for each of its messages, as loaded from the store."""

    def __init__(self, account: Account, borrow: Borrow) -> None:
        self._account = account
        self._borrow = borrow
        self._changed_pages: set[int] = set()
        # The messages whose new place is yet to be written to the record of verdicts.
        self._news: set[int] = set()
        with borrow() as spam:
            self._recorded_since = kept_since(spam.settings)
            self._revision, self._saved = self._rows(spam.db).state()
        self.state = State() if self._revision is None else _decoded(self._saved, State)

    @property
    def messages(self) -> Mapping[int, Memory]:
        """By fingerprint. Read on first use, so a quiet pass never pays for them."""
        return self._messages

    @cached_property
    def _messages(self) -> dict[int, Memory]:
        with self._borrow() as spam:
            rows = self._rows(spam.db)
            try:
                return _messages_in(rows.pages(), self.state)
            except DamagedStateError:
                rows.check_revision(self._revision)  # a restore takes pages away too
                raise

    def remember(self, fingerprint: int, memory: Memory) -> None:
        if (before := self._messages.get(fingerprint)) != memory:
            if memory.received >= self._recorded_since and is_news(before, memory):
                self._news.add(as_recorded(fingerprint))
            self._messages[fingerprint] = memory
            self._changed_pages.add(_page(fingerprint))

    def forget(self, fingerprints: Iterable[int]) -> None:
        for fingerprint in fingerprints:
            del self._messages[fingerprint]
            self._changed_pages.add(_page(fingerprint))

    def adopt(self, state: State, messages: Mapping[int, Memory]) -> None:
        """Replace all that was remembered."""
        self.state = state
        self.forget(self._messages.keys() - messages.keys())
        for fingerprint, memory in messages.items():
            self.remember(fingerprint, memory)
        self.update_due()

    def mind_the_clock(self, now: float, kept_seconds: int) -> None:
        """If the clock has been set back, bring stored times back too, or work would wait."""
        state = self.state
        if now >= max(state.saved_at, state.started_at):
            return
        given = Circumstances(int(now), kept_seconds, perhaps_rescued=False)
        for fingerprint, memory in self._messages.items():
            self.remember(fingerprint, not_after(memory, given, RETRY_UNREADABLE_SECONDS))
        for folder in state.folders.values():
            folder.horizon = min(folder.horizon, now)
            folder.retry_at = 0 if folder.unreadable else math.inf
        state.started_at, state.saved_at, state.gaps_at = min(state.started_at, int(now)), now, {}
        self.update_due()

    @property
    def unsaved(self) -> bool:
        return bool(self._changed_pages) or _encoded(self.state) != self._saved

    def save(self, db: Database) -> None:
        """Call inside the user's transaction. If that fails, this object must not be used again."""
        pages: dict[int, dict[int, Memory]] = {page: {} for page in self._changed_pages}
        if pages:
            for fingerprint, memory in self._messages.items():
                if (page := _page(fingerprint)) in pages:
                    pages[page][fingerprint] = memory
        self.update_due()
        self.state.saved_at = time.time()
        self.state.pages |= sum(1 << page for page in pages)
        self._saved = _encoded(self.state)
        encoded = {page: _encoded(content) for page, content in pages.items()}
        self._revision = self._rows(db).save(self._revision, self._saved, encoded)
        self._changed_pages.clear()
        if self._news:
            self._tell_record(db)

    def commit(self) -> None:
        with self._borrow() as spam, spam.db.transaction(self._account.user):
            self.save(spam.db)

    def update_due(self) -> None:
        if self._changed_pages:
            self.state.due = min(map(_due, self._messages.values()), default=math.inf)

    def _tell_record(self, db: Database) -> None:
        news = {f: memory for f, memory in self._messages.items() if as_recorded(f) in self._news}
        seen = whereabouts(news, self.state.folders_by_number())
        places.note_seen(db, self._account.user, seen, time.time())
        places.expire(db, self._recorded_since, self._account.user)
        self._news.clear()

    def _rows(self, db: Database) -> AccountRows:
        return AccountRows(db, self._account.user, self._account.key)


def _due(memory: Memory) -> float:
    if memory.moving or memory.unjudged or memory.is_to_be_held:
        return 0
    return memory.due if memory.cause and memory.can_be_fetched else math.inf


def _page(fingerprint: int) -> int:
    return (fingerprint >> 32) % PAGES
