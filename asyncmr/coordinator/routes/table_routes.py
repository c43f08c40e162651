"""The routes for tables and their rows."""

import base64
import hashlib
from collections.abc import Callable
from contextlib import aclosing
from functools import partial
from typing import Annotated, Any, Literal
from urllib.parse import unquote

import msgspec
from aiohttp import web as http
from msgspec import Meta

from asyncmr.base import errors, limits, stored_values
from asyncmr.coordinator.routes.routing import Call, Routes
from asyncmr.storage.metadata.database import Transaction
from asyncmr.tables import api, batches, catalogue, changes, keys, rows
from asyncmr.tables.access import TableAccess
from asyncmr.tables.messages import Change, Outcome, Selection
from asyncmr.wire import web
from asyncmr.wire.api import Request

routes = Routes()
_OPENING_S = 10.0
_PAGE_BYTES = 4 * limits.MIB
_ROW = "/v1/tables/{name}/rows/{key}"


class TableListQuery(Request):
    after: str = ""
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 1000


class KeyQuery(Request):
    keys: Annotated[
        Literal["text", "json"], Meta(description="How the URL's keys are written.")
    ] = "text"

    def key(self, text: str | None) -> Any:
        if text is None or self.keys == "text":
            return text
        return stored_values.key_from_json(text)


class RowQuery(KeyQuery):
    columns: Annotated[str, Meta(description="Cells' names, with commas between.")] | None = None

    @property
    def names(self) -> list[str] | None:
        if self.columns is None:
            return None
        if "" in (names := self.columns.split(",")):
            raise errors.InvalidRequest("`columns` has an empty name")
        return names


class ScanQuery(RowQuery):
    start: str | None = None
    stop: str | None = None
    prefix: str | None = None
    reverse: bool = False
    after: str | None = None
    limit: Annotated[int, Meta(ge=1, le=limits.BATCH_ROWS)] = 1000


def _name(call: Call) -> str:
    return api.checked_name(call.request.match_info["name"])


def _unquoted(text: str) -> str:
    """aiohttp would turn bytes that are not UTF-8 into other text, and so into another key."""
    try:
        return unquote(text.encode(), errors="strict")
    except UnicodeError:
        raise errors.InvalidRequest(
            'the URL is not UTF-8; write a key of bytes as {"$bytes": BASE64}, with ?keys=json'
        ) from None


def _check_query(call: Call) -> None:
    _unquoted(call.request.rel_url.raw_query_string)
    query = call.request.query
    if repeated := next((name for name in query if len(query.getall(name)) > 1), None):
        raise errors.InvalidRequest(f"bad query: {repeated!r:.80} is given more than once")


def _row_key(call: Call, query: KeyQuery) -> Any:
    _check_query(call)
    if not (text := _unquoted(call.request.rel_url.raw_path.split("/", 5)[5])):
        raise errors.InvalidRequest('the URL has no key; write an empty one as ""?keys=json')
    return query.key(text)


def _refuse_conditions(call: Call) -> None:
    for header in call.request.headers:
        if header.lower().startswith("if-"):
            raise errors.InvalidRequest(
                f"tables take no {header!r:.80} header; for a row, send `expect` in a batch"
            )


def _table(call: Call) -> TableAccess:
    return call.coordinator.tables.access(_name(call))


async def _check_exists(call: Call) -> None:
    """For a request that asks no region, and so would not learn that its table was dropped."""
    await call.coordinator.tables.locate(_name(call))


def _reply(fields: dict[str, Any], warnings: set[str] | None = None) -> http.Response:
    if warnings:
        fields["warnings"] = sorted(warnings)
    return http.Response(
        body=stored_values.to_json(fields) + b"\n", content_type="application/json"
    )


async def _read_values(call: Call) -> Any:
    call.body = await web.read_body(call.request, limits.BATCH_BODY_BYTES)
    return stored_values.from_json(call.body)


async def _write(call: Call, warnings: set[str], wanted: list[Change]) -> dict[int, Outcome]:
    _refuse_conditions(call)
    once = call.once
    request = hashlib.sha256(once.key.encode()).digest()[:16] if once.key else None
    fingerprint = bytes.fromhex(once.fingerprint)[:8]
    return await _table(call).write(wanted, request, fingerprint, warnings.add)


@routes.add("GET", "/v1/tables")
async def list_tables(call: Call, query: TableListQuery) -> api.TableList:
    """List one page of the tables, by name."""
    return await call.coordinator.tables.page(query.after, query.limit)


@routes.add("PUT", "/v1/tables/{name}", 201)
async def create_table(call: Call, body: api.CreateTable) -> api.TableInfo:
    """Create a table."""
    name, tables = _name(call), call.coordinator.tables
    _refuse_conditions(call)
    given = stored_values.from_json(call.body)["splits"] if body.splits else []
    if None in given:
        raise errors.InvalidRequest("a table cannot be split at None, which is the lowest key")
    splits = list(map(keys.encode, stored_values.as_key(given)))
    settings = api.TableSettings(
        **{f: getattr(body, f) for f in api.TableSettings.__struct_fields__}
    )
    await call.change(lambda tx: catalogue.create(tx, name, settings, splits).id)
    await tables.until_served(name, _OPENING_S)
    return await tables.info(name)


@routes.add("GET", "/v1/tables/{name}")
async def describe_table(call: Call) -> api.TableInfo:
    """Describe a table and its regions."""
    return await call.coordinator.tables.info(_name(call))


