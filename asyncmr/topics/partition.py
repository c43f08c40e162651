"""Serves one partition of a topic.

Its newest records, the tail, are in its log and in memory. A record gets its offset only once it is
in the log, so a reader never sees one that could still be lost. From time to time the log's
segments are archived: they become a piece of the history as they are, without being copied.
"""

import asyncio
import logging
import time
from pathlib import Path

from msgspec import Raw
from msgspec.msgpack import Decoder, decode, encode

from asyncmr.base import limits
from asyncmr.base.background import Signal
from asyncmr.base.batching import Batcher
from asyncmr.base.errors import (
    Conflict,
    DataLost,
    InvalidRequest,
    NoSpace,
    NotFound,
    NotOwner,
    Unavailable,
)
from asyncmr.shards.host import Facilities
from asyncmr.shards.inbox import Inbox
from asyncmr.shards.messages import Delivery, Shard
from asyncmr.shards.receipts import Receipt, Receipts
from asyncmr.shards.sealing import seal_if_due
from asyncmr.shards.tenure import Tenure
from asyncmr.storage.log.writer import LogWriter
from asyncmr.topics import pieces
from asyncmr.topics.api import TopicSettings
from asyncmr.topics.archive import Archive
from asyncmr.topics.messages import (
    Append,
    Bounds,
    Call,
    Entry,
    Page,
    Read,
    Watch,
    Write,
    WriteAnswer,
)
from asyncmr.topics.runs import Memory, Run

log = logging.getLogger("asyncmr")

_CALL: Decoder[Call] = Decoder(Call)
_ENTRY_BYTES = 4 * limits.MIB
_TAIL_S = 30.0
_INTERVAL_S = 0.5
_MERGE_RETRY_S = 30.0


