"""Applies functions to the groups of a table, which gives one row for each group.

Arrow's hash table misses the processor's caches once it has many groups. Ids, days and other whole
numbers that lie close together need none: each is its own place in an array. Texts get their places
from the kernel's table, which fetches many from memory at once.
"""

from collections.abc import Callable
from typing import Any

import pyarrow as pa
from pyarrow import compute

from asyncmr import kernel
from asyncmr.columnar.keys import one_array, split_by_hash

_IS = pa.types
# Each row's place, the number of places, and a function that gives the keys of the used ones.
Placed = tuple[pa.Array, int, Callable[[pa.Array], pa.Array]]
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


def _placed_numbers(keys: Any) -> Placed | None:
    least, most = compute.min_max(keys).as_py().values()
    if least is None or most - least >= len(keys):
        return None
    for_null = most - least + 1

    def keys_at(places: pa.Array) -> pa.Array:
        numbers = compute.add(places, least)
        return compute.if_else(compute.equal(places, for_null), None, numbers).cast(keys.type)

    places = compute.subtract(keys.cast(pa.int64()), least).fill_null(for_null)
    return one_array(places), for_null + 1, keys_at


def _placed_texts(keys: Any) -> Placed | None:
    if keys.type not in (pa.string(), pa.binary()) or keys.null_count or not len(keys):
        return None
    keys = one_array(keys)
    offsets, data = (memoryview(buffer or b"").cast("B") for buffer in keys.buffers()[1:])
    own = offsets[4 * keys.offset : 4 * (keys.offset + len(keys) + 1)].cast("i")
    places, firsts = (
        pa.Array.from_buffers(pa.int64(), len(found) // 8, [None, pa.py_buffer(found)])
        for found in kernel.number_values(data, own)
    )
    return places, len(firsts), lambda _: keys.take(firsts)  # Every place is used.


def _by_position(table: pa.Table, by: list[str], functions: dict[str, str]) -> dict[str, Any]:
    """Empty if the keys or the values are not of a kind that allows it."""

    def is_foldable(name: str) -> bool:
        kind, function = table[name].type, functions[name]
        return function == "count" or _is_whole(kind) or (function, kind) == ("sum", pa.float64())

    if len(by) > 1 or not all(map(is_foldable, functions)):
        return {}
    keys = table[by[0]]
    if not (placed := _placed_numbers(keys) if _is_whole(keys.type) else _placed_texts(keys)):
        return {}
    places, size, keys_at = placed
    counts = _folded(places, None, "count", size)
    used = compute.indices_nonzero(counts).cast(pa.int64())
    columns = {by[0]: keys_at(used)}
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
