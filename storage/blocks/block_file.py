"""The file format of a replica on disk, version 1.

The block's bytes come first, unchanged. Then one big-endian 8-byte checksum for each chunk of
1 MiB, the block's size in 8 bytes, and the mark `AMRB` 00 00 00 01. So a block of 3 bytes takes
3 + 8 + 8 + 8. A checksum is XXH3-64, seeded with the block's id and the chunk's index, so that
good bytes in the wrong place fail too.
"""

import os
import re
import struct
from pathlib import Path

import xxhash

CHUNK_BYTES = 1 << 20
BLOCK_ID = "[0-9a-f]{32}"
PARTIAL, DAMAGED = ".partial", ".damaged"
OPEN = ".open"  # A segment of a log, which becomes a block when it is sealed.

_MARK = b"AMRB\0\0\0\1"
_TAIL = struct.Struct(">Q8s")


class Damaged(Exception):
    """The bytes are not those that were written."""


def is_block_id(name: str) -> bool:
    return bool(re.fullmatch(BLOCK_ID, name))


def path_in(data_directory: str | Path, name: str) -> str:
    return f"{data_directory}/blocks/{name[:2]}/{name}"  # A `Path` costs more than a small read.


def chunk_count(size_bytes: int) -> int:
    return -(-size_bytes // CHUNK_BYTES)


def checksum(block: str, index: int, data: bytes) -> int:
    return xxhash.xxh3_64_intdigest(data, seed=int(block[:15], 16) + index)


def check(block: str, index: int, data: bytes, expected: int) -> None:
    if checksum(block, index, data) != expected:
        raise Damaged(f"chunk {index} of block {block} fails its checksum")


def footer(checksums: list[int], size_bytes: int) -> bytes:
    return struct.pack(f">{len(checksums)}Q", *checksums) + _TAIL.pack(size_bytes, _MARK)


def read_chunk(path: str | Path, index: int) -> tuple[bytes, int, int]:
    """Read and verify a chunk. Return its bytes, its checksum and the size of the block."""
    block = os.path.basename(path)
    descriptor = os.open(path, os.O_RDONLY)
    try:
        tail_at = max(0, os.fstat(descriptor).st_size - _TAIL.size)
        size, mark = _TAIL.unpack(os.pread(descriptor, _TAIL.size, tail_at).ljust(_TAIL.size))
        if mark != _MARK or size + 8 * chunk_count(size) != tail_at:
            raise Damaged(f"block {block} is cut short or has lost its footer")
        start = index * CHUNK_BYTES
        if not 0 <= start < size:
            raise IndexError(f"block {block} has no chunk {index}")
        data = os.pread(descriptor, min(CHUNK_BYTES, size - start), start)
        expected = int.from_bytes(os.pread(descriptor, 8, size + 8 * index))
    finally:
        os.close(descriptor)
    check(block, index, data, expected)
    return data, expected, size
