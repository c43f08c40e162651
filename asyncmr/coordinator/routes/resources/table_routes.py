"""The routes for tables and their rows."""

from contextlib import aclosing
from functools import partial
from typing import Annotated, Any

import msgspec
from aiohttp import web as http
from msgspec import Meta

from asyncmr.base import errors, limits, stored_values
from asyncmr.coordinator.routes.resources import common
from asyncmr.coordinator.routes.resources.common import KeyQuery, NamesQuery
from asyncmr.coordinator.routes.routing import (
    ANY_TOKEN,
    Call,
    Needs,
    Routes,
)
from asyncmr.tables import api, batches, catalogue, changes, keys, rows
from asyncmr.tables.access import TableAccess
from asyncmr.tables.messages import Change, Outcome, Selection
from asyncmr.wire import web
from asyncmr.wire.api import Dropped

routes = Routes()
_PAGE_BYTES = 4 * limits.MIB
_ROW = "/v1/tables/{name}/rows/{key}"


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
    return common.name_in(call, api.KIND)


def _row_key(call: Call, query: KeyQuery) -> Any:
    common.check_query(call)
    if not (text := common.unquoted(call.request.rel_url.raw_path.split("/", 5)[5])):
        raise errors.InvalidRequest('the URL has no key; write an empty one as ""?keys=json')
    return query.parsed(text)


def _table(call: Call) -> TableAccess:
    return call.coordinator.tables.access(_name(call))


async def _check_exists(call: Call) -> None:
    """For a request that asks no region, and so would not learn that its table was dropped."""
    await call.coordinator.tables.locate(_name(call))


async def _read_values(call: Call) -> Any:
    call.body = await web.read_body(call.request, limits.BATCH_BODY_BYTES)
    return stored_values.from_json(call.body)


async def _write(call: Call, warnings: set[str], wanted: list[Change]) -> dict[int, Outcome]:
    common.refuse_conditions(call, api.KIND, "; for a row, send `expect` in a batch")
    if not wanted:
        return {}
    return await _table(call).write(wanted, *common.begin_write(call), warnings.add)


@routes.add("GET", "/v1/tables", ANY_TOKEN)
async def list_tables(call: Call, query: NamesQuery) -> api.TableList:
    """List one page of the tables, by name."""
    return await call.coordinator.tables.page(call.user, query.after, query.limit)


@routes.add("PUT", "/v1/tables/{name}", Needs("write", "table"), 201)
async def create_table(call: Call, body: api.CreateTable) -> api.TableInfo:
    """Create a table."""
    given = stored_values.from_json(call.body)["splits"] if body.splits else []
    if None in given:
        raise errors.InvalidRequest("a table cannot be split at None, which is the lowest key")
    splits = list(map(keys.encode, stored_values.as_key(given)))
    settings = api.TableSettings(
        **{f: getattr(body, f) for f in api.TableSettings.__struct_fields__}
    )
    name = await common.create(
        call, api.KIND, lambda tx, name: catalogue.create(tx, name, settings, splits)
    )
    return await call.coordinator.tables.info(name)


@routes.add("GET", "/v1/tables/{name}", Needs("read", "table"))
async def describe_table(call: Call) -> api.TableInfo:
    """Describe a table and its regions."""
    return await call.coordinator.tables.info(_name(call))


@routes.add("DELETE", "/v1/tables/{name}", Needs("write", "table"))
async def drop_table(call: Call) -> Dropped:
    """Move a table to the trash."""
    return await common.drop(call, api.KIND)


@routes.add("POST", "/v1/tables/{name}/restore", Needs("write", "table"))
async def restore_table(call: Call) -> api.TableInfo:
    """Bring back the table that was last dropped or overwritten under this name."""
    await common.restore(call, api.KIND)
    return await describe_table(call)


@routes.add("GET", _ROW, Needs("read", "table"))
async def get_row(call: Call, query: RowQuery) -> Annotated[http.Response, dict[str, Any]]:
    """Get a row's cells."""
    key = _row_key(call, query)
    [row] = await _table(call).get([keys.encode(key)], Selection(query.names))
    if not row:
        what = "row" if query.names is None else "such cells in the row"
        raise errors.NotFound(f"the table {_name(call)} has no {what} {key!r:.80}")
    return common.reply(rows.newest(row))


@routes.add("PUT", _ROW, Needs("write", "table"), body=dict[str, Any])
async def put_row(call: Call, query: KeyQuery) -> Annotated[http.Response, api.RowChanged]:
    """Set some cells of a row, and keep its others."""
    key = _row_key(call, query)
    return await _change_row(call, key, changes.put(key, await _read_values(call)))


@routes.add("DELETE", _ROW, Needs("write", "table"))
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
    return common.reply({"key": key}, warnings)


@routes.add("GET", "/v1/tables/{name}/rows", Needs("read", "table"))
async def scan_rows(call: Call, query: ScanQuery) -> Annotated[http.Response, api.RowPage]:
    """Get one page of the rows from `start` up to `stop`, in the order of their keys."""
    common.check_query(call)
    start, stop = keys.span(*map(query.parsed, (query.start, query.stop, query.prefix)))
    if query.after and query.reverse:
        stop = min(stop, common.from_cursor(query.after))
    elif query.after:
        start = max(start, common.from_cursor(query.after) + b"\0")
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
    return common.reply(
        {"rows": listed, "next": common.to_cursor(found[-1][0]) if has_next else None}
    )


@routes.add("POST", "/v1/tables/{name}/batch", Needs("read", "table"), body=api.Batch)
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
    response = common.reply(
        {"results": results} | ({"error": failure} if failure else {}), warnings
    )
    response.set_status(errors.from_code(failure["code"], "").http_status if failure else 200)
    return response
