"""Makes and migrates the tables in PostgreSQL."""

from collections.abc import Callable

from mailnb.errors import StoreError
from mailnb.store.database import Database
from mailnb.store.tables import schema
from mailnb.store.tables.table import Table
from mailnb.store.transactions import refuse_newer

VERSION_QUERY = "SELECT version FROM mailnb_format"
# The step that leads to each format after the first.
UPGRADES: dict[int, Callable[[Database], None]] = {}

# Text sorts by its bytes, as in SQLite, and no locale upgrade can then spoil an index.
_TYPES = {str: 'text COLLATE "C"', int: "bigint", float: "double precision", bytes: "bytea"}


def stored_version(db: Database) -> int:
    """The format, or 0 if there are no tables yet. One that is newer or not ours is refused."""
    encoding, tables = db.rows(
        "SELECT current_setting('server_encoding'), "
        "array(SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema())"
    )[0]
    if encoding not in ("UTF8", "SQL_ASCII"):
        raise StoreError(
            f"{db.name} is encoded as {encoding}, which cannot hold every address. "
            "Make another: createdb --encoding UTF8 --template template0 mailnb"
        )
    if not tables:
        return 0
    if "mailnb_format" not in tables:
        raise StoreError(
            f"{db.name} holds another program's tables, and was left as it is. "
            "Give mailnb a database of its own: createdb mailnb"
        )
    version: int = db.rows(VERSION_QUERY)[0][0]
    refuse_newer(db.name, version)
    return version


def migrate(db: Database) -> None:
    """Call inside a transaction that shuts out all others."""
    if version := stored_version(db):
        for step in range(version + 1, schema.FORMAT_VERSION + 1):
            UPGRADES[step](db)
    else:
        for table in schema.TABLES:
            _make(db, table)
        db.rows("CREATE TABLE mailnb_format AS SELECT 0 AS version")
    db.rows(f"UPDATE mailnb_format SET version = {schema.FORMAT_VERSION}")


def _make(db: Database, table: Table) -> None:
    columns = ", ".join(f'"{name}" {_TYPES[kind]}' for name, kind in table.columns.items())
    db.rows(f"CREATE TABLE {table.name} ({columns}, PRIMARY KEY ({', '.join(table.key)}))")
    for index in table.indexes:
        db.rows(f"CREATE INDEX ON {table.name} ({', '.join(index)})")
    for name, kind in table.columns.items():
        if kind is bytes and table.large_rows:  # hashes do not compress, and trying takes time
            db.rows(f'ALTER TABLE {table.name} ALTER "{name}" SET STORAGE EXTERNAL')
