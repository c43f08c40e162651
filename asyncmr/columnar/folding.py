"""Computes a batch job's declared aggregates, in three stages, so that maps can do most of it.

`start` turns rows into states, with one row for each group. `merge` joins the states of a group,
and `finish` turns them into results.

A column for `count_distinct` counts as one more key until `finish`, so that a group with many
distinct values can spill like any others. With several such columns, each has states of its own, in
which the others are null.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import compute

from asyncmr.base.errors import BadInput, InvalidRequest
from asyncmr.columnar import keys, schemas
from asyncmr.columnar.aggregating import grouped

_IS = pa.types
# The states that each function needs of its column.
STATES = {
    "sum": ["sum"],
    "count": ["count"],
    "mean": ["sum", "count"],
    "min": ["min"],
    "max": ["max"],
    "count_distinct": ["distinct"],
}
_WIDE_INTEGER = pa.decimal128(38, 0)
_SUMMED_DIGITS = 19  # How many digits the sum of any number of rows can have beyond one row's.


class State(NamedTuple):
    kind: str
    column: str | None

    @property
    def name(self) -> str:
        return f"{self.kind} {self.column!r}"  # Unlike a key's, which `Fold` numbers.


class Fold:
    def __init__(self, group_by: Sequence[str], declared: Mapping[Any, Any]) -> None:
        self.group_by = list(group_by)
        self.outputs = {name: _checked(name, how, group_by) for name, how in declared.items()}
        needed = [State(kind, c) for c, f in self.outputs.values() for kind in STATES[f]]
        states = list(dict.fromkeys(needed))
        self.distinct = [state for state in states if state.kind == "distinct"]
        self.folded = [state for state in states if state.kind != "distinct"]
        self.columns = list(dict.fromkeys([*group_by, *(s.column for s in states if s.column)]))
        # Without `group_by`, all rows share one key, which is null.
        self.keys = [f"key {index}" for index in range(len(group_by) or 1)]
        self.state_keys = self.keys + [state.name for state in self.distinct]

    def check(self, schema: pa.Schema) -> None:
        for column, function in self.outputs.values():
            if function in ("min", "max", "count_distinct"):
                keys.check_comparable(schema.field(column), function)
            elif function != "count":
                _sum_type(schema.field(column), function)

    def start(self, rows: pa.Table) -> pa.Table:
        found = [keys.comparable(rows[name]) for name in self.group_by] or [pa.nulls(len(rows))]
        own = dict(zip(self.keys, found, strict=True))
        values = {state.name: _first_value(state, rows) for state in self.folded}
        functions = {state.name: state.kind for state in self.folded}
        tables = []
        for distinct in self.distinct or [State("", None)]:
            by = dict(own)
            if distinct.column:
                by[distinct.name] = keys.comparable(rows[distinct.column])
            tables.append(grouped(pa.table(by | values), list(by), functions))
            values, functions = {}, {}
        return pa.concat_tables(tables, promote_options="default")

    def merge(self, several: list[pa.Table]) -> pa.Table:
        """Sums of integers are in 64 bits only for as long as none can overflow."""
        for name in (state.name for state in self.folded if state.kind == "sum"):
            columns = [table[name] for table in several if not _IS.is_null(table[name].type)]
            is_narrow = all(column.type == pa.int64() for column in columns)
            if not is_narrow or sum(map(_bound_of_sum, columns)) >= 1 << 63:
                several = [_widened(table, name) for table in several]
        return grouped(schemas.concatenated(several), self.state_keys, self._merging())

    def settled(self, states: pa.Table, schema: pa.Schema) -> pa.Table:
        """Gives states the one schema that all have for rows of `schema`."""
        empty = self.start(schema.empty_table())
        for name in (state.name for state in self.folded if state.kind == "sum"):
            states, empty = _widened(states, name), _widened(empty, name)
        return schemas.conformed(states, empty.schema)

    def _merging(self) -> dict[str, str]:
        return {s.name: "sum" if s.kind == "count" else s.kind for s in self.folded}

    def finish(self, merged: Iterable[pa.Table], schema: pa.Schema) -> Iterator[pa.Table]:
        """Takes merged and settled states in order of their keys, and the schema of the rows."""
        for states in self._per_group(merged) if self.distinct else merged:
            own = zip(self.group_by, self.keys, strict=False)
            columns = {n: keys.restored(states[key], schema.field(n).type) for n, key in own}
            groups = pa.table(columns)
            for name, (column, function) in self.outputs.items():
                kind = schema.field(column).type if column else None
                columns[name] = _result(states, column, function, kind, groups)
            yield pa.table(columns)

    def _per_group(self, merged: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """Counts distinct values. A table's last group may go on in the next, so it waits."""
        counting = self._merging() | {state.name: "count" for state in self.distinct}
        adding = self._merging() | {state.name: "sum" for state in self.distinct}
        waiting: list[pa.Table] = []
        for states in merged:
            counted = grouped(states, self.keys, counting)
            groups = grouped(schemas.concatenated([*waiting, counted]), self.keys, adding)
            groups = keys.sorted_by(groups, self.keys)
            waiting = [groups.slice(max(0, len(groups) - 1))]
            yield groups.slice(0, max(0, len(groups) - 1))
        yield from waiting


