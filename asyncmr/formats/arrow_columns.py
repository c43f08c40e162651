"""Converts Python values to Arrow columns without losing information.

By default, pyarrow takes a column's type from its first value and coerces later values to fit. That
can drop a time zone, a time of day, nanoseconds or a field. This module widens the type to hold
every value, or raises an error that names the column. Importing it needs pyarrow.
"""

from datetime import datetime, time, timedelta
from functools import reduce
from itertools import accumulate, chain
from typing import Any

import pyarrow as pa
from pyarrow import compute

from asyncmr.base import python_values
from asyncmr.formats.rows import MapItems

_IS = pa.types
_PLAIN = {bool, int, float, str, bytes}
_EMPTY_LISTS = pa.list_(pa.null())  # Also the type of empty maps, whose key type is not known yet.


class ColumnError(ValueError):
    """A column's values cannot be written without losing information."""

    def __init__(self, name: str, problem: object) -> None:
        super().__init__(f"the column {name!r} {problem}")


def table_of(rows: list[dict[Any, Any]], schema: pa.Schema | None) -> pa.Table:
    columns = _columns_of(rows, "", None if schema is None else list(schema))
    return pa.table(columns, schema=schema)


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Converts a table to a wider schema from `unified`. Columns that it lacks become nulls."""

    def column(field: pa.Field) -> Any:
        if field.name not in table.schema.names:
            return pa.nulls(len(table), field.type)
        own = table[field.name]
        if own.type != field.type and _IS.is_nested(field.type):
            return array_of(own.to_pylist(), field.name, field.type)
        return checked_cast(own, field.name, field.type)

    return pa.table([column(field) for field in schema], schema=schema)


def unified(schemas: list[pa.Schema]) -> pa.Schema:
    """Returns the narrowest schema that can hold the rows of all these schemas."""
    return pa.schema(_wider_fields([field for schema in schemas for field in schema], ""))


def _wider_fields(fields: list[pa.Field], prefix: str) -> dict[str, pa.DataType]:
    found: dict[str, pa.DataType] = {}
    for field in fields:
        found[field.name] = _wider(
            found.get(field.name, pa.null()), field.type, prefix + field.name
        )
    return found


def _wider(one: Any, other: Any, name: str) -> Any:
    """Returns a type that holds the values of both types, or raises `ColumnError`."""
    both = one, other
    if one == other or pa.null() in both:
        return other if one == pa.null() else one
    if _EMPTY_LISTS in both and any(map(_IS.is_map, both)):
        return other if one == _EMPTY_LISTS else one
    if all(map(_IS.is_struct, both)):
        return pa.struct(_wider_fields([*one, *other], f"{name}."))
    if all(map(_IS.is_list, both)):
        return pa.list_(_wider(one.value_type, other.value_type, name))
    if all(map(_IS.is_map, both)):
        keys = _wider(one.key_type, other.key_type, name)
        return pa.map_(keys, _wider(one.item_type, other.item_type, name))
    if all(map(_IS.is_timestamp, both)) and bool(one.tz) == bool(other.tz):
        unit = "ns" if "ns" in (one.unit, other.unit) else "us"
        return pa.timestamp(unit, one.tz if one.tz == other.tz else "UTC")
    if pa.uint64() in both and all(map(_IS.is_integer, both)):
        return pa.uint64()  # A negative value is refused when it is cast.
    is_lossy = any(map(_IS.is_decimal, both)) and any(map(_IS.is_floating, both))
    if not is_lossy:
        try:
            schemas = [pa.schema({name: each}) for each in both]
            return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
        except pa.ArrowException:
            pass
    raise ColumnError(name, f"has both {_described(one)} and {_described(other)}; convert one")


def _described(kind: Any) -> str:
    if _IS.is_timestamp(kind):
        return f"datetimes {'with' if kind.tz else 'without'} a time zone"
    return "dates" if _IS.is_date(kind) else f"values of type {kind}"


def array_of(values: list[Any], name: str, wanted: Any = None) -> Any:
    """Builds a column of the wanted type, or else of the narrowest type that holds the values."""
    kinds = set(map(type, values)) - {type(None)}
    try:
        if kinds == {int} and wanted and _IS.is_decimal(wanted):  # They may be past 64 bits.
            return pa.array(values, wanted)
        if _is_uniform(values, kinds):
            array = _uniform_array(values)
            if wanted is None or not _IS.is_nested(array.type):
                return checked_cast(array, name, wanted)
        values = list(map(_to_python, values))
        present = [value for value in values if value is not None]
        if not present:
            return pa.nulls(len(values), wanted)
        if all(isinstance(value, dict | list | tuple | set) for value in present):
            return _nested_array(values, present, name, wanted)
        return checked_cast(_mixed_array(values, present, name), name, wanted)
    except (pa.ArrowException, OverflowError) as error:
        raise ColumnError(name, f"cannot be written: {error}") from None


def _is_uniform(values: list[Any], kinds: set[type]) -> bool:
    """Whether all values have one built-in type, or are numpy numbers or vectors of one dtype."""
    if len(kinds) != 1 or kinds <= _PLAIN:
        return len(kinds) == 1
    if next(iter(kinds)).__module__ != "numpy":
        return False
    shapes = {(value.dtype, value.ndim) for value in values if value is not None}
    dtype, dimensions = shapes.pop()
    return not shapes and dtype.kind in "biuf" and dimensions <= 1


def _to_python(value: Any) -> Any:
    if value is None or type(value) in _PLAIN or isinstance(value, dict | list | tuple):
        return value
    if python_values.is_missing(value):
        return None
    items = python_values.contents_of(value)
    return python_values.scalar(value) if items is None else items


def _uniform_array(values: list[Any]) -> Any:
    """Builds an array from values that are all of one kind."""
    try:
        return pa.array(values)
    except OverflowError:
        return pa.array(values, pa.uint64())


def _kind_of(value: Any) -> object:
    """Returns a key that is equal for values that Arrow can put in one array without loss."""
    if isinstance(value, datetime):
        return type(value), value.tzinfo and str(value.tzinfo)
    return type(value), getattr(value, "dtype", None)


def _mixed_array(values: list[Any], present: list[Any], name: str) -> Any:
    """Builds an array for each kind of value, then joins them in order under the widest type."""
    if any(isinstance(value, time) and value.tzinfo for value in present):
        raise ColumnError(name, "has a time of day with a time zone, which Parquet cannot hold")
    places: dict[object, list[int]] = {}
    for index, value in enumerate(values):
        places.setdefault(_kind_of(value), []).append(index)
    arrays = [_of_one_kind([values[index] for index in group]) for group in places.values()]
    kind = reduce(lambda one, other: _wider(one, other, name), (array.type for array in arrays))
    order = list(chain(*places.values()))
    joined = pa.concat_arrays([checked_cast(array, name, kind) for array in arrays])
    return joined.take(sorted(range(len(order)), key=order.__getitem__))


def _of_one_kind(values: list[Any]) -> Any:
    array = _uniform_array(values)
    if isinstance(values[0], datetime) and any(getattr(v, "nanosecond", 0) for v in values):
        return pa.array(values, pa.timestamp("ns", array.type.tz))
    if isinstance(values[0], timedelta) and any(getattr(v, "nanoseconds", 0) for v in values):
        return pa.array(values, pa.duration("ns"))
    return array


def checked_cast(array: Any, name: str, wanted: Any) -> Any:
    """Casts an array, and raises `ColumnError` if that loses information.

    Arrow's safe cast refuses to turn 1.5 into 1, but allows the losses that `_cast_lost_data` looks
    for.
    """
    own = array.type
    if wanted is None or own == wanted:
        return array
    try:
        if _IS.is_integer(own) and _IS.is_decimal(wanted):  # A cast wants room for any integer.
            return pa.array(array.to_pylist(), wanted)
        cast = array.cast(wanted)
    except pa.ArrowNotImplementedError:  # Such as to a dictionary's or an extension's type.
        return pa.array(array.to_pylist(), wanted)
    except pa.ArrowException as error:
        raise ColumnError(name, f"cannot be written as {wanted}: {error}") from None
    if _cast_lost_data(array, cast):
        raise ColumnError(name, f"has {_described(own)}, which {wanted} cannot hold")
    return cast


def _cast_lost_data(array: Any, cast: Any) -> bool:
    own, wanted = array.type, cast.type
    if _IS.is_timestamp(own) and _IS.is_temporal(wanted):
        if _IS.is_timestamp(wanted):
            return bool(own.tz) != bool(wanted.tz)
        return bool(own.tz) or not (_IS.is_date(wanted) and cast.cast(own).equals(array))
    if _IS.is_floating(own) and _IS.is_floating(wanted):
        before, after = (compute.is_inf(side.cast(pa.float64())) for side in (array, cast))
        return not before.equals(after)
    is_number = _IS.is_integer(own) or _IS.is_floating(own)
    return is_number and _IS.is_boolean(wanted) and not cast.cast(own).equals(array)


def _columns_of(rows: list[Any], prefix: str, wanted: list[pa.Field] | None) -> dict[str, Any]:
    names = dict.fromkeys(name for row in rows for name in row)
    kinds = names if wanted is None else {field.name: field.type for field in wanted}
    for name in names:
        if not isinstance(name, str):
            raise ColumnError(f"{prefix}{name}", "needs a name that is text, or a map's type")
        if name not in kinds:
            raise ColumnError(prefix + name, "is in a row, but the schema lacks it")
    return {n: array_of([row.get(n) for row in rows], prefix + n, kinds[n]) for n in kinds}


def _as_struct(value: Any, names: list[str]) -> dict[str, Any]:
    """Converts a tuple of fields in order, or a list of (name, value) pairs, to a dict."""
    return dict(zip(names, value, strict=True) if isinstance(value, tuple) else value)


def _nested_array(values: list[Any], present: list[Any], name: str, wanted: Any) -> Any:
    """Builds a struct, map or list column. `present` is `values` without the Nones."""
    dicts = sum(isinstance(value, dict) for value in present)
    is_map = _IS.is_map(wanted) if wanted else any(type(value) is MapItems for value in present)
    if wanted and _IS.is_struct(wanted) and dicts < len(present):
        names = [field.name for field in wanted]
        values = [None if value is None else _as_struct(value, names) for value in values]
        dicts = len(present)
    if dicts and not is_map:
        if dicts < len(present) or (wanted and not _IS.is_struct(wanted)):
            raise ColumnError(name, f"has dicts beside {_described(wanted or 'list')}")
        fields = _columns_of([value or {} for value in values], f"{name}.", wanted and list(wanted))
        if not fields:
            return pa.array(values)
        nulls = pa.array([value is None for value in values])
        struct = pa.StructArray.from_arrays(list(fields.values()), list(fields), mask=nulls)
        return checked_cast(struct, name, wanted)

    *starts, end = accumulate((len(value or ()) for value in values), initial=0)
    marked = (None if value is None else start for value, start in zip(values, starts, strict=True))
    offsets = pa.array([*marked, end], pa.int32())  # A null offset makes a null list.
    items = [item for v in present for item in (v.items() if isinstance(v, dict) else v)]
    if is_map and (items or wanted):
        items = [(item["key"], item["value"]) if type(item) is dict else item for item in items]
        keys = array_of([key for key, _ in items], name, wanted and wanted.key_type)
        mapped = array_of([item for _, item in items], name, wanted and wanted.item_type)
        return checked_cast(pa.MapArray.from_arrays(offsets, keys, mapped), name, wanted)
    inner = array_of(items, name, getattr(wanted, "value_type", None))
    return checked_cast(pa.ListArray.from_arrays(offsets, inner), name, wanted)