class Partitions:
    """Makes the partitions of one host, which share its memory."""

    def __init__(self, facilities: Facilities) -> None:
        self._facilities = facilities
        self._memory = Memory(facilities.memory_bytes // 2)

    def new(self, shard: Shard, tenure: Tenure, folder: Path) -> "Partition":
        return Partition(shard, tenure, folder, self._facilities, self._memory)


class Partition:
    def __init__(
        self, shard: Shard, tenure: Tenure, folder: Path, facilities: Facilities, memory: Memory
    ) -> None:
        settings = decode(shard.settings, type=TopicSettings)
        self._shard = shard
        self._tenure = tenure
        self._files = facilities.files
        self._memory = memory
        self._archive = Archive(shard, settings, tenure, folder, facilities.files, memory)
        self._tail = Run(shard.history_end)
        self._tail_began_at = self._may_merge_at = 0.0
        self._receipts = Receipts()
        self._log = LogWriter(facilities.channels, tenure, lambda: facilities.workers)
        self._writing = asyncio.Lock()  # Held by whoever uses the log.
        self._is_running = False
        self._appends = Batcher(self._append_all, _ENTRY_BYTES)
        self.inbox = Inbox(tenure, facilities.files, self._take)
        self._changed = Signal()
        self._filled = Signal()

    @property
    def size(self) -> int:
        return self._archive.size + self._tail.data_bytes

    async def open(self) -> None:
        for packed in await self._archive.open():
            self._receipts.add_packed(packed)
        for segment in self._shard.sealed_segments():
            data = await self._files.read(self._tenure, segment)
            for entry in pieces.entries_in(segment.path, data):
                self._apply(entry)
        await self.inbox.catch_up()
        if self._shard.loads:
            await self._archive_tail()
            await self._archive.add_loads(self._shard.loads)
            self._tail = Run(self._archive.end)

    async def run(self) -> None:
        self._is_running = True
        try:
            while not self._tenure.has_ended:
                await self._look_after()
                await self._filled.until(self._has_full_tail, _INTERVAL_S)
        finally:
            self._tenure.has_ended = True
            self._changed.notify()

    def _has_full_tail(self) -> bool:
        return self._tail.size > self._full_bytes()

    async def _until_room(self) -> None:
        await self._changed.until(
            lambda: self._tail.size <= 2 * self._full_bytes() or self._tenure.has_ended
        )

    def _full_bytes(self) -> int:
        return min(self._archive.piece_bytes, self._memory.tail_share())

    async def _look_after(self) -> None:
        await seal_if_due(self._log, self._writing)
        age_s = time.monotonic() - self._tail_began_at
        if self._has_full_tail() or age_s > min(_TAIL_S, self._archive.piece_s):
            await self._archive_tail()
        await self._archive.expire()
        self._receipts.expire()
        try:
            if time.monotonic() >= self._may_merge_at:
                await self._archive.merge()
        except NotOwner:
            raise
        except (DataLost, NoSpace, Unavailable, OSError) as error:  # The small pieces still serve.
            log.warning("shard %s cannot merge its pieces: %s", self._shard.id, error)
            self._may_merge_at = time.monotonic() + _MERGE_RETRY_S

    async def _archive_tail(self) -> None:
        if not self._tail.batches:
            return
        async with self._writing:
            await self._log.seal()
            segments = (await self._tenure.describe()).shard.sealed_segments()
            run, began_at = Run(self._tail.first, self._tail.batches), time.monotonic()
            receipts, taken = self._receipts.packed_from(run.first), self.inbox.taken
        await self._archive.add_log(run, segments, receipts, taken)
        self._tail = Run(run.end, self._tail.batches[len(run.batches) :])
        self._tail_began_at = began_at
        if not self._tail.batches:
            self._memory.with_tails.discard(self)
        self._changed.notify()

    def _apply(self, entry: Entry) -> None:
        if not self._tail.batches:
            self._tail_began_at = time.monotonic()
            self._memory.with_tails.add(self)
        for append in entry.appends:
            self._receipts.add(Receipt(append.request, append.fingerprint, self._tail.end))
            self._tail.extend(append.batches)
        self.inbox.taken = max(self.inbox.taken, entry.delivery)
        self._changed.notify()
        if self._has_full_tail():
            self._filled.notify()

    async def answer(self, message: Raw) -> object:
        call = _CALL.decode(message)
        self._tenure.check()
        if isinstance(call, Write):
            return WriteAnswer(await self._write(call), self._log.warning)
        found = await (self._read(call) if isinstance(call, Read) else self._watch(call))
        self._tenure.check()  # Or another owner might have records beyond this one's end.
        return found

    async def _write(self, call: Write) -> int:
        self._receipts.forget(call.settled)
        append = call.append
        if not append.batches:
            return self._tail.end
        size = sum(batch.size for batch in append.batches)
        receipt = (await self._appends.add([append], size))[append.request]
        if receipt.fingerprint != append.fingerprint:
            raise Conflict("this Idempotency-Key was already used for a different request")
        return receipt.offset

    async def _append_all(self, appends: list[Append]) -> dict[bytes, Receipt]:
        """Log as one entry the appends that are not retries. Return the receipts of them all."""
        await self._until_room()
        async with self._writing:
            self._tenure.check()
            entry, offset, receipts = Entry([]), self._tail.end, dict[bytes, Receipt]()
            for append in appends:
                request = append.request
                if not (receipt := receipts.get(request) or self._receipts.get(request)):
                    receipt = Receipt(request, append.fingerprint, offset)
                    offset += sum(batch.count for batch in append.batches)
                    entry.appends.append(append)
                receipts[request] = receipt
            if entry.appends:
                await self._log.append(encode(entry))
                self._apply(entry)
        return receipts

    async def _take(self, delivery: Delivery, content: bytes) -> None:
        entry = Entry(
            [Append(pieces.batches_in(delivery.load.file.path, content))], delivery.number
        )
        if self._is_running:
            await self._until_room()
        elif self._has_full_tail():
            await self._archive_tail()
        async with self._writing:
            await self._log.append(encode(entry))
            self._apply(entry)

    async def _read(self, call: Read) -> Page:
        offset = call.offset
        where = f"partition {int.from_bytes(self._shard.start)} of {self._shard.url}"
        if offset > self._tail.end:
            self._tenure.check()
            raise InvalidRequest(f"{where} ends at offset {self._tail.end}, before {offset}")
        if offset >= self._tail.first:
            return self._tail.page(offset, call.limit)
        if run := await self._archive.run_with(offset):
            return run.page(offset, call.limit)
        raise NotFound(
            f"offset {offset} of {where} is past its retention; "
            f"the partition now starts at {self._archive.start}"
        )

    async def _watch(self, call: Watch) -> Bounds:
        await self._changed.until(
            lambda: self._tail.end != call.end or self._tenure.has_ended, call.wait_s
        )
        return Bounds(self._archive.start, self._tail.end)

    async def close(self) -> None:
        await self._appends.finish()  # Once the tenure has ended, those that wait are refused.
        self._memory.with_tails.discard(self)
        self._archive.close()
