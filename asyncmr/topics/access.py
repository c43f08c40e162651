"""Appends to a topic and reads it, wherever its partitions are. The SDK and REST both use this."""

import asyncio
import os
import re
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import suppress
from itertools import chain, count, islice, repeat
from typing import Annotated, Literal, TypeVar, cast

from msgspec import Meta, Struct
from msgspec.msgpack import Decoder

from asyncmr.base.background import all_of, cancel
from asyncmr.base.errors import Conflict, Error, InvalidRequest
from asyncmr.shards.messages import Location
from asyncmr.shards.router import MAY_PASS, RetryWindow, ShardMap, warn_caller
from asyncmr.topics.api import Appended, Record
from asyncmr.topics.batches import Batch
from asyncmr.topics.messages import Append, Bounds, Page, Read, Watch, Write, WriteAnswer

Answer = TypeVar("Answer")
Offset = int | Literal["earliest", "latest"]
Pages = AsyncGenerator[tuple[int, Page]]
_WRITTEN, _PAGE, _BOUNDS = Decoder(WriteAnswer), Decoder(Page), Decoder(Bounds)
_WATCH_S = 20.0  # Well below the time after which a channel gives up on a call.
_ALL = 1 << 62


def offset_from_text(text: str) -> Offset:
    if text in ("earliest", "latest"):
        return cast(Offset, text)
    if not re.fullmatch("[0-9]{1,18}", text):
        raise InvalidRequest(f"offset is a number, `earliest` or `latest`, not {text!r:.80}")
    return int(text)


class Cursor(Struct, array_like=True):
    """Where a reader goes on in each of its partitions."""

    topic: str  # Its id, since a topic that is made anew has the same offsets.
    # The partition that was read longest ago comes first.
    offsets: Annotated[dict[int, Annotated[int, Meta(ge=0)]], Meta(min_length=1)]

    def advance(self, partition: int, page: Page) -> None:
        del self.offsets[partition]
        self.offsets[partition] = page.offset + page.count


def records_of(partition: int, page: Page) -> Iterator[Record]:
    def batch_by_batch() -> Iterator[Iterator[Record]]:
        offset = page.offset - page.skipped
        for batch in page.batches:
            yield map(Record, repeat(partition), count(offset), *batch.unpacked())
            offset += batch.count

    return islice(chain.from_iterable(batch_by_batch()), page.skipped, page.skipped + page.count)


async def _fetched_ahead(source: Pages) -> Pages:
    """Fetch each page while the one before it is used."""
    ahead = asyncio.ensure_future(anext(source, None))
    try:
        while found := await ahead:
            ahead = asyncio.ensure_future(anext(source, None))
            yield found
    finally:
        await cancel(ahead)
        await source.aclose()


