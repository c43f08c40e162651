"""The SDK's handles for indexes."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from asyncmr.base import python_values
from asyncmr.base.errors import InvalidRequest
from asyncmr.base.event_loops import LoopThread, blocking
from asyncmr.client import resources
from asyncmr.client.blocking_handle import BlockingHandle
from asyncmr.client.connection import Connection
from asyncmr.search import api, documents
from asyncmr.search.access import IndexAccess
from asyncmr.search.documents import Change
from asyncmr.wire.options import checked

Documents = Iterable[tuple[Any, Any]] | Mapping[Any, Any]
Names = str | Iterable[str] | None


def route(name: str) -> str:
    return f"/v1/indexes/{api.checked_name(name)}"


async def create(connection: Connection, name: str, settings: dict[str, Any]) -> None:
    body = checked(resources.plain_settings(settings), api.IndexSettings)
    await connection.call("PUT", route(name), api.IndexSummary, body)


def _additions(pairs: Documents) -> Iterator[list[Change]]:
    def packed(pair: Any) -> Change:
        if isinstance(pair, dict):
            return documents.with_own_id(pair)
        if not (isinstance(pair, tuple | list) and len(pair) == 2):
            raise InvalidRequest(f"add takes (id, fields) pairs, not {pair!r:.80}")
        return documents.packed(*pair)

    # Iterating a data frame would give the names of its columns.
    given = pairs if (contents := python_values.contents_of(pairs)) is None else contents
    if isinstance(given, Mapping) and isinstance(given.get(api.ID), str | int):
        raise InvalidRequest("add takes several documents; put this one in a list")
    return documents.batches(map(packed, given.items() if isinstance(given, Mapping) else given))


def _deletions(ids: Iterable[Any]) -> Iterator[list[Change]]:
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        raise InvalidRequest(f"delete takes a list of ids, such as [{ids!r:.80}]")
    return documents.batches((documents.checked_id(each), None) for each in ids)


def _listed(names: Names) -> list[str] | None:
    return None if names is None else [names] if isinstance(names, str) else list(names)


class AsyncIndex:
    """A search index."""

    def __init__(self, connection: Connection, name: str) -> None:
        self.name = name
        self._connection = connection
        self._access = IndexAccess(name, resources.shard_map(connection, api.KIND, name))

    def __repr__(self) -> str:
        return f"<AsyncIndex {self.name}>"

    async def info(self) -> api.IndexInfo:
        info: api.IndexInfo = await self._connection.call("GET", route(self.name), api.IndexInfo)
        return info

    async def add(self, pairs: Documents) -> None:
        """Add or replace a document for each (id, fields). They are durable on return."""
        for changes in _additions(pairs):
            await self._access.write(changes)

    async def delete(self, ids: Iterable[Any]) -> None:
        for changes in _deletions(ids):
            await self._access.write(changes)

    async def get(self, id: Any) -> dict[str, Any] | None:
        """A document's fields, even if it cannot be found by a search yet."""
        return await self._access.get(documents.checked_id(id))

    async def refresh(self) -> None:
        """Return once all earlier changes can be found."""
        await self._access.refresh()

    async def search(
        self,
        query: str = api.EVERYTHING,
        *,
        syntax: str = "lucene",
        operator: str = "OR",
        fields: Names = None,
        filter: Names = None,
        sort: Names = None,
        offset: int = 0,
        limit: int = 10,
        cursor: str | None = None,
        facets: Names = None,
        facet_limit: int | None = None,
        highlight: Names = None,
        timeout: float = 10,
    ) -> api.Found:
        """Search in Lucene's syntax, or with syntax="plain" for whatever a person has typed."""
        sort = sort.split(",") if isinstance(sort, str) else sort
        lists = {
            "fields": fields,
            "filter": filter,
            "sort": sort,
            "facets": facets,
            "highlight": highlight,
        }
        given: dict[str, Any] = {name: _listed(names) for name, names in lists.items()}
        numbers = {"offset": offset, "limit": limit, "facet_limit": facet_limit, "timeout": timeout}
        given |= {name: python_values.scalar(number) for name, number in numbers.items()}
        given |= {"syntax": syntax, "operator": operator, "cursor": cursor}
        given = {name: value for name, value in given.items() if value is not None}
        return await self._access.search(checked(given | {"query": query}, api.Search))


class Index(BlockingHandle[AsyncIndex]):
    """A search index."""

    def __init__(self, client: object, loop: LoopThread, inner: AsyncIndex) -> None:
        super().__init__(client, loop, inner)
        self.name = inner.name

    info = blocking(AsyncIndex.info)
    get = blocking(AsyncIndex.get)
    refresh = blocking(AsyncIndex.refresh)
    search = blocking(AsyncIndex.search)

    def add(self, pairs: Documents) -> None:
        """Add or replace a document for each (id, fields). They are durable on return."""
        self._write(_additions(pairs))

    def delete(self, ids: Iterable[Any]) -> None:
        self._write(_deletions(ids))

    def _write(self, batches: Iterable[list[Change]]) -> None:
        # They are taken in the caller's thread, where an iterator may use the client too.
        self._loop.run_each(map(self._inner._access.write, batches))
