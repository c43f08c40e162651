"""The format of map outputs and other sorted runs, on disk and on the wire, version 1.

A partition is a msgpack stream:

    {"format": "asyncmr.shuffle", "version": 1}
    [record count, checksum, records as bin]     any number of frames
    {"frames": 1, "records": 2}

A checksum is XXH3-64 of the records, seeded with the frame's number. A cut msgpack stream ends
silently, so a stream without its trailer is an error. A map's output is its partitions end to
end, then where each starts and the last one ends, then their number, all as 8 big-endian bytes.
"""

import os
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

import msgpack
import xxhash

from asyncmr.base import limits

Frames = Iterable[tuple[int, bytes]]

SUFFIX = ".out"
SIZE, UINT64 = struct.Struct(">BQ"), 0xCF  # What stands before each partition on the wire.
_HEADER = {"format": "asyncmr.shuffle", "version": 1}
_READ_BYTES = 272 << 10


class Segment(NamedTuple):
    """The byte range of one partition in a file. `attempt` names the map that wrote it."""

    path: Path
    offset: int
    size: int
    attempt: str = ""


class DamagedRun(OSError):
    """A sorted run is missing, cut short or fails its checksums."""

    def __init__(self, attempt: str, reason: object) -> None:
        super().__init__(f"the map output {attempt} is gone or damaged: {reason}")
        self.attempt = attempt


def output_path(data_directory: str | Path, attempt: str) -> Path:
    return Path(data_directory, "jobs", attempt.partition(".")[0], attempt + SUFFIX)


def write_partition(file: IO[bytes], frames: Frames) -> list[int]:
    """Write frames as one partition, and return their checksums."""
    packer = msgpack.Packer(autoreset=False)
    packer.pack(_HEADER)
    checksums: list[int] = []
    records = 0
    for count, frame in frames:
        checksums.append(xxhash.xxh3_64_intdigest(frame, seed=len(checksums)))
        records += count
        packer.pack((count, checksums[-1], frame))
        file.write(packer.getbuffer())
        packer.reset()
    packer.pack({"frames": len(checksums), "records": records})
    file.write(packer.getbuffer())
    return checksums


def write_output(path: Path, partitions: Iterable[Frames]) -> int:
    """Write a file of partitions with its index, and return a digest of the records."""
    digest, offsets = xxhash.xxh3_64(), [0]
    with path.open("wb") as file:
        for frames in partitions:
            checksums = write_partition(file, frames)
            digest.update(struct.pack(f">{len(checksums) + 1}Q", len(checksums), *checksums))
            offsets.append(file.tell())
        file.write(struct.pack(f">{len(offsets) + 1}Q", *offsets, len(offsets) - 1))
    return digest.intdigest()


def _opened(path: Path) -> IO[bytes]:
    """A task may have put a link or a pipe there, for a worker that has more rights than it."""
    return open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0)


def find_partition(path: Path, partition: int, attempt: str = "") -> Segment:
    try:
        with _opened(path) as file:
            last_at = file.seek(-16, os.SEEK_END)
            index_at, count = struct.unpack(">2Q", file.read(16))
            if index_at + 8 * count != last_at:
                raise ValueError("its index is cut")
            if not 0 <= partition < count:
                raise ValueError(f"it has no partition {partition}")
            start, end = struct.unpack(">2Q", os.pread(file.fileno(), 16, index_at + 8 * partition))
            if not start < end <= index_at:
                raise ValueError("its index is wrong")
    except (OSError, ValueError, struct.error) as error:
        raise DamagedRun(attempt, error) from None
    return Segment(path, start, end - start, attempt)


def seems_whole(path: Path) -> bool:
    """Whether a map's output has its index. Damage elsewhere in it is found as it is read."""
    try:
        return bool(find_partition(path, 0))
    except DamagedRun:
        return False


class SegmentFile:
    """Reads a segment. It holds no descriptor between reads, so any number can be merged."""

    def __init__(self, segment: Segment) -> None:
        self._path, self._position = segment.path, segment.offset
        self._end = segment.offset + segment.size

    def read(self, size: int) -> bytes:
        with _opened(self._path) as file:
            data = os.pread(file.fileno(), min(size, self._end - self._position), self._position)
        self._position += len(data)
        return data


def read_partition(segment: Segment) -> Iterator[bytes]:
    unpacker = msgpack.Unpacker(
        SegmentFile(segment),
        read_size=min(_READ_BYTES, segment.size + 1),
        max_buffer_size=limits.RECORD_BYTES + 4 * _READ_BYTES,
        max_array_len=3,
        max_map_len=2,
    )
    frames = records = 0
    try:
        if next(unpacker, None) != _HEADER:
            raise ValueError("its header is wrong")
        while type(item := next(unpacker, None)) is list:
            count, checksum, frame = item
            if xxhash.xxh3_64_intdigest(frame, seed=frames) != checksum:
                raise ValueError(f"frame {frames} fails its checksum")
            frames, records = frames + 1, records + count
            yield frame
        if item != {"frames": frames, "records": records}:
            raise ValueError("its trailer is missing or wrong")
        # A damaged index may point at the start of an earlier partition, which is itself whole.
        if unpacker.tell() != segment.size:
            raise ValueError("it goes on past its trailer")
    except (OSError, ValueError, TypeError, msgpack.UnpackException) as error:
        raise DamagedRun(segment.attempt, error) from None
