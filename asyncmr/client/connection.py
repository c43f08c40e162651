"""Requests to a coordinator, tried again while it restarts."""

import asyncio
import os
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import quote

import aiohttp
import msgspec
from yarl import URL

from asyncmr import errors, paths, tokens, web

_FIRST_CONTACT_S = 2.0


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
    """Counts from the first failure in a row."""

    def __init__(self, url: str, limit_s: float) -> None:
        self._url = url
        self._limit_s = limit_s
        self._since: float | None = None

    async def after(self, error: BaseException) -> None:
        self._since = self._since or time.monotonic()
        waited_s = time.monotonic() - self._since
        if waited_s >= self._limit_s or isinstance(error, aiohttp.ClientSSLError):
            reason = errors.describe(error)
            raise errors.Unavailable(
                f"cannot reach the coordinator at {self._url}: {reason}"
            ) from None
        await asyncio.sleep(min(1.0, 0.05 + waited_s / 4))


class Connection:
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

    @property
    def session(self) -> aiohttp.ClientSession:
        self._session = self._session or web.session(self._token, self.url, self._authority)
        return self._session

    def patience(self) -> Patience:
        """A coordinator that has never answered is more likely a wrong address than a restart."""
        limit_s = self._retry_s if self._has_answered else min(self._retry_s, _FIRST_CONTACT_S)
        return Patience(self.url, limit_s)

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
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """The response, once it has begun. `body` is called afresh for each try."""
        headers = ({} if method == "GET" else idempotent()) | (headers or {})
        url, patience = self.url_of(path, query or {}), self.patience()
        while True:
            try:
                response = await self.session.request(method, url, data=body(), headers=headers)
                if response.content_type == "application/json":
                    await response.read()
                break
            except web.NETWORK_ERRORS as error:
                if isinstance(error.__cause__, errors.Error):  # The body could not be read.
                    raise error.__cause__ from None
                await patience.after(error)
        self._has_answered = True
        async with response:
            await web.raise_for_error(response)
            yield response

    async def call(
        self, method: str, path: str, kind: Any, message: object = None, /, **query: Any
    ) -> Any:
        data = None if message is None else msgspec.json.encode(message)
        async with self.open(method, path, query, lambda: data) as response:
            try:
                return msgspec.json.decode(await response.read(), type=kind)
            except msgspec.DecodeError as error:
                raise errors.Error(
                    f"{self.url} does not answer as a coordinator: {error}"
                ) from None

    async def close(self) -> None:
        if self._session:
            await self._session.close()
