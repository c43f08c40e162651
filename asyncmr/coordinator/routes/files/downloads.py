"""Streams files from the workers to a client, through the coordinator."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from posixpath import basename
from urllib.parse import quote

from aiohttp import web as http

from asyncmr.coordinator.routes import preconditions
from asyncmr.coordinator.routes.routing import Call
from asyncmr.storage.blocks.reader import Reader
from asyncmr.storage.metadata.database import Transaction
from asyncmr.wire import web
from asyncmr.wire.protocol import Span
from asyncmr.wire.tasks import File


@asynccontextmanager
async def pinned(
    call: Call, find: Callable[[Transaction, str], list[File]]
) -> AsyncIterator[list[File]]:
    """Find the files at the request's path, and keep their blocks readable even if deleted."""
    replicas = call.coordinator.blocks.map

    def check_and_find(tx: Transaction, path: str) -> list[File]:
        preconditions.check(tx, call.request, path)
        return find(tx, path)

    while True:
        files = await call.coordinator.database.read(check_and_find, call.path)
        blocks = [block.id for file in files for block in file.blocks]
        if all(block in replicas.blocks for block in blocks):
            break  # Otherwise a deletion has overtaken the read, whose snapshot is now too old.
    replicas.pin(blocks)
    try:
        yield files
    finally:
        replicas.unpin(blocks)


def reader_of(call: Call) -> Reader:
    return Reader(call.coordinator.blocks.peers, call.coordinator.blocks.locate)


def pieces(call: Call, spans: list[Span], start: int, end: int) -> aclosing[AsyncGenerator[bytes]]:
    return aclosing(reader_of(call).read(spans, start, end))


async def send(
    call: Call, spans: list[Span], start: int, end: int, response: http.StreamResponse
) -> http.StreamResponse:
    # Never a type that a browser would render: this origin holds the status page's cookie.
    response.content_type, response.content_length = "application/octet-stream", end - start
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Content-Disposition"] = (
        f"attachment; filename*=UTF-8''{quote(basename(call.path))}"
    )
    if call.request.method != "HEAD":
        async with pieces(call, spans, start, end) as chunks:
            async for data in chunks:  # Started late, so that a bad first chunk gets a status.
                await web.start_stream(call.request, response)
                await response.write(data)
    return response
