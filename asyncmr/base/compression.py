"""Reads and writes compressed files. A file's codec is recognised by the suffix of its name."""

import io
import sys
import zlib
from importlib import import_module
from typing import IO, Any, Literal, cast

from asyncmr.base.errors import BadInput, describe

SUFFIXES = {"gzip": ".gz", "bz2": ".bz2", "xz": ".xz", "zstd": ".zst", "deflate": ".deflate"}
_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_MODULES = {"bz2": "bz2", "xz": "lzma", "zstd": _ZSTD}
_BUFFER_BYTES = 1 << 16
_ZSTD_WINDOW_LOG = 31  # The largest, as `zstd --long=31` writes. Memory is used only as needed.


def codec_of(path: str) -> str | None:
    if path.startswith(("http://", "https://")):
        path = path.partition("?")[0]
    lowered = path.lower().replace(".zstd", ".zst")
    return next((codec for codec, suffix in SUFFIXES.items() if lowered.endswith(suffix)), None)


def open_compressed(file: IO[bytes], codec: str, mode: Literal["rb", "wb"]) -> IO[bytes]:
    """Wraps `file` to decompress what is read, or to compress what is written.

    Closing the result leaves `file` open. Codecs are imported on first use, to keep startup fast.
    """
    opened: Any
    if codec == "gzip":
        # With no name or time in the header, equal records give equal files.
        opened = import_module("gzip").GzipFile("", mode, compresslevel=6, fileobj=file, mtime=0)
    elif mode == "rb":
        opened = _MultiStreamReader(file, codec)
    elif codec == "deflate":
        opened = _ZlibWriter(file)
    else:
        opened = import_module(_MODULES[codec]).open(file, mode)
    return cast(IO[bytes], opened if mode == "rb" else io.BufferedWriter(opened, _BUFFER_BYTES))


def zstd_frame(data: bytes, level: int) -> bytes:
    frame: bytes = import_module(_ZSTD).compress(data, level)
    return frame


def inflated(file: IO[bytes], path: str) -> IO[bytes]:
    """Returns a stream of the file's bytes, decompressed if `path` has a codec's suffix."""
    codec = codec_of(path)
    # Some tools name a Parquet file `.parquet.gz` for the codec that is used inside it.
    if not codec or cast(io.BufferedReader, file).peek(4).startswith(b"PAR1"):
        return file
    return decompressing(file, path, codec)


def decompressing(file: IO[bytes], name: str, codec: str) -> IO[bytes]:
    """Damage is raised as a `BadInput` that has the name in it."""
    return io.BufferedReader(_DecompressingReader(file, name, codec), _BUFFER_BYTES)


class _DecompressingReader(io.RawIOBase):
    """Decompresses a file, and turns a codec's errors into a `BadInput` that names the file."""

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
            is_codec_error = type(error).__name__ in ("LZMAError", "ZstdError", "BadGzipFile")
            is_bz2_error = type(error) is OSError and not error.errno
            if not (is_codec_error or is_bz2_error or isinstance(error, EOFError | zlib.error)):
                raise
            message = f"{self._path} is cut short or is not {self._codec}: {describe(error)}"
            raise BadInput(message) from None


class _MultiStreamReader(io.RawIOBase):
    """Decompresses a file that holds several compressed streams, one after another.

    Python's own bz2 and xz readers mistake a damaged later stream for the end of the file.
    """

    def __init__(self, file: IO[bytes], codec: str) -> None:
        self._file = file
        self._codec = codec
        self._stream = _decompressor(codec)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            packed = b""
            if self._stream.eof:
                if not (packed := self._after_padding(self._stream.unused_data)):
                    return 0
                self._stream = _decompressor(self._codec)
            elif self._stream.needs_input and not (packed := self._file.read(_BUFFER_BYTES)):
                raise EOFError("the stream has no end")
            if data := self._stream.decompress(packed, len(buffer)):
                buffer[: len(data)] = data
                return len(data)

    def _after_padding(self, held: bytes) -> bytes:
        """Returns the first bytes of the next stream, after any padding.

        xz allows zero bytes between streams, in multiples of four.
        """
        zeros = 0
        while held := held or self._file.read(_BUFFER_BYTES):
            rest = held.lstrip(b"\0") if self._codec == "xz" else held
            zeros, held = zeros + len(held) - len(rest), rest
            if held:
                break
        if zeros % 4:
            raise EOFError("the padding after a stream is cut")
        return held


def _decompressor(codec: str) -> Any:
    if codec == "deflate":
        return _ZlibDecompressor()
    module = import_module(_MODULES[codec])
    if codec == "zstd":
        window = {module.DecompressionParameter.window_log_max: _ZSTD_WINDOW_LOG}
        return module.ZstdDecompressor(options=window)
    return module.BZ2Decompressor() if codec == "bz2" else module.LZMADecompressor()


class _ZlibDecompressor:
    """Decompresses Hadoop's `.deflate`, with the same interface as the other decompressors."""

    def __init__(self) -> None:
        self.eof, self.needs_input, self.unused_data = False, True, b""
        self._stream = zlib.decompressobj()

    def decompress(self, packed: bytes, most: int) -> bytes:
        data = self._stream.decompress(self._stream.unconsumed_tail + packed, most)
        self.eof, self.unused_data = self._stream.eof, self._stream.unused_data
        self.needs_input = len(data) < most
        return data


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
