"""What the SDK's handles for tables, topics and indexes share."""

from typing import Any

from asyncmr.base import paths, python_values, stored_values
from asyncmr.base.errors import InvalidRequest
from asyncmr.client.connection import Connection
from asyncmr.shards.messages import Locations
from asyncmr.shards.router import ShardMap
from asyncmr.wire import protocol

_LOCATE_S = 5.0  # TCP alone would take 25 s to notice that the coordinator has lost power.


def plain_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Turn values such as NumPy's into Python's own, and durations into seconds."""
    plain = {}
    for setting, value in settings.items():
        converted = python_values.setting(value, setting)
        try:
            plain[setting] = stored_values.unpack(stored_values.pack(converted))
        except InvalidRequest:
            raise InvalidRequest(f"{setting} cannot be {value!r:.80}") from None
    return plain


async def summaries(connection: Connection, plural: str, page_type: type[Any]) -> list[Any]:
    """List every page of a kind, such as "tables"."""
    found: list[Any] = []
    after = None
    while True:
        page = await connection.call("GET", f"/v1/{plural}", page_type, after=after)
        found += getattr(page, plural)
        if (after := page.next) is None:
            return found


def shard_map(connection: Connection, kind: str, name: str) -> ShardMap:
    async def locate() -> Locations:
        headers = {protocol.VERSION_HEADER: str(protocol.VERSION)}
        path = f"/internal/locations/{kind}/{name}"
        async with connection.open("GET", path, headers=headers, try_s=_LOCATE_S) as response:
            return await connection.decode(response, Locations)

    return ShardMap(f"{kind}://{paths.checked_name(kind, name)}", connection.router, locate)
