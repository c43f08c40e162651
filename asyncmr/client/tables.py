"""The SDK's handles for tables."""

from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Iterable,
    Iterator,
    Mapping,
)
from contextlib import aclosing
from itertools import islice
from typing import Any

from asyncmr.base import limits, python_values, stored_values
from asyncmr.base.errors import InvalidRequest
from asyncmr.base.event_loops import LoopThread, blocking
from asyncmr.client import resources
from asyncmr.client.blocking_handle import BlockingHandle
from asyncmr.client.connection import Connection
from asyncmr.tables import api, changes, keys, rows
from asyncmr.tables.access import TableAccess
from asyncmr.tables.messages import Change, Page, Selection
from asyncmr.wire.options import checked

_GATHERED_ROWS = 200
Cells = dict[str, Any]
Pairs = Iterable[tuple[Any, Mapping[str, Any]]] | Mapping[Any, Mapping[str, Any]]


def route(name: str) -> str:
    return f"/v1/tables/{api.checked_name(name)}"


async def create(
    connection: Connection, name: str, splits: Iterable[Any], settings: dict[str, Any]
) -> None:
    if isinstance(splits, str | bytes):
        raise InvalidRequest(f"splits is a list of keys, such as [{splits!r:.80}]")
    plain = resources.plain_settings(settings | {"splits": list(splits)})
    plain["splits"] = stored_values.spelled(plain["splits"])
    await connection.call("PUT", route(name), api.TableInfo, checked(plain, api.CreateTable))


def access(connection: Connection, name: str) -> TableAccess:
    return TableAccess(name, resources.shard_map(connection, api.KIND, name))


class AsyncTable:
    """A table. Operations on one row take effect in one order, and are durable when they return."""

    def __init__(self, connection: Connection, name: str) -> None:
        self.name = name
        self._connection = connection
        self._rows = access(connection, name)

    def __repr__(self) -> str:
        return f"<AsyncTable {self.name}>"

    async def info(self) -> api.TableInfo:
        """The table's settings and regions."""
        info: api.TableInfo = await self._connection.call("GET", route(self.name), api.TableInfo)
        for region in info.regions:
            bounds = stored_values.unspelled([region.start, region.stop])
            region.start, region.stop = stored_values.as_key(bounds)
        return info

    async def _change(self, change: Change) -> Any:
        return changes.result_of((await self._rows.write([change])).get(0), change)

    async def put(
        self, key: Any, cells: Mapping[str, Any], *, expect: Mapping[str, Any] | None = None
    ) -> None:
        """Set these cells and keep the others.

        Raises `Conflict` unless the cells in `expect` have those values. None expects no such cell.
        """
        await self._change(changes.put(key, cells, expect))

    async def delete(
        self,
        key: Any,
        *,
        columns: Iterable[str] | None = None,
        expect: Mapping[str, Any] | None = None,
    ) -> None:
        """Delete a row, or only some of its cells. A row that is missing is no error."""
        await self._change(changes.delete(key, columns, expect))

    async def increment(self, key: Any, cell: str, amount: Any = 1) -> Any:
        """Add to a number, which starts at 0, and return the sum."""
        return await self._change(changes.increment(key, cell, amount))

    async def put_many(self, pairs: Pairs | AsyncIterable[tuple[Any, Mapping[str, Any]]]) -> None:
        """Put (key, cells) pairs in order. Each row is atomic, but the whole is not."""
        if isinstance(pairs, AsyncIterable):
            gathered = []
            async for pair in pairs:
                gathered.append(pair)
                if len(gathered) == _GATHERED_ROWS:
                    await self.put_many(gathered)
                    gathered.clear()
            pairs = gathered
        for batch in changes.batches_of_puts(pairs):
            await self._rows.write_all(batch)

    async def get(self, key: Any, *, columns: Iterable[str] | None = None) -> Cells | None:
        """A row's cells, or None if it has none of those that are asked for."""
        [row] = await self._rows.get([keys.encode(key)], changes.selection(columns))
        return rows.newest(row) if row else None

    async def get_many(
        self, keys: Iterable[Any], *, columns: Iterable[str] | None = None
    ) -> list[Cells | None]:
        """What `get` gives for each key, in their order."""
        wanted, selection = iter(_encoded(keys)), changes.selection(columns)
        found: list[Cells | None] = []
        while batch := list(islice(wanted, limits.BATCH_ROWS)):
            stored = await self._rows.get(batch, selection)
            found += [rows.newest(row) if row else None for row in stored]
        return found

    async def history(self, key: Any, cell: str) -> list[tuple[float, Any]]:
        """A cell's versions as (Unix time, value), newest first."""
        selection = Selection(rows.checked_names([cell]), has_versions=True)
        [row] = await self._rows.get([keys.encode(key)], selection)
        return changes.history_of(row, cell)

    def _pages(
        self, bounds: tuple[Any, Any, Any], columns: Any, limit: Any, reverse: bool
    ) -> AsyncGenerator[Page]:
        limit = python_values.scalar(limit)
        if limit is not None and (type(limit) is not int or limit < 0):
            raise InvalidRequest(f"limit is a number of rows, not {limit!r:.80}")
        return self._rows.scan(
            *keys.span(*bounds), bool(reverse), limit, changes.selection(columns)
        )

    async def scan(
        self,
        start: Any = None,
        stop: Any = None,
        *,
        prefix: Any = None,
        columns: Iterable[str] | None = None,
        limit: int | None = None,
        reverse: bool = False,
    ) -> AsyncIterator[tuple[Any, Cells]]:
        """Yield (key, cells) from `start` up to `stop`. `reverse` gives the same rows backwards."""
        async with aclosing(self._pages((start, stop, prefix), columns, limit, reverse)) as pages:
            async for page in pages:
                for pair in map(rows.pair, page.keys, page.rows):
                    yield pair


