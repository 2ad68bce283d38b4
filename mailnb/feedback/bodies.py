"""Fetches the messages whose copies sync remembers."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from mailnb.feedback.fingerprint import content_of, read_fingerprint
from mailnb.feedback.memory import Cause, Copy, Memory
from mailnb.feedback.tracker import Tracker
from mailnb.mail.headers import read_fields
from mailnb.mailboxes.mailbox import DELETED, MAX_MESSAGE_BYTES, Folder, FolderError, Mailbox


class Bodies:
    def __init__(
        self,
        mailbox: Mailbox,
        tracker: Tracker,
        folders: Sequence[Folder],
        alive: Callable[[], None] = lambda: None,
    ) -> None:
        self._alive = alive
        self._mailbox = mailbox
        self._tracker = tracker
        numbers = {f.name: number for number, f in tracker.state.folders_by_number().items()}
        self._folders = {numbers[f.name]: f for f in folders if f.name in numbers}
        # Why a message will never be fetched, by fingerprint.
        self.refused: dict[int, str] = {}
        self.problems: list[str] = []

    def fetch(self, fingerprints: Iterable[int]) -> Iterator[tuple[int, Folder, bytes]]:
        """Leaves out what has just gone, cannot be read, or is now in `refused`."""
        wanted: dict[int, dict[int, int]] = defaultdict(dict)
        for fingerprint in fingerprints:
            memory = self._tracker.messages[fingerprint]
            copy = _best_copy(memory)
            if copy.folder in self._folders:
                wanted[copy.folder][copy.key] = fingerprint
        for number, by_key in wanted.items():
            folder = self._folders[number]
            try:
                for key, raw in self._mailbox.fetch(folder, self.confirmed(folder, by_key)):
                    self._alive()
                    yield by_key[key], folder, raw
            except FolderError as error:
                self.problems.append(str(error))

    def confirmed(self, folder: Folder, by_key: dict[int, int]) -> list[int]:
        """The keys that still name these messages. A restore may have given one to another."""
        keys = []
        for glimpse in self._mailbox.glimpse(folder, list(by_key)):
            fingerprint = by_key[glimpse.key]
            if glimpse.size > MAX_MESSAGE_BYTES:
                self.refused[fingerprint] = f"over {MAX_MESSAGE_BYTES >> 20} MiB"
            elif not read_fields(glimpse.header):
                self.refused[fingerprint] = (
                    "not mail, or stored in a form that only the server can read"
                )
            elif content_of(read_fingerprint(glimpse)[0]) == content_of(fingerprint):
                keys.append(glimpse.key)
        return keys


def _best_copy(memory: Memory) -> Copy:
    if memory.trashed and memory.cause is Cause.DELETED:
        return memory.trashed
    return max(memory.copies, key=lambda c: (not c.flags & DELETED, c.folder == memory.folder))
