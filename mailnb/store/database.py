"""What the rest of the store asks of a database. Every failure is a StoreError."""

from collections.abc import Iterable, Sequence, Sized
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

Value = str | int | float | bytes | None
Row = tuple[Any, ...]


class Query(NamedTuple):
    sql: str
    values: Sequence[Value]


class Database(Protocol):
    """One connection, for one thread at a time.

    SQL must suit both databases, with `?` for each value. Booleans are stored as the integers 0 and
    1, so pass `int(flag)`.
    """

    @property
    def name(self) -> str:
        """The path or URL, without any password."""

    @property
    def in_transaction(self) -> bool: ...

    def rows(self, sql: str, values: Sequence[Value] = ()) -> list[Row]:
        """Run one statement. Outside a transaction it commits by itself, in one round trip.

        A SELECT outside a transaction waits only briefly for a lock, since mail may be waiting for
        it. Every other statement waits much longer.
        """

    def run_many(self, sql: str, rows: Iterable[Sequence[Value]]) -> None: ...

    def transaction(self, *owners: str) -> AbstractContextManager[None]:
        """All or nothing, with no other writer on these owners' rows. May be nested.

        Name every owner in the outermost call, which locks them in an order that cannot deadlock.
        To carry on after a StoreError, catch it outside a nested transaction.
        """

    def exclusive(self) -> AbstractContextManager[None]:
        """A transaction that shuts out all other transactions, whatever their owners."""

    def snapshot(self) -> AbstractContextManager[None]:
        """Reads that all see the same moment, and hold up no writer."""

    def revision(self) -> object:
        """Two of these are equal only if nothing was written between them, by any connection."""

    def size(self) -> int:
        """Bytes on disk."""

    def check_pages(self) -> None:
        """Read the whole file, if there is one. Raise a StoreError if it is damaged."""

    def scrub(self) -> None:
        """Clear deleted rows out of the files. Slow; call it outside any transaction."""

    def close(self) -> None: ...


def marks(values: Sized) -> str:
    """Return a `?` for each value, to put in `IN (…)`."""
    return ", ".join("?" * len(values))
