"""The WebHDFS operations that read."""

import zlib
from contextlib import AbstractAsyncContextManager
from posixpath import join
from typing import Any

from aiohttp import web as http

from asyncmr.base import errors, limits, paths
from asyncmr.coordinator.routes.files import downloads
from asyncmr.coordinator.routes.routing import Call
from asyncmr.coordinator.routes.webhdfs.common import (
    Query,
    find,
    find_file,
    redirect,
)
from asyncmr.coordinator.users import reach
from asyncmr.storage.metadata import namespace
from asyncmr.storage.metadata.database import Transaction
from asyncmr.storage.metadata.namespace import Inode
from asyncmr.wire.protocol import Span
from asyncmr.wire.tasks import File

_PAGE = 1000


def _pinned_file(call: Call) -> AbstractAsyncContextManager[list[File]]:
    return downloads.pinned(call, lambda tx, path: [find_file(tx, path)[1]])


def _status(inode: Inode, suffix: str = "") -> dict[str, Any]:
    return {
        "accessTime": round(1000 * inode.accessed),
        "blockSize": inode.block_size,
        "fileId": inode.id,
        "group": "asyncmr",
        "length": inode.size,
        "modificationTime": round(1000 * inode.modified),
        "owner": "asyncmr",
        "pathSuffix": suffix,
        "permission": "755" if inode.is_directory else "644",
        "replication": inode.replication,
        "type": "DIRECTORY" if inode.is_directory else "FILE",
    }


async def get_file_status(call: Call, query: Query) -> Any:
    return {"FileStatus": _status(await call.coordinator.database.read(find, call.path))}


def _listing(
    tx: Transaction, call: Call, after: str = "", limit: int | None = None
) -> list[dict[str, Any]]:
    if not (inode := find(tx, call.path)).is_directory:
        return [_status(inode)]
    children = reach.visible_children(tx, call.user, call.path, after, limit)
    return [_status(child, child.name) for child in children]


async def list_status(call: Call, query: Query) -> Any:
    return {"FileStatuses": {"FileStatus": await call.coordinator.database.read(_listing, call)}}


async def list_status_batch(call: Call, query: Query) -> Any:
    """Clients only ask whether any entries remain, so at most another page of them is counted."""
    found = await call.coordinator.database.read(_listing, call, query.startafter, 2 * _PAGE)
    page = {"FileStatuses": {"FileStatus": found[:_PAGE]}}
    return {"DirectoryListing": {"partialListing": page, "remainingEntries": len(found[_PAGE:])}}


async def get_server_defaults(call: Call, query: Query) -> Any:
    defaults = {
        "blockSize": limits.DEFAULT_BLOCK_BYTES,
        "replication": call.coordinator.config.replication,
        "trashInterval": 0,  # Hadoop's shell then sends a DELETE, which uses the cluster's trash.
        # Clients need these fields, but use them only for HDFS's own protocol.
        "bytesPerChecksum": 512,
        "checksumType": 1,
        "defaultStoragePolicyId": 0,
        "encryptDataTransfer": False,
        "fileBufferSize": 4096,
        "keyProviderUri": "",
        "writePacketSize": 65536,
    }
    return {"FsServerDefaults": defaults}


async def get_trash_root(call: Call, query: Query) -> Any:
    """Name a directory to which the user may move the path."""
    own = (path for path in call.user.paths if paths.is_within(call.path, path))
    return {"Path": join(min(own, default="/"), ".Trash", call.user.name)}


async def get_home_directory(call: Call, query: Query) -> Any:
    return {"Path": "/"}


async def get_content_summary(call: Call, query: Query) -> Any:
    await call.coordinator.database.read(find, call.path)
    usage = await call.coordinator.database.read(namespace.usage, call.path)
    counts = {"directoryCount": usage.directories, "fileCount": usage.files, "length": usage.size}
    space = {"spaceConsumed": usage.replicated_size, "quota": -1, "spaceQuota": -1}
    return {"ContentSummary": counts | space}


async def get_file_checksum(call: Call, query: Query) -> Any:
    """Compute COMPOSITE-CRC32, the Hadoop checksum that does not depend on the block size."""
    checksum = 0
    async with (
        _pinned_file(call) as [file],
        downloads.pieces(call, [Span(file)], 0, file.size) as pieces,
    ):
        async for data in pieces:
            checksum = zlib.crc32(data, checksum)
    return {
        "FileChecksum": {"algorithm": "COMPOSITE-CRC32", "bytes": f"{checksum:08x}", "length": 4}
    }


async def open_file(call: Call, query: Query) -> Any:
    async with _pinned_file(call) as [file]:
        start, end = query.offset, min(file.size, query.offset + query.length)
        if start > file.size:
            raise errors.Error(f"Offset={start} out of the range [0, {file.size}); {file.path}")
        if query.noredirect:
            return redirect(call, query)
        return await downloads.send(call, [Span(file)], start, end, http.StreamResponse())
