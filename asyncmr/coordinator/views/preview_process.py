"""The process that decodes a file's first records, with the formats and codecs that jobs use.

Its arguments are the file's path, size and format. It prints a line of JSON for each `Read`, and
gets those bytes on stdin. Its last line is the `Preview`. It never unpickles anything.
"""

import io
import os
import resource
import sys
from collections.abc import Iterator
from contextlib import suppress
from posixpath import splitext
from typing import IO, Any

import msgspec
from msgspec import Struct

from asyncmr import formats
from asyncmr.base import compression, errors, limits, serialization, units
from asyncmr.formats import Format, Source, registry
from asyncmr.formats.base import PARQUET_MARK

RECORDS = 50
_CHARACTERS = 2000  # Of one key or value.
_MEMORY_BYTES = limits.GIB
_SPOOL_BYTES = 128 * limits.MIB  # A compressed Parquet file is unpacked into a temporary one.
_BUFFER_BYTES = 64 * limits.KIB
_MSGPACK_PAIR = b"\x92"  # No text in UTF-8 starts with it.
_BY_SUFFIX = {".ndjson": "jsonl"} | {
    f".{name}": name for name in ("csv", "tsv", "jsonl", "msgpack", "parquet")
}


class Read(Struct, tag=True):
    start: int
    end: int


class Preview(Struct, tag=True):
    format: str
    records: list[tuple[str, str]]
    has_more: bool = False
    problem: str | None = None  # Why the next record cannot be read.


class _Pickled(Struct, frozen=True):
    size: int

    def __repr__(self) -> str:
        return f"<a pickled value of {self.size:,} bytes>"


class _MsgpackWithoutPickles(formats.Msgpack):
    def _values(self, file: IO[bytes]) -> Iterator[Any]:
        return serialization.unpack_values(file, lambda data: _Pickled(len(data)))


class _ParquetByPages(formats.Parquet):
    _buffer_bytes = _BUFFER_BYTES


_OWN_FORMATS: dict[str, type[Format]] = {
    "msgpack": _MsgpackWithoutPickles,
    "parquet": _ParquetByPages,
}


class _StoredFile(io.RawIOBase):
    """Asks the coordinator for each range that is read."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        if (size := min(len(buffer), self._size - self._position)) <= 0:
            return 0
        _send(Read(self._position, self._position + size))
        data = sys.stdin.buffer.read(size)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def _send(message: Read | Preview) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(message) + b"\n")
    sys.stdout.buffer.flush()


def _likely_format(path: str, start: bytes) -> str:
    if start.startswith(PARQUET_MARK):
        return "parquet"
    plain_name = splitext(path)[0] if compression.codec_of(path) else path
    unnamed = "msgpack" if start.startswith(_MSGPACK_PAIR) else "text"
    return _BY_SUFFIX.get(splitext(plain_name)[1].lower(), unnamed)


def _shown(text: str) -> str:
    return units.shortened(text, _CHARACTERS).encode(errors="backslashreplace").decode()


def _fill(preview: Preview, path: str, size: int) -> None:
    # A codec reads in small pieces, and each would cost the coordinator a whole chunk of a block.
    buffer_bytes = limits.MIB if compression.codec_of(path) else _BUFFER_BYTES
    file: Any = io.BufferedReader(_StoredFile(size), buffer_bytes)
    file = compression.inflated(file, path) if size else file
    name = preview.format = preview.format or _likely_format(path, file.peek(len(PARQUET_MARK)))
    for key, value in registry.format_of(_OWN_FORMATS.get(name, name)).read(Source(path, file)):
        if len(preview.records) == RECORDS:
            preview.has_more = True
            return
        preview.records.append(
            (_shown(repr(key)), _shown(value if name == "text" else repr(value)))
        )


def main(path: str, size: str, format_name: str) -> None:
    for limit, most in (resource.RLIMIT_DATA, _MEMORY_BYTES), (resource.RLIMIT_FSIZE, _SPOOL_BYTES):
        with suppress(ValueError):  # The system's own limit is lower, or it has no such limit.
            resource.setrlimit(limit, (most, most))
    preview = Preview(format_name, [])
    try:
        _fill(preview, path, int(size))
    except errors.Error as error:
        preview.problem = _shown(str(error))
    except Exception as error:
        preview.problem = _shown(errors.describe(error))
    _send(preview)


if __name__ == "__main__":
    main(*sys.argv[1:])