class TopicAccess:
    def __init__(self, name: str, partitions: ShardMap) -> None:
        self.name = name
        self._partitions = partitions
        self._turns = count(int.from_bytes(os.urandom(2)))
        self._settled: defaultdict[int, list[bytes]] = defaultdict(list)  # By partition.
        self._watches: dict[tuple[str, int], asyncio.Task[None]] = {}

    async def append(
        self,
        batches: list[Batch],
        key_hash: int | None,
        request: bytes | None = None,
        fingerprint: bytes = b"",
        warn: Callable[[str], object] = warn_caller,
    ) -> Appended:
        """Without a key, the partitions take turns, unless the caller may send `request` again."""
        if key_hash is None:
            key_hash = int.from_bytes(request) if request else next(self._turns)
        append = Append(batches, request or os.urandom(16), fingerprint)
        partitions = self._partitions
        await partitions.load()
        since, window = None, RetryWindow()
        while True:
            location = partitions.shards[partition := key_hash % len(partitions.shards)]
            call = Write(append, self._settled.pop(partition, []))
            try:
                answer = await window.send(partitions, location, call, _WRITTEN)
                break
            except MAY_PASS as error:
                since = await partitions.recover(location, error, since)
        if since is None and not request:  # No other copy of it can be on its way.
            self._settled[partition].append(append.request)
        if answer.warning:
            warn(answer.warning)
        return Appended(partition, answer.offset, sum(batch.count for batch in batches))

    def _locate(self, topic: str, partition: int) -> Location:
        if topic != self._partitions.resource:
            raise Conflict(f"the topic {self.name} was replaced after the reading began")
        if not 0 <= partition < (total := len(self._partitions.shards)):
            raise InvalidRequest(
                f"the topic {self.name} has the partitions 0 to {total - 1}, and not {partition}"
            )
        return self._partitions.shards[partition]

    async def _call(self, topic: str, partition: int, call: object, to: Decoder[Answer]) -> Answer:
        since = None
        while True:
            location = self._locate(topic, partition)
            try:
                return await self._partitions.router.call(location, call, to)
            except MAY_PASS as error:
                since = await self._partitions.recover(location, error, since)

    async def open(self, partition: int | None, offset: Offset) -> Cursor:
        """Start at an offset of one partition, or of each."""
        if isinstance(offset, str):
            return (await self.open_with_bounds(partition, offset))[0]
        await self._partitions.refresh()
        chosen = range(len(self._partitions.shards)) if partition is None else [partition]
        return Cursor(self._partitions.resource, dict.fromkeys(chosen, offset))

    async def open_with_bounds(
        self, partition: int | None = None, offset: Offset = "earliest"
    ) -> tuple[Cursor, dict[int, Bounds]]:
        """Like `open`, and also ask the owners where those partitions start and end."""
        cursor = await self.open(partition, offset if isinstance(offset, int) else 0)
        bounds = await self.bounds(cursor)
        if isinstance(offset, str):  # Fixed now, so that what expires later is not skipped.
            for at, found in bounds.items():
                cursor.offsets[at] = found.end if offset == "latest" else found.start
        return cursor, bounds

    async def bounds(self, cursor: Cursor) -> dict[int, Bounds]:
        """Ask the owners where the cursor's partitions start and end now."""
        calls = {at: self._call(cursor.topic, at, Watch(), _BOUNDS) for at in cursor.offsets}
        return dict(zip(calls, await all_of(calls.values()), strict=True))

    async def load(self) -> None:
        """As `refresh`, for a caller that has this object for one topic's id alone."""
        await self._partitions.load()

    async def refresh(self) -> None:
        """Call this before using a cursor that `open` did not return."""
        await self._partitions.refresh()

    async def read(self, cursor: Cursor, partition: int, limit: int = _ALL) -> Page:
        """Return some of a partition's next records, if it has any, and move the cursor on."""
        call = Read(cursor.offsets[partition], limit)
        cursor.advance(partition, page := await self._call(cursor.topic, partition, call, _PAGE))
        return page

    async def wait(self, cursor: Cursor, timeout_s: float | None = None) -> list[int]:
        """Wait until some partitions may have records beyond the cursor, and return those."""
        watches = {
            partition: self._watch(self._locate(cursor.topic, partition), offset)
            for partition, offset in cursor.offsets.items()
        }
        await asyncio.wait(watches.values(), timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED)
        return [partition for partition, watch in watches.items() if watch.done()]

    def _watch(self, location: Location, end: int) -> asyncio.Task[None]:
        """A call cannot be taken back, so waits share it. Otherwise calls would pile up."""

        async def watch() -> None:
            try:
                with suppress(Error):  # The read that follows will meet it too.
                    await self._partitions.router.call(location, Watch(end, _WATCH_S), _BOUNDS)
            finally:
                del self._watches[location.shard, end]

        if (location.shard, end) not in self._watches:
            self._watches[location.shard, end] = asyncio.create_task(watch())
        return self._watches[location.shard, end]

    async def pages(self, partition: int | None, offset: Offset, follow: bool) -> Pages:
        """Without `follow`, the pages end where the topic ends now."""
        if follow:
            return _fetched_ahead(self._following(await self.open(partition, offset)))
        return _fetched_ahead(self._up_to(*await self.open_with_bounds(partition, offset)))

    async def _up_to(self, cursor: Cursor, unfinished: dict[int, Bounds]) -> Pages:
        """The partitions take turns, or the last one's oldest records could expire unread."""
        while unfinished:
            for partition, bounds in list(unfinished.items()):
                # The first page is asked for in any case, since that checks the offset.
                page = await self.read(cursor, partition)
                page.count = min(page.count, bounds.end - page.offset)
                if page.count > 0:
                    yield partition, page
                if page.offset + page.count >= bounds.end:
                    del unfinished[partition]

    async def _following(self, cursor: Cursor) -> Pages:
        while True:
            for partition in await self.wait(cursor):
                if (page := await self.read(cursor, partition)).count:
                    yield partition, page
