"""Moving files between this machine and a cluster."""

import asyncio
import os
import shutil
import warnings
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from asyncmr.base import errors
from asyncmr.base.background import cancel
from asyncmr.client import direct
from asyncmr.client.connection import Connection, idempotent, route
from asyncmr.client.sources import OnBytes, UploadSource
from asyncmr.wire import api, protocol, web

_PARALLEL_FILES = 32


async def put(
    connection: Connection, file: IO[bytes], path: str, query: dict[str, Any], on_bytes: OnBytes
) -> None:
    source, headers = UploadSource(file, path, on_bytes), idempotent()
    uploaded = None
    if (source.size or 0) >= protocol.DIRECT_BYTES and connection.may_go_direct:
        with suppress(*direct.FAILURES):
            uploaded = await direct.put(connection, path, query, headers, source)
    if not uploaded:
        target, framed = route("files", path), query | {"framed": True}
        async with connection.open("PUT", target, framed, source.frames, headers) as response:
            uploaded = await connection.decode(response, api.Uploaded)
    for warning in uploaded.warnings:
        warnings.warn(warning, RuntimeWarning, stacklevel=1)


@dataclass
class _Stream:
    """What the paths that were joined so far end in, in the coordinator's words."""

    ending: str = ""


async def get_joined(connection: Connection, paths: list[str]) -> AsyncGenerator[bytes]:
    """Several paths as one stream, joined by the same rules as the files of a directory."""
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
) -> AsyncGenerator[bytes]:
    """A path's bytes. A transfer that breaks off goes on from there, if nothing has changed."""
    position, last = start, "" if size is None else start + size - 1
    headers = {protocol.JOIN_HEADER: stream.ending} if stream else {}
    patience = connection.patience()
    if connection.may_go_direct:
        headers[protocol.VERSION_HEADER] = str(protocol.VERSION)
    while size != 0:
        if position or size:
            headers["Range"] = f"bytes={position}-{last}"
        try:
            async with connection.open("GET", route("files", path), headers=headers) as response:
                headers["If-Match"] = response.headers["ETag"]
                if stream:
                    stream.ending = response.headers.get(protocol.JOIN_HEADER, "")
                async for data in connection.pieces(response):
                    position += len(data)
                    patience = connection.patience()
                    yield data
            if response.status != 204:  # Which says that it is large enough to fetch directly.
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
    """The target appears whole or not at all."""
    is_special = target.exists() and not target.is_file()  # Such as a pipe behind /dev/stdout.
    target = target if is_special else target.resolve()
    draft = target if is_special else target.with_name(f".asyncmr-{os.urandom(4).hex()}.partial")
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with draft.open("wb") as file:
            if target.is_file():
                shutil.copymode(target, draft)
            async with aclosing(pieces):
                async for data in pieces:
                    await asyncio.to_thread(file.write, data)
                    on_bytes(len(data))
        draft.replace(target)
    finally:
        if not is_special:
            draft.unlink(missing_ok=True)


def local_tree(top: Path) -> tuple[list[Path], list[Path]]:
    """The files under a directory, and the empty directories."""

    def fail(error: OSError) -> None:
        raise error

    files, empty = [], []
    for folder, folders, names in os.walk(top, onerror=fail, followlinks=True):
        files += [Path(folder, name) for name in sorted(names)]
        if not folders and not names:
            empty.append(Path(folder))
    return files, empty


async def each(
    items: Iterable[web.Message], action: Callable[[web.Message], Awaitable[object]]
) -> None:
    """Act on several items at a time. The first error stops the rest."""
    waiting = iter(items)

    async def work() -> None:
        for item in waiting:
            await action(item)

    tasks = [asyncio.create_task(work()) for _ in range(_PARALLEL_FILES)]
    try:
        await asyncio.gather(*tasks)
    finally:
        await cancel(*tasks)
