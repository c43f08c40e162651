"""The scans that clients have open."""

import asyncio
import random
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from asyncmr.base import limits
from asyncmr.base.errors import InvalidRequest
from asyncmr.gateways.hbase import filter_language, filters, reads
from asyncmr.gateways.hbase.reads import Query, Row
from asyncmr.gateways.hbase.tables import Table

_ANSWER_BYTES = 8 * limits.MIB
_CELL_OVERHEAD_BYTES = 32


def _span(start: bytes, stop: bytes, is_reverse: bool) -> filters.Span:
    """In either direction the start is included and the stop is not, unless it is the start."""
    if start and start == stop:
        return start, start + b"\0"
    if is_reverse:
        return stop and stop + b"\0", start + b"\0" if start else None
    return start, stop or None


class Scanner:
    def __init__(self, table: Table, scan: Any) -> None:
        """`scan` is a TScan. Its `caching` only tunes HBase's own fetches."""
        if scan.batchSize is not None and scan.batchSize < 1:
            raise InvalidRequest(f"a scan's batchSize must be at least 1, not {scan.batchSize}")
        is_reverse, text = bool(scan.reversed), scan.filterString
        chosen = filters.Filter() if text is None else filter_language.parse(text, is_reverse)
        # A filter sees every version, and the newest that passes is sent.
        versions = 1 if text is None else limits.CELL_VERSIONS
        query = Query(table, scan.columns, scan.timestamp, versions)
        span = _span(scan.startRow or b"", scan.stopRow or b"", is_reverse)
        found = reads.scan(query, *filters.overlap(span, chosen.span()), is_reverse)
        self.table = table.info.name.encode()
        self.is_sorted = bool(scan.sortColumns)
        self._rows = _filtered(found, chosen, scan.batchSize)
        self._lock = asyncio.Lock()
        self._failure: Exception | None = None

    @property
    def is_busy(self) -> bool:
        return self._lock.locked()

    async def take(self, count: int) -> list[Row]:
        """Return the next rows: fewer than `count` if they are large, and none at the end."""
        if count < 1:
            raise InvalidRequest(f"ask a scanner for at least 1 row, not {count}")
        found, size = [], 0
        async with self._lock:
            if self._failure:  # Or the scan would seem to have reached its end.
                raise self._failure
            try:
                async for key, cells in self._rows:
                    found.append((key, cells))
                    size += len(key)
                    size += sum(len(c.column) + len(c.value) + _CELL_OVERHEAD_BYTES for c in cells)
                    if len(found) == count or size > _ANSWER_BYTES:
                        break
            except Exception as error:
                self._failure = error
                raise
        return found

    async def close(self) -> None:
        async with self._lock:
            self._failure = InvalidRequest("the scanner has been closed")
            await self._rows.aclose()


async def _filtered(
    found: AsyncGenerator[Row], chosen: filters.Filter, most_cells: int | None
) -> AsyncGenerator[Row]:
    async with aclosing(found):
        while not chosen.is_done() and (row := await anext(found, None)):
            if cells := reads.newest(chosen.select(row, row[1]) or []):
                step = most_cells or len(cells)
                for at in range(0, len(cells), step):
                    yield row[0], cells[at : at + step]


class Scanners:
    """A scanner outlives its connection, as in HBase, so one that is abandoned must expire."""

    def __init__(self, most: int = 1000, idle_s: float = 600.0) -> None:
        self._most = most
        self._idle_s = idle_s
        self._open: dict[int, tuple[Scanner, float]] = {}  # From the least recently used.

    async def add(self, scanner: Scanner) -> int:
        # Numbers are random, so that one from before a restart does not name another's scan.
        while (number := random.getrandbits(31)) in self._open:
            pass
        self._open[number] = scanner, time.monotonic()
        if len(self._open) > self._most:
            await self.close(next(iter(self._open)))
        return number

    def _remove(self, number: int) -> Scanner:
        if number not in self._open:
            raise InvalidRequest(
                f"the scanner {number} is not open: one is closed after {self._idle_s:g} s "
                f"without a call, or when {self._most:,} others have been used since"
            )
        return self._open.pop(number)[0]

    def use(self, number: int) -> Scanner:
        scanner = self._remove(number)
        self._open[number] = scanner, time.monotonic()
        return scanner

    async def close(self, number: int) -> None:
        await self._remove(number).close()

    async def expire(self) -> None:
        oldest = time.monotonic() - self._idle_s
        busy = [number for number, (scanner, _) in self._open.items() if scanner.is_busy]
        for number in busy:
            self.use(number)
        idle = [number for number, (_, used) in self._open.items() if used <= oldest]
        for scanner in list(map(self._remove, idle)):
            await scanner.close()

    async def close_all(self) -> None:
        while self._open:
            await self.close(next(iter(self._open)))
