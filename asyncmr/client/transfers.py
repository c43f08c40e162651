"""Moving files between this machine and a cluster."""

import asyncio
import io
import os
import shutil
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable
from contextlib import aclosing, suppress
from pathlib import Path
from typing import IO, Any

from asyncmr import errors, protocol, web
from asyncmr.background import cancel
from asyncmr.client import direct
from asyncmr.client.connection import Connection, idempotent, route

OnBytes = Callable[[int], None]
_READ_BYTES = 1 << 20
_PARALLEL_FILES = 32


async def put(
    connection: Connection, file: IO[bytes], path: str, query: dict[str, Any], on_bytes: OnBytes
) -> None:
    start = file.tell() if file.seekable() else None
    sent, headers = 0, idempotent()

    async def read(size: int) -> bytes:
        nonlocal sent
        try:
            data = await asyncio.to_thread(file.read, size)
            sent += len(data)
            on_bytes(len(data))
        except Exception as error:  # It would pass for a network error, and be tried again.
            raise errors.Error(f"cannot read the data for {path}: {error}") from error
        return data

    async def pieces() -> AsyncIterator[bytes]:
        nonlocal sent
        if sent and start is None:
            raise errors.Unavailable(
                f"the upload of {path} broke off, and a pipe cannot be read again"
            )
        if sent and start is not None:
            file.seek(start)
            on_bytes(-sent)
            sent = 0
        while data := await read(_READ_BYTES):
            yield data

    # Only these are sure to seek cheaply, and to fill every read but the last.
    if start is not None and isinstance(file, io.BufferedReader | io.BytesIO):
        size = file.seek(0, os.SEEK_END) - file.seek(start)
        if size >= protocol.DIRECT_BYTES and connection.may_go_direct:
            with suppress(*direct.FAILURES):
                await direct.put(connection, path, query, headers, read, size)
                return
    async with connection.open("PUT", route("files", path), query, pieces, headers):
        pass


async def get(
    connection: Connection, path: str, start: int = 0, size: int | None = None
) -> AsyncGenerator[bytes]:
    """A path's bytes. A transfer that breaks off goes on from there, if nothing has changed."""
    position, last = start, "" if size is None else start + size - 1
    headers: dict[str, str] = {}
    patience = connection.patience()
    if connection.may_go_direct:
        headers[protocol.VERSION_HEADER] = str(protocol.VERSION)
    while size != 0:
        if position or size:
            headers["Range"] = f"bytes={position}-{last}"
        try:
            async with connection.open("GET", route("files", path), headers=headers) as response:
                headers["If-Match"] = response.headers["ETag"]
                async for data in response.content.iter_any():
                    position += len(data)
                    patience = connection.patience()
                    yield data
            if response.status != 204:  # Which says that it is large enough to fetch directly.
                return
            del headers[protocol.VERSION_HEADER]
            end = 1 << 62 if size is None else start + size
            with suppress(*direct.FAILURES):
                async with aclosing(
                    direct.get(connection, path, headers["If-Match"], position, end)
                ) as rest:
                    async for data in rest:
                        position += len(data)
                        yield data
                return
            patience = connection.patience()
        except web.NETWORK_ERRORS as error:
            await patience.after(error)
        except errors.Error as error:
            if error.code == "bad_range":
                return
            if error.code == "precondition_failed":
                raise errors.Conflict(f"{path} was replaced while it was being read") from None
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
