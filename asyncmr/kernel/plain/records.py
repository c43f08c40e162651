"""The binary format of records in sort buffers, spills and the shuffle.

A record starts with four LEB128 sizes: of the sort bytes, of their part after the group, of the
original key and of the value. The sort bytes, the original key and the value follow. A frame is a
series of records.

For example, ("a", 1) is 02 00 00 01, 30 61, 01.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from asyncmr.base import limits
from asyncmr.base.serialization import unpack_value

from .keys import decode_key

FRAME_BYTES = 256 << 10


class Record(NamedTuple):
    """An encoded pair. `keys.key_parts` explains the first three fields."""

    sort: bytes
    group_size: int
    original: bytes
    value: bytes

    @property
    def group(self) -> bytes:
        return self.sort[: self.group_size]

    def key(self) -> Any:
        return unpack_value(self.original) if self.original else decode_key(self.sort)

    def pack(self) -> bytes:
        sort, group_size, original, value = self
        sizes = len(sort), len(sort) - group_size, len(original), len(value)
        return b"".join([*map(_pack_size, sizes), sort, original, value])


def check_size(size: int) -> None:
    if size > limits.RECORD_BYTES:
        raise ValueError(f"a record of {size:,} bytes is past the limit of {limits.RECORD_BYTES:,}")


def _pack_size(size: int) -> bytes:
    return bytes([size]) if size < 0x80 else bytes([size & 0x7F | 0x80]) + _pack_size(size >> 7)


def _read_size(frame: bytes, position: int) -> tuple[int, int]:
    size = 0
    for index, byte in enumerate(frame[position : position + 4]):
        size |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return size, position + index + 1
    raise ValueError("damaged frame")


def read_frame(frame: bytes) -> Iterator[Record]:
    position = 0
    while position < len(frame):
        sort_size, position = _read_size(frame, position)
        order_size, position = _read_size(frame, position)
        original_size, position = _read_size(frame, position)
        value_size, start = _read_size(frame, position)
        original = start + sort_size
        value = original + original_size
        position = value + value_size
        if position > len(frame) or order_size > sort_size:
            raise ValueError("damaged frame")
        sort = frame[start:original]
        yield Record(sort, sort_size - order_size, frame[original:value], frame[value:position])


def take_frame(pieces: Iterable[bytes]) -> tuple[int, bytes]:
    """Joins pieces until they fill a frame. Returns how many it took, and the frame."""
    count, frame = 0, bytearray()
    for piece in pieces:
        count += 1
        frame += piece
        if len(frame) >= FRAME_BYTES:
            break
    return count, bytes(frame)
