"""Looks after a region that is being served: checkpoints, expiry, compaction and splits."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator

from asyncmr.base import limits
from asyncmr.base.background import Signal
from asyncmr.base.errors import Error, NoSpace, NotOwner, Unavailable
from asyncmr.shards.sealing import seal_if_due
from asyncmr.shards.tenure import Tenure
from asyncmr.tables import requests
from asyncmr.tables.region_copy import RegionCopy
from asyncmr.tables.rows import Retention
from asyncmr.tables.splitting import Survey
from asyncmr.tables.store import Entry, Memory, StoreFailed, is_immutable, slices

log = logging.getLogger("asyncmr")

_INTERVAL_S = 0.5
_RETRY_S = 2.0
_CHECKPOINT_BYTES = 24 * limits.MIB
_MOST_LOG_BYTES = 3 * _CHECKPOINT_BYTES  # Writes wait beyond this, which bounds a recovery's time.
_CHECKPOINT_S = 600.0
_IDLE_S = 3.0
_SMALL_FILES = 20
_LEAST_GARBAGE_BYTES = 16 * limits.KIB
_URGENT_GARBAGE_BYTES = 64 * limits.MIB


def now_us() -> int:
    return int(time.time() * 1e6)


class Upkeep:
    def __init__(
        self,
        copy: RegionCopy,
        tenure: Tenure,
        retention: Retention,
        region_bytes: int,
        memory: Memory,
    ) -> None:
        self._copy = copy
        self._tenure = tenure
        self._retention = retention
        self._region_bytes = region_bytes
        self._memory = memory
        self._written_at = self._stored_at = time.monotonic()
        self._forgot_at = float("-inf")  # A region may never keep one owner for long.
        self._split_above = region_bytes
        self._prune_at = 0.0 if retention.shortest_ttl else float("inf")  # In microseconds.
        self._is_dirty = False  # The store has changes that are not in the log.
        self._failure: Error | None = None
        self._changed = Signal()

    async def admit_write(self) -> None:
        """Wait while a checkpoint is overdue, and raise if it is failing."""
        copy = self._copy

        def has_room() -> bool:
            return copy.log_bytes < _MOST_LOG_BYTES and not copy.has_loads

        self._written_at = time.monotonic()
        if copy.log_bytes > _CHECKPOINT_BYTES or copy.has_loads:
            self._changed.notify()
            await self._changed.until(lambda: has_room() or self._failure)
            if self._failure and not has_room():
                raise self._failure

    async def run(self) -> list[bytes]:
        """Return when the region should split, with the keys at which to do so."""
        while True:
            try:
                if split_keys := await self._look_after():
                    return split_keys
                self._failure = None
                self._changed.notify()
            except (NotOwner, StoreFailed):
                raise
            except (NoSpace, Unavailable) as error:  # The rows can still be read.
                if not self._failure:
                    log.warning("shard %s cannot store a checkpoint: %s", self._tenure.shard, error)
                self._failure = error
                self._changed.notify()
                await asyncio.sleep(_RETRY_S)
            await self._changed.until(lambda: self._copy.log_bytes > _CHECKPOINT_BYTES, _INTERVAL_S)

    async def _look_after(self) -> list[bytes]:
        copy, state = self._copy, self._copy.store.state
        await seal_if_due(copy.log, copy.writing)
        if copy.has_loads:
            await copy.checkpoint()
            self._changed.notify()
        if now_us() >= self._prune_at:
            await self._prune()
        if time.monotonic() - self._forgot_at > _CHECKPOINT_S:
            self._forgot_at = time.monotonic()
            if requests.forget_old(copy.store, max(now_us(), state.clock)):
                self._is_dirty = True
        if (state.is_estimate or state.size > self._split_above) and (keys := await self._survey()):
            await copy.checkpoint()  # So that little is left to store once the region has stopped.
            return keys
        if self._should_compact():
            state.garbage, self._is_dirty = 0, True
            await copy.in_thread(copy.store.compact)
        if self._should_checkpoint():
            await copy.checkpoint()
            self._is_dirty, self._stored_at = False, time.monotonic()
        return []

    def _should_compact(self) -> bool:
        """RocksDB compacts as writes arrive. It would leave the deleted rows of a quiet region,
        and never merge the small files of many loads."""
        state = self._copy.store.state
        if len(self._copy.store.settled_files() or ()) > _SMALL_FILES + state.size // limits.MIB:
            return True
        if time.monotonic() - self._written_at > _IDLE_S:
            return state.garbage > max(state.size // 4, _LEAST_GARBAGE_BYTES)
        return state.garbage > max(state.size * 3 // 4, _URGENT_GARBAGE_BYTES)

    def _should_checkpoint(self) -> bool:
        copy = self._copy
        live = copy.store.settled_files()
        stored = {file.path for file in copy.files if is_immutable(file.path)}
        return (
            self._is_dirty
            or copy.log_bytes > _CHECKPOINT_BYTES
            or (copy.log_bytes > limits.MIB // 4 and self._memory.is_short())
            or (copy.log_bytes > 0 and time.monotonic() - self._stored_at > _CHECKPOINT_S)
            or (live is not None and not stored <= live)  # A compaction has freed space.
        )

    async def _slices(self) -> AsyncIterator[list[tuple[bytes, bytes]]]:
        for piece in slices(self._copy.store.scan(self._copy.start, self._copy.stop)):
            yield piece
            await asyncio.sleep(0)

    async def _survey(self) -> list[bytes]:
        """Measure the region, and return the keys at which it should split, if any."""
        state, survey = self._copy.store.state, Survey(self._region_bytes)
        size_before = state.size
        async for piece in self._slices():
            for key, row in piece:
                survey.add(key, row)
        state.size, state.is_estimate = state.size + survey.size - size_before, False
        state.garbage += max(0, size_before - survey.size)  # What loads deleted or replaced.
        keys = survey.split_keys(limits.REGIONS - (await self._tenure.describe()).siblings)
        is_stuck = not keys and survey.size > self._region_bytes  # As with one large row.
        self._split_above = survey.size * 5 // 4 if is_stuck else self._region_bytes
        return keys

    async def _prune(self) -> None:
        """Delete what has expired. Reads skip it anyway, so this needs no entry in the log."""
        store, now = self._copy.store, now_us()
        ttl_us = (self._retention.shortest_ttl or 0) * 1e6
        earliest = now + ttl_us  # Of the cells that are still to be written.
        async for piece in self._slices():
            found = {key: self._retention.pruned(row, now) for key, row in piece}
            earliest = min(earliest, *(next_end for _, next_end in found.values()))
            entry = Entry({})
            async with self._copy.writing:
                for key, row in piece:
                    after = found[key][0]
                    if len(after or b"") < len(row) and store.get(key) == row:
                        entry.changes[key] = after
                        entry.garbage += len(row) - len(after) if after else len(key) + len(row)
                entry.growth = -entry.garbage
                store.apply(entry)
        # Each pass reads the whole region, so it waits until it has a share of it to delete.
        self._prune_at = max(earliest, now + ttl_us / 4, now_us() + 10 * (now_us() - now))
