"""The routes for files."""

from typing import Annotated

from aiohttp import web as http
from msgspec import Meta

from asyncmr.base import errors, globs, limits, paths
from asyncmr.coordinator.idempotency import Once
from asyncmr.coordinator.routes.files import downloads, joining
from asyncmr.coordinator.routes.files.uploads import Upload
from asyncmr.coordinator.routes.routing import (
    ADMIN_ONLY,
    ANY_TOKEN,
    BYTES,
    Call,
    Needs,
    Routes,
)
from asyncmr.coordinator.users import reach
from asyncmr.storage.metadata import namespace, trash
from asyncmr.storage.metadata.database import Transaction
from asyncmr.wire import api, protocol, web
from asyncmr.wire.tasks import Block, File

routes = Routes()


class PutQuery(api.Request):
    replication: api.Replication | None = None
    block_size: Annotated[int, Meta(ge=limits.MIN_BLOCK_BYTES, le=limits.BLOCK_BYTES)] | None = None
    overwrite: bool = False
    framed: bool = False


class DeleteQuery(api.Request):
    recursive: bool = False
    skip_trash: bool = False


class PageQuery(api.Request):
    after: str = ""
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 1000


def once_for_upload(call: Call) -> Once:
    """Identify an upload by its path, since a client may retry it on a different route."""
    return call.once_for(f"upload {call.path}")


@routes.add("PUT", "/v1/files/{path}", Needs("write", "path"), 201, raw=BYTES)
async def put_file(call: Call, query: PutQuery) -> api.Uploaded:
    """Store the raw body as a file, making its parent directories."""
    if call.request.path.endswith("/") and call.path != "/":
        raise errors.InvalidRequest(f"{call.path}/ names a directory; add the file's name")
    upload = Upload(call, query.replication, query.block_size)
    await upload.create_from_body(query.overwrite, once_for_upload(call), query.framed)
    return api.Uploaded(call.path, upload.warnings)


@routes.add("GET", "/v1/files/{path}", Needs("read", "path"), raw=BYTES)
async def get_file(call: Call) -> http.StreamResponse:
    """Download a file, or a directory's files joined together. Accepts a `Range` header."""
    async with downloads.pinned(call, namespace.files_at) as files:
        return await _send_joined(call, files)


async def _send_joined(call: Call, files: list[File]) -> http.StreamResponse:
    request, etag = call.request, joining.etag_of(files)
    previous = request.headers.get(protocol.JOIN_HEADER)
    spans, ending = await joining.join(downloads.reader_of(call), files, previous)
    size = sum(span.size for span in spans)
    headers = {"ETag": etag} | ({} if previous is None else {protocol.JOIN_HEADER: ending})
    response = http.StreamResponse(headers={"Accept-Ranges": "bytes"} | headers)
    start, end = 0, size
    if request.headers.get("If-Range", etag) == etag and (wanted := _range(request)):
        start, end, _ = wanted.indices(size)
        if start >= end:
            problem = api.ErrorInfo("bad_range", f"{call.path} has only {size} bytes")
            refusal = web.reply(api.ErrorBody(problem), 416)
            refusal.headers["Content-Range"] = f"bytes */{size}"
            return refusal
        response.set_status(206)
        response.headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
    can_go_direct = request.headers.get(protocol.VERSION_HEADER) == str(protocol.VERSION)
    if can_go_direct and not call.user.is_named and end - start >= protocol.DIRECT_BYTES:
        return http.Response(status=204, headers=headers)
    return await downloads.send(call, spans, start, end, response)


def _range(request: http.Request) -> slice | None:
    """Return the requested range. A malformed one is ignored, as HTTP allows."""
    try:
        return request.http_range if "Range" in request.headers else None
    except ValueError:
        return None


@routes.add("DELETE", "/v1/files/{path}", Needs("write", "path"))
async def delete_file(call: Call, query: DeleteQuery) -> api.Done:
    """Move a path to the trash."""
    path = call.path
    call.deed.targets += ["skip_trash"] * query.skip_trash
    return api.Done(
        await call.change(lambda tx: trash.delete(tx, path, query.recursive, query.skip_trash))
    )


