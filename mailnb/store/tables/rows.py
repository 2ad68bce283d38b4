"""Looks rows up by key; and reads, copies, renames and deletes whole users, in any table."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from mailnb.addresses import plain_address
from mailnb.errors import DamageError
from mailnb.store.database import Database, Row, Value, marks
from mailnb.store.tables.schema import TABLES, Table

EXPORTED = tuple(table for table in TABLES if table.exported)

KEYS_AT_ONCE = 250
_SMALL_ROWS = 2000
_LARGE_ROWS = 16
_BATCH_BYTES = 4 << 20


def owners(db: Database) -> list[str]:
    """Everyone who has anything worth keeping, the site included. Reads every key."""
    union = " UNION ".join(f"SELECT owner FROM {table.name}" for table in EXPORTED)
    return sorted(owner for (owner,) in db.rows(union))


def has_rows(db: Database, owner: str, tables: Sequence[Table] = EXPORTED) -> bool:
    tests = " OR ".join(f"EXISTS (SELECT 1 FROM {table.name} WHERE owner = ?)" for table in tables)
    return bool(db.rows(f"SELECT {tests}", [owner] * len(tables))[0][0])


def read(db: Database, table: Table, owner: str | None = None) -> Iterator[Row]:
    """One owner's rows or everyone's, in order of key, a few at a time. Call it in a snapshot."""
    key = table.key if owner is None else table.key[1:]
    places = [list(table.columns).index(column) for column in key]
    limit = _LARGE_ROWS if table.large_rows else _SMALL_ROWS
    whose, named = ("1 = 1", []) if owner is None else ("owner = ?", [owner])
    select = f"SELECT {', '.join(table.columns)} FROM {table.name} WHERE {whose}"
    order = f"ORDER BY {', '.join(table.key)} LIMIT {limit}"
    after = f"AND ({', '.join(key)}) > ({marks(key)})"
    page = db.rows(f"{select} {order}", named)
    while len(page) == limit:
        yield from page
        page = db.rows(f"{select} {after} {order}", [*named, *(page[-1][i] for i in places)])
    yield from page


def look_up(
    db: Database,
    table: str,
    columns: str,
    keys: Collection[tuple[str, bytes | int | str]],
    second: str = "identity",
) -> list[Row]:
    """Return each of the keys that the table has, followed by these columns.

    A key is the owner and the column that `second` names.
    """
    found: list[Row] = []
    listed: Sequence[tuple[str, bytes | int | str]] = sorted(keys)
    for start in range(0, len(listed), KEYS_AT_ONCE):
        some = listed[start : start + KEYS_AT_ONCE]
        found += db.rows(
            f"SELECT t.owner, t.{second}, {columns} "
            f"FROM (VALUES {', '.join(['(?, ?)'] * len(some))}) AS k CROSS JOIN {table} t "
            f"WHERE t.owner = k.column1 AND t.{second} = k.column2",
            [value for key in some for value in key],
        )
    return found


def salvage(db: Database, table: Table) -> Iterator[Row]:
    """As `read`, but skip the rows that are damaged. Their keys must still be readable."""
    done = 0
    try:
        for row in read(db, table):
            yield row
            done += 1
    except DamageError:
        columns, key = ", ".join(table.columns), ", ".join(table.key)
        one = f"SELECT {columns} FROM {table.name} WHERE ({key}) = ({marks(table.key)})"
        keys = replace(table, columns={n: table.columns[n] for n in table.key}, large_rows=False)
        for values in islice(read(db, keys), done, None):
            with suppress(DamageError):
                yield from db.rows(one, values)


def insert(db: Database, table: Table, rows: Iterable[Sequence[Value]]) -> None:
    sql = f"INSERT INTO {table.name} ({', '.join(table.columns)}) VALUES ({marks(table.columns)})"
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += sum(len(value) for value in row if isinstance(value, bytes | str))
        if len(batch) == _SMALL_ROWS or size > _BATCH_BYTES:
            db.run_many(sql, batch)
            batch, size = [], 0
    db.run_many(sql, batch)


def delete(db: Database, names: Sequence[str], tables: Sequence[Table] = TABLES) -> None:
    for table in tables:
        db.run_many(f"DELETE FROM {table.name} WHERE owner = ?", [(name,) for name in names])


def try_writing(db: Database) -> None:
    """Changes nothing, but needs the locks and rights that learning does."""
    db.rows("DELETE FROM ledger WHERE 1 = 0")


def clear(db: Database, tables: Sequence[Table]) -> None:
    for table in tables:
        db.rows(f"DELETE FROM {table.name}")


def rename(db: Database, old: str, new: str) -> None:
    """Move rows to `new`, whose own row wins where both have one. Hold a transaction on both."""
    for table in EXPORTED:
        if not has_rows(db, new, [table]):
            db.rows(f"UPDATE {table.name} SET owner = ? WHERE owner = ?", (new, old))
            continue
        others = [name for name in table.columns if name != "owner"]
        filled = ", ".join(f"{n} = COALESCE({table.name}.{n}, excluded.{n})" for n in others)
        db.rows(
            f"INSERT INTO {table.name} (owner, {', '.join(others)}) "
            f"SELECT ?, {', '.join(others)} FROM {table.name} WHERE owner = ? "
            f"ON CONFLICT ({', '.join(table.key)}) DO UPDATE SET {filled}",
            (new, old),
        )
    delete(db, [old])


def respelled(names: Sequence[str]) -> dict[str, str]:
    """Map each name with a Unicode domain, from format 1, to its `xn--` form if that is free."""
    found = {plain_address(name): name for name in names if not name.isascii()}
    return {old: new for new, old in found.items() if new not in names}


def respell_owners(db: Database) -> None:
    """Give each owner the name that `respelled` has for it, during a migration."""
    for old, new in respelled([name for (name,) in db.rows("SELECT owner FROM models")]).items():
        rename(db, old, new)
