"""Reads and writes models, and keeps the segments last used in memory.

A model's counts are a few immutable segments, each much smaller than the one before. Learning
adds a small one and merges only those of like size. Scoring asks in one query for the segments
that it does not hold, so a label learned by any process counts from the next message on.
"""

import time
from collections import OrderedDict

import msgspec
from xxhash import xxh3_64_intdigest

from mailnb.model.counts import Counts, compacted
from mailnb.model.model import Model
from mailnb.model.summary import Summary
from mailnb.store.database import Database, marks

CACHE_BYTES = 48 << 20

_ENTRY_BYTES = 1000  # what a cached model costs besides its arrays
_read_summary = msgspec.json.Decoder(Summary).decode


class Models:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._cache: OrderedDict[str, dict[int, Counts]] = OrderedDict()
        self._cached_bytes = 0

    def load(self, *owners: str) -> dict[str, Model]:
        """The models of those owners that have one, in one round trip."""
        held = {d: counts for owner in owners for d, counts in self._cache.get(owner, {}).items()}
        digests = list(held) or [0]
        rows = self._db.rows(
            "SELECT m.owner, s.level, m.summary, s.digest, "
            f"CASE WHEN s.digest IN ({marks(digests)}) THEN NULL ELSE s.data END "
            "FROM models m LEFT JOIN segments s ON s.owner = m.owner "
            f"WHERE m.owner IN ({marks(owners)})",
            (*digests, *owners),
        )
        models: dict[str, Model] = {}
        current: dict[str, dict[int, Counts]] = {owner: {} for owner in owners}
        for owner, level, summary, digest, data in sorted(rows):
            if owner not in models:
                models[owner] = Model(_read_summary(summary))
            if level is not None:
                segment = held[digest] if data is None else Counts.from_bytes(data)
                models[owner].segments.append(segment)
                current[owner][digest] = segment
        for owner, segments in current.items():
            self._remember(owner, segments)
        return models

    def save(self, owner: str, model: Model) -> None:
        """Call inside the owner's transaction."""
        model.segments = compacted(model.segments)
        digest_of = {id(counts): d for d, counts in self._cache.get(owner, {}).items()}
        stored = set(self._db.rows("SELECT level, digest FROM segments WHERE owner = ?", (owner,)))
        current = {}
        for level, segment in enumerate(model.segments):
            digest = digest_of.get(id(segment))
            if digest is None or (level, digest) not in stored:
                data = segment.to_bytes()
                digest = xxh3_64_intdigest(data) >> 1 | 1
                self._db.rows(
                    "INSERT INTO segments (owner, level, digest, data) VALUES (?, ?, ?, ?) "
                    "ON CONFLICT (owner, level) DO UPDATE SET digest = excluded.digest, "
                    "data = excluded.data",
                    (owner, level, digest, data),
                )
            current[digest] = segment
        self._db.rows(
            "DELETE FROM segments WHERE owner = ? AND level >= ?", (owner, len(model.segments))
        )
        self._db.rows(
            "INSERT INTO models (owner, summary, changed_at) VALUES (?, ?, ?) ON CONFLICT (owner) "
            "DO UPDATE SET summary = excluded.summary, changed_at = excluded.changed_at",
            (owner, msgspec.json.encode(model.summary), time.time()),
        )
        self._remember(owner, current)

    def summaries(self) -> dict[str, Summary]:
        rows = self._db.rows("SELECT owner, summary FROM models ORDER BY owner")
        return {owner: _read_summary(summary) for owner, summary in rows}

    def latest(self, most: int) -> list[tuple[str, Summary, float]]:
        """The models that changed last, and when."""
        sql = "SELECT owner, summary, changed_at FROM models ORDER BY changed_at DESC LIMIT ?"
        return [(owner, _read_summary(text), at) for owner, text, at in self._db.rows(sql, (most,))]

    def summary(self, owner: str) -> Summary | None:
        rows = self._db.rows("SELECT summary FROM models WHERE owner = ?", (owner,))
        return _read_summary(rows[0][0]) if rows else None

    def delete(self, owner: str) -> None:
        """Call inside the owner's transaction."""
        self._db.rows("DELETE FROM segments WHERE owner = ?", (owner,))
        self._db.rows("DELETE FROM models WHERE owner = ?", (owner,))

    def _remember(self, owner: str, segments: dict[int, Counts]) -> None:
        self._cached_bytes += _size(segments) - _size(self._cache.pop(owner, {}))
        if segments:
            self._cache[owner] = segments
        while self._cached_bytes > CACHE_BYTES:
            self._cached_bytes -= _size(self._cache.popitem(last=False)[1])


def _size(segments: dict[int, Counts]) -> int:
    return sum(8 * len(segment) + _ENTRY_BYTES for segment in segments.values())
