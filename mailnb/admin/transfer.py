"""The export format: JSON Lines with a checksum at the end. docs/storage.md describes it.

Both directions stream. An import is one transaction, so a file that turns out to be cut short or
altered changes nothing.
"""

import dataclasses
import hashlib
from collections.abc import Generator, Iterator, Sequence
from typing import IO, Any, TypeVar

import msgspec

from mailnb.admin.progress import Track
from mailnb.errors import MailnbError
from mailnb.printable import printable
from mailnb.spamfilter import SpamFilter
from mailnb.store.database import Database, Row
from mailnb.store.tables import rows
from mailnb.store.tables.schema import FORMAT_VERSION, SITE, Table
from mailnb.store.transactions import refuse_newer

MAGIC = b'{"format":"mailnb export",'
MAX_LINE_BYTES = 256 << 20

Line = TypeVar("Line")


class ExportError(MailnbError):
    """The file is no whole export, or does not fit into this database."""


class _Start(msgspec.Struct):
    format: str
    version: int


class _Contents(msgspec.Struct):
    users: list[str]
    whole_site: bool


class _Section(msgspec.Struct):
    table: str
    columns: list[str]


class _End(msgspec.Struct):
    sha256: str


def export_lines(db: Database, users: Sequence[str] | None) -> Generator[bytes, None, None]:
    """The lines of an export of these users, or of the whole site, as of one moment."""
    digest = hashlib.sha256()
    with db.snapshot():
        for item in _items(db, users):
            line = msgspec.json.encode(item)
            digest.update(line)
            yield line + b"\n"
    yield msgspec.json.encode(_End(digest.hexdigest())) + b"\n"


def _items(db: Database, users: Sequence[str] | None) -> Iterator[object]:
    yield _Start("mailnb export", FORMAT_VERSION)
    everyone = rows.owners(db) if users is None else users
    yield _Contents([user for user in everyone if user != SITE], users is None)
    for table in rows.EXPORTED:
        yield _Section(table.name, list(table.columns))
        for owner in (None,) if users is None else users:
            yield from rows.read(db, table, owner)


class Import:
    """Reads the start of an export at once, so that a foreign file is refused before all else."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file = file
        self._name = name
        self._digest = hashlib.sha256()
        self._line_number = 1
        self._line = file.readline(1000).removeprefix(b"\xef\xbb\xbf").rstrip()
        if not self._line.startswith(MAGIC):
            raise ExportError(
                f"{name} is not a mailnb export. Make one with `mailnb export`; "
                "for a backup, use `mailnb restore`."
            )
        refuse_newer(name, self._decode(msgspec.json.Decoder(_Start)).version)
        self._advance()
        contents = self._take(msgspec.json.Decoder(_Contents))
        self._names = {user: user for user in contents.users} | rows.respelled(contents.users)
        self.users, self._whole_site = list(self._names.values()), contents.whole_site
        # Whether the database is left with the exported site and nothing else.
        self.is_whole_site = False

    def into(self, spam_filter: SpamFilter, *, replace: bool, track: Track = iter) -> None:
        with spam_filter.db.exclusive():
            for _ in track(self._store(spam_filter.db, replace)):
                pass
        if not self.is_whole_site:
            spam_filter.update_site_model(force=True)

    def _store(self, db: Database, replace: bool) -> Iterator[str]:
        """Yields each table's name as it is begun."""
        present = set(rows.owners(db)) - {SITE}
        if (clashes := sorted(present.intersection(self.users))) and not replace:
            raise ExportError(
                f"{db.name} already has {printable(', '.join(clashes))}. Nothing was changed. "
                "Add --replace to drop what it holds for them."
            )
        # The site model stands for its users, and would be wrong for any others.
        self.is_whole_site = self._whole_site and present <= set(self.users)
        rows.delete(db, [*clashes, SITE] if self.is_whole_site else clashes, rows.EXPORTED)
        awaited = {table.name: table for table in rows.EXPORTED}
        while not self._line.startswith(b'{"sha256"'):
            table = self._section(awaited)
            yield table.name
            rows.insert(db, table, self._rows(table))
        expected = self._digest.hexdigest()
        if self._decode(msgspec.json.Decoder(_End)).sha256 != expected:
            raise self._damaged("does not match its checksum")
        if self._file.read(1000).strip():
            raise self._damaged("has more after its end")

    def _section(self, awaited: dict[str, Table]) -> Table:
        """The next table, with those of its columns that the export's format had."""
        section = self._take(msgspec.json.Decoder(_Section))
        table = awaited.pop(section.table, None)
        if not table or not set(table.key) <= set(section.columns) <= set(table.columns):
            raise self._damaged()
        return dataclasses.replace(table, columns={n: table.columns[n] for n in section.columns})

    def _rows(self, table: Table) -> Iterator[Row]:
        kinds = (kind if name in table.key else kind | None for name, kind in table.columns.items())
        row_type: Any = tuple.__class_getitem__(tuple(kinds))
        decoder = msgspec.json.Decoder(row_type)
        place = list(table.columns).index("owner")
        while self._line.startswith(b"["):
            row = self._decode(decoder)
            if row[place] in self._names:
                yield (*row[:place], self._names[row[place]], *row[place + 1 :])
            elif row[place] != SITE:
                raise self._damaged()
            elif self.is_whole_site:
                yield row
            self._advance()

    def _take(self, decoder: msgspec.json.Decoder[Line]) -> Line:
        item = self._decode(decoder)
        self._advance()
        return item

    def _decode(self, decoder: msgspec.json.Decoder[Line]) -> Line:
        try:
            return decoder.decode(self._line)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise self._damaged() from error

    def _advance(self) -> None:
        self._digest.update(self._line)
        self._line_number += 1
        line = self._file.readline(MAX_LINE_BYTES + 1)
        if len(line) > MAX_LINE_BYTES:
            raise self._damaged(f"has a line of over {MAX_LINE_BYTES >> 20} MiB")
        self._line = line.rstrip()

    def _damaged(self, how: str = "") -> ExportError:
        how = how or f"is cut short or damaged at line {self._line_number}"
        return ExportError(f"{self._name} {how}. Nothing was changed. Export or copy it again.")
