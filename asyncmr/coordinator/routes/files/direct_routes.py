"""Routes for a client that moves blocks to and from the workers itself.

The client asks for block locations over a WebSocket, and the blocks stay pinned or held while that
is open. On any error the socket is closed. The client then falls back to the public route, which
reports the error. Workers take only the cluster's own token, so a named token always does that.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import msgspec
from aiohttp import web as http

from asyncmr.base import errors
from asyncmr.coordinator.routes.files import downloads, joining
from asyncmr.coordinator.routes.files.file_routes import PutQuery, once_for_upload
from asyncmr.coordinator.routes.files.uploads import Upload
from asyncmr.coordinator.routes.routing import (
    SERVERS_ONLY,
    Call,
    Routes,
)
from asyncmr.storage.metadata import namespace
from asyncmr.wire import api, protocol
from asyncmr.wire.protocol import Allocate, Directions, Wrote
from asyncmr.wire.tasks import Block

routes = Routes()


@asynccontextmanager
async def _conversation(call: Call) -> AsyncIterator[tuple[http.WebSocketResponse, Directions]]:
    call.check_protocol()
    coordinator = call.coordinator
    timeout_s, stall_s = coordinator.config.client_timeout_s, coordinator.blocks.peers.stall_s
    socket = http.WebSocketResponse(max_msg_size=0, compress=False, receive_timeout=timeout_s)
    await socket.prepare(call.request)
    with suppress(errors.Error, ConnectionError, TimeoutError):
        yield socket, Directions(coordinator.members.identities(), stall_s, ping_s=timeout_s / 4)


async def _exchange(socket: http.WebSocketResponse, message: object, kind: Any) -> Any:
    await socket.send_bytes(msgspec.msgpack.encode(message))
    frame = await socket.receive()
    if frame.type != http.WSMsgType.BINARY:
        raise ConnectionError("the client has left")
    return msgspec.msgpack.decode(frame.data, type=kind)


@routes.add("GET", "/internal/downloads/{path}", SERVERS_ONLY)
async def download(call: Call) -> http.WebSocketResponse:
    previous = call.request.headers.get(protocol.JOIN_HEADER)
    async with (
        _conversation(call) as (socket, directions),
        downloads.pinned(call, namespace.files_at) as files,
    ):
        directions.spans, _ = await joining.join(downloads.reader_of(call), files, previous)
        block = await _exchange(socket, directions, Block)
        while True:
            block = await _exchange(socket, await call.coordinator.blocks.locate(block), Block)
    return socket


@routes.add("GET", "/internal/uploads/{path}", SERVERS_ONLY)
async def upload(call: Call, query: PutQuery) -> http.WebSocketResponse:
    async def write() -> Wrote:
        message = await _exchange(socket, directions, Allocate | Wrote)
        while isinstance(message, Allocate):
            message = await _exchange(socket, await stored.allocate(message), Allocate | Wrote)
        assert isinstance(message, Wrote)
        return message

    stored = Upload(call, query.replication, query.block_size)
    async with _conversation(call) as (socket, directions):
        directions.block_size = stored.block_size
        await stored.create(query.overwrite, write, once_for_upload(call))
        await socket.send_bytes(msgspec.msgpack.encode(api.Uploaded(call.path, stored.warnings)))
    return socket
