"""The coordinator's HTTP server: its authentication, its routes, and its start and stop."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing

from aiohttp import web as http
from aiohttp.typedefs import Handler

from asyncmr.base import errors
from asyncmr.coordinator.config import CoordinatorConfig
from asyncmr.coordinator.core import Coordinator
from asyncmr.coordinator.routes import (
    checkpoint_routes,
    cluster_routes,
    internal_routes,
    job_routes,
    openapi,
    page_routes,
)
from asyncmr.coordinator.routes.files import batch_routes, direct_routes, file_routes, webhdfs
from asyncmr.coordinator.routes.resources import (
    index_routes,
    table_property_routes,
    table_routes,
    topic_routes,
)
from asyncmr.coordinator.routes.routing import ANY_PATH, Call
from asyncmr.coordinator.routes.solr import handlers as solr
from asyncmr.storage.data_directory import DataDirectory
from asyncmr.storage.metadata import database
from asyncmr.wire import tokens, web

_PUBLIC = (
    file_routes,
    job_routes,
    checkpoint_routes,
    table_routes,
    table_property_routes,
    topic_routes,
    index_routes,
    cluster_routes,
)


def application(coordinator: Coordinator) -> http.Application:
    @http.middleware
    async def guard(request: http.Request, handler: Handler) -> http.StreamResponse:
        is_webhdfs, offered = request.path.startswith(webhdfs.PREFIX), web.bearer(request)
        if is_webhdfs:
            offered = request.query.get("delegation", offered)
        elif request.path.startswith(solr.PREFIX):
            offered = solr.offered_token(request)
        elif request.path == "/":
            offered = offered or await page_routes.offered_token(request)
        if (
            request.path == "/healthz"
            or tokens.matches(offered, coordinator.config.token)
            or (not offered and page_routes.cookie_allows(coordinator, request))
        ):
            return await handler(request)
        if is_webhdfs:
            refusal = errors.Unauthorized("the token is missing or wrong: send `delegation=TOKEN`")
            return webhdfs.remote_exception(refusal)
        if request.path.startswith(solr.PREFIX):
            return solr.refusal(
                errors.Unauthorized("the token is missing or wrong: send it as the password")
            )
        if request.path == "/" and "text/html" in request.headers.get("Accept", ""):
            return page_routes.sign_in_form(was_wrong=bool(offered))
        raise errors.Unauthorized(
            "the token is missing or wrong: send `Authorization: Bearer TOKEN`"
        )

    async def describe(request: http.Request) -> http.Response:
        return web.reply(openapi.describe([route for each in _PUBLIC for route in each.routes]))

    async def speak_webhdfs(request: http.Request) -> http.StreamResponse:
        return await webhdfs.handle(Call(coordinator, request))

    async def speak_solr(request: http.Request) -> http.Response:
        return await solr.handle(Call(coordinator, request))

    app = web.application(guard, coordinator.database.cluster, coordinator.config.client_timeout_s)
    for module in *_PUBLIC, page_routes, batch_routes, direct_routes, internal_routes:
        module.routes.install(app, coordinator)
    app.router.add_get("/openapi.json", describe)
    for method in "GET", "PUT", "POST", "DELETE":
        app.router.add_route(method, webhdfs.PREFIX + ANY_PATH, speak_webhdfs)
    for method in "GET", "POST":
        app.router.add_route(method, solr.ROUTE, speak_solr)
    return app


@asynccontextmanager
async def running(config: CoordinatorConfig) -> AsyncIterator[Coordinator]:
    async with AsyncExitStack() as stack:
        secured = config.tls.serving()
        directory = stack.enter_context(
            closing(DataDirectory(config.data_directory, "coordinator"))
        )
        if directory.identity.cluster and not (directory.path / database.FILE_NAME).exists():
            raise errors.Conflict(
                f"{directory.path} has lost its {database.FILE_NAME}; "
                "bring it back from a backup with `asyncmr admin restore`"
            )
        listener = stack.enter_context(web.listen(*config.listen))
        url = web.own_url(listener, bool(secured))
        session = await stack.enter_async_context(
            web.session(config.token, url, config.tls.authority)
        )
        coordinator = Coordinator(config, session, url)
        stack.callback(coordinator.database.close)
        directory.bind(coordinator.database.cluster)
        await coordinator.start()
        await stack.enter_async_context(web.serving(application(coordinator), {listener: secured}))
        stack.callback(coordinator.members.stop_listening)
        stack.push_async_callback(coordinator.stop)
        yield coordinator
