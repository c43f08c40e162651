"""Reading files through the coordinator."""

import hashlib
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from posixpath import basename
from urllib.parse import quote

from aiohttp import web as http

from asyncmr import web
from asyncmr.coordinator.routing import Call
from asyncmr.storage.reader import Reader
from asyncmr.tasks import File


def etag_of(files: list[File]) -> str:
    ids = "".join(block.id for file in files for block in file.blocks)
    return f'"{hashlib.sha256(ids.encode()).hexdigest()[:32]}"'


@contextmanager
def pinned(call: Call, files: list[File]) -> Iterator[None]:
    blocks = [block.id for file in files for block in file.blocks]
    call.coordinator.blocks.map.pin(blocks)
    try:
        yield
    finally:
        call.coordinator.blocks.map.unpin(blocks)


async def pieces(call: Call, files: list[File], start: int, end: int) -> AsyncGenerator[bytes]:
    blocks = call.coordinator.blocks
    with pinned(call, files):
        async with aclosing(Reader(blocks.peers, blocks.locate).read(files, start, end)) as chunks:
            async for data in chunks:
                yield data


async def send(
    call: Call, files: list[File], start: int, end: int, response: http.StreamResponse
) -> http.StreamResponse:
    # Never a type that a browser would render: this origin holds the status page's cookie.
    response.content_type, response.content_length = "application/octet-stream", end - start
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Content-Disposition"] = (
        f"attachment; filename*=UTF-8''{quote(basename(call.path))}"
    )
    if call.request.method != "HEAD":
        async with aclosing(pieces(call, files, start, end)) as chunks:
            async for data in chunks:  # Started late, so that a bad first chunk gets a status.
                await web.start_stream(call.request, response)
                await response.write(data)
    return response
