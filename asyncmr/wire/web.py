"""HTTP helpers that the coordinator, the workers and the client share."""

import asyncio
import errno
import logging
import socket
import ssl
import time
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import parse_qsl

import aiohttp
import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler, Middleware
from yarl import URL

from asyncmr.base import errors, limits
from asyncmr.wire import tls
from asyncmr.wire.api import ErrorBody, ErrorInfo
from asyncmr.wire.protocol import IDENTITY_HEADER
from asyncmr.wire.stalls import StallGuard
from asyncmr.wire.tokens import DEFAULT_PORT

log = logging.getLogger("asyncmr")
log.addHandler(logging.NullHandler())  # Embedded in a program, the servers are quiet.
# aiohttp would log a malformed request whole, with any token that it holds.
logging.getLogger("aiohttp.server").addFilter(
    lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
)
Message = TypeVar("Message")

NETWORK_ERRORS = (aiohttp.ClientError, ConnectionError, TimeoutError)
_BROKEN_REQUEST_ERRORS = (ConnectionError, HttpProcessingError, web.RequestPayloadError)
_URL_BYTES = 16 * limits.ROW_KEY_BYTES  # A scan's URL may hold four keys, each percent-encoded.
_RESET_PAUSE_S = 0.01
_STREAMING = web.RequestKey("streaming", bool)
# With these, the system ends a quiet connection within 25 s of losing its other end.
_KEEPALIVE = {"TCP_KEEPIDLE": 10, "TCP_KEEPALIVE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}


def info(error: errors.Error) -> ErrorInfo:
    return ErrorInfo(error.code, str(error))


def reply(message: Any, status: int = 200) -> web.Response:
    body = msgspec.json.encode(message) + b"\n"
    return web.Response(body=body, status=status, content_type="application/json")


async def read_body(request: web.Request, limit_bytes: int = limits.JSON_BODY_BYTES) -> bytes:
    body = await read_up_to(request.content, limit_bytes + 1)
    if len(body) > limit_bytes:
        raise errors.TooLarge(f"the request's body is past the limit of {limit_bytes:,} bytes")
    return body


async def read_form(request: web.Request) -> dict[str, str]:
    """Read the fields of a small form, such as one that carries a token."""
    return dict(parse_qsl((await read_body(request, 4096)).decode(errors="replace")))


async def read_up_to(stream: aiohttp.StreamReader, size: int) -> bytes:
    """Read `size` bytes, or fewer at the end of the stream. Raises if the stream breaks off."""
    pieces = []
    while size and (piece := await stream.read(size)):
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)


