"""Reads CSV with Arrow's parser, a chunk at a time.

A chunk that Arrow refuses, or might read differently, first goes through the parser of the `Csv`
format. So a batch job gets the same rows, and sets the same ones aside, as any other job.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice, tee
from typing import Any

import pyarrow as pa
import pyarrow.csv
from pyarrow import compute

from asyncmr import kernel
from asyncmr.base import limits
from asyncmr.base.errors import BadInput, InvalidRequest
from asyncmr.columnar.wanted import Wanted, parse_or_reject, parsed_as, transcoded
from asyncmr.formats import Csv, Source, hive, lines
from asyncmr.formats.csv_files import Chunks, Row

_ROWS_AT_ONCE = 10_000
_BLANK_LINE = re.compile(r"(?:\A|[\r\n])[^\S\r\n]+(?:[\r\n]|\Z)")


def tables(format_: Csv, source: Source, wanted: Wanted) -> Iterator[pa.Table]:
    whole = replace(source, start=0, end=None)
    # The top is read twice, though a compressed file cannot be wound back.
    top, marked = tee(lines.marked_chunks(whole))
    is_bytewise = lines.is_bytewise(source.encoding)
    top_lines = lines.decode_chunks(whole, top) if is_bytewise else lines.decoded_lines(whole)
    header, delimiter, rows = format_._layout(source, top_lines)
    if not header:
        return
    parser = _Parser(format_, source, wanted, header, delimiter)
    yield parser.schema.empty_table()
    if (first := next(rows, None)) is None:
        return
    rows = chain([first], rows)
    if source.end is not None:
        own = replace(source, start=max(source.start, first[0]))
        marked = lines.marked_chunks(own)
        rows = format_._rows(source, lines.decoded_lines(own), delimiter)
    if not format_._is_standard(source, delimiter):
        del marked
        yield from parser.carefully(rows)
        return
    del top, top_lines, rows  # Or `tee` would keep every chunk for them.
    for offset, chunk in format_._whole_rows(source, _from(first[0], marked), delimiter):
        yield from parser.tables(offset, chunk)


def _from(start: int, marked: Iterable[tuple[int, int, bytes]]) -> Chunks:
    for offset, mark_size, chunk in marked:
        if offset + mark_size + len(chunk) > start:
            yield max(start, offset), chunk[max(0, start - offset - mark_size) :]


class _Parser:
    def __init__(
        self, format_: Csv, source: Source, wanted: Wanted, header: list[str], delimiter: str
    ) -> None:
        self._format = format_
        self._source = source
        self._header = header
        self._delimiter = delimiter
        for name in wanted.types.keys() - {*header, *hive.columns_in(source.path)}:
            raise BadInput(f"{source.path} has no column {name!r}, which `schema` names")
        # One column is needed even if only the number of rows is wanted.
        names = wanted.among(header) or header[:1]
        self._wanted = wanted
        self.schema = pa.schema({name: wanted.types.get(name, pa.string()) for name in names})
        for field in (field for field in self.schema if pa.types.is_nested(field.type)):
            raise InvalidRequest(
                f"a CSV cell cannot be {field.type}, as `schema` has {field.name!r}"
            )

    def _parse(self, data: bytes, is_clean: bool = True) -> pa.Table:
        """`is_clean` says that the rows were written by `carefully`, and not taken from a file."""
        types = {field.name: parsed_as(field.type) for field in self.schema}
        integers = [name for name, kind in types.items() if pa.types.is_integer(kind)]
        if integers and any(mark[1:] in data and mark in data for mark in (b"0x", b"0X")):
            # Arrow takes hexadecimal, and lets it wrap around.
            texts = self._read(data, is_clean, dict.fromkeys(integers, pa.string()))
            for column in texts.columns:
                if compute.any(compute.match_substring(column, "x", ignore_case=True)).as_py():
                    raise pa.ArrowInvalid("an integer is not decimal")
        return self._wanted.parsed(self._read(data, is_clean, types))

    def _read(self, data: bytes, is_clean: bool, types: dict[str, Any]) -> pa.Table:
        has_quotes = is_clean or self._format.quoted
        return pyarrow.csv.read_csv(
            pa.py_buffer(b"\n" + data),  # Arrow would drop a U+FEFF at the very start.
            pyarrow.csv.ReadOptions(
                column_names=self._header, use_threads=False, block_size=4 * limits.RECORD_BYTES
            ),
            pyarrow.csv.ParseOptions(
                delimiter="," if is_clean else self._delimiter, quote_char=has_quotes and '"'
            ),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=[""],
                check_utf8=False,
            ),
        )

    def tables(self, offset: int, chunk: bytes) -> Iterable[pa.Table]:
        text = transcoded(chunk, self._source)
        if text is not None and not self._is_unusual(text):
            with suppress(pa.ArrowInvalid):
                return [self._parse(text, is_clean=False)]
        decoded = lines.decode_each(chunk, offset, 0, lines.line_codec(self._source.encoding))
        return self.carefully(self._format._rows(self._source, decoded, self._delimiter))

    def _is_unusual(self, text: bytes) -> bool:
        """Whether it may have a row without text, which is skipped, or quotes that need checks."""
        if self._format.quoted and b'"' in text:
            is_cut = kernel.whole_csv_rows(text, ord(self._delimiter)) < len(text)
            if is_cut or self._format._is_strict or (b"\\" in text and b'\\"' in text):
                return True
        if len(self._header) == 1:
            return bool(_BLANK_LINE.search(text.decode()))
        blank = self._delimiter.encode() * (len(self._header) - 1)
        ends = [b"\n", b"\r"] if b"\r" in text else [b"\n"]
        return text.startswith(blank) or any(end + blank in text for end in ends)

    def carefully(self, rows: Iterable[Row]) -> Iterator[pa.Table]:
        records = self._format._records(self._source, self._header, rows)
        cleaned = ((offset, _clean_row(row.values())) for offset, row in records)
        while some := list(islice(cleaned, _ROWS_AT_ONCE)):
            yield from parse_or_reject(some, self._parse, self._reject)

    def _reject(self, offset: int, row: bytes, error: Exception) -> None:
        cells, problem = next(csv.reader([row.decode()])), str(error)
        for field in self.schema:
            cell = cells[self._header.index(field.name)]
            alone = _clean_row(cell if name == field.name else "" for name in self._header)
            try:
                self._parse(alone)
            except pa.ArrowInvalid:
                problem = f"the column {field.name!r} is {field.type}, but has {cell!r:.80}"
                break
        self._source.reject(offset, problem, cells)


def _clean_row(cells: Iterable[str]) -> bytes:
    return ('"' + '","'.join(cell.replace('"', '""') for cell in cells) + '"\n').encode()
