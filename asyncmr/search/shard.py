"""Serves one shard of an index.

A change is acknowledged once it is in the log. It then waits in memory, where `get` finds it, until
the next refresh indexes all that have gathered.
"""

import asyncio
import logging
import math
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from msgspec import Raw
from msgspec.msgpack import Decoder, decode, encode

from asyncmr.base import limits
from asyncmr.base.background import Signal, first_of
from asyncmr.base.batching import Batcher
from asyncmr.base.errors import Conflict, Error, NoSpace, NotOwner, Unavailable
from asyncmr.search import documents
from asyncmr.search.api import IndexSettings, Search
from asyncmr.search.engine import Damaged
from asyncmr.search.fields import Fields
from asyncmr.search.messages import (
    CHANGES,
    ENTRY,
    Call,
    Entry,
    Find,
    Get,
    Refresh,
    Statistics,
    Update,
    Weigh,
    Write,
)
from asyncmr.search.searching import Searching, out_of_time
from asyncmr.search.shard_copy import Memo, ShardCopy, guarded
from asyncmr.shards.host import Facilities
from asyncmr.shards.inbox import Inbox
from asyncmr.shards.messages import Delivery, Shard
from asyncmr.shards.receipts import Receipt, Receipts
from asyncmr.shards.sealing import seal_if_due
from asyncmr.shards.tenure import Tenure
from asyncmr.storage.log import entries
from asyncmr.storage.log.writer import LogWriter

log = logging.getLogger("asyncmr")
Value = TypeVar("Value")

_CALL: Decoder[Call] = Decoder(Call)
_ENTRY_BYTES = _WAITING_BYTES = 4 * limits.MIB  # More could not be indexed within a second.
_CHECKPOINT_BYTES = 12 * limits.MIB
_MOST_LOG_BYTES = 3 * _CHECKPOINT_BYTES  # Writes wait beyond this, which bounds a recovery's time.
_CHANGE_COST_BYTES = 200  # Indexing a document takes about as long as this much more text.
_REFRESH_S = 0.25
_INTERVAL_S = 0.5
_IDLE_S = 30.0
_CHECKPOINT_S = 600.0
_RETRY_S = 2.0


class IndexShards:
    """Makes the shards of one host, which share its threads for searching."""

    def __init__(self, facilities: Facilities) -> None:
        self._facilities = facilities
        self._threads = ThreadPoolExecutor(2 * (os.cpu_count() or 1), "search")

    def new(self, shard: Shard, tenure: Tenure, folder: Path) -> "IndexShard":
        return IndexShard(shard, tenure, folder, self._facilities, self._threads)


