"""Writes a batch job's tables as part files, or hands their rows to an output that takes pairs."""

import json
import pickle
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, groupby, pairwise
from operator import itemgetter
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet
from pyarrow import compute

from asyncmr.base import limits, paths
from asyncmr.base.errors import InvalidRequest
from asyncmr.columnar import keys, parquet_reading, rows, schemas
from asyncmr.columnar.schemas import Agreement
from asyncmr.formats import Csv, Format, Parquet, Source, Text, arrow_columns, hive, parquet
from asyncmr.formats.base import Pair, Part
from asyncmr.formats.msgpack_files import Batches
from asyncmr.worker.runner.batch import sorting
from asyncmr.worker.runner.batch.between import Between
from asyncmr.worker.runner.batch.grouping import require_columns
from asyncmr.worker.runner.batch.seen import Seen
from asyncmr.worker.runner.files import task_files
from asyncmr.worker.runner.steps import parts
from asyncmr.worker.runner.steps.parts import Sink
from asyncmr.worker.runner.task import Task

_GROUP_BYTES = 32 * limits.MIB
_KEY = "key"
_NAME_BYTES = 255  # As on most disks.


def takes_keys(format_: Format) -> bool:
    """Whether a format stands for a table, a topic or an index."""
    return isinstance(format_, Sink | Batches) and not isinstance(format_, Between)


def _is_parquet(format_: Format) -> bool:
    return type(format_).write is Parquet.write


class Writer:
    def __init__(
        self, task: Task, format_: Format, group_by: Sequence[str], partition_by: Sequence[str]
    ) -> None:
        self._task = task
        self._format = format_
        self._group_by = list(group_by)
        self._partition_by = list(partition_by)

    def write(self, tables: Iterator[pa.Table], seen: Seen) -> None:
        """`seen` has the schema of `tables` as they go by."""
        task, format_ = self._task, self._format
        if isinstance(format_, Between):
            with task_files.create_part(task) as file:
                format_.write_tables(file, schemas.gathered(tables, limits.MIB))
        elif takes_keys(format_):
            parts.write(task, format_, chain.from_iterable(map(self._keyed_rows, tables)))
            return
        elif self._partition_by:
            for folder, its_tables in groupby(self._by_folder(tables, seen), itemgetter(0)):
                self._write_part(map(itemgetter(1), its_tables), seen, folder)
        else:
            self._write_part(_settled(tables, seen), seen)
        # A continuous job's input may well change over the months, if its output does not.
        schema = seen.packed(with_inputs=not task.launch.is_continuous)
        for written in task.written:
            if not paths.is_hidden(written.name):
                written.schema = schema

    def _write_part(self, tables: Iterator[pa.Table], seen: Seen, folder: str = "") -> None:
        if (first := next(tables, None)) is None:
            return
        task, format_, tables = self._task, self._format, chain([first], tables)
        if _is_parquet(format_):
            with task_files.create_part(task, task_files.part_name(task, folder)) as file:
                self._write_parquet(file, tables, seen.output.schema)
            return
        if isinstance(format_, Csv) and not format_.columns:
            format_ = replace(format_, columns=first.schema.names)
        found = chain.from_iterable(map(rows.of, tables))
        if isinstance(format_, Text):
            parts.write(task, format_, ((None, tuple(row.values())) for row in found), folder)
        else:
            parts.write(task, format_, ((None, row) for row in found), folder)

    def _write_parquet(self, file: IO[bytes], tables: Iterable[pa.Table], whole: pa.Schema) -> None:
        """`whole` still has the columns that have become directories."""
        format_ = self._format
        assert isinstance(format_, Parquet)
        schema = pa.schema([field for field in whole if field.name not in self._partition_by])
        tables = (schemas.conformed(table, schema) for table in tables)
        if format_.schema is not None:
            for name in set(schema.names) - set(format_.schema.names):
                raise InvalidRequest(f"the job yields the column {name!r}, which its format lacks")
            schema = format_.schema
            tables = (arrow_columns.conformed(table, schema) for table in tables)
        noted = pa.schema([whole.field(name) for name in self._partition_by])
        stored = (
            parquet_reading.with_folder_types(schema, schemas.plain(noted)) if noted else schema
        )
        enough = min(_GROUP_BYTES, max(limits.MIB, sorting.share_of(self._task)))
        _check_storable(schema)
        with pyarrow.parquet.ParquetWriter(file, stored, compression=format_.codec) as writer:
            for table in filter(len, schemas.gathered(tables, enough)):
                writer.write_table(table)
                self._task.beat()

    def conform(self, source: Source, seen: Seen) -> Part:
        """Rewrites a part whose task has met a schema that agrees with `seen`, but differs."""
        schema = seen.output.schema
        assert schema is not None
        if _is_parquet(self._format):
            part = pyarrow.parquet.ParquetFile(source.file)
            groups = (part.read_row_group(index) for index in range(part.num_row_groups))
            return b"", lambda file: self._write_parquet(file, groups, schema)
        if isinstance(self._format, Csv):
            own = [name for name in schema.names if name not in self._partition_by]
            return self._format._conform(source, json.dumps(self._format.columns or own).encode())
        return b"", lambda file: shutil.copyfileobj(source.file, file)

    def _by_folder(self, tables: Iterable[pa.Table], seen: Seen) -> Iterator[tuple[str, pa.Table]]:
        """The rows are sorted by directory, so that one file is open at a time."""
        task, names, count, last = self._task, self._partition_by, 0, None
        shares = schemas.gathered(map(self._ready_to_partition, tables), sorting.share_of(task))
        for table in sorting.sort(task, shares, names):
            table = schemas.conformed(table, schemas.plain(seen.output.schema))
            starts = keys.group_starts(table, names)
            texts = [_texts(name, table[name].take(starts)) for name in names]
            edges = pairwise([*starts.to_pylist(), len(table)])
            for (start, end), *values in zip(edges, *texts, strict=True):
                folder = hive.folder_of(dict(zip(names, values, strict=True)))
                count, last = count + (folder != last), folder
                parts.checked_folder(folder, count - 1)
                if max(map(len, folder.encode().split(b"/"))) > _NAME_BYTES:
                    raise InvalidRequest(f"partition_by gives too long a name: {folder:.80}...")
                yield folder, table.slice(start, end - start).drop_columns(names)

    def _ready_to_partition(self, table: pa.Table) -> pa.Table:
        require_columns(table.schema, self._partition_by, "partition_by")
        if table.num_columns == len(self._partition_by):
            raise InvalidRequest("partition_by takes all columns, which leaves none for the files")
        for name in self._partition_by:
            keys.check_comparable(table.schema.field(name), "partition_by")
        return schemas.conformed(table, schemas.plain(table.schema))

    def _keyed_rows(self, table: pa.Table) -> Iterator[Pair]:
        """A row's key is its column `key`, or else its group. Only a topic can do without."""
        present = table.schema.names
        names = [_KEY] if _KEY in present else self._group_by
        if not (names and set(names) <= set(present)):
            if not isinstance(self._format, Sink) or self._format.needs_keys:
                raise InvalidRequest(
                    f"a row's key is its column {_KEY!r} or its `group_by` columns, "
                    f"but the job yields only {present!r:.400}"
                )
            names = []
        for row in rows.of(table):
            key = rows.key_of(row, names) if names else None
            yield key, {name: value for name, value in row.items() if name not in names}


