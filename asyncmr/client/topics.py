"""The SDK's handles for topics."""

from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import aclosing
from typing import Any

from asyncmr.base import python_values
from asyncmr.base.errors import InvalidRequest
from asyncmr.base.event_loops import LoopThread, blocking
from asyncmr.client import resources
from asyncmr.client.blocking_handle import BlockingHandle
from asyncmr.client.connection import Connection
from asyncmr.topics import api, batches
from asyncmr.topics.access import Offset, Pages, TopicAccess, records_of
from asyncmr.topics.api import Appended, Record
from asyncmr.wire.options import checked


def route(name: str) -> str:
    return f"/v1/topics/{api.checked_name(name)}"


async def create(connection: Connection, name: str, settings: dict[str, Any]) -> None:
    body = checked(resources.plain_settings(settings), api.TopicSettings)
    await connection.call("PUT", route(name), api.TopicSummary, body)


def _packed(values: Iterable[Any], key: Any) -> tuple[list[batches.Batch], int | None]:
    """Return an append's batches, and the hash of its key."""
    if (contents := python_values.contents_of(values)) is not None:
        values = contents  # Iterating a data frame would give the names of its columns.
    if isinstance(values, str | bytes | bytearray | Mapping) or not isinstance(values, Iterable):
        raise InvalidRequest(f"append takes a list of values, such as [{values!r:.80}]")
    key_hash = None if key is None else batches.hash_of(key)
    return batches.of_values(values, key), key_hash


def _number(value: Any, what: str) -> int:
    if type(value := python_values.scalar(value)) is not int or not 0 <= value < 1 << 62:
        raise InvalidRequest(f"{what}, not {value!r:.80}")
    return value


class AsyncTopic:
    """A topic. Within a partition, records keep their order and have consecutive offsets."""

    def __init__(self, connection: Connection, name: str) -> None:
        self.name = name
        self._connection = connection
        self._records = TopicAccess(name, resources.shard_map(connection, api.KIND, name))

    def __repr__(self) -> str:
        return f"<AsyncTopic {self.name}>"

    async def info(self) -> api.TopicInfo:
        """The topic's settings, and where each partition starts and ends."""
        info: api.TopicInfo = await self._connection.call("GET", route(self.name), api.TopicInfo)
        return info

    async def append(self, values: Iterable[Any], *, key: Any = None) -> Appended:
        """Append a record for each value, all in one partition. They are durable on return."""
        return await self._records.append(*_packed(values, key))

    async def _pages(self, partition: int | None, offset: Offset | None, follow: bool) -> Pages:
        if partition is not None:
            partition = _number(partition, "partition is a number")
        if offset not in (None, "earliest", "latest"):
            offset = _number(offset, 'offset is a number, "earliest" or "latest"')
        return await self._records.pages(
            partition, "earliest" if offset is None else offset, follow
        )

    async def read(
        self, *, partition: int | None = None, offset: Offset | None = None, follow: bool = False
    ) -> AsyncIterator[Record]:
        """Yield the records that are there, and with `follow` also those that are still to come."""
        async with aclosing(await self._pages(partition, offset, follow)) as pages:
            async for page in pages:
                for record in records_of(*page):
                    yield record


class Topic(BlockingHandle[AsyncTopic]):
    """A topic. Within a partition, records keep their order and have consecutive offsets."""

    def __init__(self, client: object, loop: LoopThread, inner: AsyncTopic) -> None:
        super().__init__(client, loop, inner)
        self.name = inner.name

    info = blocking(AsyncTopic.info)

    def append(self, values: Iterable[Any], *, key: Any = None) -> Appended:
        """Append a record for each value, all in one partition. They are durable on return."""
        # The values are taken in the caller's thread, where an iterator may use the client too.
        return self._loop.run(self._inner._records.append(*_packed(values, key)))

    def _pages(
        self, partition: int | None, offset: Offset | None, follow: bool
    ) -> Iterator[Iterator[Record]]:
        # Where the reading starts is fixed by this call, and not by the first `next`.
        return self._unpacked(self._loop.run(self._inner._pages(partition, offset, follow)))

    def _unpacked(self, pages: Pages) -> Iterator[Iterator[Record]]:
        for page in self._loop.iterate(pages):
            yield records_of(*page)

    def read(
        self, *, partition: int | None = None, offset: Offset | None = None, follow: bool = False
    ) -> Iterator[Record]:
        """Yield the records that are there, and with `follow` also those that are still to come."""
        return (record for page in self._pages(partition, offset, follow) for record in page)
