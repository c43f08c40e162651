"""Copies whole directories to and from a cluster. Small files travel many to a request."""

import asyncio
import os
import stat
from collections.abc import Awaitable, Callable, Iterable, Iterator
from pathlib import Path
from posixpath import join
from typing import Any, NamedTuple, TypeVar

import msgspec

from asyncmr.base import errors, paths
from asyncmr.base.background import cancel
from asyncmr.client import transfers
from asyncmr.client.connection import Connection, route
from asyncmr.client.sources import OnBytes
from asyncmr.storage.blocks import checksums
from asyncmr.wire import api, protocol, web

Item = TypeVar("Item")
_PARALLEL_FILES = 32
_PARALLEL_BATCHES = 4
_PROTOCOL = {protocol.VERSION_HEADER: str(protocol.VERSION)}


class Listed(NamedTuple):
    name: str  # Relative to the directory that is being copied.
    size: int | None  # None for a pipe or a device.


def local_tree(top: Path) -> tuple[list[Listed], list[str]]:
    """The files under a local directory, and its empty directories."""

    def fail(error: OSError) -> None:
        raise error

    files, empty = [], []
    for folder, folders, names in os.walk(top, onerror=fail, followlinks=True):
        inside = os.path.relpath(folder, top)
        for name in sorted(names):
            found = os.stat(f"{folder}/{name}")
            size = found.st_size if stat.S_ISREG(found.st_mode) else None
            files.append(Listed(name if inside == "." else f"{inside}/{name}", size))
        if not folders and not names:
            empty.append(inside)
    return files, empty


async def upload(
    connection: Connection, top: Path, path: str, query: dict[str, Any], on_bytes: OnBytes
) -> None:
    small_bytes = min(protocol.SMALL_BYTES, query["block_size"] or protocol.SMALL_BYTES)

    def read(names: list[str]) -> dict[str, bytes]:
        contents = {}
        for name in names:
            with open(f"{top}/{name}", "rb") as file:
                contents[name] = file.read(small_bytes + 1)
        return {name: data for name, data in contents.items() if len(data) <= small_bytes}

    async def put_batch(names: list[str]) -> Iterable[str]:
        contents = await asyncio.to_thread(read, names)
        files = {paths.normalize(join(path, name)): data for name, data in contents.items()}
        body = checksums.framed(msgspec.msgpack.encode(files))
        target = route("batches", path, "internal")
        async with connection.open("PUT", target, query, lambda: body, _PROTOCOL) as response:
            transfers.warn_of(await connection.decode(response, api.Uploaded))
        on_bytes(sum(map(len, contents.values())))
        return contents

    async def put_one(name: str) -> None:
        with (top / name).open("rb") as file:
            await transfers.put(connection, file, join(path, name), query, on_bytes)

    async def make(name: str) -> None:
        await connection.call("POST", route("mkdir", join(path, name)), api.Done)

    files, empty = await asyncio.to_thread(local_tree, top)
    await _copy(files, small_bytes, put_batch, put_one)
    await _each(empty, make, _PARALLEL_FILES)


async def download_files(
    connection: Connection, path: str, files: list[Listed], target: Path, on_bytes: OnBytes
) -> None:
    """Copy some files of one directory of the cluster into a local one."""

    def save(contents: dict[str, bytes]) -> None:
        for name, data in contents.items():
            with transfers.replacing(f"{target}/{name}") as file:
                file.write(data)

    async def get_batch(names: list[str]) -> Iterable[str]:
        source, body = route("batches", path, "internal"), msgspec.json.encode(names)
        try:
            async with connection.open("POST", source, {}, lambda: body, _PROTOCOL) as response:
                answer = b"".join([data async for data in connection.pieces(response)])
        except web.NETWORK_ERRORS:
            return []  # A file that is fetched by itself is tried again until it has arrived.
        found = msgspec.msgpack.decode(answer, type=dict[str, bytes])
        contents = {name: found[name] for name in names if name in found}
        await asyncio.to_thread(save, contents)
        on_bytes(sum(map(len, contents.values())))
        return contents

    async def get_one(name: str) -> None:
        await transfers.save(transfers.get(connection, join(path, name)), target / name, on_bytes)

    await _copy(files, protocol.SMALL_BYTES, get_batch, get_one)


async def _copy(
    files: list[Listed],
    small_bytes: int,
    copy_batch: Callable[[list[str]], Awaitable[Iterable[str]]],
    copy_one: Callable[[str], Awaitable[None]],
) -> None:
    """`copy_batch` returns the names that it has copied. All others go to `copy_one`."""
    copied: set[str] = set()

    async def try_batch(names: list[str]) -> None:
        try:
            copied.update(await copy_batch(names))
        except errors.Error as error:
            if error.code != protocol.OTHER_PROTOCOL:
                raise

    await _each(_batches(files, small_bytes), try_batch, _PARALLEL_BATCHES)
    await _each((name for name, _ in files if name not in copied), copy_one, _PARALLEL_FILES)


def _batches(files: list[Listed], small_bytes: int) -> Iterator[list[str]]:
    names: list[str] = []
    total = 0
    for name, size in files:
        if size is not None and size <= small_bytes:
            names.append(name)
            total += size
        if total >= protocol.BATCH_BYTES or len(names) == protocol.BATCH_FILES:
            yield names
            names, total = [], 0
    if names:
        yield names


async def _each(
    items: Iterable[Item], action: Callable[[Item], Awaitable[None]], at_once: int
) -> None:
    """Act on several items at a time. The first error stops the rest."""
    waiting = iter(items)

    async def work() -> None:
        for item in waiting:
            await action(item)

    tasks = [asyncio.create_task(work()) for _ in range(at_once)]
    try:
        await asyncio.gather(*tasks)
    finally:
        await cancel(*tasks)