def _checked(name: Any, how: Any, group_by: Sequence[str]) -> tuple[Any, str]:
    is_pair = isinstance(name, str) and isinstance(how, tuple | list) and len(how) == 2
    if not (is_pair and isinstance(how[0], str | None) and isinstance(how[1], str)):
        raise InvalidRequest(f"reduce maps a name to (COLUMN, FUNCTION), not {name!r} to {how!r}")
    column, function = how
    if function not in STATES:
        raise InvalidRequest(f"unknown function {function!r}; choose from {', '.join(STATES)}")
    if column is None and function != "count":
        raise InvalidRequest(f"{function} needs a column; only count takes None, to count rows")
    if name in group_by:
        raise InvalidRequest(f"{name!r} is in group_by, so give that aggregate another name")
    return column, function


def _first_value(state: State, rows: pa.Table) -> Any:
    """The column that a state's function is first applied to."""
    if state.column is None:
        return pa.repeat(True, len(rows))
    column = rows[state.column]
    if state.kind == "count" or _IS.is_null(column.type):
        return column
    if state.kind != "sum":
        return keys.comparable(column)
    kind = _sum_type(rows.schema.field(state.column), "sum")
    if kind == _WIDE_INTEGER and not _IS.is_decimal(column.type):
        column = column if column.type == pa.uint64() else column.cast(pa.int64())
        kind = pa.int64() if _bound_of_sum(column) < 1 << 63 else kind
    return column.cast(kind)


def _bound_of_sum(column: Any) -> int:
    """Arrow lets a sum wrap around, so a quick type serves only where none can."""
    largest: int = max(abs(end or 0) for end in compute.min_max(column).as_py().values())
    return largest * len(column)


def _widened(states: pa.Table, name: str) -> pa.Table:
    if states[name].type != pa.int64():
        return states
    index = states.schema.get_field_index(name)
    return states.set_column(index, name, states[name].cast(_WIDE_INTEGER))


def _sum_type(field: pa.Field, function: str) -> Any:
    """A type in which no sum of the column's values overflows."""
    kind = field.type
    if _IS.is_floating(kind):
        return pa.float64()
    is_whole = _IS.is_integer(kind) or _IS.is_boolean(kind) or _IS.is_null(kind)
    if is_whole or (_IS.is_duration(kind) and function == "sum"):
        return _WIDE_INTEGER
    if _IS.is_decimal(kind) and (digits := kind.precision + _SUMMED_DIGITS) <= 76:
        return pa.decimal128(38, kind.scale) if digits <= 38 else pa.decimal256(76, kind.scale)
    hint = "; a CSV's cells are text unless `schema` types them" * _IS.is_string(kind)
    raise BadInput(f"{function} cannot take the column {field.name!r}, which is {kind}{hint}")


def _result(states: pa.Table, column: Any, function: str, kind: Any, groups: pa.Table) -> Any:
    first, *others = (states[State(each, column).name] for each in STATES[function])
    if function in ("count", "count_distinct") or _IS.is_null(kind):
        return first
    if function == "mean":
        return compute.divide(first.cast(pa.float64()), others[0].cast(pa.float64()))
    if function != "sum":
        return keys.restored(first, kind)
    return first if _IS.is_floating(kind) else narrowed(first, column, kind, groups)


def narrowed(sums: Any, column: Any, kind: Any, groups: pa.Table) -> Any:
    """Gives the exact sums of a column of the type `kind` their final type."""
    wanted = pa.uint64() if kind == pa.uint64() else pa.int64()
    if _IS.is_decimal(kind):
        wanted = pa.decimal128(38, kind.scale) if kind.precision <= 38 else sums.type
    try:
        return sums.cast(wanted).cast(kind if _IS.is_duration(kind) else wanted)
    except pa.ArrowInvalid:
        sizes = compute.abs(sums.cast(pa.float64()))
        row = compute.index(sizes, compute.max(sizes)).as_py()
        where = keys.shown(groups, groups.schema.names, row) or "all rows"
        raise BadInput(
            f"the sum of {column!r} overflows {wanted}: it is {sums[row].as_py()} for {where}; "
            "let map cast the column to a decimal with more digits, or to a float"
        ) from None
