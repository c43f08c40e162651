"""Routes a request to Solr's handlers, and answers as Solr does."""

import asyncio
import hashlib
import time
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import parse_qsl

from aiohttp import BasicAuth
from aiohttp import web as http

from asyncmr.base import errors, limits
from asyncmr.coordinator.routes.resources import common
from asyncmr.coordinator.routes.resources.index_routes import index_in
from asyncmr.coordinator.routes.routing import Call, Needs, Operation
from asyncmr.coordinator.routes.solr import updates
from asyncmr.coordinator.routes.solr.parameters import Parameters
from asyncmr.coordinator.routes.solr.selects import Select
from asyncmr.search.api import Search
from asyncmr.wire import web

PREFIX = "/solr/"
ROUTE = PREFIX + "{name}/{handler:.*}"


def offered_token(request: http.Request) -> str:
    with suppress(ValueError):
        return str(BasicAuth.decode(request.headers.get("Authorization", "")).password)
    return web.bearer(request)


def refusal(error: errors.Error) -> http.Response:
    status = error.http_status
    body = {"responseHeader": {"status": status}, "error": {"msg": str(error), "code": status}}
    return web.reply(body, status)


def operation(request: http.Request) -> Operation:
    name = request.match_info["handler"].strip("/")
    needs = Needs("read" if name in _READING or name not in _HANDLERS else "write", "index")
    return Operation(f"solr_{name}", needs, partial(_answer, name))


async def _answer(name: str, call: Call) -> http.Response:
    began = time.monotonic()
    try:
        if name not in _HANDLERS:
            raise errors.NotFound(
                f"there is no handler {name!r:.80}; there are: {', '.join(_HANDLERS)}"
            )
        common.unquoted(call.request.rel_url.raw_query_string)
        answer = await _HANDLERS[name](call)
    except errors.Error as error:
        return refusal(error)
    header = {"status": 0, "QTime": round(1000 * (time.monotonic() - began))}
    return common.reply({"responseHeader": header} | answer)


async def _select(call: Call) -> dict[str, Any]:
    pairs, index = list(call.request.query.items()), index_in(call)
    if body := await web.read_body(call.request):
        if call.request.content_type != "application/x-www-form-urlencoded":
            raise errors.InvalidRequest("a select's body is a form; the JSON API is not supported")
        common.unquoted(text := body.decode(errors="surrogateescape"))
        pairs += parse_qsl(text, keep_blank_values=True)
    return await Select(Parameters(pairs), index).answer()


async def _update(call: Call) -> dict[str, Any]:
    parameters, index = Parameters(call.request.query.items()), index_in(call)
    commits = [parameters.flag(name) for name in ("commit", "softCommit", "optimize")]
    parameters.choice("overwrite", "true")
    parameters.discard("commitWithin", "waitFlush", "waitSearcher", "expungeDeletes", "min_rf")
    parameters.check_all_used()
    call.body = await web.read_body(call.request, limits.SOLR_BODY_BYTES)
    commands = await asyncio.to_thread(updates.commands_of, call.body, await index.fields())
    request, fingerprint = common.begin_write(call)
    for number, command in enumerate(commands + [None] * any(commits)):
        if command is None:
            await index.refresh()
        elif command:
            own = request and hashlib.sha256(request + number.to_bytes(4)).digest()[:16]
            await index.write(command, own, fingerprint, lambda warning: None)
    return {}


async def _ping(call: Call) -> dict[str, Any]:
    await index_in(call).search(Search(query="", syntax="plain"))
    return {"status": "OK"}


_READING = {"select": _select, "query": _select, "admin/ping": _ping}
_HANDLERS = _READING | {"update": _update}