def fit(format_: Format, own: Agreement, partition_by: list[str], earlier: Source) -> None:
    """Gives `own` the layout of an earlier part, or raises if it disagrees with that."""
    assert own.schema is not None
    folders = [own.schema.field(name) for name in partition_by]
    stored = pa.schema([field for field in own.schema if field.name not in partition_by])
    if isinstance(format_, Csv):
        header = json.dumps(list(format_.columns or stored.names)).encode()
        kept = json.loads(format_._fit([header], earlier))
        if kept != stored.names and not format_.columns:
            own.schema = pa.schema([*map(stored.field, kept), *folders])
    elif isinstance(format_, Parquet) and _is_parquet(format_):
        kept = format_._open(earlier).schema_arrow
        if (noted := parquet_reading.folder_types(kept)).names == partition_by:
            schemas.agreed(noted, pa.schema(folders), "the old and the new directories")
        kept = kept.remove_metadata()
        stored = parquet.as_stored(stored if format_.schema is None else format_.schema)
        for field in schemas.agreed(kept, stored, "the old and the new parts"):
            if field.type != (before := kept.field(field.name).type):
                raise ValueError(f"the column {field.name!r} is {field.type}, and was {before}")
        if kept != stored and format_.schema is None:
            own.schema = pa.schema([*kept, *folders])
    else:
        format_._fit([], earlier)


def _check_storable(schema: pa.Schema) -> None:
    with suppress(pa.ArrowException):
        parquet.as_stored(schema)
        return
    for field in schema:
        try:
            parquet.as_stored(pa.schema([field]))
        except pa.ArrowException:
            message = f"the column {field.name!r} is {field.type}, which Parquet cannot hold"
            raise InvalidRequest(message) from None


def _texts(name: str, column: Any) -> list[str | None]:
    """As Hive spells values, which has no fraction of a second where that is zero."""
    try:
        texts = keys.canonical(column).cast(pa.string())
    except pa.ArrowException:
        message = f"partition_by cannot spell the column {name!r}, which is {column.type}, as text"
        raise InvalidRequest(message) from None
    if pa.types.is_timestamp(column.type):
        texts = compute.replace_substring_regex(texts, r"\.0+($|[Z+-])", r"\1")
    return list(texts.to_pylist())


def _settled(tables: Iterator[pa.Table], seen: Seen) -> Iterator[pa.Table]:
    """Holds tables back on disk while a column has no type, which a later one may give it."""
    with tempfile.SpooledTemporaryFile(limits.MIB, dir=".") as spool:
        count = 0
        for table in tables:
            if not schemas.has_null_type(table.schema):
                tables = chain([table], tables)
                break
            pickle.dump(table, spool)
            count += 1
        spool.seek(0)
        for _ in range(count):
            yield seen.output.fitted(pickle.load(spool))
    yield from tables
