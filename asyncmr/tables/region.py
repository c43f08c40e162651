"""Serves one region of a table.

Writes are made in batches, one at a time, and reach the store only once they are in the log. So a
read needs no lock: the store has every acknowledged write, and none that could still be lost.
"""

import asyncio
from collections import deque
from pathlib import Path
from typing import Any

from msgspec import Raw
from msgspec.msgpack import Decoder, decode, encode

from asyncmr.base import limits
from asyncmr.base.background import cancel
from asyncmr.base.errors import Error, NotOwner
from asyncmr.shards.host import Facilities
from asyncmr.shards.inbox import Inbox
from asyncmr.shards.messages import Delivery, Shard
from asyncmr.shards.tenure import Tenure
from asyncmr.storage.log.writer import LogWriter
from asyncmr.tables import deliveries, splitting
from asyncmr.tables.api import TableSettings
from asyncmr.tables.messages import Call, Get, Page, Scan, Write, WriteAnswer
from asyncmr.tables.region_copy import RegionCopy
from asyncmr.tables.requests import Draft, Outcomes
from asyncmr.tables.rows import Retention
from asyncmr.tables.store import Memory, StoreFailed
from asyncmr.tables.upkeep import Upkeep, now_us

_CALL: Decoder[Call] = Decoder(Call)
_ANSWER_BYTES = limits.MIB
_PAGE_ROWS = 2000
_BATCH_CHANGES = 2000


class Regions:
    """Makes the regions of one host, which share its memory."""

    def __init__(self, facilities: Facilities) -> None:
        self._facilities = facilities
        self._memory = Memory(facilities.memory_bytes)

    def new(self, shard: Shard, tenure: Tenure, folder: Path) -> "Region":
        return Region(shard, tenure, folder, self._facilities, self._memory)


