"""A client for the few calls of etcd's v3 JSON gateway that standbys need."""

import asyncio
from typing import Any, TypeVar

import aiohttp
import msgspec
from msgspec import Struct

from asyncmr.base import errors
from asyncmr.coordinator.config import EtcdConfig
from asyncmr.wire import web

Answer = TypeVar("Answer")
Step = dict[str, Any]  # A comparison or an operation of a transaction.

_CALL_S = 1.5  # After that, a member may be frozen or cut off, and the next one is asked.
_UNAUTHENTICATED, _PERMISSION_DENIED = 16, 7  # gRPC's codes.


class Item(Struct):
    key: bytes
    value: bytes = b""
    mod_revision: int = 0


class _Range(Struct):
    kvs: list[Item] = []


class _Response(Struct):
    response_range: _Range | None = None


class _Header(Struct):
    revision: int


class Outcome(Struct):
    """Of a transaction."""

    header: _Header
    succeeded: bool = False
    responses: list[_Response] = []

    @property
    def ranges(self) -> list[list[Item]]:
        """What each `get` has found."""
        return [each.response_range.kvs for each in self.responses if each.response_range]


class _Lease(Struct):
    ID: int = 0
    TTL: int = 0


class _Renewal(Struct):
    result: _Lease


class _Token(Struct):
    token: str


class _Failure(Struct):
    message: str
    code: int = 0


def get(key: bytes, stop: bytes = b"", limit: int = 0) -> Step:
    return {"request_range": {"key": key, "range_end": stop, "limit": limit}}


def put(key: bytes, value: bytes, lease: int = 0) -> Step:
    return {"request_put": {"key": key, "value": value, "lease": str(lease)}}


def delete(key: bytes, stop: bytes = b"") -> Step:
    return {"request_delete_range": {"key": key, "range_end": stop}}


def is_unchanged(key: bytes, revision: int) -> Step:
    """Revision 0 is that of a key which does not exist."""
    return {"key": key, "target": "MOD", "mod_revision": str(revision)}


def has_value(key: bytes, value: bytes) -> Step:
    return {"key": key, "target": "VALUE", "value": value}


class Etcd:
    """A call may reach several members in turn, so making it twice must be harmless."""

    def __init__(self, config: EtcdConfig) -> None:
        self._urls = config.urls
        self._url = config.urls[0]
        self._credentials = config.credentials
        self._token = ""
        is_secure = any(url.startswith("https:") for url in config.urls)
        connector = aiohttp.TCPConnector(ssl=config.tls.calling() if is_secure else True)
        self._session = aiohttp.ClientSession(connector=connector)

    async def transact(
        self, steps: list[Step], *conditions: Step, otherwise: list[Step] | None = None
    ) -> Outcome:
        body = {"compare": conditions, "success": steps, "failure": otherwise or []}
        return await self._call("kv/txn", body, Outcome)

    async def grant_lease(self, seconds: int) -> int:
        return (await self._call("lease/grant", {"TTL": seconds}, _Lease)).ID

    async def renew_lease(self, lease: int) -> bool:
        """Returns False if it has expired."""
        return (await self._call("lease/keepalive", {"ID": str(lease)}, _Renewal)).result.TTL > 0

    async def revoke_lease(self, lease: int) -> None:
        await self._call("lease/revoke", {"ID": str(lease)}, dict)

    async def compact(self, revision: int) -> None:
        await self._call("kv/compaction", {"revision": str(revision)}, dict)

    async def _call(self, route: str, body: object, kind: type[Answer]) -> Answer:
        """Raises `Unauthorized` if etcd refuses us, and `Unavailable` after any other failure."""
        start, reasons = self._urls.index(self._url), []
        for url in self._urls[start:] + self._urls[:start]:
            try:
                answer = await self._call_signed_in(url, route, body, kind)
            except (*web.NETWORK_ERRORS, errors.Unavailable, msgspec.DecodeError) as error:
                is_silent = isinstance(error, TimeoutError)
                reasons.append(f"{url}: {'no answer' if is_silent else error}")
            else:
                self._url = url
                return answer
        raise errors.Unavailable(f"etcd is unavailable ({'; '.join(sorted(reasons))})")

    async def _call_signed_in(
        self, url: str, route: str, body: object, kind: type[Answer]
    ) -> Answer:
        try:
            return await self._post(url, route, body, kind, self._token)
        except errors.Unauthorized:
            if not self._credentials:
                raise
        # There was no token yet, or it has expired.
        user = dict(zip(("name", "password"), self._credentials, strict=True))
        self._token = (await self._post(url, "auth/authenticate", user, _Token, "")).token
        return await self._post(url, route, body, kind, self._token)

    async def _post(
        self, url: str, route: str, body: object, kind: type[Answer], token: str
    ) -> Answer:
        data, headers = msgspec.json.encode(body), {"Authorization": token} if token else {}
        async with (
            asyncio.timeout(_CALL_S),
            self._session.post(f"{url}/v3/{route}", data=data, headers=headers) as response,
        ):
            answer = await response.read()
        if response.ok:
            return msgspec.json.decode(answer, type=kind, strict=False)
        if response.content_type != "application/json":
            raise errors.Unavailable(answer[:200].decode(errors="replace").strip())
        failure = msgspec.json.decode(answer, type=_Failure)
        is_about_user = any(word in failure.message for word in ("auth", "user name"))
        if is_about_user or failure.code in (_UNAUTHENTICATED, _PERMISSION_DENIED):
            raise errors.Unauthorized(f"{url} refuses us ({failure.message}); check --etcd-user")
        raise errors.Unavailable(failure.message)

    async def close(self) -> None:
        await self._session.close()
