"""Each file as one record."""

from collections.abc import Iterator

from asyncmr.base import limits
from asyncmr.formats import lines
from asyncmr.formats.base import Format, Pair, Source


class Binary(Format):
    """In: (path, bytes)."""

    def read(self, source: Source) -> Iterator[Pair]:
        content = b"".join(lines.pieces_of(source.file, limits.RECORD_BYTES + 1))
        if len(content) > limits.RECORD_BYTES:
            raise lines.too_long(source.path, 0)
        yield source.path, content


class WholeFile(Binary):
    """In: (path, text), with its line endings as they are."""

    def read(self, source: Source) -> Iterator[Pair]:
        for path, content in super().read(source):
            if lines.is_bytewise(source.encoding):
                lines.check_is_text(source, content)
            try:
                yield path, content.decode(source.encoding).removeprefix("\ufeff")
            except UnicodeDecodeError as error:
                source.reject(0, lines.undecodable(source, error.start))
