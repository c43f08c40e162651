"""The coordinator as an HTTP server."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing

from aiohttp import web as http
from aiohttp.typedefs import Handler

from asyncmr import errors, tokens, web
from asyncmr.coordinator import cluster_routes, file_routes, internal_routes, job_routes
from asyncmr.coordinator.config import CoordinatorConfig
from asyncmr.coordinator.core import Coordinator
from asyncmr.storage import database
from asyncmr.storage.data_directory import DataDirectory


def application(coordinator: Coordinator) -> http.Application:
    @http.middleware
    async def guard(request: http.Request, handler: Handler) -> http.StreamResponse:
        if request.path == "/healthz" or tokens.matches(
            web.bearer(request), coordinator.config.token
        ):
            return await handler(request)
        raise errors.Unauthorized(
            "the token is missing or wrong: send `Authorization: Bearer TOKEN`"
        )

    app = web.application(guard)
    for module in file_routes, job_routes, cluster_routes, internal_routes:
        module.routes.install(app, coordinator)
    return app


@asynccontextmanager
async def running(config: CoordinatorConfig) -> AsyncIterator[Coordinator]:
    async with AsyncExitStack() as stack:
        directory = stack.enter_context(
            closing(DataDirectory(config.data_directory, "coordinator"))
        )
        if directory.identity.cluster and not (directory.path / database.FILE_NAME).exists():
            raise errors.Conflict(
                f"{directory.path} has lost its {database.FILE_NAME}; "
                "bring it back from a backup with `asyncmr admin restore`"
            )
        listener = stack.enter_context(web.listen(*config.listen))
        url = web.own_url(listener)
        session = await stack.enter_async_context(web.session(config.token, url))
        coordinator = Coordinator(config, session, url)
        stack.callback(coordinator.database.close)
        directory.bind(coordinator.database.cluster)
        await coordinator.start()
        await stack.enter_async_context(web.serving(application(coordinator), listener))
        stack.callback(coordinator.members.stop_listening)
        stack.push_async_callback(coordinator.stop)
        yield coordinator
