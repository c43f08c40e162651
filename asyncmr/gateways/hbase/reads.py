"""Reads rows as lists of HBase's cells, in HBase's order."""

from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from typing import NamedTuple

from asyncmr.base import limits, stored_values
from asyncmr.base.errors import TooLarge
from asyncmr.gateways.hbase import mapping
from asyncmr.gateways.hbase.tables import Table
from asyncmr.tables import rows
from asyncmr.tables.messages import Selection

_ANSWER_BYTES = 256 * limits.MIB
_ROWS_AT_ONCE = 100


class Cell(NamedTuple):
    """One version. Cells sort by column, and then from the newest."""

    family: bytes
    qualifier: bytes
    column: bytes
    age: int  # 0 for the newest of the versions that were read.
    timestamp: int
    value: bytes
    replacement: bytes | None = None  # What a filter has chosen to send instead of the value.


Row = tuple[bytes, list[Cell]]


def newest(cells: Iterable[Cell]) -> list[Cell]:
    found: dict[bytes, Cell] = {}
    for cell in cells:
        found.setdefault(cell.column, cell)
    return list(found.values())


class Query:
    """Which cells to read: some columns or families, and so many versions before a timestamp."""

    def __init__(
        self, table: Table, columns: list[bytes] | None, before: int | None, versions: int = 1
    ) -> None:
        columns = columns or []
        for column in columns:
            table.check(column)
        self.table = table
        self._before = before
        self._versions = versions
        self._names = {mapping.name_of(column) for column in columns if b":" in column}
        self._families = {mapping.family_of(column) for column in columns if b":" not in column}
        self._is_whole = not columns or table.is_whole_row(self._families)
        names = None if self._is_whole or self._families else sorted(self._names)
        self.selection = Selection(names, has_versions=versions > 1 or before is not None)

    def cells(self, stored: bytes) -> list[Cell]:
        found = []
        for name, versions in rows.versions(stored).items():
            if self._is_whole or name in self._names or name.partition(":")[0] in self._families:
                column = mapping.column_of(name)
                family, _, qualifier = column.partition(b":")
                if self._before is not None:
                    versions = [v for v in versions if v[0] // 1000 < self._before]
                for age, (time, packed) in enumerate(versions[: self._versions]):
                    value = mapping.shown(stored_values.unpack(packed))
                    found.append(Cell(family, qualifier, column, age, time // 1000, value))
        return sorted(found)


async def get(query: Query, wanted: list[bytes]) -> list[Row]:
    """Return those of the rows that have any of the cells."""
    found, size = [], 0
    for at in range(0, len(wanted), _ROWS_AT_ONCE):
        some = wanted[at : at + _ROWS_AT_ONCE]
        # A row that the SDK wrote under UTF-8 bytes must be an error here, not seem to be missing.
        keys = [key for row in some for key in _keys_like(row)]
        for key, stored in zip(
            keys, await query.table.access.get(keys, query.selection), strict=True
        ):
            if stored and (cells := query.cells(stored)):
                found.append((mapping.row_of(key), cells))
                size += len(stored)
        if size > _ANSWER_BYTES:
            raise TooLarge(f"the rows are past the limit of {_ANSWER_BYTES:,} bytes for one call")
    return found


def _keys_like(row: bytes) -> set[bytes]:
    return {mapping.key_of(row), mapping.bytes_key_of(row)}


async def _scan_span(
    query: Query, start: bytes, stop: bytes, is_reverse: bool
) -> AsyncGenerator[Row]:
    pages = query.table.access.scan(start, stop, is_reverse, None, query.selection)
    async with aclosing(pages):
        async for page in pages:
            for key, stored in zip(page.keys, page.rows, strict=True):
                if cells := query.cells(stored):
                    yield mapping.row_of(key), cells


async def scan(
    query: Query, low: bytes, high: bytes | None, is_reverse: bool
) -> AsyncGenerator[Row]:
    """Yield the rows from `low` up to `high`. Text and bytes keys are merged by their bytes."""
    texts, others = (_scan_span(query, *span, is_reverse) for span in mapping.spans(low, high))
    async with aclosing(texts), aclosing(others):
        other = await anext(others, None)
        async for row in texts:
            while other and (other[0] < row[0]) != is_reverse:
                yield other
                other = await anext(others, None)
            yield row
        while other:
            yield other
            other = await anext(others, None)