@routes.add("GET", "/v1/stat/{path}", Needs("read", "listing"))
async def stat(call: Call, query: PageQuery) -> api.FileStatus | api.DirectoryStatus:
    """Describe a file and its blocks, or list one page of a directory."""
    path = call.path

    def read(tx: Transaction) -> tuple[namespace.Inode, list[namespace.Inode], list[Block]]:
        inode = namespace.get(tx, path)
        children = reach.visible_children(tx, call.user, path, query.after, query.limit + 1)
        return inode, children, namespace.blocks_of(tx, inode)

    inode, children, blocks = await call.coordinator.database.read(read)
    if inode.is_directory:
        entries = [
            api.Entry(
                c.name, "directory" if c.is_directory else "file", c.size, c.modified, c.replication
            )
            for c in children[: query.limit]
        ]
        following = entries[-1].name if len(children) > query.limit else None
        return api.DirectoryStatus(path, inode.modified, entries, following)
    holders = call.coordinator.blocks.holder_names
    located = [api.BlockStatus(block.id, block.size, holders(block.id)) for block in blocks]
    return api.FileStatus(
        path, inode.size, inode.modified, inode.replication, inode.block_size, located
    )


@routes.add("GET", "/v1/glob/{path}", ANY_TOKEN)
async def glob(call: Call) -> api.Matches:
    """List the paths that match a glob."""
    pattern, user = call.path, call.user

    def find(tx: Transaction) -> list[paths.Node]:
        if not user.sees(globs.fixed_part(pattern), is_directory=True):
            reach.check_pattern(tx, user, pattern)
        return globs.glob(reach.tree_for(tx, user, pattern), pattern)

    nodes = await call.coordinator.database.read(find)
    return api.Matches([node.path for node in nodes])


@routes.add("GET", "/v1/usage/{path}", Needs("read", "path"))
async def usage(call: Call) -> api.Usage:
    """Count the files and bytes under a path."""
    return await call.coordinator.database.read(namespace.usage, call.path)


@routes.add("POST", "/v1/mkdir/{path}", Needs("write", "path"), 201)
async def mkdir(call: Call) -> api.Done:
    """Make a directory and its parents."""
    path = call.path
    await call.change(lambda tx: namespace.make_directories(tx, path).name)
    return api.Done(path)


@routes.add("POST", "/v1/rename/{path}", Needs("write", "path"))
async def rename(call: Call, body: api.Rename) -> api.Done:
    """Move a path, into `to` if that is a directory. Nothing is replaced."""
    source, target = call.path, paths.normalize(body.to)
    await call.check_path("write", target)
    return api.Done(await call.change(lambda tx: namespace.rename(tx, source, target)))


@routes.add("POST", "/v1/replication/{path}", Needs("write", "path"))
async def set_replication(call: Call, body: api.SetReplication) -> api.Done:
    """Set how many copies the files under a path have."""
    path = call.path
    return api.Done(
        await call.change(lambda tx: namespace.set_replication(tx, path, body.replication))
    )


@routes.add("GET", "/v1/trash", ANY_TOKEN)
async def list_trash(call: Call) -> api.TrashList:
    """List the deleted paths that can still be restored."""
    entries = await call.coordinator.database.read(trash.entries, call.coordinator.config.trash_s)
    return api.TrashList([entry for entry in entries if call.user.reaches(entry.path)])


@routes.add("DELETE", "/v1/trash", ADMIN_ONLY)
async def empty_trash(call: Call) -> api.TrashList:
    """Permanently delete everything in the trash."""
    await call.change(lambda tx: str(call.coordinator.expire_trash(tx, float("inf"))))
    return await list_trash(call)


@routes.add("POST", "/v1/restore/{path}", Needs("write", "path"))
async def restore(call: Call, body: api.Restore) -> api.Done:
    """Bring back what was last deleted or overwritten at a path."""
    path, target = call.path, body.to and paths.normalize(body.to)
    if target:
        await call.check_path("write", target)
    return api.Done(await call.change(lambda tx: trash.restore(tx, path, target, body.id)))