class IndexShard:
    def __init__(
        self,
        shard: Shard,
        tenure: Tenure,
        folder: Path,
        facilities: Facilities,
        threads: ThreadPoolExecutor,
    ) -> None:
        self.inbox = Inbox(tenure, facilities.files, self._take)
        self._shard = shard
        self._tenure = tenure
        self._facilities = facilities
        self._threads = threads
        self._copy = ShardCopy(shard, tenure, folder, facilities.files)
        self._log = LogWriter(facilities.channels, tenure, lambda: facilities.workers)
        self._writing = asyncio.Lock()  # Held by whoever uses the log.
        self._refreshing = asyncio.Lock()
        self._updates = Batcher(self._log_updates, _ENTRY_BYTES)
        self._receipts = Receipts()
        self._waiting: dict[str, bytes | None] = {}
        self._being_indexed: dict[str, bytes | None] = {}
        self._waiting_bytes = self._log_bytes = 0
        self._findable_delivery = 0
        self._written_at = self._stored_at = time.monotonic()
        self._is_running = False
        self._refusal: Error | None = None  # Why no checkpoint can be stored.
        self._damage: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._changed = Signal()

    @property
    def size(self) -> int:
        return self._copy.size

    async def open(self) -> None:
        fields = Fields(decode(self._shard.settings, type=IndexSettings))
        try:
            memo = await self._copy.restore(fields, self._facilities.memory_bytes // 8)
            self.inbox.taken = memo.taken
            if memo.receipts:
                self._receipts.add_packed(memo.receipts)
            for segment in self._shard.sealed_segments():
                data = await self._facilities.files.read(self._tenure, segment)
                for payload in entries.payloads(segment.path, data):
                    self._note(ENTRY.decode(payload))
            await self.inbox.catch_up()
            await self._refresh()
            if self._shard.loads:
                await self._copy.take_in_loads()
                await self._checkpoint(has_loads=True)
        except Damaged:
            self._copy.distrust()
            raise

    async def run(self) -> None:
        self._is_running = True
        try:
            await first_of(self._keep_fresh(), self._look_after(), self._damage)
        except Damaged:
            self._copy.distrust()
            raise
        finally:
            self._tenure.has_ended = True
            self._changed.notify()

    async def _keep_fresh(self) -> None:
        while await self._changed.until(lambda: self._waiting):
            await self._changed.until(lambda: self._waiting_bytes > _WAITING_BYTES // 2, _REFRESH_S)
            await self._refresh()

    async def _refresh(self) -> None:
        async with self._refreshing:
            taken = self.inbox.taken
            # What a refresh that was cancelled or has failed left is older than what waits.
            self._being_indexed, self._waiting, self._waiting_bytes = (
                self._being_indexed | self._waiting,
                {},
                0,
            )
            self._changed.notify()
            if self._being_indexed:
                await self._copy.change(self._copy.engine.apply, self._being_indexed.items())
            self._being_indexed, self._findable_delivery = {}, taken

    async def _look_after(self) -> None:
        copy = self._copy
        while not self._tenure.has_ended:
            await seal_if_due(self._log, self._writing)
            self._receipts.expire()
            if is_idle := time.monotonic() - self._written_at > _IDLE_S:
                self._written_at = math.inf
                await copy.change(copy.engine.rest)
            is_old = self._log_bytes and time.monotonic() - self._stored_at > _CHECKPOINT_S
            if (
                self._log_bytes > _CHECKPOINT_BYTES
                or is_old
                or (is_idle and copy.has_unstored_files())
            ):
                await self._try_checkpoint()
            await self._changed.until(lambda: self._log_bytes > _CHECKPOINT_BYTES, _INTERVAL_S)

    async def _try_checkpoint(self) -> None:
        try:
            await self._checkpoint(has_loads=False)
        except (NotOwner, Damaged):
            raise
        except (NoSpace, Unavailable) as error:  # It can still be searched.
            if not self._refusal:
                log.warning("shard %s cannot store a checkpoint: %s", self._shard.id, error)
            self._refusal = error
            self._changed.notify()
            await asyncio.sleep(_RETRY_S)

    async def _checkpoint(self, has_loads: bool) -> None:
        """It may have later changes too. Replaying those again does no harm."""
        async with self._writing:
            await self._log.seal()
            segments = [segment.id for segment in (await self._tenure.describe()).shard.log]
            memo, log_bytes = Memo(self.inbox.taken, self._receipts.packed_from(0)), self._log_bytes
        await self._refresh()
        await self._copy.checkpoint(memo, segments, has_loads)
        self._log_bytes, self._stored_at, self._refusal = (
            self._log_bytes - log_bytes,
            time.monotonic(),
            None,
        )
        self._changed.notify()

    def _note(self, entry: Entry) -> None:
        for update in entry.updates:
            self._receipts.add(Receipt(update.request, update.fingerprint, 0))
            self._waiting.update(update.changes)
            cost = sum(map(documents.size_of, update.changes)) + _CHANGE_COST_BYTES * len(
                update.changes
            )
            self._waiting_bytes, self._log_bytes = (
                self._waiting_bytes + cost,
                self._log_bytes + cost,
            )
        self.inbox.taken, self._written_at = max(self.inbox.taken, entry.delivery), time.monotonic()
        self._changed.notify()

    async def _commit(self, entry: Entry) -> None:
        await self._log.append(encode(entry))
        self._note(entry)

    async def _until_room(self) -> None:
        def has_room() -> bool:
            return self._waiting_bytes <= _WAITING_BYTES and self._log_bytes <= _MOST_LOG_BYTES

        await self._changed.until(lambda: has_room() or self._refusal or self._tenure.has_ended)
        if self._refusal and self._log_bytes > _MOST_LOG_BYTES:
            raise self._refusal

    async def _take(self, delivery: Delivery, content: bytes) -> None:
        if self._is_running:
            await self._until_room()
        async with self._writing:
            await self._commit(Entry([Update(CHANGES.decode(content))], delivery.number))

    async def answer(self, message: Raw) -> object:
        call = _CALL.decode(message)
        self._tenure.check()
        try:
            found = await self._answer(call)
        except Damaged as error:
            raise await self._after_failure(error, isinstance(call, Weigh | Find)) from None
        if not isinstance(call, Write):
            self._tenure.check()  # Or another owner might have had later changes.
        return found

    async def _after_failure(self, error: Damaged, is_search: bool) -> Error:
        """A search that makes tantivy fail must not take the shard down, unless it is damaged."""
        self._tenure.check()  # A shard that has been closed has no files.
        try:
            await self._copy.verify()
            if is_search:
                return Error(f"the search failed: {error}")
        except Damaged as found:
            error = found
        if not self._damage.done():
            self._damage.set_exception(error)
        return NotOwner(str(error))

    async def _answer(self, call: Call) -> object:
        match call:
            case Write():
                await self._write(call)
                return self._log.warning
            case Get(wanted):
                recent = next(
                    (each for each in (self._waiting, self._being_indexed) if wanted in each), None
                )
                return recent[wanted] if recent else guarded(self._copy.engine.get, wanted)
            case Refresh():
                await self._refresh()
                return None
            case Weigh(search):
                return await self._search(search, None, lambda searching: searching.statistics())
            case Find():
                return await self._search(call.search, call.statistics, lambda own: own.find(call))

    async def _search(
        self, search: Search, whole: Statistics | None, work: Callable[[Searching], Value]
    ) -> Value:
        if self._findable_delivery != self.inbox.taken:  # What a job has committed can be found.
            await self._refresh()
        deadline, engine = time.monotonic() + search.timeout, self._copy.engine
        run = lambda: work(engine.searching(search, whole, deadline))  # noqa: E731
        try:
            async with asyncio.timeout(search.timeout):
                return await asyncio.get_running_loop().run_in_executor(self._threads, guarded, run)
        except TimeoutError:  # The thread stops as soon as tantivy's current call returns.
            raise out_of_time(search) from None

    async def _write(self, call: Write) -> None:
        self._receipts.forget(call.settled)
        update = call.update
        if call.matching:
            await self._delete_matching(call.matching, update)
        else:
            await self._updates.add([update], sum(map(documents.size_of, update.changes)))
        if (
            receipt := self._receipts.get(update.request)
        ) and receipt.fingerprint != update.fingerprint:
            raise Conflict("this Idempotency-Key was already used for a different request")

    async def _log_updates(self, updates: list[Update]) -> None:
        await self._until_room()
        async with self._writing:
            self._tenure.check()
            firsts = {update.request: update for update in reversed(updates)}
            new = [
                u for u in updates if firsts[u.request] is u and not self._receipts.get(u.request)
            ]
            if new:
                await self._commit(Entry(new))

    async def _delete_matching(self, search: Search, update: Update) -> None:
        """The log gets the ids, so that a replay deletes the same documents."""
        await self._until_room()
        async with self._writing:
            if not self._receipts.get(update.request):
                await self._refresh()
                ids = await self._search(search, None, lambda searching: searching.all_ids())
                self._tenure.check()
                for changes in documents.batches((document_id, None) for document_id in ids):
                    await self._commit(Entry([Update(changes)]))
                await self._commit(Entry([update]))

    async def close(self) -> None:
        await self._updates.finish()  # Once the tenure has ended, those that wait are refused.
        await self._copy.close()
