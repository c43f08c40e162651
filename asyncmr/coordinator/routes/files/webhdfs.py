"""The WebHDFS API, for existing Hadoop tools. Clients depend on the wording of its errors."""

import zlib
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from functools import partial
from posixpath import dirname
from typing import Annotated, Any
from urllib.parse import unquote

import msgspec
from aiohttp import web as http
from yarl import URL

from asyncmr.base import errors, limits, paths
from asyncmr.coordinator.routes.files import downloads
from asyncmr.coordinator.routes.files.uploads import Upload
from asyncmr.coordinator.routes.routing import ANY_TOKEN, Call, Needs, Operation
from asyncmr.coordinator.users import reach
from asyncmr.storage.metadata import namespace, trash
from asyncmr.storage.metadata.database import Transaction
from asyncmr.storage.metadata.namespace import Inode
from asyncmr.wire import api, web
from asyncmr.wire.protocol import Span
from asyncmr.wire.tasks import File

PREFIX = "/webhdfs/v1"
Amount = Annotated[int, msgspec.Meta(ge=0, le=1 << 62)]
Time = Annotated[int, msgspec.Meta(ge=-1, le=1 << 47)]


class Query(msgspec.Struct):
    """The WebHDFS parameters that are used. Others, such as `user.name`, are ignored."""

    op: str = ""
    offset: Amount = 0
    length: Amount = 1 << 62
    overwrite: bool = False
    recursive: bool = False
    noredirect: bool = False
    data: bool = False  # On the second request of a write.
    destination: str = ""
    replication: api.Replication | None = None
    blocksize: (
        Annotated[int, msgspec.Meta(ge=limits.MIN_BLOCK_BYTES, le=limits.BLOCK_BYTES)] | None
    ) = None
    modificationtime: Time = -1
    accesstime: Time = -1


Function = Callable[[Call, Query], Awaitable[Any]]


class Unsupported(errors.InvalidRequest):
    pass


class NotEmpty(errors.Conflict):
    pass


_EXCEPTIONS: list[tuple[type[errors.Error], int, str]] = [
    (Unsupported, 400, "java.lang.UnsupportedOperationException"),
    (errors.InvalidRequest, 400, "java.lang.IllegalArgumentException"),
    (errors.Unauthorized, 401, "java.lang.SecurityException"),
    (errors.Forbidden, 403, "org.apache.hadoop.security.AccessControlException"),
    (errors.NotFound, 404, "java.io.FileNotFoundException"),
    (errors.AlreadyExists, 403, "org.apache.hadoop.fs.FileAlreadyExistsException"),
    (NotEmpty, 403, "org.apache.hadoop.fs.PathIsNotEmptyDirectoryException"),
    (errors.Error, 403, "java.io.IOException"),
]


def remote_exception(error: errors.Error) -> http.Response:
    status, name = next(entry[1:] for entry in _EXCEPTIONS if isinstance(error, entry[0]))
    about = {"exception": name.rpartition(".")[2], "javaClassName": name, "message": str(error)}
    return web.reply({"RemoteException": about}, status)


def _parameters(request: http.Request) -> dict[str, str]:
    return {name.lower(): value for name, value in request.query.items() if value}


def operation(request: http.Request) -> Operation:
    name = _parameters(request).get("op", "").upper()
    function, needs = _OPERATIONS.get((request.method, name), (_refuse, ANY_TOKEN))
    return Operation(f"webhdfs_{name.lower()}", needs, partial(_answer, function))


async def _refuse(call: Call, query: Query) -> Any:
    raise Unsupported(f"{call.request.method} op={query.op!r} is not supported")


async def _answer(function: Function, call: Call) -> http.StreamResponse:
    request = call.request
    try:
        try:
            unquote(request.rel_url.raw_query_string, errors="strict")
            query = msgspec.convert(_parameters(request), Query, strict=False)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise errors.InvalidRequest(f"Invalid value for webhdfs parameter: {error}") from None
        answer = await function(call, query)
        return answer if isinstance(answer, http.StreamResponse) else web.reply(answer)
    except errors.Error as error:
        web.break_off(request, error)
        return remote_exception(error)


def _find(tx: Transaction, path: str) -> Inode:
    if inode := namespace.find(tx, path):
        return inode
    raise errors.NotFound(f"File does not exist: {path}")


def _file(tx: Transaction, path: str) -> tuple[Inode, File]:
    if (inode := _find(tx, path)).is_directory:
        raise errors.NotFound(f"Path is not a file: {path}")
    return inode, File(path, inode.size, namespace.blocks_of(tx, inode))


def _pinned_file(call: Call) -> AbstractAsyncContextManager[list[File]]:
    return downloads.pinned(call, lambda tx, path: [_file(tx, path)[1]])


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


async def _get_file_status(call: Call, query: Query) -> Any:
    return {"FileStatus": _status(await call.coordinator.database.read(_find, call.path))}


async def _list_status(call: Call, query: Query) -> Any:
    def read(tx: Transaction, path: str) -> list[dict[str, Any]]:
        if not (inode := _find(tx, path)).is_directory:
            return [_status(inode)]
        return [_status(child, child.name) for child in reach.visible_children(tx, call.user, path)]

    return {"FileStatuses": {"FileStatus": await call.coordinator.database.read(read, call.path)}}


async def _get_home_directory(call: Call, query: Query) -> Any:
    return {"Path": "/"}


