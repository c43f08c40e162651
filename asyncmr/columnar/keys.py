"""Compares, sorts and hashes rows by their key columns, which must have plain types.

All NaNs are one value, greater than any number, and -0.0 is 0.0. Nulls come last.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

import pyarrow as pa
from pyarrow import compute

from asyncmr import kernel
from asyncmr.base.errors import InvalidRequest
from asyncmr.columnar import schemas

_IS = pa.types
_HASHED_AT_ONCE = 1 << 15
_SPREAD = 0x9E3779B97F4A7C15  # Multiplying by it carries a change in any bit to the high bits.


def check_comparable(field: pa.Field, use: str) -> None:
    kind = getattr(field.type, "storage_type", field.type)
    if _IS.is_nested(kind) or _IS.is_interval(kind):
        raise InvalidRequest(
            f"{use} cannot take the column {field.name!r}, which is {field.type}; "
            "let map yield its parts as columns of their own"
        )


def one_array(column: Any) -> Any:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def canonical(column: Any) -> Any:
    """Gives floats that are one key the same bits."""
    if not _IS.is_floating(column.type):
        return column
    wide = compute.add(column.cast(pa.float64()), 0.0)
    return compute.if_else(compute.is_nan(wide), float("nan"), wide).cast(column.type)


def _flipped_if_negative(bits: Any) -> Any:
    """Makes the bits of floats, as integers, sort as the floats do. It is its own inverse."""
    return compute.if_else(compute.less(bits, 0), compute.bit_wise_xor(bits, (1 << 63) - 1), bits)


def comparable(column: Any) -> Any:
    """A column in the same order, of a type that Arrow can sort, group and take the least of."""
    kind = column.type
    if _IS.is_floating(kind):
        bits = one_array(canonical(column.cast(pa.float64()))).view(pa.int64())
        return _flipped_if_negative(bits)
    if isinstance(kind, pa.BaseExtensionType):
        return comparable(one_array(column).storage)
    return column.cast(pa.int64()) if _IS.is_duration(kind) else column


def restored(column: Any, kind: Any) -> Any:
    """Undoes `comparable`."""
    if _IS.is_floating(kind):
        return one_array(_flipped_if_negative(column)).view(pa.float64()).cast(kind)
    if isinstance(kind, pa.BaseExtensionType):
        return kind.wrap_array(one_array(restored(column, kind.storage_type)))
    return column.cast(kind)


def order_of(table: pa.Table, names: Sequence[str]) -> pa.Array:
    """The indices that sort a table. Equal rows keep their order."""
    # By number, since Arrow would take a name such as ".a" for a path.
    columns = {str(n): one_array(comparable(table[name])) for n, name in enumerate(names)}
    return compute.sort_indices(pa.table(columns), [(n, "ascending") for n in columns])


def sorted_by(table: pa.Table, names: Sequence[str]) -> pa.Table:
    return table.take(order_of(table, names))


def group_starts(table: pa.Table, names: Sequence[str]) -> pa.Array:
    """In a sorted table, the index of each group's first row."""

    def changes(column: Any) -> Any:
        before, after = column[:-1], column[1:]
        nullness = compute.xor(compute.is_null(before), compute.is_null(after))
        if _IS.is_null(column.type):
            return nullness
        return compute.coalesce(compute.not_equal(before, after), nullness)

    if not len(table):
        return pa.array([], pa.uint64())
    changed = reduce(compute.or_, (changes(one_array(comparable(table[n]))) for n in names))
    return compute.indices_nonzero(pa.concat_arrays([pa.array([True]), changed]))


def shown(table: pa.Table, names: Sequence[str], row: int) -> str:
    return ", ".join(f"{name}={table[name][row].as_py()!r:.200}" for name in names)


def _hashes(column: Any) -> pa.Array:
    column = one_array(comparable(column))
    if _IS.is_boolean(column.type) or _IS.is_null(column.type):
        column = column.cast(pa.uint8())
    start, end = column.offset, column.offset + len(column)
    *others, data = (memoryview(buffer or b"").cast("B") for buffer in column.buffers())
    if len(others) == 2:
        hashed = kernel.hash_values(data, others[1][4 * start : 4 * end + 4].cast("i"), 0)
    else:
        width = column.type.byte_width
        hashed = kernel.hash_values(data[start * width : end * width], None, width)
    hashes = pa.Array.from_buffers(pa.uint64(), len(column), [None, pa.py_buffer(hashed)])
    if column.null_count:
        return compute.if_else(column.is_null(), _unsigned(0), hashes)
    return hashes


def _unsigned(number: int) -> pa.Scalar:
    return pa.scalar(number, pa.uint64())


def _partitions(rows: pa.RecordBatch, count: int, salt: int) -> pa.Array:
    mixed = _unsigned(0)
    for column in rows.columns:
        mixed = compute.multiply(compute.add(mixed, _hashes(column)), _unsigned(_SPREAD))
    for _ in range(salt):
        folded = compute.bit_wise_xor(mixed, compute.shift_right(mixed, _unsigned(29)))
        mixed = compute.multiply(folded, _unsigned(_SPREAD))
    high = compute.shift_right(mixed, _unsigned(32))
    return compute.shift_right(compute.multiply(high, _unsigned(count)), _unsigned(32)).cast(
        "int32"
    )


def split_by_hash(
    table: pa.Table, names: Sequence[str], count: int, salt: int = 0
) -> list[pa.Table]:
    if count == 1 or not len(table):
        return [table] * count
    batches = table.select(names).to_batches(_HASHED_AT_ONCE)
    chosen = pa.concat_arrays([_partitions(rows, count, salt) for rows in batches if len(rows)])
    counted = compute.value_counts(chosen).flatten()
    sizes = dict(zip(*(column.to_pylist() for column in counted), strict=True))
    table, start, shares = table.take(compute.sort_indices(chosen)), 0, []
    for partition in range(count):
        shares.append(table.slice(start, size := sizes.get(partition, 0)))
        start += size
    return shares


def split_at(table: pa.Table, cuts: pa.Table) -> list[pa.Table]:
    """Sorts a table by the columns of `cuts`, and starts a new share at each of its rows."""
    order = order_of(
        schemas.concatenated([cuts, table.select(cuts.schema.names)]), cuts.schema.names
    )
    is_row = compute.greater_equal(order, _unsigned(len(cuts)))
    places = compute.indices_nonzero(compute.invert(is_row)).to_pylist()
    table = table.take(compute.subtract(order.filter(is_row), _unsigned(len(cuts))))
    edges = [0, *(place - index for index, place in enumerate(places)), len(table)]
    return [table.slice(start, end - start) for start, end in pairwise(edges)]
