"""The format of a log segment, version 1.

A segment is a series of entries. Each is the mark `AML` 01, the size of its payload in 4 big-endian
bytes, a checksum in 8, and the payload. So a payload of 3 bytes takes 4 + 4 + 8 + 3. The checksum
is XXH3-64, seeded with the segment's id and the entry's offset, so that good bytes in the wrong
place fail too.
"""

import struct
from collections.abc import Iterator

import xxhash

from asyncmr.base.errors import DataLost

_MARK = b"AML\1"
_HEADER = struct.Struct(">4sIQ")


def _checksum(segment: str, offset: int, payload: bytes) -> int:
    return xxhash.xxh3_64_intdigest(payload, seed=int(segment[:15], 16) + offset)


def entry(segment: str, offset: int, payload: bytes) -> bytes:
    return _HEADER.pack(_MARK, len(payload), _checksum(segment, offset, payload)) + payload


def _read(segment: str, data: bytes, offset: int) -> tuple[bytes | None, int]:
    """Return the payload at an offset, or None if it is bad, and where the next entry starts."""
    if offset + _HEADER.size > len(data):
        return None, len(data)
    mark, size, checksum = _HEADER.unpack_from(data, offset)
    end = offset + _HEADER.size + size
    if mark != _MARK or end > len(data):
        return None, len(data)
    payload = data[offset + _HEADER.size : end]
    return payload if _checksum(segment, offset, payload) == checksum else None, end


def payloads(segment: str, data: bytes) -> Iterator[bytes]:
    """Yield the payloads of a sealed segment."""
    offset = 0
    while offset < len(data):
        payload, offset = _read(segment, data, offset)
        if payload is None:
            raise DataLost(f"the log segment {segment} is damaged")
        yield payload


def good_prefix(segment: str, data: bytes) -> tuple[int, bool]:
    """Return the size of the good entries at the start, and whether a good entry follows a bad one.

    A crash tears only the end of a segment, so good entries after a bad one mean damage.
    """
    size = 0
    while (found := _read(segment, data, size))[0] is not None:
        size = found[1]
    later = size
    while (later := data.find(_MARK, later + 1)) >= 0:
        if _read(segment, data, later)[0] is not None:
            return size, True
    return size, False
