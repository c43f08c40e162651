"""Parquet, through pyarrow."""

import pickle
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from itertools import islice
from typing import IO, Any

from asyncmr.errors import BadInput, InvalidRequest
from asyncmr.formats.base import Format, Pair, Source
from asyncmr.formats.rows import as_row
from asyncmr.tasks import Splitting
from asyncmr.worker import kernel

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
    """In: (row number, {column: value}), of `columns` only if given. Out: a row for each pair.

    Without a pyarrow `schema`, each part file takes its types from its own rows.
    """

    columns: Sequence[str] | None = None
    schema: Any = None
    codec: str = "snappy"
    splitting = "scan"

    def _finest_splitting(self, encoding: str) -> Splitting:
        _arrow()
        return "scan"

    def _open(self, source: Source) -> Any:
        arrow = _arrow()
        try:
            return arrow.parquet.ParquetFile(source.file)
        except (arrow.ArrowException, OSError) as error:
            raise BadInput(f"{source.path} is cut short or is not Parquet: {error}") from None

    def _groups(self, file: Any) -> Iterator[tuple[int, int]]:
        """Each row group's offset, and the number of its first row."""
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
        if not source.file.peek(1):  # type: ignore[attr-defined]
            return
        file = self._open(source)
        if absent := set(self.columns or ()) - set(file.schema_arrow.names):
            raise BadInput(f"{source.path} has no column {min(absent)!r}")
        for index, (offset, row) in enumerate(self._groups(file)):
            if source.end is None or source.start <= offset < source.end:
                for batch in file.iter_batches(
                    _BATCH_ROWS, [index], self.columns, use_threads=False
                ):
                    yield from enumerate(batch.to_pylist(), row)
                    row += batch.num_rows

    def write(self, file: IO[bytes], pairs: Iterator[Pair]) -> None:
        """Row groups wait on disk, since a later row may widen a column or bring a new one."""
        arrow = _arrow()
        with tempfile.TemporaryFile(dir=".") as spool:
            schemas = []
            for rows in _row_groups(pairs):
                table = self._table(rows)
                schemas.append(table.schema)
                pickle.dump(table, spool)
            schema = self.schema or arrow.unify_schemas(schemas, promote_options="permissive")
            spool.seek(0)
            with arrow.parquet.ParquetWriter(file, schema, compression=self.codec) as writer:
                for _ in schemas:
                    tables = [schema.empty_table(), pickle.load(spool)]
                    table = arrow.concat_tables(tables, promote_options="permissive")
                    writer.write_table(table.cast(schema))

    def _table(self, rows: list[Any]) -> Any:
        arrow = _arrow()
        if not self.schema:
            return arrow.Table.from_struct_array(arrow.array(rows))
        if extra := {name for row in rows for name in row} - set(self.schema.names):
            raise ValueError(f"a row has the column {min(extra)!r}, which the schema lacks")
        columns = [_column([row.get(f.name) for row in rows], f.type) for f in self.schema]
        return arrow.Table.from_arrays(columns, schema=self.schema)


def _column(values: list[Any], kind: Any) -> Any:
    """A cast comes first, since it refuses to make 1 of 1.5. Some types cannot be inferred."""
    arrow = _arrow()
    try:
        return arrow.array(values).cast(kind)
    except (NotImplementedError, TypeError, OverflowError):
        return arrow.array(values, kind)


def _row_groups(pairs: Iterator[Pair]) -> Iterator[list[Any]]:
    """Rows are packed as they come, since the job may change them afterwards."""
    while True:
        packed, size = [], 0
        for key, value in islice(pairs, _GROUP_ROWS):
            packed.append(kernel.pack_value(as_row(key, value)))
            if (size := size + len(packed[-1])) >= _GROUP_BYTES:
                break
        if not packed:
            return
        yield list(map(kernel.unpack_value, packed))
