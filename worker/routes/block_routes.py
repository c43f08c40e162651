"""A worker's routes for blocks. `asyncmr.storage.blocks.peers` is their client."""

import asyncio
from collections.abc import Awaitable, Coroutine
from typing import Annotated, Any

import msgspec
from aiohttp import web as http

from asyncmr.base import errors
from asyncmr.storage.blocks import block_file
from asyncmr.storage.blocks.block_store import BlockStore
from asyncmr.storage.blocks.peers import Chunk, Peers
from asyncmr.wire import web
from asyncmr.wire.protocol import BATCH_BODY_BYTES, CHECKSUM_HEADER, Peer, SmallBlock, Stored

_BLOCK = f"/internal/blocks/{{block:{block_file.BLOCK_ID}}}"
_CHUNK = _BLOCK + "/{index:[0-9]{1,4}}"


class _WriteQuery(msgspec.Struct):
    name: str
    size_hint: int
    chain: str
    seal: Annotated[int, msgspec.Meta(ge=1, le=1 << 32)] | None = None


class BlockRoutes:
    def __init__(self, name: str, store: BlockStore, peers: Peers) -> None:
        self._name = name
        self._store = store
        self._peers = peers
        peers.shortcuts[name] = self._store_and_pass_on

    def routes(self) -> list[http.RouteDef]:
        return [
            http.get(_CHUNK, self._read, name="read_chunk"),
            http.put(_CHUNK, self._write),
            http.post(_BLOCK + "/copy", self._copy),
            http.put("/internal/blocks", self._write_small),
            http.post("/internal/blocks/read", self._read_small),
        ]

    async def _read(self, request: http.Request) -> http.Response:
        block, index = request.match_info["block"], int(request.match_info["index"])
        data, checksum, _ = await self._store.read(block, index)
        return http.Response(body=data, headers={CHECKSUM_HEADER: str(checksum)})

    async def _write(self, request: http.Request) -> http.StreamResponse:
        block, index = request.match_info["block"], int(request.match_info["index"])
        query = web.read_query(request, _WriteQuery)
        self._check_name(query.name)
        data = await web.read_body(request, block_file.CHUNK_BYTES)
        checksum = block_file.checksum(block, index, data)
        if str(checksum) != request.headers.get(CHECKSUM_HEADER):
            raise errors.InvalidRequest("the chunk was damaged on its way")
        chunk = Chunk(block, index, data, checksum, query.size_hint, query.seal)
        chain = web.parse(query.chain.encode(), list[Peer])
        return await self._answer_patiently(request, self._store_and_pass_on(chunk, chain))

    async def _store_and_pass_on(self, chunk: Chunk, chain: list[Peer]) -> Stored:
        passing = asyncio.create_task(self._peers.send(chunk, chain))
        own = await self._outcome_of(
            self._store.write(
                chunk.block, chunk.index, chunk.data, chunk.checksum, chunk.size_hint, chunk.seal
            )
        )
        others = await passing
        return Stored(own.holders + others.holders, own.errors | others.errors)

    async def _read_small(self, request: http.Request) -> http.Response:
        blocks = await self._store.read_small(await web.read_json(request, list[str]))
        return http.Response(body=msgspec.msgpack.encode(blocks))

    async def _write_small(self, request: http.Request) -> http.StreamResponse:
        self._check_name(request.query.get("name"))
        body = await web.read_body(request, BATCH_BODY_BYTES)
        try:
            blocks = msgspec.msgpack.decode(body, type=list[SmallBlock])
            for block in blocks:
                if not (block_file.is_block_id(block.id) and block.data):
                    raise errors.InvalidRequest(f"{block.id!r} is not a block")
                block_file.check(block.id, 0, block.data, block.checksum)
        except (msgspec.DecodeError, block_file.Damaged):
            raise errors.InvalidRequest("the blocks were damaged on their way") from None
        storing = self._outcome_of(self._store.write_small(blocks))
        return await self._answer_patiently(request, storing)

    def _check_name(self, name: str | None) -> None:
        """Another worker may have taken over the address that the writer was given."""
        if name != self._name:
            raise errors.Conflict(f"this is worker {self._name}, not {name}")

    async def _outcome_of(self, storing: Awaitable[None]) -> Stored:
        try:
            await storing
        except errors.Error as error:
            return Stored(errors={self._name: web.info(error)})
        return Stored(holders=[self._name])

    async def _copy(self, request: http.Request) -> http.StreamResponse:
        targets = await web.read_json(request, list[Peer])
        work = self._send_replica(request.match_info["block"], targets)
        return await self._answer_patiently(request, work)

    async def _send_replica(self, block: str, targets: list[Peer]) -> Stored:
        stored, index, size = Stored(), 0, 1
        while index < block_file.chunk_count(size):
            try:
                data, checksum, size = await self._store.read(block, index)
            except errors.Error as error:
                return Stored(errors={self._name: web.info(error)})
            seal = size if index + 1 == block_file.chunk_count(size) else None
            sent = await self._peers.send(Chunk(block, index, data, checksum, size, seal), targets)
            stored.errors |= sent.errors
            targets = [peer for peer in targets if peer.name in sent.holders]
            index += 1
        stored.holders = [self._name, *(peer.name for peer in targets)]
        return stored

    async def _answer_patiently(
        self, request: http.Request, work: Coroutine[Any, Any, Stored]
    ) -> http.StreamResponse:
        task = asyncio.create_task(work)
        response = http.StreamResponse()
        while not (await asyncio.wait([task], timeout=self._peers.stall_s / 5))[0]:
            await web.start_stream(request, response)
            await response.write(b" ")
        if not response.prepared:
            return web.reply(task.result())
        await response.write(msgspec.json.encode(task.result()))
        return response
