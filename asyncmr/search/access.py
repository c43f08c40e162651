"""Changes an index and searches it, wherever its shards are. The SDK and REST both use this."""

import os
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import Any, TypeVar

from msgspec.msgpack import Decoder, decode, encode
from msgspec.structs import replace

from asyncmr.base import errors, stored_values
from asyncmr.base.background import all_of
from asyncmr.search import documents
from asyncmr.search.api import Found, Hit, IndexSettings, Search
from asyncmr.search.documents import Change
from asyncmr.search.fields import Field, Fields
from asyncmr.search.messages import (
    Find,
    Get,
    Refresh,
    ShardFound,
    ShardHit,
    Statistics,
    Update,
    Weigh,
    Write,
)
from asyncmr.search.ordering import Order
from asyncmr.shards.messages import Location
from asyncmr.shards.router import MAY_PASS, RetryWindow, ShardMap, warn_caller

Answer = TypeVar("Answer")
_NOTHING, _WARNING, _SOURCE = Decoder(None), Decoder(str | None), Decoder(bytes | None)
_STATISTICS, _FOUND = Decoder(Statistics), Decoder(ShardFound)
_SEARCH_PATIENCE_S = 15.0  # Long enough for a frozen owner to be replaced.


class _Unserved(Exception):
    def __init__(self, location: Location, error: errors.Error) -> None:
        self.location, self.error = location, error


@lru_cache(256)
def _fields_of(settings: bytes) -> Fields:
    return Fields(decode(settings, type=IndexSettings))


class IndexAccess:
    def __init__(self, name: str, shards: ShardMap) -> None:
        self.name = name
        self._map = shards
        self._settled: defaultdict[str, list[bytes]] = defaultdict(list)  # By shard.

    async def fields(self) -> Fields:
        await self._map.refresh()
        return _fields_of(self._map.settings)

    async def _retrying(
        self,
        attempt: Callable[[Fields, list[Location]], Awaitable[Answer]],
        patience_s: float | None = None,
    ) -> Answer:
        """Each try asks one index's shards, so no answer mixes it with one that replaces it."""
        await self._map.load()
        since = None
        while True:
            resource = self._map.resource
            try:
                return await attempt(_fields_of(self._map.settings), self._map.shards)
            except _Unserved as unserved:
                since = await self._map.recover(
                    unserved.location, unserved.error, since, patience_s
                )
            except errors.InvalidRequest:
                await self._map.refresh()
                if self._map.resource == resource:  # Or it was judged by another index's fields.
                    raise

    async def _call(self, location: Location, call: object, to: Decoder[Answer]) -> Answer:
        try:
            return await self._map.router.call(location, call, to)
        except MAY_PASS as error:
            raise _Unserved(location, error) from None

    async def _ask_all(
        self, shards: list[Location], call: object, to: Decoder[Answer]
    ) -> list[Answer]:
        if len(shards) == 1:  # Tasks would cost a tenth of a quick search.
            return [await self._call(shards[0], call, to)]
        return await all_of(self._call(location, call, to) for location in shards)

    async def write(
        self,
        changes: list[Change] | Search,
        request: bytes | None = None,
        fingerprint: bytes = b"",
        warn: Callable[[str], object] = warn_caller,
    ) -> None:
        """Make changes, of which none is made if one is invalid. Or delete what a search finds."""
        own_request, window, tries = request or os.urandom(16), RetryWindow(), 0

        async def send(location: Location, own: list[Change]) -> None:
            matching = changes if isinstance(changes, Search) else None
            call = Write(
                Update(own, own_request, fingerprint),
                matching,
                self._settled.pop(location.shard, []),
            )
            if warning := await self._call(location, call, _WARNING):
                warn(warning)

        async def attempt(fields: Fields, shards: list[Location]) -> list[Location]:
            nonlocal tries
            window.check()
            shares = defaultdict[int, list[Change]](list)
            if isinstance(changes, Search):
                shares.update((number, []) for number in range(len(shards)))
            for change in [] if isinstance(changes, Search) else changes:
                documents.check(fields, change)
                shares[documents.shard_of(change[0], len(shards))].append(change)
            tries += 1
            await all_of(send(shards[number], own) for number, own in shares.items())
            return [shards[number] for number in shares]

        for location in await self._retrying(attempt):
            if tries == 1 and not request:  # No other copy of it can be on its way.
                self._settled[location.shard].append(own_request)

    async def get(self, document_id: str) -> dict[str, Any] | None:
        async def attempt(fields: Fields, shards: list[Location]) -> bytes | None:
            location = shards[documents.shard_of(document_id, len(shards))]
            return await self._call(location, Get(document_id), _SOURCE)

        source = await self._retrying(attempt)
        return None if source is None else dict(stored_values.unpack(source))

    async def refresh(self) -> None:
        await self._retrying(lambda _, shards: self._ask_all(shards, Refresh(), _NOTHING))

    async def search(self, search: Search) -> Found:
        search = _sendable(search)

        async def attempt(fields: Fields, shards: list[Location]) -> Found:
            order = Order(fields, search)
            if len(shards) == 1:
                answers = await self._ask_all(shards, Find(search), _FOUND)
                hits = answers[0].hits
            else:
                answers, hits = await self._gather(shards, search, order)
            has_more = search.cursor is not None and bool(hits)
            return Found(
                total=sum(answer.total for answer in answers),
                hits=[
                    Hit(h.id, h.score, stored_values.unpack(h.source), h.highlights) for h in hits
                ],
                facets={
                    n: _facet(fields.get(n), answers, search.facet_limit) for n in search.facets
                },
                next=order.cursor(hits[-1].order) if has_more else None,
            )

        return await self._retrying(attempt, _SEARCH_PATIENCE_S)

    async def _gather(
        self, shards: list[Location], search: Search, order: Order
    ) -> tuple[list[ShardFound], list[ShardHit]]:
        """The shards first add up how rare each term is, so that their scores can be compared."""
        whole = Statistics(0, having := Counter[str]())
        for own in await self._ask_all(shards, Weigh(search), _STATISTICS):
            whole.documents += own.documents
            having.update(own.having)
        whole.having = dict(having)
        from_start = replace(search, offset=0, limit=search.offset + search.limit)
        answers = await self._ask_all(shards, Find(from_start, whole, search.offset > 0), _FOUND)
        merged = sorted(
            (hit for a in answers for hit in a.hits), key=lambda hit: order.rank(hit.order)
        )
        page = merged[search.offset : from_start.limit]
        if search.offset and page:
            again = Find(
                replace(search, offset=0, facets=[], sort=[]), whole, ids=[h.id for h in page]
            )
            full = {h.id: h for a in await self._ask_all(shards, again, _FOUND) for h in a.hits}
            page = [replace(full[h.id], order=h.order) for h in page if h.id in full]
        return answers, page


def _sendable(search: Search) -> Search:
    """A lone surrogate cannot be sent. It is in no term, so plain text loses nothing by it."""
    if search.syntax == "plain":
        search = replace(search, query=search.query.encode(errors="replace").decode())
    try:
        encode(search)
    except UnicodeEncodeError as error:
        raise errors.InvalidRequest(f"a search must be UTF-8, not {error.object!r:.80}") from None
    return search


def _facet(field: Field, answers: list[ShardFound], limit: int | None) -> dict[Any, int]:
    counts: Counter[Any] = Counter()
    for answer in answers:
        counts.update(dict(answer.facets[field.name]))
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return {field.shown(value): count for value, count in ranked[:limit]}
