"""Reads only the wanted columns of a Parquet file's row groups."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from asyncmr.base import limits
from asyncmr.columnar.wanted import Wanted
from asyncmr.formats import Parquet, Source, hive
from asyncmr.formats.parquet import parse_schema

# In a part's metadata: the schema of the columns that its directories stand for.
_FOLDER_TYPES = b"asyncmr.partitions"
_BATCH_BYTES = 16 * limits.MIB


def with_folder_types(schema: pa.Schema, types: pa.Schema) -> pa.Schema:
    return schema.with_metadata({_FOLDER_TYPES: base64.b64encode(types.serialize())})


def folder_types(stored: pa.Schema) -> pa.Schema:
    noted = (stored.metadata or {}).get(_FOLDER_TYPES)
    return parse_schema(base64.b64decode(noted)) if noted else pa.schema([])


def tables(format_: Parquet, source: Source, wanted: Wanted) -> Iterator[pa.Table]:
    if wanted.columns is None and format_.columns is not None:
        wanted = replace(wanted, columns=format_.columns)
    for file in format_._files(source):
        stored = file.schema_arrow
        folders = _folders(source, stored) if format_.partitions else {}
        columns = [
            name for name in wanted.among(stored.names) if not _is_row_label(wanted, stored, name)
        ]
        ranges = [each for each in _named_ranges(stored) if wanted.among([each["name"]])]
        shaped = partial(wanted.shaped, path=source.path, folders=folders, warn=source._warn)
        yield shaped(_with_ranges(pa.Table.from_batches([], stored).select(columns), ranges, 0))
        for index, row in format_._own_groups(source, file):
            rows = min(wanted.batch_rows, _rows_that_fit(file.metadata.row_group(index), columns))
            for batch in format_._batches(source, file, index, rows, columns, wanted.uses_threads):
                yield shaped(_with_ranges(pa.Table.from_batches([batch]), ranges, row))
                row += len(batch)


def _is_row_label(wanted: Wanted, stored: pa.Schema, name: str) -> bool:
    """pandas stores the row numbers of a frame that was filtered, and not those of any other."""
    is_unnamed_index = name == "__index_level_0__" and wanted.columns is None
    return is_unnamed_index and bool(pa.types.is_integer(stored.field(name).type))


def _named_ranges(stored: pa.Schema) -> list[dict[str, Any]]:
    """pandas stores an index such as 1, 2, 3 in the metadata alone."""
    indexes = (stored.pandas_metadata or {}).get("index_columns", [])
    ranges = (each for each in indexes if isinstance(each, dict) and isinstance(each["name"], str))
    return [each for each in ranges if each["name"] not in stored.names]


def _with_ranges(table: pa.Table, ranges: list[dict[str, Any]], first_row: int) -> pa.Table:
    for each in ranges:
        values = range(each["start"], each["stop"], each["step"])[first_row:][: len(table)]
        table = table.append_column(each["name"], pa.array(values, pa.int64()))
    return table


def _folders(source: Source, stored: pa.Schema) -> dict[str, Any]:
    """The values of the directories above a file: text, unless a batch job has noted a type."""
    folders: dict[str, Any] = hive.columns_in(source.path)
    for field in folder_types(stored):
        with suppress(KeyError, pa.ArrowException):  # The file has been moved.
            folders[field.name] = pa.array([folders[field.name]], pa.string()).cast(field.type)
    return folders


def _rows_that_fit(group: Any, columns: list[str]) -> int:
    prefixes = tuple(f"{name}." for name in columns)
    chunks = map(group.column, range(group.num_columns))
    own = (chunk for chunk in chunks if f"{chunk.path_in_schema}.".startswith(prefixes))
    size = sum(chunk.total_uncompressed_size for chunk in own)
    return int(max(1, group.num_rows * _BATCH_BYTES // max(1, size)))
