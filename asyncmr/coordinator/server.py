"""The coordinator's HTTP server: its routes, and its start and stop."""

import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing
from functools import partial
from typing import NamedTuple

import aiohttp
from aiohttp import web as http
from aiohttp.typedefs import Handler

from asyncmr.base import errors
from asyncmr.coordinator import core
from asyncmr.coordinator.config import CoordinatorConfig, EtcdConfig
from asyncmr.coordinator.core import Coordinator
from asyncmr.coordinator.routes import (
    checkpoint_routes,
    cluster_routes,
    guard,
    internal_routes,
    job_routes,
    openapi,
    page_routes,
    standby_routes,
    user_routes,
    view_routes,
)
from asyncmr.coordinator.routes.files import (
    batch_routes,
    direct_routes,
    file_routes,
    object_routes,
)
from asyncmr.coordinator.routes.resources import (
    index_routes,
    table_property_routes,
    table_routes,
    topic_routes,
)
from asyncmr.coordinator.routes.routing import ANY_TOKEN, Call, Operation, Routes
from asyncmr.coordinator.routes.solr import handlers as solr
from asyncmr.coordinator.routes.webhdfs import handlers as webhdfs
from asyncmr.coordinator.standbys.group import Group
from asyncmr.coordinator.standbys.memory import Memory
from asyncmr.storage.data_directory import DataDirectory
from asyncmr.storage.metadata import database
from asyncmr.wire import protocol, web

_PUBLIC = [
    *file_routes.routes,
    *job_routes.routes,
    *checkpoint_routes.routes,
    *table_routes.routes,
    *table_property_routes.routes,
    *topic_routes.routes,
    *index_routes.routes,
    *cluster_routes.routes,
    *standby_routes.routes,
    *user_routes.routes,
]
_routes = Routes()


@_routes.add("GET", "/openapi.json", ANY_TOKEN)
async def describe(call: Call) -> http.Response:
    return web.reply(openapi.describe(_PUBLIC))


ROUTES = [
    *_PUBLIC,
    *_routes,
    *page_routes.routes,
    *view_routes.routes,
    *batch_routes.routes,
    *direct_routes.routes,
    *object_routes.routes,
    *internal_routes.routes,
    *webhdfs.routes,
]


def application(server: Coordinator | Group, config: CoordinatorConfig) -> http.Application:
    async def answer(request: http.Request, operation: Operation) -> http.StreamResponse:
        if isinstance(server, Group):
            return await server.serve(request, partial(guard.answer, request, operation))
        return await guard.answer(request, operation, server)

    def handler_of(find_operation: Callable[[http.Request], Operation]) -> Handler:
        async def handle(request: http.Request) -> http.StreamResponse:
            return await answer(request, find_operation(request))

        return handle

    @http.middleware
    async def surround(request: http.Request, handler: Handler) -> http.StreamResponse:
        if request.match_info.http_exception:  # Only a valid token learns which routes exist.
            missing = Operation("", ANY_TOKEN, lambda call: handler(request))
            return await answer(request, missing)
        response = await handler(request)
        if request.path == "/healthz":
            response.headers[protocol.ROLE_HEADER] = server.standing
            response.headers[protocol.CLUSTER_HEADER] = server.cluster
        return response

    identity = server.identity if isinstance(server, Group) else server.cluster
    app = web.application(surround, identity, config.client_timeout_s)
    app.middlewares.insert(0, page_routes.explain_errors)
    app.on_response_prepare.append(webhdfs.spare_java_client)
    app.add_routes(http.route(r.method, r.pattern, handler_of(r.operation)) for r in ROUTES)
    for method in "GET", "PUT", "POST", "DELETE":
        app.router.add_route(method, webhdfs.ROUTE, handler_of(webhdfs.operation))
    for method in "GET", "POST":
        app.router.add_route(method, solr.ROUTE, handler_of(solr.operation))
    return app


class _Premises(NamedTuple):
    directory: DataDirectory
    listener: socket.socket
    url: str
    session: aiohttp.ClientSession


async def _open(stack: AsyncExitStack, config: CoordinatorConfig) -> _Premises:
    is_secure = bool(config.tls.serving())
    directory = stack.enter_context(closing(DataDirectory(config.data_directory, "coordinator")))
    if directory.identity.cluster and not (directory.path / database.FILE_NAME).exists():
        raise errors.Conflict(
            f"{directory.path} has lost its {database.FILE_NAME}; "
            "bring it back from a backup with `asyncmr admin restore`"
        )
    listener = stack.enter_context(web.listen(*config.listen))
    url = web.own_url(listener, is_secure)
    session = await stack.enter_async_context(web.session(config.token, url, config.tls.authority))
    return _Premises(directory, listener, url, session)


@asynccontextmanager
async def running(config: CoordinatorConfig) -> AsyncIterator[Coordinator]:
    """Run a cluster's only coordinator."""
    async with AsyncExitStack() as stack:
        directory, listener, url, session = await _open(stack, config)
        memory = Memory(directory.path)
        if others := await memory.running(session, directory.identity.cluster):
            raise errors.Conflict(
                f"another coordinator of this cluster runs at {min(others)}. Give this one the "
                "same --etcd, or to turn standbys off, first stop all but the active one"
            )
        coordinator = await stack.enter_async_context(core.running(config, directory, session, url))
        app = application(coordinator, config)
        await stack.enter_async_context(web.serving(app, {listener: config.tls.serving()}))
        stack.callback(coordinator.members.stop_listening)
        stack.push_async_callback(coordinator.stop)
        yield coordinator


@asynccontextmanager
async def running_in_group(config: CoordinatorConfig, etcd: EtcdConfig) -> AsyncIterator[Group]:
    """Run one of several coordinators, which is the active one or a standby as etcd decides."""
    async with AsyncExitStack() as stack:
        directory, listener, url, session = await _open(stack, config)
        url = config.advertise or web.outward_url(url, config.listen[0])
        group = Group(config, etcd, directory, session, url)
        async with AsyncExitStack() as serving:
            try:
                await group.start()
                app = application(group, config)
                await serving.enter_async_context(
                    web.serving(app, {listener: config.tls.serving()})
                )
                yield group
            finally:
                await group.close()
