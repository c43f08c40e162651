"""The routes for indexes, their documents and searches."""

import asyncio
from typing import Annotated, Literal

from aiohttp import web as http
from msgspec import Meta
from msgspec.structs import asdict

from asyncmr.base import errors, limits
from asyncmr.coordinator.routes.resources import common
from asyncmr.coordinator.routes.resources.common import NamesQuery
from asyncmr.coordinator.routes.routing import (
    ANY_TOKEN,
    BYTES,
    Call,
    Needs,
    Routes,
)
from asyncmr.search import api, catalogue, documents
from asyncmr.search.access import IndexAccess
from asyncmr.search.documents import Change
from asyncmr.wire import web
from asyncmr.wire.api import Dropped, Request
from asyncmr.wire.options import checked

routes = Routes()
_DOCUMENTS = "/v1/indexes/{name}/documents"
_LISTS = "fields", "sort", "facets", "highlight"
Names = Annotated[str, Meta(description="Separated by commas, or given several times.")]


class WriteQuery(Request):
    refresh: Annotated[bool, Meta(description="Answer only once the change can be found.")] = False


class SearchQuery(Request):
    q: str = api.EVERYTHING
    syntax: Literal["lucene", "plain"] = "lucene"
    operator: Literal["OR", "AND"] = "OR"
    fields: Names | None = None
    filter: Annotated[str, Meta(description="A query. It may be given several times.")] | None = (
        None
    )
    sort: Names | None = None
    offset: int | None = None
    limit: int | None = None
    cursor: Annotated[str, Meta(description="`*`, or the last page's `next`.")] | None = None
    facets: Names | None = None
    facet_limit: int | None = None
    highlight: Names | None = None
    timeout: float | None = None


def _name(call: Call) -> str:
    return common.name_in(call, api.KIND)


def index_in(call: Call) -> IndexAccess:
    return call.coordinator.indexes.access(_name(call))


def _id_in(call: Call) -> str:
    return documents.checked_id(common.unquoted(call.request.rel_url.raw_path.split("/", 5)[5]))


@routes.add("GET", "/v1/indexes", ANY_TOKEN)
async def list_indexes(call: Call, query: NamesQuery) -> api.IndexList:
    """List one page of the indexes, by name."""
    return await call.coordinator.indexes.page(call.user, query.after, query.limit)


@routes.add("PUT", "/v1/indexes/{name}", Needs("write", "index"), 201)
async def create_index(call: Call, body: api.IndexSettings) -> api.IndexSummary:
    """Create an index."""
    name = await common.create(call, api.KIND, lambda tx, name: catalogue.create(tx, name, body))
    return await call.coordinator.indexes.summary(name)


@routes.add("GET", "/v1/indexes/{name}", Needs("read", "index"))
async def describe_index(call: Call) -> api.IndexInfo:
    """Describe an index and its shards."""
    return await call.coordinator.indexes.info(_name(call))


@routes.add("DELETE", "/v1/indexes/{name}", Needs("write", "index"))
async def drop_index(call: Call) -> Dropped:
    """Move an index to the trash."""
    return await common.drop(call, api.KIND)


@routes.add("POST", "/v1/indexes/{name}/restore", Needs("write", "index"))
async def restore_index(call: Call) -> api.IndexSummary:
    """Bring back the index that was last dropped or overwritten under this name."""
    await common.restore(call, api.KIND)
    return await call.coordinator.indexes.summary(_name(call))


def _parse(body: bytes) -> list[Change]:
    changes = []
    for number, line in enumerate(body.split(b"\n"), 1):
        try:
            changes += documents.of_line(line)
        except errors.InvalidRequest as error:
            raise type(error)(f"line {number}: {error}") from None
    return changes


async def _write(call: Call, query: WriteQuery, changes: list[Change]) -> http.Response:
    common.refuse_conditions(call, api.KIND)
    index, warnings = index_in(call), set[str]()
    await index.write(changes, *common.begin_write(call), warnings.add)
    if query.refresh:
        await index.refresh()
    return common.reply(asdict(api.Added(len(changes))), warnings)


@routes.add("POST", _DOCUMENTS, Needs("write", "index"), raw=BYTES)
async def add_documents(call: Call, query: WriteQuery) -> Annotated[http.Response, api.Added]:
    """Add or replace a document for each line of JSON Lines. If one is bad, none is added."""
    call.body = await web.read_body(call.request, limits.BATCH_BODY_BYTES)
    return await _write(call, query, await asyncio.to_thread(_parse, call.body))


@routes.add("GET", _DOCUMENTS + "/{key}", Needs("read", "index"))
async def get_document(call: Call) -> Annotated[http.Response, api.Document]:
    """Get a document by its id, even if it cannot be found by a search yet."""
    if (fields := await index_in(call).get(document_id := _id_in(call))) is None:
        raise errors.NotFound(f"there is no document {document_id!r:.80} in {_name(call)}")
    return common.reply(asdict(api.Document(document_id, fields)))


@routes.add("DELETE", _DOCUMENTS + "/{key}", Needs("write", "index"))
async def delete_document(call: Call, query: WriteQuery) -> Annotated[http.Response, api.Added]:
    """Delete a document, if it exists."""
    return await _write(call, query, [(_id_in(call), None)])


@routes.add("POST", "/v1/indexes/{name}/refresh", Needs("read", "index"))
async def refresh_index(call: Call) -> api.IndexSummary:
    """Answer once all earlier changes can be found."""
    await index_in(call).refresh()
    return await call.coordinator.indexes.summary(_name(call))


@routes.add("GET", "/v1/indexes/{name}/search", Needs("read", "index"))
async def search(call: Call, query: SearchQuery) -> Annotated[http.Response, api.Found]:
    """Search an index."""
    given = call.request.query
    common.check_query(call, may_repeat=("filter", *_LISTS))
    wanted = {name: value for name, value in asdict(query).items() if value is not None}
    for name in wanted.keys() & _LISTS:
        wanted[name] = [item.strip() for value in given.getall(name) for item in value.split(",")]
    wanted |= {
        "query": given.get("q", wanted.pop("q")),
        "filter": list(filter(None, given.getall("filter", []))),
    }
    return common.reply(
        api.as_json_object(await index_in(call).search(checked(wanted, api.Search)))
    )
