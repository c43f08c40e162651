"""The WebHDFS operations that change files and directories."""

from collections.abc import Callable
from posixpath import dirname
from typing import Any

from aiohttp import web as http

from asyncmr.base import errors, paths
from asyncmr.coordinator.routes.files.uploads import Upload
from asyncmr.coordinator.routes.routing import Call
from asyncmr.coordinator.routes.webhdfs.common import (
    NotEmpty,
    Query,
    find,
    find_file,
    own_url,
    redirect,
)
from asyncmr.storage.metadata import namespace, trash
from asyncmr.storage.metadata.database import Transaction


async def create(call: Call, query: Query) -> Any:
    if not query.data:
        await call.coordinator.database.read(namespace.check_writable, call.path, query.overwrite)
        return redirect(call, query)
    location = own_url(call.request).with_scheme("webhdfs").with_path(call.path)
    upload = Upload(call, query.replication, query.blocksize)
    await upload.create_from_body(query.overwrite, call.once)
    return http.Response(status=201, headers={"Location": str(location)})


async def append(call: Call, query: Query) -> Any:
    inode, _ = await call.coordinator.database.read(find_file, call.path)
    if not query.data:
        return redirect(call, query)
    upload = Upload(call, inode.replication, inode.block_size)
    await upload.append(inode, upload.write_body, call.once)
    return http.Response()


async def _boolean(call: Call, change: Callable[[Transaction, str], object]) -> Any:
    path = call.path
    return {"boolean": bool(await call.change(lambda tx: "done" if change(tx, path) else ""))}


async def mkdirs(call: Call, query: Query) -> Any:
    return await _boolean(call, namespace.make_directories)


async def rename(call: Call, query: Query) -> Any:
    if not query.destination.startswith("/"):
        raise errors.InvalidRequest("the destination must be an absolute path")
    await call.check_path("write", target := paths.normalize(query.destination))
    if query.renameoptions:
        options = set(query.renameoptions.upper().split(","))
        if not options <= {"NONE", "OVERWRITE", "TO_TRASH"}:
            raise errors.InvalidRequest(f"No enum constant for renameoptions={query.renameoptions}")
        await call.change(lambda tx: _rename_to(tx, call.path, target, "OVERWRITE" in options))
        return http.Response()

    def move(tx: Transaction, path: str) -> bool:
        try:
            is_placed = namespace.get(tx, dirname(target)).is_directory
            return is_placed and bool(
                namespace.get(tx, path) if path == target else namespace.rename(tx, path, target)
            )
        except errors.Error:
            return False

    return await _boolean(call, move)


def _rename_to(tx: Transaction, source: str, target: str, overwrite: bool) -> str:
    """With options, the target is the new path itself, and a failure is an exception."""
    inode = find(tx, source)
    if source == target:
        raise errors.AlreadyExists(f"The source {source} and destination {target} are the same")
    if not find(tx, dirname(target)).is_directory:
        raise errors.Conflict(f"rename destination parent {dirname(target)} is a file")
    if replaced := namespace.find(tx, target):
        if replaced.is_directory != inode.is_directory:
            raise errors.Conflict(
                f"Source {source} and destination {target} must both be directories"
            )
        if not overwrite:
            raise errors.AlreadyExists(f"rename destination {target} already exists")
        if namespace.children(tx, replaced, limit=1):
            raise errors.Conflict(f"rename destination directory is not empty: {target}")
        trash.delete(tx, target)
    return namespace.rename(tx, source, target)


async def delete(call: Call, query: Query) -> Any:
    def remove(tx: Transaction, path: str) -> bool:
        if not (inode := namespace.find(tx, path)) or inode.parent is None:
            return False
        if not query.recursive and namespace.children(tx, inode, limit=1):
            raise NotEmpty(f"`{path} is non empty': Directory is not empty")
        return bool(trash.delete(tx, path))

    return await _boolean(call, remove)


async def set_replication(call: Call, query: Query) -> Any:
    def change(tx: Transaction, path: str) -> object:
        inode, copies = (
            namespace.find(tx, path),
            query.replication or call.coordinator.config.replication,
        )
        return inode and not inode.is_directory and namespace.set_replication(tx, path, copies)

    return await _boolean(call, change)


async def set_times(call: Call, query: Query) -> Any:
    def change(tx: Transaction, path: str) -> None:
        times = (None if ms < 0 else ms / 1000 for ms in (query.modificationtime, query.accesstime))
        namespace.set_times(tx, find(tx, path), *times)

    await _boolean(call, change)
    return http.Response()
