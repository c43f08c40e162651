"""The parameters, errors and redirects that WebHDFS operations share."""

from typing import Annotated

import msgspec
from aiohttp import web as http
from yarl import URL

from asyncmr.base import errors, limits
from asyncmr.coordinator.routes.routing import Call
from asyncmr.storage.metadata import namespace
from asyncmr.storage.metadata.database import Transaction
from asyncmr.storage.metadata.namespace import Inode
from asyncmr.wire import api, web
from asyncmr.wire.tasks import File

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
    renameoptions: str = ""
    startafter: str = ""
    replication: api.Replication | None = None
    blocksize: (
        Annotated[int, msgspec.Meta(ge=limits.MIN_BLOCK_BYTES, le=limits.BLOCK_BYTES)] | None
    ) = None
    modificationtime: Time = -1
    accesstime: Time = -1


class Unsupported(errors.InvalidRequest):
    pass


class NotEmpty(errors.Conflict):
    pass


def find(tx: Transaction, path: str) -> Inode:
    if inode := namespace.find(tx, path):
        return inode
    raise errors.NotFound(f"File does not exist: {path}")


def find_file(tx: Transaction, path: str) -> tuple[Inode, File]:
    if (inode := find(tx, path)).is_directory:
        raise errors.NotFound(f"Path is not a file: {path}")
    return inode, File(path, inode.size, namespace.blocks_of(tx, inode))


def own_url(request: http.Request) -> URL:
    """Return the request's URL as the client sees it, with https behind a proxy that ends TLS."""
    try:
        url = request.url
        is_secure = request.headers.get("X-Forwarded-Proto") == "https"
        return url.with_port(url.explicit_port).with_scheme("https" if is_secure else url.scheme)
    except ValueError:
        raise errors.InvalidRequest("the Host header is not valid") from None


def redirect(call: Call, query: Query) -> http.Response:
    url = own_url(call.request).without_query_params("noredirect")
    url = url.update_query(
        data="true", delegation=call.coordinator.users.keyring.token_of(call.user)
    )
    if query.noredirect:
        return web.reply({"Location": str(url)})
    return http.Response(status=307, headers={"Location": str(url)})
