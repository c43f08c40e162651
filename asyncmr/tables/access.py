"""Reads and writes a table's rows by their encoded keys, wherever its regions are.

The SDK, the REST routes and the gateway all use this.
"""

import asyncio
import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence

from msgspec.msgpack import Decoder
from msgspec.structs import replace

from asyncmr.base.background import all_of, cancel
from asyncmr.base.errors import Conflict, Error
from asyncmr.shards.messages import Location
from asyncmr.shards.router import MAY_PASS, RetryWindow, ShardMap, warn_caller
from asyncmr.tables import keys
from asyncmr.tables.changes import result_of
from asyncmr.tables.messages import Change, Get, Outcome, Page, Scan, Selection, Write, WriteAnswer

WHOLE_ROW = Selection()
_WRITTEN, _ROWS, _PAGE = Decoder(WriteAnswer), Decoder(list[bytes | None]), Decoder(Page)
_FIRST_PAGE_ROWS = 100  # Many callers stop early. Each further page may be four times as long.


class TableAccess:
    def __init__(self, name: str, regions: ShardMap) -> None:
        self.name = name
        self._regions = regions

    async def _on_each_region(
        self, row_keys: Sequence[bytes], ask: Callable[[Location, list[int]], Awaitable[list[int]]]
    ) -> None:
        """Call `ask` with the positions of each region's keys. It returns those still to do."""

        async def try_once(location: Location, positions: list[int]) -> list[int]:
            try:
                return await ask(location, positions)
            except MAY_PASS as error:
                failures.append((location, error))
                return positions

        await self._regions.load()
        left, since = list(range(len(row_keys))), None
        while left:
            failures: list[tuple[Location, Error]] = []
            groups: dict[str, tuple[Location, list[int]]] = {}
            for position in left:
                location = self._regions.holding(row_keys[position])
                groups.setdefault(location.shard, (location, []))[1].append(position)
            tries = [try_once(*group) for group in groups.values()]
            rests = [await tries[0]] if len(tries) == 1 else await all_of(tries)
            left = sorted(position for rest in rests for position in rest)
            since = await self._regions.recover(*failures[0], since) if failures else None

    async def write(
        self,
        changes: Sequence[Change],
        request: bytes | None = None,
        fingerprint: bytes = b"",
        warn: Callable[[str], object] = warn_caller,
    ) -> dict[int, Outcome]:
        """Make each change once, and return the outcomes that are not empty, by position."""
        request, outcomes, window = request or os.urandom(16), {}, RetryWindow()

        async def ask(location: Location, positions: list[int]) -> list[int]:
            call = Write(request, fingerprint, [(at, changes[at]) for at in positions])
            answer = await window.send(self._regions, location, call, _WRITTEN)
            if found := answer.outcomes:
                outcomes.update({at: found[at] for at in positions if at in found})
            if answer.warning:
                warn(answer.warning)
            return []

        await self._on_each_region([change.key for change in changes], ask)
        return outcomes

    async def write_all(self, changes: Sequence[Change]) -> None:
        """Like `write`, but raise the error of the first change that is refused."""
        for position, outcome in sorted((await self.write(changes)).items()):
            result_of(outcome, changes[position])

    async def get(
        self, row_keys: Sequence[bytes], selection: Selection = WHOLE_ROW
    ) -> list[bytes | None]:
        rows: list[bytes | None] = [None] * len(row_keys)

        async def ask(location: Location, positions: list[int]) -> list[int]:
            call = Get([row_keys[at] for at in positions], selection)
            found = await self._regions.router.call(location, call, _ROWS)
            for at, row in zip(positions, found, strict=False):
                rows[at] = row
            return positions[len(found) :]

        await self._on_each_region(row_keys, ask)
        return rows

    async def scan(
        self,
        start: bytes,
        stop: bytes,
        is_reverse: bool = False,
        limit: int | None = None,
        selection: Selection = WHOLE_ROW,
    ) -> AsyncGenerator[Page]:
        """Yield pages of rows. Once the caller has asked for a second, each is fetched ahead."""
        left = 1 << 62 if limit is None else limit
        scan = Scan(start, stop, is_reverse, min(left, limit or _FIRST_PAGE_ROWS), selection)
        await self._regions.load()
        table, ahead = None, None
        try:
            while scan.limit and scan.start < scan.stop:
                page, region, resource = await (ahead or self._page(scan))
                if table not in (None, resource):
                    raise Conflict(f"the table {self.name} was replaced during the scan")
                left -= len(page.keys)
                scan, ahead = _rest(scan, page, region, min(left, 4 * scan.limit)), None
                if table and scan.limit and scan.start < scan.stop:
                    ahead = asyncio.create_task(self._page(scan))
                table = resource
                if page.keys:
                    yield page
        finally:
            if ahead:
                await cancel(ahead)

    async def _page(self, scan: Scan) -> tuple[Page, Location, str]:
        """Return a scan's first page, the region that it came from, and the table's id."""
        regions, since = self._regions, None
        while True:
            region = regions.before(scan.stop) if scan.is_reverse else regions.holding(scan.start)
            resource = regions.resource
            try:
                return await regions.router.call(region, scan, _PAGE), region, resource
            except MAY_PASS as error:
                since = await regions.recover(region, error, since)


def _rest(scan: Scan, page: Page, region: Location, limit: int) -> Scan:
    if scan.is_reverse:
        return replace(scan, stop=page.last or region.start, limit=limit)
    start = page.last + b"\0" if page.last else region.stop or keys.BEYOND
    return replace(scan, start=start, limit=limit)
