"""What the routes for resources share: names, keys, cursors, answers and the trash."""

import base64
import hashlib
from collections.abc import Callable, Container
from typing import Annotated, Any, Literal
from urllib.parse import unquote

from aiohttp import web as http
from msgspec import Meta

from asyncmr.base import errors, paths, stored_values
from asyncmr.coordinator.routes.routing import Call
from asyncmr.shards.catalogue import Resource
from asyncmr.storage.metadata.database import Transaction
from asyncmr.wire.api import Dropped, Request

BAD_CURSOR = "`after` takes the `next` of an earlier page"


class NamesQuery(Request):
    after: str = ""
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 1000


class KeyQuery(Request):
    keys: Annotated[
        Literal["text", "json"], Meta(description="How the URL's keys are written.")
    ] = "text"

    def parsed(self, text: str | None) -> Any:
        if text is None or self.keys == "text":
            return text
        return stored_values.key_from_json(text)


def name_in(call: Call, kind: str) -> str:
    return paths.checked_name(kind, call.request.match_info["name"])


def unquoted(text: str) -> str:
    """aiohttp would turn bytes that are not UTF-8 into other text, and so into another key."""
    try:
        return unquote(text.encode(), errors="strict")
    except UnicodeError:
        raise errors.InvalidRequest(
            'the URL is not UTF-8; write a key of bytes as {"$bytes": BASE64}, with ?keys=json'
        ) from None


def check_query(call: Call, may_repeat: Container[str] = ()) -> None:
    unquoted(call.request.rel_url.raw_query_string)
    query = call.request.query
    if repeated := next(
        (name for name in query if name not in may_repeat and len(query.getall(name)) > 1), None
    ):
        raise errors.InvalidRequest(f"bad query: {repeated!r:.80} is given more than once")


def refuse_conditions(call: Call, kind: str, advice: str = "") -> None:
    for header in call.request.headers:
        if header.lower().startswith("if-"):
            raise errors.InvalidRequest(
                f"{kind}{'e' * kind.endswith('x')}s take no {header!r:.80} header{advice}"
            )


def begin_write(call: Call) -> tuple[bytes | None, bytes]:
    """Note who writes to the resource that the URL names.

    Returns the id by which a shard recognizes a retry, if any, and the request's fingerprint.
    """
    call.user.check_role("write")  # A batch of reads needs less.
    call.coordinator.users.note_writer(call.user.name, call.deed.targets[0])
    once = call.once
    request = hashlib.sha256(once.key.encode()).digest()[:16] if once.key else None
    return request, bytes.fromhex(once.fingerprint)[:8]


def reply(fields: dict[str, Any], warnings: set[str] | None = None) -> http.Response:
    """Answer with JSON that has stored values in it."""
    if warnings:
        fields["warnings"] = sorted(warnings)
    return http.Response(
        body=stored_values.to_json(fields) + b"\n", content_type="application/json"
    )


def to_cursor(position: bytes) -> str:
    return base64.urlsafe_b64encode(position).decode().rstrip("=")


def from_cursor(cursor: str) -> bytes:
    try:
        if to_cursor(position := base64.urlsafe_b64decode(cursor + "==")) == cursor:
            return position
    except ValueError:
        pass
    raise errors.InvalidRequest(BAD_CURSOR)


async def _change_paused(call: Call, kind: str, change: Callable[[Transaction, str], None]) -> str:
    refuse_conditions(call, kind)
    name, once, manager = name_in(call, kind), call.once, call.coordinator.resources[kind]

    def named_change(tx: Transaction) -> str:
        change(tx, name)
        return name

    return await manager.change_paused(name, lambda tx: once.apply(tx, named_change))


async def create(call: Call, kind: str, change: Callable[[Transaction, str], Resource[Any]]) -> str:
    """Make the resource that the URL names, and return its name once it is served."""
    refuse_conditions(call, kind)
    name = name_in(call, kind)
    await call.change(lambda tx: change(tx, name).id)
    await call.coordinator.resources[kind].until_served(name)
    return name


async def drop(call: Call, kind: str) -> Dropped:
    catalogue = call.coordinator.resources[kind].catalogue
    return Dropped(await _change_paused(call, kind, catalogue.drop))


async def restore(call: Call, kind: str) -> None:
    manager = call.coordinator.resources[kind]
    await manager.until_served(await _change_paused(call, kind, manager.catalogue.restore))
