"""A table's shape, from which each database makes its own."""

from dataclasses import dataclass

ColumnType = type[str] | type[int] | type[float] | type[bytes]


@dataclass(frozen=True)
class Table:
    """Every key starts with `owner`, the user: sharding, export, rename and erase rely on it."""

    name: str
    columns: dict[str, ColumnType]
    key: tuple[str, ...]
    indexes: tuple[tuple[str, ...], ...] = ()
    # Rows of kilobytes or more, which SQLite keeps best outside the key's tree.
    large_rows: bool = False
    # False for what means something only in this database, such as a host's lease.
    exported: bool = True
