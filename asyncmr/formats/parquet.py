"""The Parquet format, read and written with pyarrow."""

import pickle
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import import_module
from itertools import chain, islice
from typing import IO, Any

from asyncmr import kernel
from asyncmr.base.errors import BadInput, InvalidRequest
from asyncmr.formats import hive
from asyncmr.formats.base import Format, Pair, Part, Source
from asyncmr.formats.rows import MapItems, as_row
from asyncmr.wire.tasks import Splitting

_BATCH_ROWS = 2048
_GROUP_ROWS = 65_536
_GROUP_BYTES = 16 << 20


def _arrow() -> Any:
    try:
        import_module("pyarrow.parquet")
    except ImportError:
        raise InvalidRequest(
            "Parquet needs `pip install asyncmr[parquet]` on every worker"
        ) from None
    return import_module("pyarrow")


@dataclass(kw_only=True)
class Parquet(Format):
    """Reads rows as (row number, {column: value}). Writes a row for each pair.

    If `columns` is given, only those are read. With `partitions`, a directory such as `region=eu`
    above an input adds that column to its rows. Without a pyarrow `schema`, an output takes the
    narrowest types that hold all of its rows.
    """

    columns: Sequence[str] | None = None
    partitions: bool = True
    schema: Any = None
    codec: str = "snappy"
    splitting = "scan"
    _reads_ahead = False
    _buffer_bytes = 0  # For each column. With 0, a row group's columns are read whole.

    def _finest_splitting(self, encoding: str) -> Splitting:
        _arrow()
        return "scan"

    def _open(self, source: Source, file: IO[bytes] | None = None) -> Any:
        arrow = _arrow()
        try:
            return arrow.parquet.ParquetFile(
                file or source.file, pre_buffer=False, buffer_size=self._buffer_bytes
            )
        except (arrow.ArrowException, OSError) as error:
            if not _is_damage(error):
                raise
            raise BadInput(f"{source.path} is cut short or is not Parquet: {error}") from None

    def _groups(self, file: Any) -> Iterator[tuple[int, int]]:
        """Yields each row group's byte offset, and the number of its first row."""
        first_row = 0
        for group in map(file.metadata.row_group, range(file.num_row_groups)):
            column = group.column(0) if group.num_columns else None
            yield (
                column.dictionary_page_offset or column.data_page_offset if column else 0,
                first_row,
            )
            first_row += group.num_rows

    def record_starts(self, source: Source) -> Iterator[int]:
        return iter(sorted(offset for offset, _ in self._groups(self._open(source))))

    def read(self, source: Source) -> Iterator[Pair]:
        for file in self._files(source):
            yield from self._rows(source, file)

    def _files(self, source: Source) -> Iterator[Any]:
        """Yields the source as an open `ParquetFile`, unless it has no bytes."""
        if not source.file.peek(1):  # type: ignore[attr-defined]
            return
        with ExitStack() as stack:
            seekable = source.file
            if not seekable.seekable():  # It is being decompressed, and its index is at its end.
                seekable = stack.enter_context(tempfile.TemporaryFile(dir="."))
                shutil.copyfileobj(source.file, seekable)
            yield self._open(source, seekable)

    def _own_groups(self, source: Source, file: Any) -> Iterator[tuple[int, int]]:
        """Yields the index of each row group in the source's range, with its first row's number."""
        for index, (offset, row) in enumerate(self._groups(file)):
            if source.end is None or source.start <= offset < source.end:
                yield index, row

    def _batches(
        self, source: Source, file: Any, group: int, rows: int, columns: Any, threads: bool = False
    ) -> Iterator[Any]:
        try:
            yield from file.iter_batches(rows, [group], columns, threads)
        except (_arrow().ArrowException, OSError) as error:
            if not _is_damage(error):
                raise
            raise BadInput(f"{source.path} is damaged: {error}") from None

    def _rows(self, source: Source, file: Any) -> Iterator[Pair]:
        stored = file.schema_arrow.names
        found = hive.columns_in(source.path) if self.partitions else {}
        partitions = {name: value for name, value in found.items() if name not in stored}
        if absent := set(self.columns or ()) - {*stored, *partitions}:
            raise BadInput(f"{source.path} has no column {min(absent)!r}")
        columns = self.columns and [name for name in self.columns if name in stored]
        if self.columns is not None:
            partitions = {k: v for k, v in partitions.items() if k in self.columns}
        for index, row in self._own_groups(source, file):
            for batch in self._batches(source, file, index, _BATCH_ROWS, columns):
                rows = python_rows(source.path, batch)
                yield from enumerate([r | partitions for r in rows] if partitions else rows, row)
                row += batch.num_rows

    def write(self, file: IO[bytes], pairs: Iterator[Pair]) -> None:
        _arrow()
        with spooled(row_groups(pairs), self.schema) as (schema, tables):
            self._write_tables(file, schema, tables)
        self._written_schema = bytes(schema.serialize())

    def _write_tables(self, file: IO[bytes], schema: Any, tables: Iterable[Any]) -> None:
        from asyncmr.formats import arrow_columns

        with _arrow().parquet.ParquetWriter(file, schema, compression=self.codec) as writer:
            for table in tables:
                writer.write_table(arrow_columns.conformed(table, schema))

    def _needs_rows(self) -> bool:
        return self.schema is None

    def _unify(self, schemas: list[bytes]) -> bytes:
        from asyncmr.formats import arrow_columns

        return bytes(arrow_columns.unified(list(map(parse_schema, schemas))).serialize())

    def _fit(self, schemas: list[bytes], earlier: Source) -> bytes:
        """Inferred types may be narrower than those before, as 1 is an int among floats."""
        from asyncmr.formats import arrow_columns

        kept, own = self._open(earlier).schema_arrow, as_stored(parse_schema(self._unify(schemas)))
        if len(schemas) == 1 and own == kept:
            return schemas[0]
        for name in set(own.names) ^ set(kept.names):
            raise ValueError(f"the column {name!r} is in only one of them")
        for field in arrow_columns.unified([kept, own]):
            if field.type != (before := kept.field(field.name).type):
                now = own.field(field.name).type
                raise ValueError(f"the column {field.name!r} is {now}, and there it is {before}")
        return bytes(kept.remove_metadata().serialize())

    def _conform(self, source: Source, schema: bytes) -> Part:
        part = self._open(source)
        groups = (part.read_row_group(i, use_threads=False) for i in range(part.num_row_groups))
        return b"", lambda file: self._write_tables(file, parse_schema(schema), groups)

    def _merge(self, file: IO[bytes], sources: Iterator[Source]) -> None:
        """Writes parts of one schema as one, whose row groups have the usual size."""
        parts = map(self._open, sources)
        first = next(parts)

        def joined_groups() -> Iterator[Any]:
            tables, rows, size = [], 0, 0
            for part in chain([first], parts):
                for index in range(part.num_row_groups):
                    tables.append(table := part.read_row_group(index, use_threads=False))
                    rows, size = rows + table.num_rows, size + table.nbytes
                    if rows >= _GROUP_ROWS or size >= _GROUP_BYTES:
                        yield _arrow().concat_tables(tables)
                        tables, rows, size = [], 0, 0
            if tables:
                yield _arrow().concat_tables(tables)

        self._write_tables(file, first.schema_arrow, joined_groups())


