"""The routes for topics and their records."""

import asyncio
import time
from typing import Annotated, Any

import msgspec
from aiohttp import web as http
from msgspec import Meta
from msgspec.structs import asdict

from asyncmr.base import errors, limits
from asyncmr.coordinator.routes.resources import common
from asyncmr.coordinator.routes.resources.common import KeyQuery, NamesQuery
from asyncmr.coordinator.routes.routing import (
    ANY_TOKEN,
    BYTES,
    Call,
    Needs,
    Routes,
)
from asyncmr.topics import api, batches, catalogue, lines
from asyncmr.topics.access import Cursor, TopicAccess, offset_from_text, records_of
from asyncmr.topics.lines import LineFormat
from asyncmr.wire import web
from asyncmr.wire.api import Dropped, Request

routes = Routes()
_PAGE_BYTES = 4 * limits.MIB
_QUICK_BODY_BYTES = 64 * limits.KIB  # A larger one is parsed beside the event loop.
_RECORDS = "/v1/topics/{name}/records"


class AppendQuery(KeyQuery):
    key: Annotated[str, Meta(description="Records of one key share a partition.")] | None = None
    format: LineFormat = "jsonl"


class ReadQuery(Request):
    partition: Annotated[int, Meta(ge=0, lt=limits.PARTITIONS)] | None = None
    offset: Annotated[str, Meta(description="A number, `earliest` or `latest`.")] = "earliest"
    after: str | None = None
    limit: Annotated[int, Meta(ge=1, le=limits.BATCH_ROWS)] = 1000
    wait: Annotated[
        float, Meta(ge=0, le=limits.LONG_POLL_S, description="Seconds to wait for a record.")
    ] = 0


def _name(call: Call) -> str:
    return common.name_in(call, api.KIND)


def _topic(call: Call) -> TopicAccess:
    return call.coordinator.topics.access(_name(call))


@routes.add("GET", "/v1/topics", ANY_TOKEN)
async def list_topics(call: Call, query: NamesQuery) -> api.TopicList:
    """List one page of the topics, by name."""
    return await call.coordinator.topics.page(call.user, query.after, query.limit)


@routes.add("PUT", "/v1/topics/{name}", Needs("write", "topic"), 201)
async def create_topic(call: Call, body: api.TopicSettings) -> api.TopicSummary:
    """Create a topic."""
    name = await common.create(call, api.KIND, lambda tx, name: catalogue.create(tx, name, body))
    return await call.coordinator.topics.summary(name)


@routes.add("GET", "/v1/topics/{name}", Needs("read", "topic"))
async def describe_topic(call: Call) -> api.TopicInfo:
    """Describe a topic and its partitions."""
    return await call.coordinator.topics.info(_name(call))


@routes.add("DELETE", "/v1/topics/{name}", Needs("write", "topic"))
async def drop_topic(call: Call) -> Dropped:
    """Move a topic to the trash."""
    return await common.drop(call, api.KIND)


@routes.add("POST", "/v1/topics/{name}/restore", Needs("write", "topic"))
async def restore_topic(call: Call) -> api.TopicSummary:
    """Bring back the topic that was last dropped or overwritten under this name."""
    await common.restore(call, api.KIND)
    return await call.coordinator.topics.summary(_name(call))


@routes.add("POST", _RECORDS, Needs("write", "topic"), raw=BYTES)
async def append_records(call: Call, query: AppendQuery) -> Annotated[http.Response, api.Appended]:
    """Append a record for each line of the body. All go to one partition, or none does."""
    common.check_query(call)
    common.refuse_conditions(call, api.KIND)
    if call.request.query.get("key") == "":
        raise errors.InvalidRequest('`key` is empty; leave it out, or write ""&keys=json')
    key, warnings = query.parsed(query.key), set[str]()
    key_hash = None if key is None else batches.hash_of(key)
    call.body = await web.read_body(call.request, limits.APPEND_BYTES)

    def pack() -> list[batches.Batch]:
        return batches.of_values(lines.parse(call.body, query.format), key)

    packed = pack() if len(call.body) <= _QUICK_BODY_BYTES else await asyncio.to_thread(pack)
    request, fingerprint = common.begin_write(call)
    appended = await _topic(call).append(packed, key_hash, request, fingerprint, warnings.add)
    return common.reply(asdict(appended), warnings)


async def _cursor(topic: TopicAccess, query: ReadQuery) -> Cursor:
    if not query.after:
        return await topic.open(query.partition, offset_from_text(query.offset))
    try:
        cursor = msgspec.msgpack.decode(common.from_cursor(query.after), type=Cursor)
    except (msgspec.DecodeError, UnicodeError):
        raise errors.InvalidRequest(common.BAD_CURSOR) from None
    if query.partition is not None and list(cursor.offsets) != [query.partition]:
        raise errors.InvalidRequest("`after` comes from a page of other partitions than this one")
    await topic.refresh()
    return cursor


@routes.add("GET", _RECORDS, Needs("read", "topic"))
async def read_records(call: Call, query: ReadQuery) -> Annotated[http.Response, api.RecordPage]:
    """Get one page of records, from one partition or from all."""
    common.check_query(call)
    topic, deadline = _topic(call), time.monotonic() + query.wait
    cursor = await _cursor(topic, query)
    records: list[dict[str, Any]] = []
    partitions, size = list(cursor.offsets), 0
    while True:
        for partition in partitions:
            if len(records) < query.limit and size < _PAGE_BYTES:
                page = await topic.read(cursor, partition, query.limit - len(records))
                records += map(asdict, records_of(partition, page))
                size += sum(batch.size for batch in page.batches)
        if records or (left_s := deadline - time.monotonic()) <= 0:
            following = common.to_cursor(msgspec.msgpack.encode(cursor))
            return common.reply({"records": records, "next": following})
        partitions = await topic.wait(cursor, left_s)