async def _change_paused(call: Call, change: Callable[[Transaction, str], None]) -> None:
    _refuse_conditions(call)
    name, once = _name(call), call.once

    def named_change(tx: Transaction) -> str:
        change(tx, name)
        return name

    await call.coordinator.tables.change_paused(name, lambda tx: once.apply(tx, named_change))


@routes.add("DELETE", "/v1/tables/{name}")
async def drop_table(call: Call) -> api.Dropped:
    """Move a table to the trash."""
    await _change_paused(call, catalogue.drop)
    return api.Dropped(_name(call))


@routes.add("POST", "/v1/tables/{name}/restore")
async def restore_table(call: Call) -> api.TableInfo:
    """Bring back the table that was last dropped or overwritten under this name."""
    await _change_paused(call, catalogue.restore)
    await call.coordinator.tables.until_served(_name(call), _OPENING_S)
    return await describe_table(call)


@routes.add("GET", _ROW)
async def get_row(call: Call, query: RowQuery) -> Annotated[http.Response, dict[str, Any]]:
    """Get a row's cells."""
    key = _row_key(call, query)
    [row] = await _table(call).get([keys.encode(key)], Selection(query.names))
    if not row:
        what = "row" if query.names is None else "such cells in the row"
        raise errors.NotFound(f"the table {_name(call)} has no {what} {key!r:.80}")
    return _reply(rows.newest(row))


@routes.add("PUT", _ROW, body=dict[str, Any])
async def put_row(call: Call, query: KeyQuery) -> Annotated[http.Response, api.RowChanged]:
    """Set some cells of a row, and keep its others."""
    key = _row_key(call, query)
    return await _change_row(call, key, changes.put(key, await _read_values(call)))


@routes.add("DELETE", _ROW)
async def delete_row(call: Call, query: RowQuery) -> Annotated[http.Response, api.RowChanged]:
    """Delete a row, or some of its cells."""
    key = _row_key(call, query)
    # Ignoring either of these would delete more than was meant.
    if call.request.query.get("columns") == "":
        raise errors.InvalidRequest("`columns` is empty; leave it out to delete the whole row")
    if await web.read_body(call.request):
        raise errors.InvalidRequest("this route takes no body; send `expect` in a batch")
    return await _change_row(call, key, changes.delete(key, query.names))


async def _change_row(call: Call, key: Any, change: Change) -> http.Response:
    warnings: set[str] = set()
    changes.result_of((await _write(call, warnings, [change])).get(0), change)
    return _reply({"key": key}, warnings)


@routes.add("GET", "/v1/tables/{name}/rows")
async def scan_rows(call: Call, query: ScanQuery) -> Annotated[http.Response, api.RowPage]:
    """Get one page of the rows from `start` up to `stop`, in the order of their keys."""
    _check_query(call)
    start, stop = keys.span(*map(query.key, (query.start, query.stop, query.prefix)))
    if query.after and query.reverse:
        stop = min(stop, _from_cursor(query.after))
    elif query.after:
        start = max(start, _from_cursor(query.after) + b"\0")
    if start >= stop:
        await _check_exists(call)
    found: list[tuple[bytes, bytes]] = []
    size, selection = 0, Selection(query.names)
    async with aclosing(
        _table(call).scan(start, stop, query.reverse, query.limit + 1, selection)
    ) as pages:
        async for page in pages:
            found += zip(page.keys, page.rows, strict=True)
            if (size := size + sum(map(len, page.rows))) > _PAGE_BYTES and len(found) > 1:
                break
    # One row more than is sent shows that there is a next page.
    has_next = len(found) > query.limit or (size > _PAGE_BYTES and len(found) > 1)
    found = found[:-1] if has_next else found
    listed = [dict(zip(("key", "cells"), rows.pair(*row), strict=True)) for row in found]
    return _reply({"rows": listed, "next": _cursor(found[-1][0]) if has_next else None})


def _cursor(key: bytes) -> str:
    return base64.urlsafe_b64encode(key).decode().rstrip("=")


def _from_cursor(cursor: str) -> bytes:
    try:
        if _cursor(key := base64.urlsafe_b64decode(cursor + "==")) == cursor:
            return key
    except ValueError:
        pass
    raise errors.InvalidRequest("`after` takes the `next` of an earlier page")


@routes.add("POST", "/v1/tables/{name}/batch", body=api.Batch)
async def run_batch(call: Call) -> Annotated[http.Response, api.BatchResults]:
    """Change and read several rows. Each operation is atomic, and has its own result or error.

    If one fails, the others are still carried out, and the status is that of the first error.
    """
    try:
        operations = msgspec.convert(await _read_values(call), api.Batch).operations
    except (msgspec.ValidationError, UnicodeError) as error:
        raise errors.InvalidRequest(f"bad JSON body: {error}") from None
    if len(operations) > limits.BATCH_ROWS:
        raise errors.TooLarge(f"a batch is past the limit of {limits.BATCH_ROWS:,} operations")
    if not operations:
        await _check_exists(call)
    warnings: set[str] = set()
    results = await batches.run(_table(call), operations, partial(_write, call, warnings))
    failure = next((result["error"] for result in results if "error" in result), None)
    response = _reply({"results": results} | ({"error": failure} if failure else {}), warnings)
    response.set_status(errors.from_code(failure["code"], "").http_status if failure else 200)
    return response
