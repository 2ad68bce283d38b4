"""Makes and migrates a SQLite file's tables. Slow to import, so imported only for that."""

import sqlite3

from sqlite_utils import Database, Migrations

from mailnb.store.tables import schema

# A new format adds a step here and one in postgresql/. On a new file the first step has
# already made the current tables, so a later one looks before it alters. `transform()` drops
# WITHOUT ROWID without a word: do not use it.
MIGRATIONS = Migrations("mailnb")


@MIGRATIONS(name="format 1")
def _make_tables(db: Database) -> None:
    for table in schema.TABLES:
        sql = db.create_table_sql(table.name, dict(table.columns), pk=table.key, not_null=table.key)
        db.execute(sql if table.large_rows else sql.rstrip("; \n") + " WITHOUT ROWID")
        for columns in table.indexes:
            db.table(table.name).create_index(columns)


def migrate(connection: sqlite3.Connection) -> None:
    """Call inside a transaction that holds the write lock."""
    MIGRATIONS.apply(Database(connection, execute_plugins=False, recursive_triggers=False))
