"""Serves the status page: static files that call the REST API, and its sign-in cookie."""

import html
import re
from pathlib import Path

import msgspec
from aiohttp import web as http
from aiohttp.typedefs import Handler

from asyncmr.base import errors
from asyncmr.coordinator.core import Coordinator
from asyncmr.coordinator.jobs import job_list
from asyncmr.coordinator.routes.routing import (
    ANY_TOKEN,
    Call,
    Operation,
    Routes,
)
from asyncmr.wire import api, tokens, web
from asyncmr.wire.users import User

routes = Routes()
_FOLDER = Path(__file__).parent.with_name("page")
_KINDS = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_POLICY = (
    "default-src 'self'; img-src data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
_READABLE = re.compile(r"/|/page/.*|/internal/page/.*|/v1/.*", re.DOTALL)
_BUTTONS = re.compile(r"/v1/jobs/[^/]+/cancel|/internal/page/sign-out")
_POLICY_WITH_STYLE = f"{_POLICY}; style-src 'unsafe-inline'"  # For pages that need no token.
_RECENT_JOBS = 50


class SignIn(api.Request):
    token: str = ""


def _cookie_name(coordinator: Coordinator) -> str:
    return f"asyncmr-{coordinator.database.cluster}"


def user_of_cookie(
    coordinator: Coordinator, request: http.Request, operation: Operation
) -> User | None:
    """The user whose cookie the request has, provided that it only reads, cancels or signs out.

    The last two also need a header that no other origin can make a browser send.
    """
    if request.method in ("GET", "HEAD"):
        is_unknown = request.match_info.http_exception and _is_opened_in_browser(request)
        is_readable = bool(is_unknown or _READABLE.fullmatch(request.path))
        is_allowed = operation.needs.role == "read" and is_readable
    else:
        is_allowed = bool(_BUTTONS.fullmatch(request.path)) and "Asyncmr-Page" in request.headers
    offered = request.cookies.get(_cookie_name(coordinator), "")
    return coordinator.users.keyring.user_of_cookie(offered) if is_allowed else None


async def offered_token(request: http.Request) -> str:
    """Return the token in the URL's query or in the submitted sign-in form."""
    if request.method != "POST":
        return request.query.get("token", "")
    return (await web.read_form(request)).get("token", "").strip()


def _file(name: str, status: int = 200, policy: str = _POLICY) -> http.Response:
    headers = {
        "Content-Security-Policy": policy,
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "no-referrer",
        "Cache-Control": "no-store",
    }
    path = _FOLDER / name
    return http.Response(
        text=path.read_text("utf-8"),
        status=status,
        content_type=_KINDS[path.suffix],
        headers=headers,
    )


def sign_in_form(was_wrong: bool) -> http.Response:
    response = _file("sign-in.html", 401, _POLICY_WITH_STYLE)
    response.text = (response.text or "").replace(" hidden>", ">" if was_wrong else " hidden>")
    return response


def _is_opened_in_browser(request: http.Request) -> bool:
    """`Accept` alone does not tell, since Java's HTTP client asks for HTML by default."""
    headers = request.headers
    return "Upgrade-Insecure-Requests" in headers and "text/html" in headers.get("Accept", "")


@http.middleware
async def explain_errors(request: http.Request, handler: Handler) -> http.StreamResponse:
    """Give someone who opens an address in a browser a sentence in place of an error's JSON."""
    response = await handler(request)
    if response.status < 400 or not _is_opened_in_browser(request):
        return response
    try:
        error = msgspec.json.decode(getattr(response, "body", b"") or b"", type=api.ErrorBody).error
    except msgspec.DecodeError:  # It is the sign-in form, or another protocol's error.
        return response
    is_unknown = isinstance(request.match_info.http_exception, http.HTTPNotFound)
    is_missing = is_unknown and response.status == 404
    message = f"There is no page at {request.path}" if is_missing else error.message
    page = _file("error.html", response.status, _POLICY_WITH_STYLE)
    page.text = (page.text or "").replace("MESSAGE", html.escape(message))
    return page


@routes.add("POST", "/internal/page/sign-out", ANY_TOKEN)
async def sign_out(call: Call) -> http.Response:
    response = http.Response(status=204)
    response.del_cookie(_cookie_name(call.coordinator))
    return response


@routes.add("POST", "/", ANY_TOKEN)
async def sign_in(call: Call, query: SignIn) -> http.Response:
    response = http.Response(status=303, headers={"Location": "/"})
    response.set_cookie(
        _cookie_name(call.coordinator),
        tokens.page_cookie(call.coordinator.users.keyring.token_of(call.user)),
        httponly=True,
        samesite="Lax",
        secure=call.request.secure,
    )
    return response


@routes.add("GET", "/", ANY_TOKEN)
async def overview(call: Call, query: SignIn) -> api.Overview | http.Response:
    """Serve the status page, or its summary if the request accepts `application/json`."""
    coordinator, user = call.coordinator, call.user
    if "application/json" in call.request.headers.get("Accept", ""):
        jobs = await job_list.page(coordinator, user, None, _RECENT_JOBS)
        response = web.reply(
            api.Overview(coordinator.status(user), await coordinator.health(user), jobs.jobs)
        )
        response.headers["Cache-Control"] = "no-store"
        return response
    return await sign_in(call, query) if query.token else _file("index.html")


@routes.add("GET", "/page/{name}", ANY_TOKEN)
async def asset(call: Call) -> http.Response:
    if (name := call.request.match_info["name"]) not in {path.name for path in _FOLDER.iterdir()}:
        raise errors.NotFound(f"the page has no file {name!r}")
    return _file(name)
