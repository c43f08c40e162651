"""Formats that read each file as a single record."""

from collections.abc import Iterator

from asyncmr.base import limits
from asyncmr.formats import lines
from asyncmr.formats.base import Format, Pair, Source


class Binary(Format):
    """Reads each file as (path, bytes)."""

    def read(self, source: Source) -> Iterator[Pair]:
        content = b"".join(lines.pieces_of(source.file, limits.RECORD_BYTES + 1))
        if len(content) > limits.RECORD_BYTES:
            raise lines.too_long(source.path, 0)
        yield source.path, content


class WholeFile(Binary):
    """Reads each file as (path, text), with its line endings unchanged."""

    def read(self, source: Source) -> Iterator[Pair]:
        for path, content in super().read(source):
            if lines.is_bytewise(source.encoding):
                lines.check_is_text(source, content)
            try:
                yield path, content.decode(source.encoding).removeprefix("\ufeff")
            except UnicodeDecodeError as error:
                source.reject(0, lines.undecodable(source, error.start))
