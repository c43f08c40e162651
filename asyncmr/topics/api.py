"""The bodies of the public routes for topics. Fields may be added, but never changed or removed."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from asyncmr.base import limits, paths
from asyncmr.base.errors import InvalidRequest
from asyncmr.base.units import format_size, parse_size
from asyncmr.wire.api import Request, Seconds
from asyncmr.wire.options import Size

KIND = "topic"
WEEK_S = 7 * 24 * 3600.0


def checked_name(name: object) -> str:
    return paths.checked_name(KIND, name)


class TopicSettings(Request):
    """A partition lets go of records after `retention` seconds, or beyond `retention_size`."""

    partitions: Annotated[int, Meta(ge=1, le=limits.PARTITIONS)] = 1
    retention: Seconds | None = WEEK_S
    retention_size: Size | None = None

    def __post_init__(self) -> None:
        if self.retention_size is not None:
            self.retention_size = parse_size(self.retention_size)
            if not limits.MIN_RETENTION_BYTES <= self.retention_size < 1 << 63:
                least = format_size(limits.MIN_RETENTION_BYTES)
                raise InvalidRequest(f"retention_size must be at least {least}, and below 8 EiB")

    @property
    def retention_bytes(self) -> int | None:
        return None if self.retention_size is None else int(self.retention_size)


class TopicSummary(Struct):
    name: str
    created: float
    size: int  # Of its records, before replication.
    partitions: int


class TopicInfo(TopicSummary):
    """Each list has an item for each partition, which holds the offsets from start up to end."""

    retention: float | None
    retention_size: int | None
    start_offsets: list[int]
    end_offsets: list[int]
    workers: list[str | None]


class TopicList(Struct):
    topics: list[TopicSummary]
    next: str | None = None


class Appended(Struct):
    """`count` records went to this partition, starting at `offset`."""

    partition: int
    offset: int
    count: int


class Record(Struct, gc=False):
    partition: int
    offset: int
    key: Any
    value: Any


class RecordPage(Struct):
    records: list[Record]
    next: str  # Pass it as `after` for the records that follow, also those still to come.
