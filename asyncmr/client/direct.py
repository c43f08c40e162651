"""Moves blocks straight between the client and the workers, bypassing the coordinator.

After any of `FAILURES`, the caller falls back to the coordinator's public routes.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

import aiohttp
import msgspec

from asyncmr.base import errors
from asyncmr.base.background import Background
from asyncmr.client.connection import Connection, route
from asyncmr.client.sources import Source
from asyncmr.storage.blocks.peers import Peers
from asyncmr.storage.blocks.reader import Reader
from asyncmr.storage.blocks.writer import Writer
from asyncmr.wire import api, protocol, web
from asyncmr.wire.protocol import Allocate, Allocation, Directions, Peer
from asyncmr.wire.tasks import Block

FAILURES = (*web.NETWORK_ERRORS, errors.Error, msgspec.DecodeError)
_REACH_S = 1.0


class _Guide:
    """The WebSocket on which the coordinator says where blocks are, or where they should go."""

    def __init__(
        self, connection: Connection, socket: aiohttp.ClientWebSocketResponse, url: str
    ) -> None:
        self._url = url
        self._connection = connection
        self._socket = socket
        self._turn = asyncio.Lock()

    async def ask(self, message: object, kind: Any) -> Any:
        async with self._turn:
            if message is not None:
                await self._socket.send_bytes(msgspec.msgpack.encode(message))
            frame = await self._connection.unless_silent(self._socket.receive(), self._url)
        if frame.type != aiohttp.WSMsgType.BINARY:
            raise ConnectionError("the coordinator has ended the transfer")
        return msgspec.msgpack.decode(frame.data, type=kind)

    async def ping(self) -> None:
        with suppress(ConnectionError):  # The next `ask` will raise it.
            await self._socket.pong()


@asynccontextmanager
async def _guided(
    connection: Connection, kind: str, path: str, query: dict[str, Any], headers: dict[str, str]
) -> AsyncIterator[tuple[_Guide, Directions, Peers]]:
    await connection.coordinators.review()
    coordinator = connection.coordinators.url
    url = connection.url_of(route(kind, path, "internal"), query)
    headers = headers | {protocol.VERSION_HEADER: str(protocol.VERSION)}
    closing = aiohttp.ClientWSTimeout(ws_close=0.5)
    opening = connection.session.ws_connect(url, headers=headers, max_msg_size=0, timeout=closing)
    try:
        socket = await connection.unless_silent(opening, coordinator)
    except aiohttp.WSServerHandshakeError as error:
        connection.may_go_direct &= error.status != errors.Forbidden.http_status
        raise
    async with socket:
        guide = _Guide(connection, socket, coordinator)
        directions: Directions = await guide.ask(None, Directions)
        if not await _reaches(connection, directions.workers):
            connection.may_go_direct = False
            raise ConnectionError("some workers cannot be reached from here")
        background = Background()
        background.every(directions.ping_s, guide.ping)
        try:
            yield guide, directions, Peers(connection.session, directions.stall_s)
        finally:
            await background.close()


async def _reaches(connection: Connection, workers: dict[str, str]) -> bool:
    if connection.url.startswith("https:") and not all(u.startswith("https:") for u in workers):
        return False
    new = sorted(workers.items() - connection.reached)
    probes = (web.is_at(connection.session, url, identity, _REACH_S) for url, identity in new)
    if any(await asyncio.gather(*probes, return_exceptions=True)):
        return False
    connection.reached.update(new)
    return True


async def put(
    connection: Connection,
    path: str,
    query: dict[str, Any],
    headers: dict[str, str],
    source: Source,
) -> api.Uploaded:
    async def allocate(wanted: Allocate) -> Allocation:
        allocation: Allocation = await guide.ask(wanted, Allocation)
        return allocation

    async with _guided(connection, "uploads", path, query, headers) as (guide, directions, peers):
        writer = Writer(peers, allocate, directions.block_size)
        wrote = await writer.write(source.reader(), source.size)
        wrote.source_checksum = source.checksum.result()
        uploaded: api.Uploaded = await guide.ask(wrote, api.Uploaded)
        return uploaded


async def get(
    connection: Connection, path: str, headers: dict[str, str], start: int, end: int
) -> AsyncGenerator[bytes]:
    located: dict[Block, list[Peer]] = {}

    async def locate(block: Block) -> list[Peer]:
        if block not in located:
            located[block] = await guide.ask(block, list[Peer])
        return located[block]

    async with (
        _guided(connection, "downloads", path, {}, headers) as (guide, directions, peers),
        aclosing(Reader(peers, locate).read(directions.spans, start, end)) as chunks,
    ):
        async for data in chunks:
            yield data
