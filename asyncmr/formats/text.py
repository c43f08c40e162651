"""Lines of text."""

from collections.abc import Iterator
from typing import IO

from asyncmr.formats import lines
from asyncmr.formats.base import Format, Pair, Source
from asyncmr.tasks import Splitting
from asyncmr.worker import kernel


class Text(Format):
    """In: (byte offset, line). Out: `key TAB value LF`, in UTF-8."""

    def splitting_for(self, encoding: str) -> Splitting:
        return "anywhere" if lines.is_bytewise(encoding) else "never"

    def read(self, source: Source) -> Iterator[Pair]:
        if not lines.is_bytewise(source.encoding):
            for offset, line in lines.wide_lines(source):
                yield offset, line.rstrip("\r\n")
            return
        for offset, mark_size, chunk in lines.marked_chunks(source):
            if offset == 0:
                lines.check_not_wide(source, chunk)
            records = kernel.Lines(chunk, offset, lines.line_codec(source.encoding))
            try:
                yield from records
            except UnicodeDecodeError as error:
                raise lines.undecodable(source, records.offset + mark_size + error.start) from None

    def write(self, file: IO[bytes], pairs: Iterator[Pair]) -> None:
        while text := kernel.format_text(pairs):
            file.write(text)
