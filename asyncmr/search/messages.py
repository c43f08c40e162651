"""The calls that an index's shard answers, its log's entries, and what jobs write for it."""

from typing import Any

from msgspec import Struct
from msgspec.msgpack import Decoder

from asyncmr.search.api import Search
from asyncmr.search.documents import Change
from asyncmr.shards.messages import WRITE

PART = "part"  # The name of the file with a `Part`. It follows the files of that part's segments.


class Update(Struct, array_like=True):
    """Changes that stay together. A retry has the same `request`; a job's changes have none."""

    changes: list[Change]
    request: bytes = b""
    fingerprint: bytes = b""


class Entry(Struct, array_like=True):
    updates: list[Update]
    delivery: int = 0  # The number of the delivery that it holds, if it does.


class Part(Struct):
    """Segments that a job has built. They replace the documents that have these ids."""

    origin: str
    ids: list[str]
    segments: list[dict[str, Any]]  # As tantivy's meta.json lists them.


class Write(Struct, tag=WRITE, array_like=True):
    update: Update
    matching: Search | None  # Delete what this finds, in place of the update's changes.
    settled: list[bytes]  # Earlier requests that will never be sent again.


class Get(Struct, tag=2, array_like=True):
    id: str


class Refresh(Struct, tag=3, array_like=True):
    """Answered once all earlier changes can be found."""


class Statistics(Struct, array_like=True):
    """How many documents there are, and how many have each term. Deleted ones may count too."""

    documents: int
    having: dict[str, int]


class Weigh(Struct, tag=4, array_like=True):
    """Asks for the `Statistics` of a search's terms."""

    search: Search


class Find(Struct, tag=5, array_like=True):
    search: Search
    statistics: Statistics | None = None  # Of the whole index, if it has several shards.
    is_brief: bool = False  # The hits are wanted only to choose a page among them.
    ids: list[str] | None = None  # Those that were chosen.


class ShardHit(Struct, array_like=True):
    id: str
    score: float
    order: list[Any]  # Its values of the sort's keys.
    source: bytes = b""
    highlights: dict[str, list[str]] = {}


class ShardFound(Struct, array_like=True):
    total: int
    hits: list[ShardHit]
    facets: dict[str, list[tuple[Any, int]]]


Call = Write | Get | Refresh | Weigh | Find
ENTRY, CHANGES, PARTS = Decoder(Entry), Decoder(list[Change]), Decoder(Part)