def _listed(row_keys: Iterable[Any]) -> list[Any]:
    if isinstance(row_keys, str | bytes):
        raise InvalidRequest(f"get_many takes a list of keys, such as [{row_keys!r:.80}]")
    return list(row_keys)


def _encoded(row_keys: Iterable[Any]) -> list[bytes]:
    return list(map(keys.encode, _listed(row_keys)))


class Table(BlockingHandle[AsyncTable]):
    """A table. Operations on one row take effect in one order, and are durable when they return."""

    def __init__(self, client: object, loop: LoopThread, inner: AsyncTable) -> None:
        super().__init__(client, loop, inner)
        self.name = inner.name

    info = blocking(AsyncTable.info)
    put = blocking(AsyncTable.put)
    delete = blocking(AsyncTable.delete)
    increment = blocking(AsyncTable.increment)
    get = blocking(AsyncTable.get)
    history = blocking(AsyncTable.history)

    # These take the caller's iterators in its own thread, where they may use the client too.

    def put_many(self, pairs: Pairs) -> None:
        """Put (key, cells) pairs in order. Each row is atomic, but the whole is not."""
        self._loop.run_each(map(self._inner._rows.write_all, changes.batches_of_puts(pairs)))

    def get_many(
        self, keys: Iterable[Any], *, columns: Iterable[str] | None = None
    ) -> list[Cells | None]:
        """What `get` gives for each key, in their order."""
        return self._loop.run(self._inner.get_many(_listed(keys), columns=columns))

    def scan(
        self,
        start: Any = None,
        stop: Any = None,
        *,
        prefix: Any = None,
        columns: Iterable[str] | None = None,
        limit: int | None = None,
        reverse: bool = False,
    ) -> Iterator[tuple[Any, Cells]]:
        """Yield (key, cells) from `start` up to `stop`. `reverse` gives the same rows backwards."""
        for page in self._loop.iterate(
            self._inner._pages((start, stop, prefix), columns, limit, reverse)
        ):
            yield from map(rows.pair, page.keys, page.rows)
