"""The PostgreSQL store, which several hosts may share.

Writers take one advisory lock for each owner, so only those on the same user wait for each other.
Every wait has a limit. A lost connection is a StoreError, and the next call connects again.
"""

import itertools
import re
import select
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import lru_cache
from typing import Any

import psycopg
from psycopg import errors
from psycopg.abc import RV, PQGen
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from psycopg.types.numeric import Int8BinaryDumper, NumericBinaryLoader
from xxhash import xxh3_64_intdigest

from mailnb.errors import DamageError, RefusedValueError, StoreError
from mailnb.settings.location import name_of
from mailnb.store import transactions
from mailnb.store.database import Row, Value
from mailnb.store.postgresql import migrations
from mailnb.store.tables import schema

# How long to wait for a server that has stopped answering.
READ_ANSWER_SECONDS = 10.0
ANSWER_SECONDS = 300.0
# After a connection attempt timed out, calls fail at once for this long, so that mail flows.
PAUSE_SECONDS = 5.0

# The URL may override each of these.
_CONNECTION_DEFAULTS = {
    "connect_timeout": 3,
    "application_name": "mailnb",
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
}
# A host that dies in a transaction must not keep its locks.
_SESSION = (
    "SET idle_in_transaction_session_timeout = '10min'; SET tcp_keepalives_idle = 10; "
    "SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3; SET jit = off; "
    # PostgreSQL's parallel workers wait for each other at each page of an index, which makes a
    # search slower.
    "SET min_parallel_index_scan_size = '1TB'; SET client_encoding = 'UTF8'"
)
# Every transaction shares this lock, and `exclusive` takes it alone. Its key is a pair of numbers,
# so it cannot collide with an owner's lock.
_EVERYONE = f"{int.from_bytes(b'mlnb')}, 0"
_FAILURES = (psycopg.Error, OverflowError, UnicodeError)
_BAD_VALUES = (psycopg.DataError, psycopg.IntegrityError, OverflowError, UnicodeError)
_REMEDIES = {
    "55P03": "is locked by another process. Let that finish, or end it, and try again",
    "40P01": "had two writers in each other's way. Try again",
    "53100": "cannot grow: the server's disk is full. Free some space and try again",
    "25006": "is read-only. Name the primary server, not a standby",
    "42501": "denies this login access. Make the login the owner of the database",
    "3F000": "gives this login no schema. Make the login the owner of the database",
}
_UNREACHABLE = (
    "cannot be reached. Check that the server is up, and the host, database, login and password"
)
# This is kept for the whole process, since a caller may open the database again after a failure.
_paused_until: dict[str, float] = {}


class _Connection(psycopg.Connection[Row]):
    """TCP notices a dead host, but not a live one whose server hangs."""

    patience: float | None = READ_ANSWER_SECONDS

    def wait(self, gen: PQGen[RV], interval: float = 0.1, timeout: float | None = None) -> RV:
        try:
            return super().wait(gen, interval, timeout or self.patience)
        except errors._WaitTimeout:
            if timeout:
                raise
            self.pgconn.finish()
            raise errors.ConnectionTimeout("the server does not answer") from None


class _SumLoader(NumericBinaryLoader):
    """SUM and AVG give plain numbers, as in SQLite."""

    def load(self, data: Any) -> Any:
        number = super().load(data)
        return int(number) if number.as_tuple().exponent == 0 else float(number)


