"""How much the store holds for each owner."""

from typing import NamedTuple

from mailnb.store.database import Database
from mailnb.store.tables.schema import TABLES


class Usage(NamedTuple):
    """`counted` labels are in the counts; `expired` ones have lost their features."""

    strong: int
    counted: int
    expired: int
    data_bytes: int


def usage(db: Database, owner: str) -> Usage:
    tests = ("strong <> 0", "weight <> 0", "size = 0")
    counts = ", ".join(f"COUNT(CASE WHEN {test} THEN 1 END)" for test in tests)
    labels = db.rows(f"SELECT {counts} FROM ledger WHERE owner = ? AND label IS NOT NULL", (owner,))
    size = 0
    for table in TABLES:
        widths = " + ".join(
            f"COALESCE(LENGTH({name}), 0)" if kind in (str, bytes) else "8"
            for name, kind in table.columns.items()
        )
        sql = f"SELECT SUM({widths}) FROM {table.name} WHERE owner = ?"
        size += db.rows(sql, (owner,))[0][0] or 0
    return Usage._make((*labels[0], size))


def changed_at(db: Database) -> dict[str, float]:
    return dict(db.rows("SELECT owner, changed_at FROM models"))
