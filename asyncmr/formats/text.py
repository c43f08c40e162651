"""The text format, in which each line is a record."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO

from asyncmr import kernel
from asyncmr.base.errors import BadInput, InvalidRequest
from asyncmr.formats import delimited, lines
from asyncmr.formats.base import Format, Pair, Source
from asyncmr.wire.tasks import Splitting


@dataclass(kw_only=True)
class Text(Format):
    """Reads lines as (byte offset, line). Writes `key TAB value LF`, in UTF-8.

    If `delimiter` is given, it ends each record in place of the line ending.
    """

    delimiter: str | None = None
    splitting = "anywhere"

    def _delimiter_bytes(self, encoding: str) -> bytes:
        try:
            return (self.delimiter or "").encode(lines.line_codec(encoding))
        except UnicodeError:
            raise InvalidRequest(f"the delimiter cannot be written in {encoding}") from None

    def _finest_splitting(self, encoding: str) -> Splitting:
        if not (delimited.can_search_bytes if self.delimiter else lines.is_bytewise)(encoding):
            return "never"
        return "scan" if delimited.overlaps_itself(self._delimiter_bytes(encoding)) else "anywhere"

    def record_starts(self, source: Source) -> Iterator[int]:
        if not self.delimiter:
            return super().record_starts(source)
        return (at for at, _ in delimited.records(source, self._delimiter_bytes(source.encoding)))

    def read(self, source: Source) -> Iterator[Pair]:
        if self.delimiter:
            is_plain = delimited.can_search_bytes(source.encoding)
            return (
                self._records(source)
                if is_plain
                else delimited.decoded_first(source, self.delimiter)
            )
        if lines.is_bytewise(source.encoding):
            return self._lines(source, lines.marked_chunks(source))
        return ((offset, line.rstrip("\r\n")) for offset, line in lines.wide_lines(source))

    def _lines(self, source: Source, chunks: Iterable[tuple[int, int, bytes]]) -> Iterator[Pair]:
        codec = lines.line_codec(source.encoding)
        for offset, mark_size, chunk in chunks:
            if offset == 0:
                lines.check_is_text(source, chunk)
            records = kernel.Lines(chunk, offset, codec)
            try:
                yield from records
            except UnicodeDecodeError:
                rest = chunk[records.offset - offset :]
                for at, line, bad_at in lines.decode_each(rest, records.offset, mark_size, codec):
                    if bad_at is None:
                        yield at, line.rstrip("\r\n")
                    else:
                        source.reject(at, lines.undecodable(source, bad_at), line.rstrip("\r\n"))

    def _records(self, source: Source) -> Iterator[Pair]:
        delimiter = self._delimiter_bytes(source.encoding)
        with_crlf = delimiter.replace(b"\n", b"\r\n")
        for offset, record in delimited.records(source, delimiter):
            if offset == 0:
                lines.check_is_text(source, record)
            if with_crlf in record:
                raise BadInput(
                    f"{source.path} has CRLF line ends, so its delimiter is {repr(with_crlf)[1:]}"
                )
            try:
                yield offset, record.decode(lines.line_codec(source.encoding))
            except UnicodeDecodeError as error:
                source.reject(offset, lines.undecodable(source, offset + error.start), record)

    def _fit(self, schemas: list[bytes], earlier: Source) -> bytes:
        super()._fit(schemas, earlier)
        if not self.delimiter and earlier.file.readline(lines.READ_BYTES).endswith(b"\r\n"):
            raise ValueError("that has the line ends of CSV, and they are text")
        return b""

    def write(self, file: IO[bytes], pairs: Iterator[Pair]) -> None:
        if self.delimiter:
            ending = self.delimiter.encode()
            file.writelines(kernel.format_text([pair])[:-1] + ending for pair in pairs)
        while text := kernel.format_text(pairs):
            file.write(text)