class PostgresqlDatabase(transactions.Transactions):
    def __init__(self, url: str, *, create: bool = True, migrate: bool = True) -> None:
        self.name = name_of(url)
        try:
            given = conninfo_to_dict(url)
        except (psycopg.Error, UnicodeError):
            # The driver's own message would quote the URL, which may have a password.
            raise StoreError(
                f"{self.name} has a stray % or space, or an unknown parameter after the ?. "
                "In a login or password, write % as %25 and a space as %20."
            ) from None
        self._parameters: dict[str, Any] = _CONNECTION_DEFAULTS | given
        self._cursor: psycopg.RawCursor[Row] | None = None
        self._connection: _Connection | None = None
        try:
            if migrate:
                self._prepare(create)
        except BaseException:
            self.close()
            raise

    def _prepare(self, create: bool) -> None:
        if not (version := migrations.stored_version(self)) and not create:
            raise transactions.missing(self.name)
        if version < schema.FORMAT_VERSION:
            with self._scope(lambda: self._begin(f"SELECT pg_advisory_xact_lock({_EVERYONE})")):
                migrations.migrate(self)

    def rows(self, sql: str, values: Sequence[Value] = ()) -> list[Row]:
        hurried = not self._depth and transactions.is_read(sql)
        deadline = time.monotonic() + transactions.WRITE_SECONDS
        while True:
            with self._talking(READ_ANSWER_SECONDS if hurried else ANSWER_SECONDS) as cursor:
                try:
                    cursor.execute(_numbered(sql), values, binary=True)
                except errors.LockNotAvailable:
                    if hurried or self._depth or time.monotonic() > deadline:
                        raise
                    continue
                return cursor.fetchall() if cursor.rownumber is not None else []

    @contextmanager
    def transaction(self, *owners: str) -> Iterator[None]:
        keys = sorted({xxh3_64_intdigest(owner.encode(errors="replace")) >> 1 for owner in owners})
        locks = f"SELECT pg_advisory_xact_lock_shared({_EVERYONE})"
        with self._locked(locks + "".join(f"; SELECT pg_advisory_xact_lock({k})" for k in keys)):
            yield

    def exclusive(self) -> AbstractContextManager[None]:
        return self._locked(f"SELECT pg_advisory_xact_lock({_EVERYONE})")

    def snapshot(self) -> AbstractContextManager[None]:
        return self._scope(lambda: self._begin("", "REPEATABLE READ READ ONLY"))

    def revision(self) -> object:
        """To find out would take a round trip, as reading again does."""
        return object()

    def size(self) -> int:
        sizes = " + ".join(f"pg_total_relation_size('{table.name}')" for table in schema.TABLES)
        size: int = self.rows(f"SELECT {sizes}")[0][0]
        return size

    def check_pages(self) -> None:
        """The server checks each page as it reads it."""

    def scrub(self) -> None:
        # VACUUM FULL would stop scoring on every host while it ran.
        with self._talking(None) as cursor:
            tables = ", ".join(table.name for table in schema.TABLES)
            cursor.execute(f"VACUUM (SKIP_LOCKED) {tables}", prepare=False)

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    @contextmanager
    def _locked(self, locks: str) -> Iterator[None]:
        def begin() -> None:
            version = self._begin(f"{locks}; {migrations.VERSION_QUERY}")[0][0]
            transactions.refuse_newer(self.name, version)

        nested = self.in_transaction
        with self._scope(begin):
            if nested:
                self._script(locks)
            yield

    def _begin(self, then: str, isolation: str = "READ COMMITTED") -> list[Row]:
        patience = f"SET LOCAL lock_timeout = {int(transactions.WRITE_SECONDS * 1000)}"
        return self._script(f"BEGIN ISOLATION LEVEL {isolation}; {patience}; {then}")

    def _script(self, statements: str) -> list[Row]:
        """Several statements in one round trip, and the rows of the last."""
        with self._talking(ANSWER_SECONDS) as cursor:
            cursor.execute(statements, prepare=False)
            while cursor.nextset():
                pass
            return cursor.fetchall() if cursor.rownumber is not None else []

    def _run_many(self, sql: str, rows: list[Sequence[Value]]) -> None:
        with self._talking(ANSWER_SECONDS) as cursor:
            cursor.executemany(_numbered(sql), rows)

    def _commit(self) -> None:
        # After a failed statement COMMIT would roll back, and report no error.
        if not self._connection or self._status() != TransactionStatus.INTRANS:
            raise self._broken_off()
        self._script("COMMIT")

    def _roll_back(self) -> None:
        if self._connection and self._status() != TransactionStatus.IDLE:
            with suppress(psycopg.Error):
                self._connection.patience = READ_ANSWER_SECONDS
                self._connection.rollback()
            if self._status() != TransactionStatus.IDLE:
                self._connection.close()

    def _status(self) -> int | None:
        return self._connection.pgconn.transaction_status if self._connection else None

    @contextmanager
    def _talking(self, patience: float | None) -> Iterator[psycopg.RawCursor[Row]]:
        try:
            if not self._depth and self._is_stale():
                self._connect()
            assert self._connection and self._cursor
            self._connection.patience = patience
            yield self._cursor
        except _FAILURES as error:
            if isinstance(error, errors.ConnectionTimeout):
                _paused_until[self.name] = time.monotonic() + PAUSE_SECONDS
            raise self._failure(error) from error

    def _is_stale(self) -> bool:
        """Whether the server has hung up. Otherwise an idle connection has nothing to read."""
        if not self._connection or self._connection.closed:
            return True
        waiting = select.poll()
        waiting.register(self._connection.fileno(), select.POLLIN)
        return bool(waiting.poll(0))

    def _connect(self) -> None:
        self.close()
        if time.monotonic() < _paused_until.get(self.name, 0):
            raise StoreError(f"{self.name} {_UNREACHABLE}. (it did not answer a moment ago)")
        connection = self._connection = _Connection.connect(autocommit=True, **self._parameters)
        connection.adapters.register_dumper(int, Int8BinaryDumper)
        connection.adapters.register_loader("numeric", _SumLoader)
        self._cursor = psycopg.RawCursor(connection)
        hurry = f"SET lock_timeout = {int(transactions.READ_SECONDS * 1000)}"
        try:
            self._cursor.execute(f"{_SESSION}; {hurry}", prepare=False)
        except BaseException:
            connection.close()
            raise

    def _failure(self, error: Exception) -> StoreError:
        if isinstance(error, errors.InFailedSqlTransaction):
            return self._broken_off()
        cause = str(error).partition("\n")[0]
        if isinstance(error, errors.DataCorrupted | errors.IndexCorrupted):
            return DamageError(f"{self.name} {transactions.DAMAGED}. ({cause})")
        lost = not self._connection or self._connection.closed
        otherwise = _UNREACHABLE if lost else "refused a request. See the server's log"
        state = getattr(error, "sqlstate", None) or ""
        remedy = _REMEDIES.get(state, otherwise)
        # Class 54 is a limit of the server's, such as the 2,704 bytes of a row in an index.
        refused = state.startswith("54") or isinstance(error, _BAD_VALUES)
        return (RefusedValueError if refused else StoreError)(f"{self.name} {remedy}. ({cause})")


@lru_cache(maxsize=512)
def _numbered(sql: str) -> bytes:
    """Each `?` outside quotes becomes $1, $2 and so on."""
    numbers = itertools.count(1)
    return re.sub(r"('[^']*')|\?", lambda found: found[1] or f"${next(numbers)}", sql).encode()
