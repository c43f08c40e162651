"""Converts what a batch job yields to Arrow tables: Arrow data, data frames and dicts."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from asyncmr.columnar import schemas
from asyncmr.formats import arrow_columns
from asyncmr.formats.arrow_columns import ColumnError

_SMALL_BYTES = 64 << 10


def is_table(value: Any) -> bool:
    is_frame = hasattr(value, "columns") or hasattr(value, "__arrow_c_stream__")
    return is_frame or isinstance(value, Mapping)


def tables_in(returned: Any) -> Iterator[pa.Table]:
    """A method may yield its tables, or return one, a list of them or None."""
    if returned is not None:
        is_several = isinstance(returned, Iterable) and not is_table(returned)
        for item in returned if is_several else [returned]:
            yield from map(_compact, _tables_of(item))


def _tables_of(item: Any) -> Iterable[pa.Table]:
    if isinstance(item, pa.Table):
        return [item]
    if isinstance(item, pa.RecordBatch):
        return [pa.Table.from_batches([item])]
    if isinstance(item, Mapping):
        return [_from_columns(item)]
    if _library_of(item) == "pandas" and hasattr(item, "columns"):
        return [_from_pandas(item)]
    if _library_of(item) == "polars" and hasattr(item, "to_arrow") and hasattr(item, "schema"):
        # Its stream has views, which few of Arrow's functions take.
        return [_from_columns({series.name: series for series in item})]
    if hasattr(item, "__arrow_c_stream__") and not hasattr(item, "dtype"):  # A Series has one.
        return _from_stream(pa.RecordBatchReader.from_stream(item))
    raise TypeError(
        "a batch job yields Arrow data, a pandas or Polars DataFrame, or a dict of columns, "
        f"not the {type(item).__name__} {item!r:.80}"
    )


def _library_of(value: Any) -> str:
    found = (base.__module__.partition(".")[0] for base in type(value).__mro__)
    return next((name for name in found if name in ("pandas", "polars")), "")


def _from_stream(reader: Any) -> Iterator[pa.Table]:
    yield reader.schema.empty_table()
    yield from (pa.Table.from_batches([batch]) for batch in reader)


def _from_pandas(frame: Any) -> pa.Table:
    """A named index, as `groupby` leaves, holds data. So does any that is not of integers."""
    index = frame.index
    levels = [
        level
        for level, name in enumerate(index.names)
        if name not in frame.columns
        and (name is not None or index.get_level_values(level).dtype.kind not in "iu")
    ]
    frame = frame.reset_index(levels) if levels else frame
    if not frame.columns.is_unique:
        raise ColumnError(frame.columns[frame.columns.duplicated()][0], "is in the frame twice")
    return _from_columns(dict(frame.items()))


def _from_columns(columns: Mapping[Any, Any]) -> pa.Table:
    arrays = {}
    for name, values in columns.items():
        try:
            arrays[name] = _column(name, values)
        except pa.ArrowException as error:
            raise ColumnError(name, f"has a type that Arrow lacks: {error}") from None
    first = next(iter(arrays), "")
    for name, array in arrays.items():
        if len(array) != len(arrays[first]):
            lengths = f"{len(array):,} rows, but {first!r} has {len(arrays[first]):,}"
            raise ColumnError(name, f"has {lengths}")
    return pa.table(arrays)


def _column(name: Any, values: Any) -> Any:
    """Arrays of other libraries are copied, since the job may fill them again."""
    if not isinstance(name, str):
        raise ColumnError(name, "needs a name that is text")
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if _library_of(values) == "polars" and hasattr(values, "to_arrow"):
        return values.to_arrow()
    if _library_of(values) == "pandas" and hasattr(values, "dtype"):
        if values.dtype != object:
            return pa.array(values.copy(), from_pandas=True)
        gaps = values.isna()
        values = [None if is_gap else value for value, is_gap in zip(values, gaps, strict=True)]
    if getattr(values, "ndim", 0) and hasattr(values, "__array__"):
        return _from_numpy(name, values.__array__() if not hasattr(values, "mask") else values)
    if not isinstance(values, list | tuple | range):
        raise ColumnError(name, f"must be an array or a list, not {values!r:.80}")
    return arrow_columns.array_of(list(values), name)


def _from_numpy(name: str, values: Any) -> Any:
    flat = values.flatten()
    array = arrow_columns.array_of(list(flat), name) if flat.dtype == object else pa.array(flat)
    for size in reversed(values.shape[1:]):
        array = pa.FixedSizeListArray.from_arrays(array, size)
    return array


def _is_view(kind: Any) -> bool:
    return bool(pa.types.is_string_view(kind) or pa.types.is_binary_view(kind))


def _compact(table: pa.Table) -> pa.Table:
    """A small slice would keep all of its batch in memory, without that being counted."""
    if any(schemas.contains(kind, _is_view) for kind in table.schema.types):
        table = schemas.conformed(table, schemas.plain(table.schema))  # Not every Arrow sizes them.
    if table.get_total_buffer_size() <= 4 * table.nbytes + _SMALL_BYTES:
        return table
    return schemas.copied(table)
