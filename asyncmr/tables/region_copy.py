"""A region's copy on its owner's disk: how it is built from the block store, and stored again."""

import asyncio
import shutil
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from asyncmr.base.background import shield
from asyncmr.shards.files import FileCache
from asyncmr.shards.messages import Checkpoint, Shard
from asyncmr.shards.tenure import Tenure
from asyncmr.storage.log import entries
from asyncmr.storage.log.writer import LogWriter
from asyncmr.tables import deliveries, keys
from asyncmr.tables.rows import Retention
from asyncmr.tables.store import ENTRY, SLICE_ROWS, Entry, Memory, Store, is_immutable
from asyncmr.wire.tasks import File

Value = TypeVar("Value")
_CHANGE_COST_BYTES = 256  # Replaying a change takes about as long as reading this much.


class RegionCopy:
    """The store and the log of one region. Hold `writing` to change either."""

    store: Store

    def __init__(
        self, shard: Shard, tenure: Tenure, folder: Path, files: FileCache, log: LogWriter
    ) -> None:
        self.start, self.stop = shard.start or keys.FIRST, shard.stop or keys.BEYOND
        self.writing = asyncio.Lock()
        self.log = log
        self.log_bytes = 0  # What a new owner would have to replay.
        self.files = shard.files  # Of the last checkpoint.
        self.has_loads = False  # It has taken in some that no checkpoint has yet.
        self._shard = shard
        self._tenure = tenure
        self._folder = folder
        self._cache = files
        self._numbers = count()
        self._threads: set[asyncio.Future[Any]] = set()

    async def in_thread(self, function: Callable[..., Value], *arguments: Any) -> Value:
        """Run a slow call of the store. `close` waits for it, even if its caller is cancelled."""
        self._threads.add(work := asyncio.ensure_future(asyncio.to_thread(function, *arguments)))
        work.add_done_callback(self._threads.discard)
        return await shield(work)

    def _scratch(self) -> Path:
        return self._folder / str(next(self._numbers))

    async def restore(self, memory: Memory) -> None:
        """Fetch the checkpoint, and replay the log."""
        (folder := self._scratch()).mkdir()
        for file in self.files:
            await self._cache.fetch(self._tenure, file, folder / file.path, is_immutable(file.path))
        self.store = await self.in_thread(Store, folder, memory)
        for segment in self._shard.sealed_segments():
            data = await self._cache.read(self._tenure, segment)
            for number, payload in enumerate(entries.payloads(segment.path, data)):
                self._apply(entry := ENTRY.decode(payload), len(payload))
                if number % SLICE_ROWS == 0 or len(entry.changes) > SLICE_ROWS:
                    await asyncio.sleep(0)
        self._trim(self._shard.size)

    def _trim(self, estimate: int) -> None:
        """Drop rows that belong to other regions, as after a split."""
        state = self.store.state
        if self.store.keep_only(self.start, self.stop):
            state.size, state.is_estimate = estimate, True
            state.garbage += estimate

    async def take_in_loads(self, retention: Retention, now: int) -> None:
        """No write may follow until a checkpoint has recorded this, or a replay would undo it."""
        await self.in_thread(self.store.flush)
        for load in self._shard.loads:
            await self._cache.fetch(self._tenure, load.file, path := self._scratch(), True)
            for _ in self.store.take_in(load, path, retention, now):
                await asyncio.sleep(0)
        self._trim(self.store.state.size)
        self.has_loads = True

    async def commit(self, entry: Entry, payload: bytes) -> None:
        """Make changes durable, and only then visible."""
        await self.log.append(payload)
        self._apply(entry, len(payload))

    def _apply(self, entry: Entry, size_bytes: int) -> None:
        self.store.apply(entry)
        self.log_bytes += size_bytes + _CHANGE_COST_BYTES * len(entry.changes)

    async def checkpoint(self, split_at: list[bytes] | None = None) -> None:
        """Store the files that have changed, so that the log so far is no longer needed."""
        folder = self._scratch()
        try:
            await self.in_thread(self.store.flush)  # So that writes wait only for a short one.
            async with self.writing:
                await self.log.seal()
                segments = [segment.id for segment in (await self._tenure.describe()).shard.log]
                paths = await self.in_thread(self.store.checkpoint, folder)
                size, log_bytes = self.store.state.size, self.log_bytes
                taken = deliveries.progress_in(self.store).taken
            new = [p for p in paths if is_immutable(p.name) and not self._cache.stored_as(p)]
            await self.in_thread(self.store.verify, new, folder / "verified")
            files = [await self._stored(path) for path in paths]
            stored = Checkpoint(files, size, segments, self.has_loads, split_at or [], taken)
            await self._tenure.checkpoint(stored)
            self.files, self.has_loads = files, False
            self.log_bytes -= log_bytes
        finally:
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)

    async def _stored(self, path: Path) -> File:
        if not (file := self._cache.stored_as(path)):
            file = await self._cache.upload(self._tenure, path)
            if is_immutable(path.name):
                self._cache.remember(file, path)
        return replace(file, path=path.name)

    def distrust(self) -> None:
        """Make the next owner fetch every file again, even if it is this host."""
        self._cache.forget(self.files + [load.file for load in self._shard.loads])

    async def close(self) -> None:
        if is_open := hasattr(self, "store"):
            self.store.interrupt()
        if self._threads:
            await asyncio.wait(self._threads)
        if is_open:
            await asyncio.to_thread(self.store.destroy)
