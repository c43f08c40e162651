"""Uploads and downloads single files, directly or through the coordinator."""

import asyncio
import os
import shutil
import warnings
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from asyncmr.base import errors
from asyncmr.client import direct
from asyncmr.client.connection import Connection, idempotent, route
from asyncmr.client.sources import OnBytes, Source, UploadSource
from asyncmr.wire import api, protocol, web


async def put(
    connection: Connection, file: IO[bytes], path: str, query: dict[str, Any], on_bytes: OnBytes
) -> None:
    warn_of(await send(connection, UploadSource(file, path, on_bytes), path, query))


async def send(
    connection: Connection, source: Source, path: str, query: dict[str, Any]
) -> api.Uploaded:
    headers, uploaded = idempotent(), None
    if (source.size or 0) >= protocol.DIRECT_BYTES and connection.may_go_direct:
        with suppress(*direct.FAILURES):
            uploaded = await direct.put(connection, path, query, headers, source)
    if not uploaded:
        target, framed = route("files", path), query | {"framed": True}
        # A body of known length lets the coordinator store a small file in a batch with others.
        whole = await source.framed_if_small()
        body = source.frames if whole is None else lambda: whole
        async with connection.open("PUT", target, framed, body, headers) as response:
            uploaded = await connection.decode(response, api.Uploaded)
    return uploaded


def warn_of(uploaded: api.Uploaded) -> None:
    for warning in uploaded.warnings:
        warnings.warn(warning, RuntimeWarning, stacklevel=1)


@dataclass
class _Stream:
    """The state of a joined download: the coordinator's description of the last file sent."""

    ending: str = ""


@dataclass
class Version:
    """A path as it was when it was first read. Reading it after it has changed is an error."""

    connection: Connection
    path: str
    etag: str = ""

    def pieces(self, start: int) -> AsyncGenerator[bytes]:
        return get(self.connection, self.path, start, version=self)

    async def size(self) -> int:
        async with self.connection.open("HEAD", route("files", self.path)) as response:
            self.etag = self.etag or response.headers["ETag"]
            if self.etag != response.headers["ETag"]:
                raise errors.Conflict(f"{self.path} was replaced while it was being read")
            return response.content_length or 0


async def get_joined(connection: Connection, paths: list[str]) -> AsyncGenerator[bytes]:
    """Yield several paths as one stream, joined by the same rules as a directory's files."""
    stream = _Stream() if len(paths) > 1 else None
    for path in paths:
        async with aclosing(get(connection, path, stream=stream)) as pieces:
            async for data in pieces:
                yield data


async def get(
    connection: Connection,
    path: str,
    start: int = 0,
    size: int | None = None,
    stream: _Stream | None = None,
    version: "Version | None" = None,
) -> AsyncGenerator[bytes]:
    """Yield a path's bytes. A broken transfer resumes where it was, unless the path has changed."""
    position, last = start, "" if size is None else start + size - 1
    headers = {protocol.JOIN_HEADER: stream.ending} if stream else {}
    if version and version.etag:
        headers["If-Match"] = version.etag
    patience = connection.patience()
    if connection.may_go_direct:
        headers[protocol.VERSION_HEADER] = str(protocol.VERSION)
    while size != 0:
        if position or size:
            headers["Range"] = f"bytes={position}-{last}"
        try:
            async with connection.open("GET", route("files", path), headers=headers) as response:
                headers["If-Match"] = response.headers["ETag"]
                if version:
                    version.etag = response.headers["ETag"]
                if stream:
                    stream.ending = response.headers.get(protocol.JOIN_HEADER, "")
                async for data in connection.pieces(response):
                    position += len(data)
                    patience = connection.patience()
                    yield data
            if response.status != 204:  # 204 means that it is large enough to fetch directly.
                return
            del headers[protocol.VERSION_HEADER]
            end = 1 << 62 if size is None else start + size
            with suppress(*direct.FAILURES):
                async with aclosing(direct.get(connection, path, headers, position, end)) as rest:
                    async for data in rest:
                        position += len(data)
                        yield data
                return
            patience = connection.patience()
        except web.NETWORK_ERRORS as error:
            await patience.after(error)
        except errors.PreconditionFailed:
            raise errors.Conflict(f"{path} was replaced while it was being read") from None
        except errors.Error as error:
            if error.code == "bad_range":
                return
            raise


async def save(pieces: AsyncGenerator[bytes], target: Path, on_bytes: OnBytes) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(os.fspath(target)) as file:
        async with aclosing(pieces):
            async for data in pieces:
                await asyncio.to_thread(file.write, data)
                on_bytes(len(data))


@contextmanager
def replacing(target: str) -> Iterator[IO[bytes]]:
    """Open a local file for writing, so that it appears whole or not at all."""
    is_there = os.path.lexists(target)
    if is_there and os.path.exists(target) and not os.path.isfile(target):
        with open(target, "wb") as file:  # Such as a pipe behind /dev/stdout.
            yield file
        return
    if is_there:
        target = os.path.realpath(target)
        os.makedirs(os.path.dirname(target), exist_ok=True)
    draft = os.path.join(os.path.dirname(target), f".asyncmr-{os.urandom(4).hex()}.partial")
    try:
        with open(draft, "wb") as file:
            if is_there and os.path.isfile(target):
                shutil.copymode(target, draft)
            yield file
        os.replace(draft, target)
    except BaseException:
        with suppress(FileNotFoundError):
            os.unlink(draft)
        raise