def _is_damage(error: Exception) -> bool:
    """Whether Arrow raised an error for a file's content, and not for the disk or the network."""
    if isinstance(error, OSError):
        return type(error) is OSError and error.errno is None
    return not isinstance(error, MemoryError)


def as_stored(schema: Any) -> Any:
    """The schema that a file would be read back with. Parquet has no seconds, for example."""
    arrow = _arrow()
    arrow.parquet.ParquetWriter(sink := arrow.BufferOutputStream(), schema).close()
    return arrow.parquet.ParquetFile(arrow.BufferReader(sink.getvalue())).schema_arrow


def parse_schema(serialized: bytes) -> Any:
    arrow = _arrow()
    return arrow.ipc.read_schema(arrow.py_buffer(serialized))


def python_rows(path: str, batch: Any) -> list[dict[str, Any]]:
    """Converts a batch to dicts. Nanoseconds need pandas' types, and are refused without pandas."""
    try:
        for column in batch.columns:
            _check_times_of_day(column)
        rows: list[dict[str, Any]] = batch.to_pylist()
    except ValueError as error:
        raise BadInput(f"{path} has a value that Python cannot hold: {error}") from None
    for field in batch.schema:
        if mark := _map_marker(field.type):
            for row in rows:
                row[field.name] = mark(row[field.name])
    return rows


def _check_times_of_day(column: Any) -> None:
    """Raises if a time of day has nanoseconds, which `datetime.time` would drop."""
    arrow = _arrow()
    if column.type == arrow.time64("ns"):
        column.cast(arrow.time64("us"))
    elif arrow.types.is_nested(column.type):
        for inner in column.flatten() if arrow.types.is_struct(column.type) else [column.values]:
            _check_times_of_day(inner)


def _map_marker(kind: Any) -> Callable[[Any], Any] | None:
    """Returns a function that wraps a value's maps as `MapItems`, or None if the type has none."""
    types = _arrow().types
    if types.is_map(kind):
        inner = _map_marker(kind.item_type) or (lambda item: item)
        return lambda value: None if value is None else MapItems((k, inner(v)) for k, v in value)
    if types.is_struct(kind):
        marks = {field.name: mark for field in kind if (mark := _map_marker(field.type))}
        if marks:
            return lambda value: value and value | {n: mark(value[n]) for n, mark in marks.items()}
    elif types.is_nested(kind) and (mark_item := _map_marker(kind.value_type)):
        return lambda value: value and list(map(mark_item, value))
    return None


@contextmanager
def spooled(groups: Iterable[list[Any]], schema: Any) -> Iterator[tuple[Any, Iterator[Any]]]:
    """Converts groups of rows to tables, and finds a schema that all can be conformed to.

    They wait on disk meanwhile, since a later row may widen a column or add one.
    """
    from asyncmr.formats import arrow_columns

    with tempfile.TemporaryFile(dir=".") as spool:
        schemas = []
        for rows in groups:
            table = arrow_columns.table_of(rows, schema)
            schemas.append(table.schema)
            pickle.dump(table, spool)
        spool.seek(0)
        tables = (pickle.load(spool) for _ in schemas)
        yield arrow_columns.unified(schemas) if schema is None else schema, tables


def row_groups(pairs: Iterator[Pair]) -> Iterator[list[Any]]:
    """Collects pairs into row groups. Each row is serialized at once, as the job may reuse it."""
    while True:
        packed, size = [], 0
        for key, value in islice(pairs, _GROUP_ROWS):
            packed.append(kernel.pack_value(as_row(key, value)))
            if (size := size + len(packed[-1])) >= _GROUP_BYTES:
                break
        if not packed:
            return
        yield list(map(kernel.unpack_value, packed))
