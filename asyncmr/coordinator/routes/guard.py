"""The one place where a request's token is checked against what its route needs."""

from aiohttp import web as http

from asyncmr.base import errors, paths
from asyncmr.coordinator.core import Coordinator
from asyncmr.coordinator.routes import page_routes
from asyncmr.coordinator.routes.routing import Call, Needs, Operation
from asyncmr.coordinator.routes.solr import handlers as solr
from asyncmr.coordinator.routes.webhdfs import handlers as webhdfs
from asyncmr.coordinator.users import reach
from asyncmr.coordinator.users.audit import Deed
from asyncmr.storage.metadata import namespace
from asyncmr.wire import web
from asyncmr.wire.users import UnknownToken, User


async def answer(
    request: http.Request, operation: Operation, coordinator: Coordinator
) -> http.StreamResponse:
    """Carry out an operation if the request's token allows it."""
    offered = await _offered_token(request)
    try:
        user = None if offered else page_routes.user_of_cookie(coordinator, request, operation)
        user = user or coordinator.users.keyring.user_of(offered)
        call = Call(coordinator, request, user, Deed(user.name, operation.name))
        await _check(call, operation.needs)
    except errors.Error as error:
        return _refusal(request, error, bool(offered))
    with coordinator.users.serving(user, request):
        return await operation.answer(call)


async def _offered_token(request: http.Request) -> str:
    if request.path.startswith(webhdfs.PREFIX):
        return await webhdfs.offered_token(request)
    if request.path.startswith(solr.PREFIX):
        return solr.offered_token(request)
    if request.path == "/":
        return web.bearer(request) or await page_routes.offered_token(request)
    return web.bearer(request)


async def _check(call: Call, needs: Needs) -> None:
    user, named, read = call.user, call.request.match_info, call.coordinator.database.read
    user.check_role(needs.role)
    match needs.on:
        case "listing" if await _leads_into_reach(call, user):
            pass
        case "path" | "listing":
            await call.check_path(needs.role, call.path)
        case "table" | "topic" | "index":
            user.check_reach(url := f"{needs.on}://{named['name']}")
            call.deed.targets.append(url)
        case "job":
            if user.role != "admin":
                await read(reach.check_job, user, needs.role, named["id"])
            call.deed.targets.append(named["id"])
        case "checkpoint":
            await read(reach.check_checkpoint, user, paths.checked_name(needs.on, named["name"]))
            call.deed.targets.append(named["name"])
        case "everything" if user.paths:
            raise errors.Forbidden(
                "this shows the whole cluster, so it takes a token without paths"
            )
        case "cluster" if user.is_named:
            raise errors.Forbidden("this route is for servers, and takes only the cluster's token")


async def _leads_into_reach(call: Call, user: User) -> bool:
    if user.reaches(call.path) or not user.sees(call.path, is_directory=True):
        return False
    found = await call.coordinator.database.read(namespace.find, call.path)
    return not found or found.is_directory


def _refusal(request: http.Request, error: errors.Error, has_token: bool) -> http.Response:
    """Each protocol has its own way to send a token, and its own form of error."""

    def with_advice(how: str) -> errors.Error:
        is_unknown = isinstance(error, UnknownToken)
        return errors.Unauthorized(f"{error}: send {how}") if is_unknown else error

    if request.path.startswith(webhdfs.PREFIX):
        return webhdfs.remote_exception(with_advice("`delegation=TOKEN`"))
    if request.path.startswith(solr.PREFIX):
        return solr.refusal(with_advice("it as the password"))
    if request.path == "/" and "text/html" in request.headers.get("Accept", ""):
        return page_routes.sign_in_form(was_wrong=has_token)
    raise with_advice("`Authorization: Bearer TOKEN`")