class Region:
    def __init__(
        self, shard: Shard, tenure: Tenure, folder: Path, facilities: Facilities, memory: Memory
    ) -> None:
        settings = decode(shard.settings, type=TableSettings)
        self._shard = shard
        self._tenure = tenure
        self._memory = memory
        self._region_bytes = settings.region_bytes
        self._retention = Retention(settings)
        log = LogWriter(facilities.channels, tenure, lambda: facilities.workers)
        self._copy = RegionCopy(shard, tenure, folder, facilities.files, log)
        self._upkeep = Upkeep(self._copy, tenure, self._retention, settings.region_bytes, memory)
        self.inbox = Inbox(tenure, facilities.files, self._take)
        self._waiting: deque[tuple[Write, asyncio.Future[Outcomes]]] = deque()
        self._has_writes = asyncio.Event()
        self._is_running = self._is_stopped = False
        self._failure: asyncio.Future[StoreFailed] = asyncio.get_running_loop().create_future()

    @property
    def size(self) -> int:
        return max(0, self._copy.store.state.size)

    async def open(self) -> None:
        copy, loads = self._copy, self._shard.loads
        try:
            await copy.restore(self._memory)
            self.inbox.taken = deliveries.progress_in(copy.store).taken
            await self.inbox.catch_up()
            if not loads:
                return
            room = limits.REGIONS - (await self._tenure.describe()).siblings
            bounds = copy.start, copy.stop, self._region_bytes
            if split_keys := splitting.keys_between_loads(loads, *bounds, room):
                await copy.checkpoint(split_keys)
                raise NotOwner("it has been split")
            await copy.take_in_loads(self._retention, now_us())
        except StoreFailed:
            copy.distrust()
            raise

    async def run(self) -> None:
        self._is_running = True
        writing = asyncio.create_task(self._write_batches())
        upkeep = asyncio.create_task(self._upkeep.run())
        try:
            ends: list[asyncio.Future[Any]] = [writing, upkeep, self._failure]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            if self._failure.done():
                raise self._failure.result()
            if writing.done():
                writing.result()
            split_keys = upkeep.result()
            async with self._copy.writing:
                self._stop()  # The pieces get their owners as soon as the split is stored.
                await cancel(writing)
            await self._copy.checkpoint(split_keys)
        except StoreFailed:
            self._copy.distrust()
            raise
        finally:
            self._stop()
            await cancel(writing, upkeep)

    def _stop(self) -> None:
        self._is_stopped = True
        while self._waiting:
            if not (answer := self._waiting.popleft()[1]).done():
                answer.set_exception(NotOwner("it is being moved or split"))

    def _check(self) -> None:
        self._tenure.check()
        if self._is_stopped:
            raise NotOwner("it is being moved or split")

    async def answer(self, message: Raw) -> object:
        call = _CALL.decode(message)
        self._check()
        if isinstance(call, Write):
            answer: asyncio.Future[Outcomes] = asyncio.get_running_loop().create_future()
            self._waiting.append((call, answer))
            self._has_writes.set()
            return WriteAnswer(await answer, self._copy.log.warning)
        try:
            found = self._get(call) if isinstance(call, Get) else self._scan(call)
        except StoreFailed as error:
            if not self._failure.done():
                self._failure.set_result(error)
            raise NotOwner(str(error)) from None
        self._check()  # The process may have been frozen during the read.
        return found

    def _get(self, call: Get) -> list[bytes | None]:
        is_transparent = self._retention.is_transparent(call.selection)
        found, size = [], 0
        for key in call.keys:
            row = self._copy.store.get(key)
            if row and not is_transparent:
                row = self._retention.select(row, call.selection, now_us())
            found.append(row)
            if (size := size + len(row or b"")) > _ANSWER_BYTES:
                break
        return found

    def _scan(self, call: Scan) -> Page:
        is_transparent, now = self._retention.is_transparent(call.selection), now_us()
        start, stop = max(call.start, self._copy.start), min(call.stop, self._copy.stop)
        page, size = Page([], [], None), 0
        for seen, (key, stored) in enumerate(self._copy.store.scan(start, stop, call.is_reverse)):
            if (
                row := stored
                if is_transparent
                else self._retention.select(stored, call.selection, now)
            ):
                page.keys.append(key)
                page.rows.append(row)
            size += len(stored)
            if size > _ANSWER_BYTES or seen >= _PAGE_ROWS or len(page.keys) >= call.limit:
                page.last = key
                break
        return page

    async def _write_batches(self) -> None:
        while await self._has_writes.wait():
            self._has_writes.clear()
            while self._waiting:
                count, result = await self._write_batch()
                for index in range(count):
                    if (answer := self._waiting.popleft()[1]).done():
                        continue
                    if isinstance(result, Error):
                        answer.set_exception(result)
                    else:
                        answer.set_result(result[index])

    async def _write_batch(self) -> tuple[int, list[Outcomes] | Error]:
        """Make the first of the waiting writes. Return how many have ended, and their outcomes."""
        copy, tried, outcomes = self._copy, 0, []
        try:
            await self._upkeep.admit_write()
            async with copy.writing:
                self._check()
                draft = self._draft()
                for write, _ in self._waiting:
                    tried += 1
                    if (found := draft.add(write)) is None:
                        break
                    outcomes.append(found)
                    if draft.row_bytes > _ANSWER_BYTES or len(draft.entry.changes) > _BATCH_CHANGES:
                        break
                if draft.entry.changes:
                    await copy.commit(draft.entry, encode(draft.entry))
        except Error as error:
            if isinstance(error, StoreFailed) or self._tenure.has_ended:
                raise
            return min(tried or 1, len(self._waiting)), error
        return len(outcomes), outcomes

    def _draft(self) -> Draft:
        store = self._copy.store
        return Draft(store, self._retention, max(now_us(), store.state.clock + 1))

    async def _take(self, delivery: Delivery, content: bytes) -> None:
        copy, changes = self._copy, deliveries.CHANGES.decode(content)
        try:
            if (progress := deliveries.progress_in(copy.store)).number != delivery.number:
                progress = deliveries.Progress(delivery.number, 0)
            while progress.unfinished_from is not None:
                if self._is_running:
                    await self._upkeep.admit_write()
                async with copy.writing:
                    if self._is_stopped:
                        raise NotOwner("it is being moved or split")
                    draft, span = self._draft(), (copy.start, copy.stop)
                    deliveries.add_some(draft, self._retention, changes, progress, span)
                    await copy.commit(draft.entry, encode(draft.entry))
        except StoreFailed:
            copy.distrust()
            raise

    async def close(self) -> None:
        await self._copy.close()
