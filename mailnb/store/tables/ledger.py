"""One user's labels, with the features that each stands for. Write inside a transaction.

Features that are damaged read as none, and their message is put in `Ledger.lost`.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from xxhash import xxh32_digest

from mailnb.errors import DamageError
from mailnb.features.hashing import VIEW_SHIFT, Features
from mailnb.store.database import Database, Query, marks
from mailnb.verdict import Label


class Entry(NamedTuple):
    """A row of the ledger; schema.py says what the columns mean."""

    identity: bytes
    label: Label | None
    strong: int = 0
    pinned: int = 0
    weight: int = 0
    size: int = 0
    position: int = 0
    kept: int = 0
    sender: int = 0
    reserved: int = 0
    newsletter: int = 0


# This is well below the number of values that one statement may have.
_AT_ONCE = 500

_NAMES = [{"pinned": "held", "kept": "passive"}.get(name, name) for name in Entry._fields]
_COLUMNS = ", ".join(_NAMES)
_PUT = (
    f"INSERT INTO ledger (owner, {_COLUMNS}) VALUES (?{', ?' * len(_NAMES)}) "
    "ON CONFLICT (owner, identity) DO UPDATE SET "
) + ", ".join(f"{column} = excluded.{column}" for column in _NAMES[1:])


def from_senders(owner: str, senders: Sequence[int]) -> Query:
    """Return a condition on the sender. Without the subquery, SQLite would not use its index."""
    indexed = f"SELECT identity FROM ledger WHERE owner = ? AND sender IN ({marks(senders)})"
    return Query(f"owner = ? AND identity IN ({indexed})", (owner, owner, *senders))


class Ledger:
    def __init__(self, db: Database, owner: str) -> None:
        self._db = db
        self._owner = owner
        self.lost: set[bytes] = set()
        self._expected: dict[bytes, Entry | None] = {}

    def expect(self, identities: Sequence[bytes]) -> None:
        """Read these entries in bulk, ahead of the calls to `entry`.

        Until those calls are made, the ledger must be written only through this object.
        """
        self._expected = dict.fromkeys(identities)
        for start in range(0, len(identities), _AT_ONCE):
            some = identities[start : start + _AT_ONCE]
            sql = f"SELECT {_COLUMNS} FROM ledger WHERE owner = ? AND identity IN ({marks(some)})"
            for row in self._db.rows(sql, (self._owner, *some)):
                self._expected[row[0]] = Entry(*row)

    def entry(self, identity: bytes) -> Entry | None:
        if identity in self._expected:
            return self._expected[identity]
        sql = f"SELECT {_COLUMNS} FROM ledger WHERE owner = ? AND identity = ?"
        return next((Entry(*row) for row in self._db.rows(sql, (self._owner, identity))), None)

    def entries(self) -> list[Entry]:
        """Oldest first."""
        sql = f"SELECT {_COLUMNS} FROM ledger WHERE owner = ? ORDER BY position"
        return [Entry(*row) for row in self._db.rows(sql, (self._owner,))]

    def with_features(self) -> list[Entry]:
        """Oldest first."""
        sql = f"SELECT {_COLUMNS} FROM ledger WHERE owner = ? AND size > 0 ORDER BY position"
        return [Entry(*row) for row in self._db.rows(sql, (self._owner,))]

    def foremost(self, label: Label, weight: int, most: int) -> list[Entry]:
        """Return the latest entries that have features, but those of at least `weight` first."""
        sql = (
            f"SELECT {_COLUMNS} FROM ledger WHERE owner = ? AND label = ? AND size > 0 "
            "ORDER BY weight >= ? DESC, position DESC LIMIT ?"
        )
        return [Entry(*row) for row in self._db.rows(sql, (self._owner, label, weight, most))]

    def features(self, identity: bytes) -> Features:
        sql = "SELECT data FROM features WHERE owner = ? AND identity = ?"
        try:
            rows = self._db.rows(sql, (self._owner, identity))
        except DamageError:
            rows = [(None,)]
        return self._checked(identity, rows[0][0]) if rows else np.empty(0, np.uint32)

    def all_features(self, label: Label | None = None) -> dict[bytes, Features]:
        rows = self._db.rows(
            "SELECT l.identity, f.data FROM ledger l LEFT JOIN features f "
            "ON f.owner = l.owner AND f.identity = l.identity WHERE l.owner = ? AND l.size > 0"
            + (" AND l.label = ?" if label else ""),
            (self._owner, label) if label else (self._owner,),
        )
        return {identity: self._checked(identity, data) for identity, data in rows}

    def labels_from(self, sender: int) -> Counter[str | None]:
        where, values = from_senders(self._owner, [sender])
        sql = f"SELECT label, COUNT(*) FROM ledger WHERE {where} GROUP BY label"
        return Counter({label: n for label, n in self._db.rows(sql, values)})  # noqa: C416

    def counted_spam(self, senders: Sequence[int]) -> list[Entry]:
        """These senders' spam labels that have a weight."""
        found = []
        for start in range(0, len(senders), _AT_ONCE):
            where, values = from_senders(self._owner, senders[start : start + _AT_ONCE])
            sql = f"SELECT {_COLUMNS} FROM ledger WHERE {where} AND label = 'spam' AND weight > 0"
            found += self._db.rows(sql, values)
        return [Entry(*row) for row in found]

    def is_stopped(self, sender: int, newsletter: int) -> bool:
        """Whether the person's own latest label on this newsletter is spam."""
        where, values = from_senders(self._owner, [sender])
        sql = (
            f"SELECT label FROM ledger WHERE {where} AND newsletter = ? AND strong = 1 "
            "ORDER BY position DESC LIMIT 1"
        )
        return [label for (label,) in self._db.rows(sql, (*values, newsletter))] == ["spam"]

    def stopped(self) -> list[str]:
        """Return the From of each newsletter that `is_stopped`, the most recently junked first."""
        rows = self._db.rows(
            "SELECT l.sender, l.newsletter, l.label, h.sender FROM ledger l LEFT JOIN history h "
            "ON h.owner = l.owner AND h.position = l.position "
            "WHERE l.owner = ? AND l.newsletter <> 0 AND l.strong = 1 ORDER BY l.position DESC",
            (self._owner,),
        )
        latest = {row[:2]: row[2:] for row in reversed(rows)}
        found = (latest[key] for key in dict.fromkeys(row[:2] for row in rows))
        return [author for label, author in found if label == "spam" and author]

    def put(self, entries: Iterable[Entry]) -> None:
        rows = []
        for entry in entries:
            self._expected.pop(entry.identity, None)
            rows.append((self._owner, *entry))
        self._db.run_many(_PUT, rows)

    def put_features(self, identity: bytes, features: Features) -> None:
        self._db.rows(
            "INSERT INTO features (owner, identity, data) VALUES (?, ?, ?) "
            "ON CONFLICT (owner, identity) DO UPDATE SET data = excluded.data",
            (self._owner, identity, _packed(features)),
        )

    def drop_features(self, identities: Iterable[bytes]) -> None:
        sql = "DELETE FROM features WHERE owner = ? AND identity = ?"
        self._db.run_many(sql, [(self._owner, identity) for identity in identities])

    def trim(self, before_position: int) -> None:
        """Drop the older of the entries whose features have expired."""
        self._expected = {key: None for key, entry in self._expected.items() if entry is None}
        sql = "DELETE FROM ledger WHERE owner = ? AND position < ? AND size = 0"
        self._db.rows(sql, (self._owner, before_position))

    def _checked(self, identity: bytes, data: object) -> Features:
        if isinstance(data, bytes) and (features := _unpacked(data)) is not None:
            return features
        self.lost.add(identity)
        return np.empty(0, np.uint32)


