"""Reads a source as Arrow tables, by the reader that its format has, or else from its pairs."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
from pyarrow import compute

from asyncmr.columnar import csv_reading, json_reading, parquet_reading
from asyncmr.columnar.wanted import Wanted, transcoded
from asyncmr.formats import Csv, Format, JsonLines, Parquet, Source, Text, hive, lines
from asyncmr.formats.base import Pair
from asyncmr.formats.parquet import row_groups


def tables(format_: Format, source: Source, wanted: Wanted) -> Iterator[pa.Table]:
    """A file that names its columns gives at least one table, even if that has no rows."""
    if hasattr(format_, "_arrow_tables"):
        return format_._arrow_tables(source, wanted)  # type: ignore[no-any-return]
    reader = type(format_).read  # A subclass that reads in its own way is left to do so.
    if isinstance(format_, Parquet) and reader is Parquet.read:
        return parquet_reading.tables(format_, source, wanted)
    if isinstance(format_, Csv) and reader is Csv.read:
        found = csv_reading.tables(format_, source, wanted)
    elif isinstance(format_, JsonLines) and reader is JsonLines.read:
        found = json_reading.tables(format_, source, wanted)
    elif isinstance(format_, Text) and reader is Text.read:
        found = _lines(format_, source)
    else:
        return wanted.tables_of(format_.read(source), source.path)
    folders = hive.columns_in(source.path)
    return (wanted.shaped(table, source.path, folders, source._warn) for table in found)


def _lines(format_: Text, source: Source) -> Iterator[pa.Table]:
    if format_.delimiter or not lines.is_bytewise(source.encoding):
        yield from _tables_of_lines(format_.read(source))
        return
    for marked in lines.marked_chunks(source):
        offset, _, chunk = marked
        if not offset:
            lines.check_is_text(source, chunk)
        if (text := transcoded(chunk, source)) is None:
            yield from _tables_of_lines(format_._lines(source, [marked]))
        else:
            whole = pa.array([lines.ended_by_lf(text)[:-1]], pa.binary()).view(pa.string())
            yield pa.table({"line": compute.split_pattern(whole, "\n").flatten()})


def _tables_of_lines(pairs: Iterable[Pair]) -> Iterator[pa.Table]:
    for group in row_groups((None, line) for _, line in pairs):
        yield pa.table({"line": pa.array([row["value"] for row in group], pa.string())})
