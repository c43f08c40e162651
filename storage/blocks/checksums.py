"""Checks a whole upload end to end, with a length and checksum that follow its data.

A framed body is a series of frames. Each starts with a size of 4 big-endian bytes:

    size, then that many bytes     a piece of the file; size 0 only says that the sender is there
    FF FF FF FF, length, checksum  the end: 8 bytes each, as the sender counted at its source

The checksum is XXH3-64. So the file "a" is 00 00 00 01 61, FF FF FF FF, 00 .. 01, E6 C6 .. 1F.
"""

import struct
from collections.abc import Awaitable, Callable

import xxhash

from asyncmr.base.errors import Conflict, InvalidRequest
from asyncmr.wire.protocol import Checksum

# Gives fewer bytes than it is asked for only at the end.
Read = Callable[[int], Awaitable[bytes]]

_SIZE, _CHECKSUM = struct.Struct(">I"), struct.Struct(">QQ")
_END = 0xFFFFFFFF


class RunningChecksum:
    """Computes the length and checksum of data as it passes."""

    def __init__(self) -> None:
        self.size = 0
        self._hash = xxhash.xxh3_64()

    def add(self, data: bytes) -> None:
        self.size += len(data)
        self._hash.update(data)

    def result(self) -> Checksum:
        return Checksum(self.size, self._hash.intdigest())


def of(data: bytes) -> Checksum:
    return Checksum(len(data), xxhash.xxh3_64_intdigest(data))


def check_whole(path: str, source: Checksum | None, arrived: Checksum, stored_bytes: int) -> None:
    """Raise unless what arrived and was stored matches `source`, the sender's checksum if any."""
    source = source or arrived
    if source != arrived or source.size != stored_bytes:
        raise Conflict(
            f"{path} was not stored: the {stored_bytes:,} bytes that arrived are not the "
            f"{source.size:,} that were read at the source. Did the file change meanwhile?"
        )


def framed(data: bytes) -> bytes:
    return frame(data) + last_frame(of(data))


def frame(data: bytes) -> bytes:
    return _SIZE.pack(len(data)) + data


def last_frame(checksum: Checksum) -> bytes:
    return _SIZE.pack(_END) + _CHECKSUM.pack(checksum.size, checksum.xxh3)


class FrameReader:
    """Reads the file in a framed body. At its end, `checksum` is set to the sender's."""

    def __init__(self, read: Read) -> None:
        self.checksum: Checksum | None = None
        self._read = read
        self._left = 0  # Of the current frame.

    async def read(self, size: int) -> bytes:
        pieces = []
        while size and not self.checksum:
            if self._left:
                pieces.append(await self._exactly(min(size, self._left)))
                size, self._left = size - len(pieces[-1]), self._left - len(pieces[-1])
                continue
            [self._left] = _SIZE.unpack(await self._exactly(_SIZE.size))
            if self._left == _END:
                self.checksum = Checksum(*_CHECKSUM.unpack(await self._exactly(_CHECKSUM.size)))
        return b"".join(pieces)

    async def _exactly(self, size: int) -> bytes:
        if len(data := await self._read(size)) < size:
            raise InvalidRequest("the upload ended before its checksum, so nothing was stored")
        return data