async def _get_content_summary(call: Call, query: Query) -> Any:
    await call.coordinator.database.read(_find, call.path)
    usage = await call.coordinator.database.read(namespace.usage, call.path)
    counts = {"directoryCount": usage.directories, "fileCount": usage.files, "length": usage.size}
    space = {"spaceConsumed": usage.replicated_size, "quota": -1, "spaceQuota": -1}
    return {"ContentSummary": counts | space}


async def _get_file_checksum(call: Call, query: Query) -> Any:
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


async def _open(call: Call, query: Query) -> Any:
    async with _pinned_file(call) as [file]:
        start, end = query.offset, min(file.size, query.offset + query.length)
        if start > file.size:
            raise errors.Error(f"Offset={start} out of the range [0, {file.size}); {file.path}")
        if query.noredirect:
            return _redirect(call, query)
        return await downloads.send(call, [Span(file)], start, end, http.StreamResponse())


def _own_url(request: http.Request) -> URL:
    """Return the request's URL as the client sees it, with https behind a proxy that ends TLS."""
    try:
        url = request.url
        is_secure = request.headers.get("X-Forwarded-Proto") == "https"
        return url.with_port(url.explicit_port).with_scheme("https" if is_secure else url.scheme)
    except ValueError:
        raise errors.InvalidRequest("the Host header is not valid") from None


def _redirect(call: Call, query: Query) -> http.Response:
    url = _own_url(call.request).without_query_params("noredirect")
    url = url.update_query(
        data="true", delegation=call.coordinator.users.keyring.token_of(call.user)
    )
    if query.noredirect:
        return web.reply({"Location": str(url)})
    return http.Response(status=307, headers={"Location": str(url)})


async def _create(call: Call, query: Query) -> Any:
    if not query.data:
        await call.coordinator.database.read(namespace.check_writable, call.path, query.overwrite)
        return _redirect(call, query)
    location = _own_url(call.request).with_scheme("webhdfs").with_path(call.path)
    upload = Upload(call, query.replication, query.blocksize)
    await upload.create_from_body(query.overwrite, call.once)
    return http.Response(status=201, headers={"Location": str(location)})


async def _append(call: Call, query: Query) -> Any:
    inode, _ = await call.coordinator.database.read(_file, call.path)
    if not query.data:
        return _redirect(call, query)
    upload = Upload(call, inode.replication, inode.block_size)
    await upload.append(inode, upload.write_body, call.once)
    return http.Response()


async def _boolean(call: Call, change: Callable[[Transaction, str], object]) -> Any:
    path = call.path
    return {"boolean": bool(await call.change(lambda tx: "done" if change(tx, path) else ""))}


async def _mkdirs(call: Call, query: Query) -> Any:
    return await _boolean(call, namespace.make_directories)


async def _rename(call: Call, query: Query) -> Any:
    if not query.destination.startswith("/"):
        raise errors.InvalidRequest("the destination must be an absolute path")
    await call.check_path("write", target := paths.normalize(query.destination))

    def rename(tx: Transaction, path: str) -> bool:
        try:
            is_placed = namespace.get(tx, dirname(target)).is_directory
            return is_placed and bool(
                namespace.get(tx, path) if path == target else namespace.rename(tx, path, target)
            )
        except errors.Error:
            return False

    return await _boolean(call, rename)


async def _delete(call: Call, query: Query) -> Any:
    def delete(tx: Transaction, path: str) -> bool:
        if not (inode := namespace.find(tx, path)) or inode.parent is None:
            return False
        if not query.recursive and namespace.children(tx, inode, limit=1):
            raise NotEmpty(f"`{path} is non empty': Directory is not empty")
        return bool(trash.delete(tx, path))

    return await _boolean(call, delete)


async def _set_replication(call: Call, query: Query) -> Any:
    def change(tx: Transaction, path: str) -> object:
        inode, copies = (
            namespace.find(tx, path),
            query.replication or call.coordinator.config.replication,
        )
        return inode and not inode.is_directory and namespace.set_replication(tx, path, copies)

    return await _boolean(call, change)


async def _set_times(call: Call, query: Query) -> Any:
    def change(tx: Transaction, path: str) -> None:
        times = (None if ms < 0 else ms / 1000 for ms in (query.modificationtime, query.accesstime))
        namespace.set_times(tx, _find(tx, path), *times)

    await _boolean(call, change)
    return http.Response()


_LIST, _READ, _WRITE = Needs("read", "listing"), Needs("read", "path"), Needs("write", "path")
_OPERATIONS: dict[tuple[str, str], tuple[Function, Needs]] = {
    ("GET", "GETFILESTATUS"): (_get_file_status, _LIST),
    ("GET", "LISTSTATUS"): (_list_status, _LIST),
    ("GET", "GETHOMEDIRECTORY"): (_get_home_directory, ANY_TOKEN),
    ("GET", "GETCONTENTSUMMARY"): (_get_content_summary, _READ),
    ("GET", "GETFILECHECKSUM"): (_get_file_checksum, _READ),
    ("GET", "OPEN"): (_open, _READ),
    ("PUT", "CREATE"): (_create, _WRITE),
    ("POST", "APPEND"): (_append, _WRITE),
    ("PUT", "MKDIRS"): (_mkdirs, _WRITE),
    ("PUT", "RENAME"): (_rename, _WRITE),
    ("DELETE", "DELETE"): (_delete, _WRITE),
    ("PUT", "SETREPLICATION"): (_set_replication, _WRITE),
    ("PUT", "SETTIMES"): (_set_times, _WRITE),
}
