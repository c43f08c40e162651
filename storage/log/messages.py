"""The calls that a worker answers for the log segments that it holds."""

import asyncio
from functools import lru_cache
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlencode

from msgspec import Struct
from msgspec.msgpack import Decoder

from asyncmr.wire.protocol import Peer

if TYPE_CHECKING:  # A runner needs these messages to work on tables, and should not load aiohttp.
    from asyncmr.wire.channel import Channels

Answer = TypeVar("Answer")


class Segment(Struct):
    """A segment as the metadata stores it. Its id is that of its block."""

    id: str
    members: list[str]  # The workers on which it was created.
    quorum: int  # How many of them must sync an entry before it is acknowledged.
    size: int | None = None  # Set when it is sealed.


class Create(Struct, tag=True, array_like=True):
    segment: str


class Append(Struct, tag=True, array_like=True):
    """Write and sync entries. Only recovery may do so on a fenced or missing segment."""

    segment: str
    offset: int
    data: bytes
    is_recovery: bool = False


class Fence(Struct, tag=True, array_like=True):
    """Refuse the segment's writer from now on, and answer with an `Extent`."""

    segment: str


class Read(Struct, tag=True, array_like=True):
    segment: str
    start: int
    end: int


class Extent(Struct):
    """How much of a segment a worker holds."""

    size: int
    is_intact: bool  # If not, the worker may have lost entries that it had acknowledged.
    is_sealed: bool = False


Call = Create | Append | Fence | Read
NOTHING, BYTES, EXTENT = Decoder(None), Decoder(bytes), Decoder(Extent)
ROUTE = "/internal/log"


@lru_cache(maxsize=4096)
def _route(worker: str) -> str:
    """The name is checked, since another worker may have taken over the address."""
    return f"{ROUTE}?{urlencode({'name': worker})}"


def ask(
    channels: "Channels", peer: Peer, call: Call, decoder: Decoder[Answer]
) -> asyncio.Future[Answer]:
    return channels.to(peer.url, _route(peer.name)).call(call, decoder)
