"""Applies functions to the groups of a table, which gives one row for each group.

Arrow's hash table misses the processor's caches once it has many groups. Ids, days and other whole
numbers that lie close together need none: each is its own place in an array.
"""

from typing import Any

import pyarrow as pa
from pyarrow import compute

from asyncmr import kernel
from asyncmr.columnar.keys import one_array, split_by_hash

_IS = pa.types
_GROUPS_AT_ONCE = 1 << 16
_SAMPLED_SLICES, _SLICE_ROWS = 32, 512


def grouped(table: pa.Table, by: list[str], functions: dict[str, str]) -> pa.Table:
    """`functions` has one for each other column, which keeps its name. `null` types stay so."""
    untyped = [n for n, f in functions.items() if _IS.is_null(table[n].type) and f != "count"]
    applied = {name: function for name, function in functions.items() if name not in untyped}
    columns = _by_position(table, by, applied) or _by_hash(table, by, applied)
    columns |= {name: pa.nulls(len(columns[by[0]])) for name in untyped}
    return pa.table({name: columns[name] for name in [*by, *functions]})


def _by_hash(table: pa.Table, by: list[str], functions: dict[str, str]) -> dict[str, Any]:
    """Arrow needs over 100 bytes for each group, so many groups are taken a share at a time."""
    count = -(-len(table) // _GROUPS_AT_ONCE)
    if count > 1 and _has_many_groups(table, by):
        shares = split_by_hash(table, by, count, salt=1)  # Unlike that which chose the reducer.
    else:
        shares = [table]
    applied = list(functions.items())
    found = pa.concat_tables(s.group_by(by, use_threads=False).aggregate(applied) for s in shares)
    return {n: found[n] for n in by} | {n: found[f"{n}_{f}"] for n, f in functions.items()}


def _has_many_groups(table: pa.Table, by: list[str]) -> bool:
    step = len(table) // _SAMPLED_SLICES
    slices = (table.select(by).slice(start, _SLICE_ROWS) for start in range(0, len(table), step))
    sample = pa.concat_tables(slices)
    return len(sample.group_by(by, use_threads=False).aggregate([])) > len(sample) // 4


def _is_whole(kind: Any) -> bool:
    return bool(_IS.is_integer(kind) and kind != pa.uint64())


def _by_position(table: pa.Table, by: list[str], functions: dict[str, str]) -> dict[str, Any]:
    """Empty if the keys or the values are not of a kind that allows it."""

    def is_foldable(name: str) -> bool:
        kind, function = table[name].type, functions[name]
        return function == "count" or _is_whole(kind) or (function, kind) == ("sum", pa.float64())

    keys = table[by[0]]
    if len(by) > 1 or not (_is_whole(keys.type) and all(map(is_foldable, functions))):
        return {}
    least, most = compute.min_max(keys).as_py().values()
    if least is None or most - least >= len(table):
        return {}
    size = most - least + 2  # The last place is for null.
    places = one_array(compute.subtract(keys.cast(pa.int64()), least).fill_null(size - 1))
    counts = _folded(places, None, "count", size)
    used = compute.indices_nonzero(counts).cast(pa.int64())
    found = compute.if_else(compute.equal(used, size - 1), None, compute.add(used, least))
    columns = {by[0]: found.cast(keys.type)}
    for name, function in functions.items():
        values, own_places, own_counts = table[name], places, counts
        if values.null_count:
            own_places = one_array(places.filter(values.is_valid()))
            own_counts = _folded(own_places, None, "count", size)
        if function == "count":
            columns[name] = own_counts.take(used)
            continue
        wide = values.drop_null().cast(pa.int64() if _is_whole(values.type) else values.type)
        folded = _folded(own_places, one_array(wide), function, size).take(used)
        if values.null_count:
            folded = compute.if_else(compute.equal(own_counts.take(used), 0), None, folded)
        columns[name] = folded.cast(values.type)
    return columns


def _folded(places: pa.Array, values: Any, function: str, size: int) -> pa.Array:
    def view(array: pa.Array) -> Any:
        data = memoryview(array.buffers()[1] or b"").cast("B")
        own = data[8 * array.offset : 8 * (array.offset + len(array))]
        return own.cast("d") if _IS.is_floating(array.type) else own.cast("q")

    found = kernel.fold_slots(
        view(places), None if values is None else view(values), function, size
    )
    kind = pa.int64() if values is None else values.type
    return pa.Array.from_buffers(kind, size, [None, pa.py_buffer(found)])
