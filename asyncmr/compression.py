"""Compression, recognised by suffix."""

import io
import sys
import zlib
from importlib import import_module
from typing import IO, Any, Literal, cast

from asyncmr.errors import BadInput, describe

SUFFIXES = {"gzip": ".gz", "bz2": ".bz2", "xz": ".xz", "zstd": ".zst", "deflate": ".deflate"}
_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_MODULES = {"bz2": "bz2", "xz": "lzma", "zstd": _ZSTD}
_BUFFER_BYTES = 1 << 16


def codec_of(path: str) -> str | None:
    lowered = path.lower().replace(".zstd", ".zst")
    return next((codec for codec, suffix in SUFFIXES.items() if lowered.endswith(suffix)), None)


def open_compressed(file: IO[bytes], codec: str, mode: Literal["rb", "wb"]) -> IO[bytes]:
    """Closing the result leaves `file` open. Codecs are imported on use, for a quick start."""
    opened: Any
    if codec == "gzip":
        # With no name or time in the header, equal records give equal files.
        opened = import_module("gzip").GzipFile("", mode, compresslevel=6, fileobj=file, mtime=0)
    elif codec == "deflate":
        opened = _ZlibReader(file) if mode == "rb" else _ZlibWriter(file)
    else:
        opened = import_module(_MODULES[codec]).open(file, mode)
    return cast(IO[bytes], opened if mode == "rb" else io.BufferedWriter(opened, _BUFFER_BYTES))


def inflated(file: IO[bytes], path: str) -> IO[bytes]:
    """A file's bytes, decompressed if its name says so."""
    codec = codec_of(path)
    return io.BufferedReader(_Inflated(file, path, codec), _BUFFER_BYTES) if codec else file


class _Inflated(io.RawIOBase):
    """Gives a codec's errors the file's name."""

    def __init__(self, file: IO[bytes], path: str, codec: str) -> None:
        self._file = cast(io.BufferedIOBase, open_compressed(file, codec, "rb"))
        self._path = path
        self._codec = codec

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return self._file.readinto(buffer)
        except Exception as error:
            is_codecs = type(error).__name__ in ("LZMAError", "ZstdError", "BadGzipFile")
            is_bz2s = type(error) is OSError and not error.errno
            if not (is_codecs or is_bz2s or isinstance(error, EOFError | zlib.error)):
                raise
            message = f"{self._path} is cut short or is not {self._codec}: {describe(error)}"
            raise BadInput(message) from None


class _ZlibReader(io.RawIOBase):
    """Hadoop's `.deflate` is zlib streams end to end, for which Python has no file class."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._stream = zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            stream = self._stream
            held = stream.unused_data if stream.eof else stream.unconsumed_tail
            packed = held or self._file.read(_BUFFER_BYTES)
            if stream.eof:
                if not packed:
                    return 0
                self._stream = stream = zlib.decompressobj()
            if data := stream.decompress(packed, len(buffer)):
                buffer[: len(data)] = data
                return len(data)
            if not packed and not stream.eof:
                raise EOFError("the stream has no end")


class _ZlibWriter(io.RawIOBase):
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._stream = zlib.compressobj()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._file.write(self._stream.compress(data))
        return len(data)

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._file.write(self._stream.flush())
