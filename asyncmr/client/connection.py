"""Sends requests to the active coordinator, and retries them while none can be reached."""

import asyncio
import os
import time
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Any, TypeVar
from urllib.parse import quote

import aiohttp
import msgspec
from yarl import URL

from asyncmr.base import errors, paths
from asyncmr.base.background import cancel, first_of
from asyncmr.shards.router import Router
from asyncmr.wire import coordinators, tokens, users, web
from asyncmr.wire.channel import Channels
from asyncmr.wire.coordinators import Coordinators

Value = TypeVar("Value")
_FIRST_CONTACT_S = 2.0
_TAKEOVER_S = 15.0  # The same, if a standby has answered.
_QUIET_S = 1.0  # After a request has waited this long, the coordinator is probed.
_SILENCE_S = 10.0  # How long the coordinator may take to answer a probe.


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
    """The HTTP session that a client uses for one cluster's coordinators and workers."""

    def __init__(
        self,
        url: str | Iterable[str] | None,
        token: str | None,
        retry_s: float,
        authority: str | None,
    ) -> None:
        self.may_go_direct = True
        self.reached: set[tuple[str, str]] = set()  # Workers, by URL and identity.
        self._authority = authority
        default = os.environ.get("ASYNCMR_URL") or f"127.0.0.1:{tokens.DEFAULT_PORT}"
        self.coordinators = Coordinators(web.checked_urls(url or default), lambda: self.session)
        self.url = ",".join(self.coordinators.urls)
        self._token = tokens.checked_token(token) if token else tokens.find_token()
        self.user = users.name_in(self._token)
        self._retry_s = retry_s
        self._has_answered = self._has_standbys = False
        self._session: aiohttp.ClientSession | None = None
        self._channels = Channels(lambda: self.session)
        self.router = Router(self._channels, self.coordinators, retry_s)

    @property
    def session(self) -> aiohttp.ClientSession:
        self._session = self._session or web.session(self._token, self.url, self._authority)
        return self._session

    def patience(self) -> Patience:
        return Patience(self.url, self._patience_s)

    def _patience_s(self) -> float:
        """Return how long to retry: briefly if it has never answered, as the URL may be wrong."""
        first_s = _TAKEOVER_S if self._has_standbys else _FIRST_CONTACT_S
        return self._retry_s if self._has_answered else min(self._retry_s, first_s)

    async def unless_silent(self, work: Awaitable[Value], url: str) -> Value:
        """Await `work` with no time limit, but raise a network error if `url` is gone.

        A host that freezes or loses power closes no connection, so it is probed during the wait.
        """
        task, quiet_s = asyncio.ensure_future(work), _QUIET_S
        probe: asyncio.Future[Any] = task
        try:
            while not (await asyncio.wait([task], timeout=quiet_s))[0]:
                probe = asyncio.ensure_future(self._probe(url))
                await asyncio.wait([task, probe], return_when=asyncio.FIRST_COMPLETED)
                if not task.done():
                    is_active = probe.result()
                    self._has_answered |= is_active
                    quiet_s = _SILENCE_S / 2
            return task.result()
        finally:
            if not (task.done() and probe is task):
                await cancel(task, probe)

    async def _probe(self, url: str) -> bool:
        """Returns whether requests to `url` reach an active coordinator."""
        answer = coordinators.probe(self.session, url, _SILENCE_S)
        return (await first_of(answer, self.coordinators.until_replaced(url)))[1] != "waiting"

    async def pieces(self, response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        """Yield the response's body as it arrives."""
        body = response.content
        asked = (u for u in self.coordinators.urls if response.url.origin() == URL(u).origin())
        url = next(asked, self.coordinators.url)  # A proxy may have redirected the request.
        while not body.at_eof():
            if data := body.read_nowait() or await self.unless_silent(body.readany(), url):
                yield data

    def url_of(self, path: str, query: dict[str, Any]) -> URL:
        texts = {k: str(v).lower() if isinstance(v, bool) else v for k, v in query.items()}
        given = {name: text for name, text in texts.items() if text is not None}
        return URL(self.coordinators.url + path, encoded=True).with_query(given)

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
        known, patience = self.coordinators, self.patience()

        async def ask(url: URL) -> aiohttp.ClientResponse:
            response = await self.session.request(method, url, data=body(), headers=headers)
            if response.content_type == "application/json":
                await response.read()
            if response.status == errors.NotActive.http_status:
                await self._raise_if_not_active(response)
            return response

        await known.review()
        while True:
            self._has_standbys |= known.standing in ("standby", "waiting")
            try:
                async with asyncio.timeout(try_s):
                    asking = ask(self.url_of(path, query or {}))
                    response = await self.unless_silent(asking, known.url)
                break
            except web.NETWORK_ERRORS as error:
                if isinstance(error.__cause__, errors.Error):  # The body could not be read.
                    raise error.__cause__ from None
                await patience.after(error)
                await known.choose()
        self._has_answered = True
        async with response:
            await web.raise_for_error(response)
            yield response

    async def _raise_if_not_active(self, response: aiohttp.ClientResponse) -> None:
        """Such an answer is like none, since it will pass once a coordinator has taken over."""
        try:
            await web.raise_for_error(response)
        except errors.NotActive as error:
            self._has_standbys = True
            raise ConnectionError(error) from None
        except errors.Error:
            if response.method == "HEAD":  # It has no body to tell by.
                raise ConnectionError(response.reason) from None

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
