"""Declares routes as functions whose annotations give the types of query, body and answer."""

import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeVar, get_type_hints

from aiohttp import web as http

from asyncmr.base import errors, paths
from asyncmr.coordinator import idempotency
from asyncmr.coordinator.core import Coordinator
from asyncmr.coordinator.idempotency import Once
from asyncmr.coordinator.routes import preconditions
from asyncmr.coordinator.users import reach
from asyncmr.coordinator.users.audit import Deed
from asyncmr.storage.metadata.database import Transaction
from asyncmr.wire import protocol, web
from asyncmr.wire.api import Request, Role
from asyncmr.wire.users import User

Function = TypeVar("Function", bound=Callable[..., Awaitable[Any]])
# A path may hold any character, and `/v1/stat` is the same as `/v1/stat/`.
ANY_PATH = r"{path:(?:/[\s\S]*)?}"
_ANY_KEY = r"{key:[\s\S]*}"
BYTES = "application/octet-stream"
_KEY_CHARACTERS = 256


class Needs(NamedTuple):
    """What a route asks of a token. `guard.py` checks it before the route's function runs.

    `on` says what must be within the token's paths. Most values mean what the URL names. Others:

        "listing"     the path or something below it; the function leaves out all else
        "nothing"     the function itself keeps to the token's paths
        "everything"  only a token without paths will do
        "cluster"     only the cluster's own token will do, which the servers have
    """

    role: Role
    on: Literal[
        "path",
        "listing",
        "job",
        "checkpoint",
        "table",
        "topic",
        "index",
        "nothing",
        "everything",
        "cluster",
    ]


ADMIN_ONLY = Needs("admin", "everything")
SERVERS_ONLY = Needs("admin", "cluster")
ANY_TOKEN = Needs("read", "nothing")


@dataclass
class Call:
    """One request, its user and its coordinator. Every route function receives one."""

    coordinator: Coordinator
    request: http.Request
    user: User
    deed: Deed
    body: bytes = b""

    @cached_property
    def path(self) -> str:
        return paths.normalize(self.request.match_info["path"])

    async def check_path(self, role: Role, path: str) -> None:
        """A function calls this for any further path that it finds in the query or the body."""
        if reach.is_guarded(self.user, role, path):
            await self.coordinator.database.read(reach.check_path, self.user, role, path)
        else:
            self.user.check_reach(path)
        self.deed.targets.append(path)

    def audit(self, *targets: str) -> None:
        """Record the request in the audit log. `change` and `once` do that by themselves."""
        self.deed.targets += targets
        self.coordinator.users.note(self.deed)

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
        own_key = idempotency.key_of(self.user, key) if key else None
        return Once(own_key, hashlib.sha256(said).hexdigest()[:32], self.deed)

    async def change(self, change: Callable[[Transaction], str]) -> str:
        """Change the metadata once per Idempotency-Key, if the request's `If-` headers hold."""
        path = self.path if "path" in self.request.match_info else None

        def checked_change(tx: Transaction) -> str:
            if path:
                preconditions.check(tx, self.request, path)
            return change(tx)

        return await self.coordinator.database.write(self.once.apply, checked_change)


class Operation(NamedTuple):
    """What a request asks for. Only the guard calls `answer`, so none can run unchecked."""

    name: str  # As the audit log has it.
    needs: Needs
    answer: Callable[[Call], Awaitable[http.StreamResponse]]


@dataclass
class Route:
    """A route function, with the types that were read from its annotations."""

    method: str
    path: str
    needs: Needs
    function: Callable[..., Awaitable[Any]]
    status: int
    raw: str | None
    query: Any
    body: Any
    answer: Any
    own_body: Any  # The type of a JSON body that the function reads by itself.

    @property
    def pattern(self) -> str:
        return self.path.replace("/{path}", ANY_PATH).replace("{key}", _ANY_KEY)

    def operation(self, request: http.Request) -> Operation:
        return Operation(self.function.__name__, self.needs, self._answer)

    async def _answer(self, call: Call) -> http.StreamResponse:
        arguments, query = {}, web.read_query(call.request, self.query or Request)
        if self.query:
            arguments["query"] = query
        if self.body:
            call.body = await web.read_body(call.request)
            arguments["body"] = web.parse(call.body, self.body)
        answer = await self.function(call, **arguments)
        return answer if isinstance(answer, http.StreamResponse) else web.reply(answer, self.status)


class Routes(list[Route]):
    """The routes of one module."""

    def add(
        self,
        method: str,
        path: str,
        needs: Needs,
        status: int = 200,
        raw: str | None = None,
        body: Any = None,
    ) -> Callable[[Function], Function]:
        """Return a decorator that registers a route function.

        `raw` is the media type of a body that is not JSON: the answer's for a GET, and otherwise
        the request's. `body` describes a JSON body that the function reads by itself. A function
        that writes its own JSON describes it by returning `Annotated[http.Response, TYPE]`.
        """

        def register(function: Function) -> Function:
            hints = get_type_hints(function, include_extras=True)
            kinds = hints.get("query"), hints.get("body"), hints["return"]
            self.append(Route(method, path, needs, function, status, raw, *kinds, body))
            return function

        return register
