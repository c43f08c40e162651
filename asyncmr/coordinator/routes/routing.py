"""Declares routes as functions whose annotations give the types of query, body and answer."""

import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar, get_type_hints

from aiohttp import web as http
from aiohttp.typedefs import Handler

from asyncmr.base import errors, paths
from asyncmr.coordinator.core import Coordinator
from asyncmr.coordinator.idempotency import Once
from asyncmr.coordinator.routes import preconditions
from asyncmr.storage.metadata.database import Transaction
from asyncmr.wire import protocol, web
from asyncmr.wire.api import Request

Function = TypeVar("Function", bound=Callable[..., Awaitable[Any]])
# A path may hold any character, and `/v1/stat` is the same as `/v1/stat/`.
ANY_PATH = r"{path:(?:/[\s\S]*)?}"
_ANY_KEY = r"{key:[\s\S]*}"
BYTES = "application/octet-stream"
_KEY_CHARACTERS = 256


@dataclass
class Call:
    """One request and the coordinator that serves it. Every route function receives one."""

    coordinator: Coordinator
    request: http.Request
    body: bytes = b""

    @cached_property
    def path(self) -> str:
        return paths.normalize(self.request.match_info["path"])

    def check_protocol(self) -> None:
        """Refuse a client of another protocol version, since internal routes may change."""
        if self.request.headers.get(protocol.VERSION_HEADER) != str(protocol.VERSION):
            refusal = errors.Conflict("the client speaks another protocol")
            refusal.code = protocol.OTHER_PROTOCOL
            raise refusal

    @property
    def once(self) -> Once:
        return self.once_for(f"{self.request.method} {self.request.raw_path}")

    def once_for(self, change: str) -> Once:
        request = self.request
        key = request.headers.get("Idempotency-Key")
        if key and not (key.isascii() and len(key) <= _KEY_CHARACTERS):
            raise errors.InvalidRequest(
                f"an Idempotency-Key is at most {_KEY_CHARACTERS} ASCII characters"
            )
        head = f"{change} {request.content_length or 0} "
        said = head.encode(errors="replace") + self.body
        return Once(key or None, hashlib.sha256(said).hexdigest()[:32])

    async def change(self, change: Callable[[Transaction], str]) -> str:
        """Change the metadata once per Idempotency-Key, if the request's `If-` headers hold."""
        path = self.path if "path" in self.request.match_info else None

        def checked_change(tx: Transaction) -> str:
            if path:
                preconditions.check(tx, self.request, path)
            return change(tx)

        return await self.coordinator.database.write(self.once.apply, checked_change)


@dataclass
class Route:
    """A route function, with the types that were read from its annotations."""

    method: str
    path: str
    function: Callable[..., Awaitable[Any]]
    status: int
    raw: str | None
    query: Any
    body: Any
    answer: Any
    own_body: Any  # The type of a JSON body that the function reads by itself.

    def handler(self, coordinator: Coordinator) -> Handler:
        async def handle(request: http.Request) -> http.StreamResponse:
            call, arguments = Call(coordinator, request), {}
            query = web.read_query(request, self.query or Request)
            if self.query:
                arguments["query"] = query
            if self.body:
                call.body = await web.read_body(request)
                arguments["body"] = web.parse(call.body, self.body)
            answer = await self.function(call, **arguments)
            return (
                answer
                if isinstance(answer, http.StreamResponse)
                else web.reply(answer, self.status)
            )

        return handle


class Routes(list[Route]):
    """The routes of one module."""

    def add(
        self, method: str, path: str, status: int = 200, raw: str | None = None, body: Any = None
    ) -> Callable[[Function], Function]:
        """Return a decorator that registers a route function.

        `raw` is the media type of a body that is not JSON: the answer's for a GET, and otherwise
        the request's. `body` describes a JSON body that the function reads by itself. A function
        that writes its own JSON describes it by returning `Annotated[http.Response, TYPE]`.
        """

        def register(function: Function) -> Function:
            hints = get_type_hints(function, include_extras=True)
            kinds = hints.get("query"), hints.get("body"), hints["return"]
            self.append(Route(method, path, function, status, raw, *kinds, body))
            return function

        return register

    def install(self, app: http.Application, coordinator: Coordinator) -> None:
        for route in self:
            pattern = route.path.replace("/{path}", ANY_PATH).replace("{key}", _ANY_KEY)
            app.add_routes([http.route(route.method, pattern, route.handler(coordinator))])
