"""Finds the token and the operation of a WebHDFS request, and words errors as Hadoop does."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any
from urllib.parse import unquote

import msgspec
from aiohttp import web as http

from asyncmr.base import errors
from asyncmr.coordinator.routes.routing import ANY_PATH, ANY_TOKEN, Call, Needs, Operation, Routes
from asyncmr.coordinator.routes.webhdfs import locations, reads, writes
from asyncmr.coordinator.routes.webhdfs.common import NotEmpty, Query, Unsupported
from asyncmr.wire import web

PREFIX = "/webhdfs/"
ROUTE = PREFIX + "v1" + ANY_PATH
_TOKEN_ROUTE = PREFIX + "token"
routes = Routes()
Function = Callable[[Call, Query], Awaitable[Any]]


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
    return web.refusal(error, {"RemoteException": about}, status)


async def offered_token(request: http.Request) -> str:
    if request.path == _TOKEN_ROUTE:
        return (await web.read_form(request)).get("refresh_token", web.bearer(request))
    return request.query.get("delegation", web.bearer(request))


@routes.add("POST", _TOKEN_ROUTE, ANY_TOKEN)
async def refresh_token(call: Call) -> dict[str, Any]:
    """Give a token back. Hadoop's Java client sends only one that it has got by OAuth 2."""
    token = call.coordinator.users.keyring.token_of(call.user)
    return {"access_token": token, "token_type": "Bearer", "expires_in": 3600}


async def spare_java_client(request: http.Request, response: http.StreamResponse) -> None:
    """The Hadoop jars that come with Spark 4 lack the class that parses a content type.

    Without that header they take an answer for JSON.
    """
    if request.path.startswith(PREFIX) and request.headers.get("User-Agent", "").startswith("Java"):
        response.headers.pop("Content-Type", None)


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


_LIST, _READ, _WRITE = Needs("read", "listing"), Needs("read", "path"), Needs("write", "path")
_OPERATIONS: dict[tuple[str, str], tuple[Function, Needs]] = {
    ("GET", "GETFILESTATUS"): (reads.get_file_status, _LIST),
    ("GET", "LISTSTATUS"): (reads.list_status, _LIST),
    ("GET", "LISTSTATUS_BATCH"): (reads.list_status_batch, _LIST),
    ("GET", "GETSERVERDEFAULTS"): (reads.get_server_defaults, ANY_TOKEN),
    ("GET", "GETTRASHROOT"): (reads.get_trash_root, ANY_TOKEN),
    ("GET", "GETFILEBLOCKLOCATIONS"): (locations.get_file_block_locations, _READ),
    ("GET", "GET_BLOCK_LOCATIONS"): (locations.get_block_locations, _READ),
    ("GET", "GETHOMEDIRECTORY"): (reads.get_home_directory, ANY_TOKEN),
    ("GET", "GETCONTENTSUMMARY"): (reads.get_content_summary, _READ),
    ("GET", "GETFILECHECKSUM"): (reads.get_file_checksum, _READ),
    ("GET", "OPEN"): (reads.open_file, _READ),
    ("PUT", "CREATE"): (writes.create, _WRITE),
    ("POST", "APPEND"): (writes.append, _WRITE),
    ("PUT", "MKDIRS"): (writes.mkdirs, _WRITE),
    ("PUT", "RENAME"): (writes.rename, _WRITE),
    ("DELETE", "DELETE"): (writes.delete, _WRITE),
    ("PUT", "SETREPLICATION"): (writes.set_replication, _WRITE),
    ("PUT", "SETTIMES"): (writes.set_times, _WRITE),
}
