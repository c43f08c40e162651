"""Routes through which the SDK moves many small files in one request.

They are refused to a client of another protocol version, which then sends each file by itself.
"""

from posixpath import join

import msgspec
from aiohttp import web as http

from asyncmr.base import errors, paths
from asyncmr.coordinator.routes.files import downloads
from asyncmr.coordinator.routes.files.file_routes import PutQuery, once_for_upload
from asyncmr.coordinator.routes.files.request_body import RequestBody
from asyncmr.coordinator.routes.files.uploads import Upload
from asyncmr.coordinator.routes.routing import (
    Call,
    Needs,
    Routes,
)
from asyncmr.storage.metadata import namespace
from asyncmr.storage.metadata.database import Transaction
from asyncmr.wire import api, protocol
from asyncmr.wire.tasks import File

routes = Routes()


@routes.add("PUT", "/internal/batches/{path}", Needs("write", "nothing"), 201)
async def put_files(call: Call, query: PutQuery) -> api.Uploaded:
    """Store a batch of small files, all or none.

    The body is framed, and holds a msgpack map from paths to contents.
    """
    call.check_protocol()
    upload = Upload(call, query.replication, query.block_size)
    body = await RequestBody(call.request, True).read_all(call.path, protocol.BATCH_BODY_BYTES)
    try:
        given = msgspec.msgpack.decode(body, type=dict[str, bytes])
    except msgspec.DecodeError as error:
        raise errors.InvalidRequest(f"bad batch of files: {error}") from None
    files = {paths.normalize(path): data for path, data in given.items()}
    if len(files) != len(given) or any(len(data) > upload.small_bytes for data in files.values()):
        raise errors.InvalidRequest("a batch takes only small files with different paths")
    for path in files:
        await call.check_path("write", path)
    await upload.create_small(files, query.overwrite, once_for_upload(call))
    return api.Uploaded(call.path, upload.warnings)


@routes.add("POST", "/internal/batches/{path}", Needs("read", "listing"))
async def get_files(call: Call, body: list[str]) -> http.Response:
    """Return the named files of a directory as a msgpack map, leaving out all but small ones."""
    call.check_protocol()
    wanted = [paths.normalize(join(call.path, name)) for name in body[: protocol.BATCH_FILES]]
    for path in wanted:
        await call.check_path("read", path)

    def find(tx: Transaction, folder: str) -> list[File]:
        tree = namespace.Tree(tx)
        nodes = filter(None, map(tree.stat, wanted))
        small = (n for n in nodes if not n.is_directory and n.size <= protocol.SMALL_BYTES)
        return list(map(tree.snapshot, small))

    async with downloads.pinned(call, find) as files:
        contents = await downloads.reader_of(call).read_small(files)
    names = (file.path.rpartition("/")[2] for file in files)
    return http.Response(body=msgspec.msgpack.encode(dict(zip(names, contents, strict=True))))