def _packed(features: Features) -> bytes:
    """The number of views, each one's size in 2 bytes, 3 bytes for each feature, and a digest.

    They are sorted, so the order of the words is not stored.
    """
    ordered = features.astype("<u4", copy=False)
    sizes = np.bincount(ordered >> VIEW_SHIFT).astype("<u2")
    hashes = np.ndarray(len(ordered), "V3", ordered, strides=4)  # the low three bytes of each
    data = bytes([len(sizes)]) + sizes.tobytes() + hashes.tobytes()
    return data + xxh32_digest(data)


def _unpacked(data: bytes) -> Features | None:
    if not data or len(data) <= 2 * data[0]:
        return None
    sizes = np.frombuffer(data, "<u2", count=data[0], offset=1)
    count = int(sizes.sum())
    end = 1 + 2 * data[0] + 3 * count
    if len(data) != end and data[end:] != xxh32_digest(data[:end]):  # format 1 stored no digest
        return None
    # Read from one byte early, each hash is the top three bytes of a number.
    hashes: Features = np.ndarray(count, "<u4", data, offset=2 * data[0], strides=3)
    views = np.arange(len(sizes), dtype=np.uint32).repeat(sizes)
    return (hashes >> 8 | views << VIEW_SHIFT).astype(np.uint32, copy=False)
