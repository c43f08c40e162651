"""Serves the status page: static files that call the REST API, and its sign-in cookie."""

import re
from pathlib import Path
from urllib.parse import parse_qs

from aiohttp import web as http

from asyncmr.base import errors
from asyncmr.coordinator.core import Coordinator
from asyncmr.coordinator.routes.routing import Call, Routes
from asyncmr.wire import api, tokens, web

routes = Routes()
_FOLDER = Path(__file__).parent.with_name("page")
_KINDS = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_POLICY = (
    "default-src 'self'; img-src data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
_READABLE = re.compile(r"/|/page/.*|/v1/(?!backup).*", re.DOTALL)
_CANCEL = re.compile(r"/v1/jobs/[^/]+/cancel")
_RECENT_JOBS = 50


class SignIn(api.Request):
    token: str = ""


def _cookie_name(coordinator: Coordinator) -> str:
    return f"asyncmr-{coordinator.database.cluster}"


def cookie_allows(coordinator: Coordinator, request: http.Request) -> bool:
    """Whether the request has the page's cookie, and only reads or cancels a job.

    Cancelling also needs a header that no other origin can make a browser send.
    """
    offered = request.cookies.get(_cookie_name(coordinator), "")
    if not tokens.matches(offered, tokens.page_cookie(coordinator.config.token)):
        return False
    if request.method in ("GET", "HEAD"):
        return bool(_READABLE.fullmatch(request.path))
    return bool(_CANCEL.fullmatch(request.path)) and "Asyncmr-Page" in request.headers


async def offered_token(request: http.Request) -> str:
    """Return the token in the URL's query or in the submitted sign-in form."""
    if request.method != "POST":
        return request.query.get("token", "")
    form = parse_qs((await web.read_body(request, 4096)).decode(errors="replace"))
    return form.get("token", [""])[0].strip()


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
    response = _file("sign-in.html", 401, f"{_POLICY}; style-src 'unsafe-inline'")
    response.text = (response.text or "").replace(" hidden>", ">" if was_wrong else " hidden>")
    return response


@routes.add("POST", "/")
async def sign_in(call: Call, query: SignIn) -> http.Response:
    response = http.Response(status=303, headers={"Location": "/"})
    response.set_cookie(
        _cookie_name(call.coordinator),
        tokens.page_cookie(call.coordinator.config.token),
        httponly=True,
        samesite="Lax",
        secure=call.request.secure,
    )
    return response


@routes.add("GET", "/")
async def overview(call: Call, query: SignIn) -> api.Overview | http.Response:
    """Serve the status page, or its summary if the request accepts `application/json`."""
    coordinator = call.coordinator
    if "application/json" in call.request.headers.get("Accept", ""):
        jobs = await coordinator.jobs.page(None, _RECENT_JOBS)
        response = web.reply(
            api.Overview(coordinator.status(), await coordinator.health(), jobs.jobs)
        )
        response.headers["Cache-Control"] = "no-store"
        return response
    return await sign_in(call, query) if query.token else _file("index.html")


@routes.add("GET", "/page/{name}")
async def asset(call: Call) -> http.Response:
    if (name := call.request.match_info["name"]) not in {path.name for path in _FOLDER.iterdir()}:
        raise errors.NotFound(f"the page has no file {name!r}")
    return _file(name)
