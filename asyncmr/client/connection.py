"""Sends requests to a coordinator, and retries them while it is unreachable."""

import asyncio
import os
import time
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar
from urllib.parse import quote

import aiohttp
import msgspec
from yarl import URL

from asyncmr.base import errors, paths
from asyncmr.base.background import cancel
from asyncmr.shards.router import Router
from asyncmr.wire import tokens, web
from asyncmr.wire.channel import Channels

Value = TypeVar("Value")
_FIRST_CONTACT_S = 2.0
_QUIET_S = 1.0  # After a request has waited this long, the coordinator is probed.
_SILENCE_S = 10.0  # How long the coordinator may take to answer a probe.


def checked_url(url: str) -> str:
    try:
        parsed = URL(url if "://" in url else f"http://{url}")
        if parsed.scheme in ("http", "https") and parsed.host and parsed.port:
            return str(parsed).rstrip("/")
    except ValueError:
        pass
    raise errors.InvalidRequest(f"{url!r} is not an address like http://host:{tokens.DEFAULT_PORT}")


def route(name: str, path: str | os.PathLike[str], api: str = "v1") -> str:
    return f"/{api}/{name}{quote(paths.normalize(os.fspath(path)))}"


def idempotent() -> dict[str, str]:
    return {"Idempotency-Key": uuid.uuid4().hex}


class Patience:
    """Paces retries, and gives up once failures have gone on for longer than a limit."""

    def __init__(self, url: str, limit_s: Callable[[], float]) -> None:
        self._url = url
        self._limit_s = limit_s
        self._since: float | None = None

    async def after(self, error: BaseException) -> None:
        """Sleep before the next try, or raise `Unavailable` if it is time to give up."""
        is_silence = isinstance(error, TimeoutError)
        self._since = self._since or time.monotonic() - is_silence * _SILENCE_S
        waited_s = time.monotonic() - self._since
        if waited_s >= self._limit_s() or isinstance(error, aiohttp.ClientSSLError):
            reason = "it does not answer" if is_silence else errors.describe(error)
            raise errors.Unavailable(
                f"cannot reach the coordinator at {self._url}: {reason}"
            ) from None
        await asyncio.sleep(min(1.0, 0.05 + waited_s / 4))


class Connection:
    """The HTTP session that a client uses for one coordinator and its workers."""

    def __init__(
        self, url: str | None, token: str | None, retry_s: float, authority: str | None
    ) -> None:
        self.may_go_direct = True
        self.reached: set[tuple[str, str]] = set()  # Workers, by URL and identity.
        self._authority = authority
        default = os.environ.get("ASYNCMR_URL") or f"127.0.0.1:{tokens.DEFAULT_PORT}"
        self.url = checked_url(url or default)
        self._token = tokens.checked_token(token) if token else tokens.find_token()
        self._retry_s = retry_s
        self._has_answered = False
        self._session: aiohttp.ClientSession | None = None
        self._channels = Channels(lambda: self.session)
        self.router = Router(self._channels, self.url, retry_s)

    @property
    def session(self) -> aiohttp.ClientSession:
        self._session = self._session or web.session(self._token, self.url, self._authority)
        return self._session

    def patience(self) -> Patience:
        return Patience(self.url, self._patience_s)

    def _patience_s(self) -> float:
        """Return how long to retry: briefly if it has never answered, as the URL may be wrong."""
        return self._retry_s if self._has_answered else min(self._retry_s, _FIRST_CONTACT_S)

    async def unless_silent(self, work: Awaitable[Value]) -> Value:
        """Await `work` with no time limit, but raise a network error if the coordinator is gone.

        A host that freezes or loses power closes no connection, so it is probed during the wait.
        """
        task, quiet_s = asyncio.ensure_future(work), _QUIET_S
        probe: asyncio.Future[Any] = task
        try:
            while not (await asyncio.wait([task], timeout=quiet_s))[0]:
                probe = asyncio.ensure_future(web.identity_at(self.session, self.url, _SILENCE_S))
                await asyncio.wait([task, probe], return_when=asyncio.FIRST_COMPLETED)
                if not task.done():
                    probe.result()
                    self._has_answered, quiet_s = True, _SILENCE_S / 2
            return task.result()
        finally:
            if not (task.done() and probe is task):
                await cancel(task, probe)

    async def pieces(self, response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        """Yield the response's body as it arrives."""
        body = response.content
        while not body.at_eof():
            if data := body.read_nowait() or await self.unless_silent(body.readany()):
                yield data

    def url_of(self, path: str, query: dict[str, Any]) -> URL:
        texts = {k: str(v).lower() if isinstance(v, bool) else v for k, v in query.items()}
        given = {name: text for name, text in texts.items() if text is not None}
        return URL(self.url + path, encoded=True).with_query(given)

    @asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        query: dict[str, Any] | None = None,
        body: Callable[[], Any] = lambda: None,
        headers: dict[str, str] | None = None,
        try_s: float | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Send a request, with retries, and yield its response.

        `body` is called for each try, and `try_s` limits how long each may take.
        """
        headers = ({} if method == "GET" else idempotent()) | (headers or {})
        url, patience = self.url_of(path, query or {}), self.patience()

        async def ask() -> aiohttp.ClientResponse:
            response = await self.session.request(method, url, data=body(), headers=headers)
            if response.content_type == "application/json":
                await response.read()
            return response

        while True:
            try:
                async with asyncio.timeout(try_s):
                    response = await self.unless_silent(ask())
                break
            except web.NETWORK_ERRORS as error:
                if isinstance(error.__cause__, errors.Error):  # The body could not be read.
                    raise error.__cause__ from None
                await patience.after(error)
        self._has_answered = True
        async with response:
            await web.raise_for_error(response)
            yield response

    async def stream(self, path: str, **query: Any) -> AsyncGenerator[bytes]:
        """Yield the body of a GET request. It is not resumed if it breaks off."""
        try:
            async with self.open("GET", path, query) as response:
                async for data in self.pieces(response):
                    yield data
        except web.NETWORK_ERRORS as error:
            reason = errors.describe(error)
            raise errors.Unavailable(f"the answer from {self.url} broke off: {reason}") from None

    async def call(
        self, method: str, path: str, kind: Any, message: object = None, /, **query: Any
    ) -> Any:
        data = None if message is None else msgspec.json.encode(message)
        async with self.open(method, path, query, lambda: data) as response:
            return await self.decode(response, kind)

    async def decode(self, response: aiohttp.ClientResponse, kind: type[Value]) -> Value:
        try:
            return msgspec.json.decode(await response.read(), type=kind)
        except msgspec.DecodeError as error:
            raise errors.Error(f"{self.url} does not answer as a coordinator: {error}") from None

    async def close(self) -> None:
        await self._channels.close()
        if self._session:
            await self._session.close()
