"""Compression, recognised by suffix."""

import io
from typing import IO, Any, Literal, cast

SUFFIXES = {"gzip": ".gz", "bz2": ".bz2", "xz": ".xz"}


def codec_of(path: str) -> str | None:
    lowered = path.lower()
    return next((codec for codec, suffix in SUFFIXES.items() if lowered.endswith(suffix)), None)


def open_compressed(file: IO[bytes], codec: str, mode: Literal["rb", "wb"]) -> IO[bytes]:
    """Closing the result leaves `file` open. Codecs are imported on use, for a quick start."""
    opened: Any
    if codec == "gzip":
        import gzip

        # With no name or time in the header, equal records give equal files.
        opened = gzip.GzipFile("", mode, compresslevel=6, fileobj=file, mtime=0)
    elif codec == "bz2":
        import bz2

        opened = bz2.BZ2File(file, mode)
    else:
        import lzma

        opened = lzma.LZMAFile(file, mode)  # noqa: SIM115
    return cast(IO[bytes], opened if mode == "rb" else io.BufferedWriter(opened, 1 << 16))