def parse(body: bytes, kind: type[Message]) -> Message:
    try:
        return msgspec.json.decode(body or b"{}", type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise errors.InvalidRequest(f"bad JSON body: {error}") from None


async def read_json(request: web.Request, kind: type[Message]) -> Message:
    return parse(await read_body(request), kind)


def read_query(request: web.Request, kind: type[Message]) -> Message:
    try:
        given = {name: value for name, value in request.query.items() if value != ""}
        return msgspec.convert(given, kind, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise errors.InvalidRequest(f"bad query: {error}") from None


def bearer(request: web.Request) -> str:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


async def start_stream(request: web.Request, response: web.StreamResponse) -> None:
    request[_STREAMING] = True
    await response.prepare(request)


def is_streaming(request: web.Request) -> bool:
    return bool(request.get(_STREAMING))


async def send_file(request: web.Request, path: Path) -> web.StreamResponse:
    """Unlike aiohttp's `FileResponse`, this returns only once the file has been sent."""
    response = web.StreamResponse(headers={"Content-Type": "application/octet-stream"})
    response.content_length = path.stat().st_size
    await start_stream(request, response)
    with path.open("rb") as file:
        while data := await asyncio.to_thread(file.read, 1 << 20):
            await response.write(data)
    return response


@web.middleware
async def answer_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPError as error:
        code = error.reason.lower().replace(" ", "_")
        found = ErrorInfo(code, f"{error.reason}: {request.method} {request.rel_url.raw_path}")
        response = reply(ErrorBody(found), error.status)
        if allowed := error.headers.get("Allow"):
            response.headers["Allow"] = allowed
        return response
    except web.HTTPException:
        raise
    except errors.Error as error:
        failure = error
    except Exception as error:
        # When the client's host vanishes, reading the body raises a timeout or another OSError.
        if isinstance(error, _BROKEN_REQUEST_ERRORS) or error is request.content.exception():
            failure = errors.InvalidRequest(f"the request broke off: {errors.describe(error)}")
        else:
            log.exception("%s %s failed", request.method, request.rel_url.raw_path)
            failure = errors.Error("an internal error; the server's log has the traceback")
    break_off(request, failure)
    return refusal(failure, ErrorBody(info(failure)), failure.http_status)


def refusal(error: errors.Error, body: Any, status: int) -> web.Response:
    response = reply(body, status)
    if isinstance(error, errors.Unauthorized):
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def break_off(request: web.Request, failure: errors.Error) -> None:
    """Abort the connection if the response has begun, the only way left to signal a failure."""
    if is_streaming(request) and request.transport:
        log.warning("%s broke off: %s", request.rel_url.raw_path, failure)
        request.transport.abort()


def application(
    guard: Middleware, identity: str, client_timeout_s: float = limits.CLIENT_STALL_S
) -> web.Application:
    async def healthz(request: web.Request) -> web.Response:
        response = reply({"status": "ok"})
        response.headers[IDENTITY_HEADER] = identity
        return response

    stalls = StallGuard(client_timeout_s)
    app = web.Application(middlewares=[stalls.watch, answer_errors, guard])
    app.cleanup_ctx.append(stalls.patrol)
    app.router.add_get("/healthz", healthz)
    return app


class AnotherServer(ConnectionError):
    """The address answers, but not as the server that was expected."""


async def greet(session: aiohttp.ClientSession, url: str, timeout_s: float) -> Mapping[str, str]:
    """Return the headers with which the server at `url` describes itself. It gets no token.

    Raises one of `NETWORK_ERRORS` if no server answers.
    """
    async with (
        asyncio.timeout(timeout_s),
        session.get(f"{url}/healthz", headers={"Authorization": "none"}) as response,
    ):
        return response.headers


async def identity_at(session: aiohttp.ClientSession, url: str, timeout_s: float) -> str | None:
    return (await greet(session, url, timeout_s)).get(IDENTITY_HEADER)


async def is_at(session: aiohttp.ClientSession, url: str, identity: str, timeout_s: float) -> None:
    """Raise one of `NETWORK_ERRORS` unless the server with this identity answers at `url`."""
    if await identity_at(session, url, timeout_s) != identity:
        raise AnotherServer("another server answers there")


async def reach_new(
    session: aiohttp.ClientSession, url: str, identity: str, timeout_s: float
) -> None:
    """Like `is_at`, for a server that has just started.

    If its machine has rebooted, each connection that the session has kept is reset, or is closed
    by a proxy in between.
    """
    deadline = time.monotonic() + timeout_s
    while True:
        try:
            return await is_at(session, url, identity, timeout_s)
        except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
            is_stale = not isinstance(error, OSError) or error.errno == errno.ECONNRESET
            if not is_stale or time.monotonic() > deadline:
                raise
        await asyncio.sleep(_RESET_PAUSE_S)


async def has_exited(
    session: aiohttp.ClientSession, url: str, identity: str, timeout_s: float
) -> bool:
    """Whether a server's address refuses connections, or has been taken by another."""
    try:
        await is_at(session, url, identity, timeout_s)
    except NETWORK_ERRORS as error:
        return is_refusal(error) or isinstance(error, AnotherServer)
    return False


def is_refusal(error: BaseException) -> bool:
    return getattr(error, "errno", None) == errno.ECONNREFUSED


def _kept_alive(made: socket.socket) -> socket.socket:
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEPALIVE.items():
        if hasattr(socket, name):  # Linux and macOS name the first setting differently.
            made.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return made


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server(
            (host, port), family=family, backlog=1024, dualstack_ipv6=host == "::"
        )
        return _kept_alive(listener)  # Its connections inherit that.
    except OSError as error:
        raise errors.Unavailable(f"cannot listen on {host}:{port}: {error.strerror}") from None


def checked_url(url: str, default_port: int = DEFAULT_PORT) -> str:
    try:
        parsed = URL(url if "://" in url else f"http://{url}")
        if parsed.scheme in ("http", "https") and parsed.host and parsed.port:
            return str(parsed).rstrip("/")
    except ValueError:
        pass
    raise errors.InvalidRequest(f"{url!r} is not an address like http://host:{default_port}")


def checked_urls(urls: str | Iterable[str], default_port: int = DEFAULT_PORT) -> list[str]:
    """Takes a list, or text with commas between the addresses."""
    given = urls.split(",") if isinstance(urls, str) else urls
    found = list(dict.fromkeys(checked_url(url.strip(), default_port) for url in given))
    if len({url.partition(":")[0] for url in found}) != 1:
        raise errors.InvalidRequest("give one or more addresses, all with http or all with https")
    return found


def url_of(host: str, port: int, is_secure: bool = False) -> str:
    return f"http{'s' * is_secure}://{f'[{host}]' if ':' in host else host}:{port}"


def own_url(listener: socket.socket, is_secure: bool = False) -> str:
    """Return the URL at which this machine reaches one of its own listening sockets."""
    host, port = listener.getsockname()[:2]
    return url_of({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port, is_secure)


def outward_url(url: str, listen_host: str) -> str:
    """Return a URL that other machines can use, if the server listens on every interface."""
    if listen_host not in ("0.0.0.0", "::"):
        return url
    import psutil

    found = [a for addresses in psutil.net_if_addrs().values() for a in addresses]
    hosts = [
        a.address for a in found if a.family == socket.AF_INET and not a.address.startswith("127.")
    ]
    return str(URL(url).with_host(hosts[0])) if hosts else url


@asynccontextmanager
async def serving(
    app: web.Application, listeners: dict[socket.socket, ssl.SSLContext | None]
) -> AsyncIterator[None]:
    # Bodies are stored as they are sent, whatever their Content-Encoding.
    runner = web.AppRunner(
        app,
        access_log=None,
        auto_decompress=False,
        read_bufsize=1 << 19,
        shutdown_timeout=0.1,
        max_line_size=_URL_BYTES,
    )
    await runner.setup()
    try:
        for listener, context in listeners.items():
            await web.SockSite(runner, listener, backlog=1024, ssl_context=context).start()
        yield
    finally:
        await runner.cleanup()


def session(token: str, url: str, authority: str | None) -> aiohttp.ClientSession:
    """Make a client session that sends the token.

    It has no total timeout and no limit on connections, because aiohttp's defaults would cut off
    long transfers. Callers set their own limits.
    """
    trust = tls.trusting(authority) if authority or url.startswith("https:") else True
    return aiohttp.ClientSession(
        headers={"Authorization": f"Bearer {token}"},
        connector=aiohttp.TCPConnector(
            limit=0, ssl=trust, socket_factory=lambda info: _kept_alive(socket.socket(*info[:3]))
        ),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=10),
        auto_decompress=False,
        read_bufsize=1 << 19,
    )


async def raise_for_error(response: aiohttp.ClientResponse) -> None:
    if response.status < 400:
        return
    try:
        error = msgspec.json.decode(await response.read(), type=ErrorBody).error
    except msgspec.DecodeError:
        kind = errors.Unavailable if response.status >= 500 else errors.Error
        raise kind(
            f"{response.url.origin()} answered {response.status} {response.reason}"
        ) from None
    raise errors.from_code(error.code, error.message)
