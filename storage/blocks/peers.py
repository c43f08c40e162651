"""Calls to the block routes of workers.

A chunk is one request, which any worker may get twice. A worker that is busy with a request
sends spaces until its JSON answer is ready, so silence for `stall_s` means that it is stuck.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import aiohttp
import msgspec

from asyncmr.base import errors
from asyncmr.storage.blocks import block_file
from asyncmr.wire import web
from asyncmr.wire.protocol import CHECKSUM_HEADER, Peer, SmallBlock, Stored

CHUNKS_IN_FLIGHT = 24
# A worker that is alive but never finishes, such as one with a hung disk.
_CHUNK_DEADLINE_S = 300


@dataclass
class Chunk:
    block: str
    index: int
    data: bytes
    checksum: int
    size_hint: int
    seal: int | None = None  # The block's size, on its last chunk.


def failure(error: BaseException) -> errors.Error:
    return error if isinstance(error, errors.Error) else errors.Unavailable(errors.describe(error))


async def _in_time(storing: Awaitable[Stored | errors.Error]) -> Stored | errors.Error:
    try:
        async with asyncio.timeout(_CHUNK_DEADLINE_S):
            return await storing
    except TimeoutError as error:
        return failure(error)


class Peers:
    def __init__(self, session: aiohttp.ClientSession, stall_s: float) -> None:
        self.stall_s = stall_s
        self.transfers = 0
        # A worker gives chunks to itself by a call, not a request.
        self.shortcuts: dict[str, Callable[[Chunk, list[Peer]], Awaitable[Stored]]] = {}
        self._session = session

    def window(self) -> int:
        """How many chunks one transfer may hold. It shrinks as more of them share this process."""
        return max(1, min(6, CHUNKS_IN_FLIGHT // self.transfers))

    async def _call(self, method: str, url: str, **options: Any) -> tuple[bytes, str]:
        loop = asyncio.get_running_loop()
        async with (
            asyncio.timeout(self.stall_s) as silence,
            self._session.request(method, url, **options) as response,
        ):
            await web.raise_for_error(response)
            pieces = []
            async for piece in response.content.iter_any():
                pieces.append(piece)
                silence.reschedule(loop.time() + self.stall_s)
            return b"".join(pieces), response.headers.get(CHECKSUM_HEADER, "0")

    async def read(self, peer: Peer, block: str, index: int) -> bytes:
        try:
            data, checksum = await self._call("GET", f"{peer.url}/internal/blocks/{block}/{index}")
            block_file.check(block, index, data, int(checksum))
        except (*web.NETWORK_ERRORS, block_file.Damaged) as error:
            raise failure(error) from None
        return data

    async def read_small(self, peer: Peer, blocks: list[str]) -> dict[str, bytes]:
        """Leaves out the blocks of which the worker has no good replica."""
        url = f"{peer.url}/internal/blocks/read"
        try:
            body, _ = await self._call("POST", url, data=msgspec.json.encode(blocks))
            found = msgspec.msgpack.decode(body, type=list[SmallBlock])
            for block in found:
                block_file.check(block.id, 0, block.data, block.checksum)
        except (*web.NETWORK_ERRORS, block_file.Damaged, msgspec.DecodeError) as error:
            raise failure(error) from None
        return {block.id: block.data for block in found}

    async def send_small(self, blocks: list[SmallBlock], targets: list[Peer]) -> Stored:
        """Give the blocks to all targets at once: for so few bytes, a chain only adds time."""
        body, stored = msgspec.msgpack.encode(blocks), Stored()

        async def send_to(peer: Peer) -> None:
            url = f"{peer.url}/internal/blocks"
            answer = await _in_time(self._ask("PUT", url, params={"name": peer.name}, data=body))
            if isinstance(answer, Stored):
                stored.holders += answer.holders
                stored.errors |= answer.errors
            else:
                stored.errors[peer.name] = web.info(answer)

        await asyncio.gather(*map(send_to, targets))
        return stored

    async def send(self, chunk: Chunk, chain: list[Peer]) -> Stored:
        """Give a chunk to the first worker that takes it, which passes it down the chain."""
        stored = Stored()
        for position, head in enumerate(chain):
            answer = await _in_time(self._hand_over(chunk, head, chain[position + 1 :]))
            if isinstance(answer, Stored):
                return Stored(answer.holders, stored.errors | answer.errors)
            stored.errors[head.name] = web.info(answer)
        return stored

    async def _hand_over(self, chunk: Chunk, head: Peer, rest: list[Peer]) -> Stored | errors.Error:
        if head.name in self.shortcuts:
            return await self.shortcuts[head.name](chunk, rest)
        query: dict[str, int | str] = {"size_hint": chunk.size_hint, "name": head.name}
        query["chain"] = msgspec.json.encode(rest).decode()
        if chunk.seal is not None:
            query["seal"] = chunk.seal
        url = f"{head.url}/internal/blocks/{chunk.block}/{chunk.index}"
        headers = {CHECKSUM_HEADER: str(chunk.checksum)}
        return await self._ask("PUT", url, params=query, data=chunk.data, headers=headers)

    async def copy(self, source: Peer, block: str, targets: list[Peer]) -> Stored:
        """Have a holder send its replica on. With no targets, it only verifies it."""
        url = f"{source.url}/internal/blocks/{block}/copy"
        answer = await self._ask("POST", url, data=msgspec.json.encode(targets))
        if isinstance(answer, Stored):
            return answer
        return Stored(errors={source.name: web.info(answer)})

    async def _ask(self, method: str, url: str, **options: Any) -> Stored | errors.Error:
        try:
            return msgspec.json.decode((await self._call(method, url, **options))[0], type=Stored)
        except (*web.NETWORK_ERRORS, errors.Error, msgspec.DecodeError) as error:
            return failure(error)
