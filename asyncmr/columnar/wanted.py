"""The columns and types that a batch job asks of its input, and what its readers share."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from asyncmr.base.errors import BadInput
from asyncmr.columnar import schemas
from asyncmr.formats import Source, arrow_columns, hive, lines, parquet
from asyncmr.formats.arrow_columns import ColumnError
from asyncmr.formats.base import Pair

_IS = pa.types


@dataclass(frozen=True)
class Wanted:
    columns: Sequence[str] | None  # None stands for all.
    types: dict[str, Any]  # Of the columns that the job's `schema` names.
    batch_rows: int
    uses_threads: bool = False

    def among(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if self.columns is None or name in self.columns]

    def shaped(
        self,
        table: pa.Table,
        path: str,
        folders: Mapping[str, Any] = {},
        warn: Callable[[str], None] = lambda _: None,
    ) -> pa.Table:
        """Adds the columns that a file's directories stand for, and applies the job's types."""
        columns = dict(zip(table.schema.names, table.columns, strict=True))
        if len(columns) < table.num_columns:
            raise BadInput(f"{path} has two columns of one name")
        try:
            for name in self.among(name for name in folders if name not in columns):
                columns[name] = pa.repeat(self._of_folder(name, folders[name]), len(table))
            names = self.columns if self.columns is not None else [*(columns | self.types)]
            for name in (name for name in names if name not in columns):
                if name not in self.types:
                    raise BadInput(f"{path} has no column {name!r}")
                warn(f"an input has no column {name!r}, so that is null in its rows")
                columns[name] = pa.nulls(len(table))
            return pa.table({name: self._typed(name, columns[name]) for name in names})
        except ColumnError as error:
            raise BadInput(f"{path} does not fit `schema`: {error}") from None

    def _of_folder(self, name: str, value: Any) -> pa.Scalar:
        array = value if isinstance(value, pa.Array) else pa.array([value], pa.string())
        return self._typed(name, array)[0]

    def _typed(self, name: str, column: Any) -> Any:
        if (kind := self.types.get(name)) is None or kind == column.type:
            return column
        if pa.types.is_null(column.type) or schemas.plain_type(kind) == column.type:
            return schemas.conformed(pa.table({name: column}), pa.schema({name: kind}))[name]
        return arrow_columns.checked_cast(column, name, kind)

    def tables_of(
        self, pairs: Iterable[Pair], path: str, known: pa.Schema | None = None
    ) -> Iterator[pa.Table]:
        """Converts pairs as the Parquet format would. `known` has the types of all such pairs."""
        groups = parquet.row_groups(iter(pairs))
        try:
            with parquet.spooled(map(self._only_wanted, groups), None) as (schema, tables):
                schema = schema if known is None else known
                schema = pa.schema(map(schema.field, self.among(schema.names)))
                for table in tables:
                    yield self.shaped(
                        arrow_columns.conformed(table, schema), path, hive.columns_in(path)
                    )
        except ColumnError as error:
            raise BadInput(f"{path} cannot be read as one table: {error}") from None

    def _only_wanted(self, rows: list[Any]) -> list[Any]:
        """Another column need not have values of one type."""
        if self.columns is None:
            return rows
        rows = [{name: row[name] for name in self.among(row)} for row in rows]
        rows[0] = dict.fromkeys(self.among(self.types)) | rows[0]  # Or there might be no column.
        return rows

    def parsed(self, table: pa.Table) -> pa.Table:
        """Gives what Arrow has parsed as `parsed_as` its own types, or raises `ArrowInvalid`."""
        for kind, column in zip(table.schema.types, table.columns, strict=True):
            if schemas.contains(kind, _IS.is_decimal):  # The parsers let it outgrow its digits.
                column.validate(full=True)
        try:
            return pa.table({name: self._typed(name, table[name]) for name in table.schema.names})
        except ColumnError as error:
            raise pa.ArrowInvalid(str(error)) from None


def parsed_as(kind: Any) -> Any:
    """Arrow's parsers lack some types, and let small floats overflow. Those are cast afterwards."""
    if _IS.is_floating(kind):
        return pa.float64()
    return pa.int64() if _IS.is_duration(kind) else schemas.plain_type(kind)


def transcoded(chunk: bytes, source: Source) -> bytes | None:
    """A chunk in UTF-8, or None if it is not valid in the source's encoding."""
    codec = lines.line_codec(source.encoding)
    try:
        text = chunk.decode(codec)
    except UnicodeDecodeError:
        return None
    return chunk if codec == "utf-8" else text.encode()


def parse_or_reject(
    rows: list[tuple[int, bytes]],
    parse: Callable[[bytes], pa.Table],
    reject: Callable[[int, bytes, Exception], None],
) -> Iterator[pa.Table]:
    """Parses rows together. If Arrow refuses them, it finds those at fault by halving."""
    try:
        found = [parse(b"".join(row for _, row in rows))] if rows else []
    except pa.ArrowInvalid as error:
        if len(rows) == 1:
            reject(*rows[0], error)
            return
        found = None
    if found is None:
        yield from parse_or_reject(rows[: len(rows) // 2], parse, reject)
        yield from parse_or_reject(rows[len(rows) // 2 :], parse, reject)
    else:
        yield from found
