"""Decides whether the batches of a job agree on their columns, and brings them to one schema.

Two types agree if they differ only in how they are laid out, as `string` and `large_string` do, or
if one is `null`, the type of a column that has had no value yet.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa

from asyncmr.base.errors import BadInput

_IS = pa.types
_PLAIN_BY_NAME = {
    "large_string": pa.string(),
    "string_view": pa.string(),
    "large_binary": pa.binary(),
    "binary_view": pa.binary(),
}
_TABLE_COST_BYTES = 1000  # What a table needs beside its data.


def with_children(kind: Any, change: Callable[[Any], Any]) -> Any:
    """Returns a nested type with each child's type changed, or any other type as it is."""
    if _IS.is_struct(kind):
        return pa.struct([(field.name, change(field.type)) for field in kind])
    if _IS.is_map(kind):
        return pa.map_(change(kind.key_type), change(kind.item_type))
    if _IS.is_fixed_size_list(kind):
        return pa.list_(change(kind.value_type), kind.list_size)
    if _IS.is_list(kind) or _IS.is_large_list(kind):
        return pa.list_(change(kind.value_type))
    return kind


def plain_type(kind: Any) -> Any:
    """The ordinary layout of a type's values, which all of Arrow's functions take."""
    if _IS.is_dictionary(kind):
        return plain_type(kind.value_type)
    if _IS.is_decimal(kind) and kind.precision <= 38:
        return pa.decimal128(kind.precision, kind.scale)
    return _PLAIN_BY_NAME.get(str(kind)) or with_children(kind, plain_type)


def plain(schema: pa.Schema) -> pa.Schema:
    return pa.schema([(field.name, plain_type(field.type)) for field in schema])


def _common_type(one: Any, other: Any) -> Any:
    """Returns None if the types disagree."""
    if one == other or _IS.is_null(other):
        return one
    if _IS.is_null(one):
        return other
    if plain_type(one) == plain_type(other):  # Of nested types, one may not allow nulls inside.
        return plain_type(one) if _IS.is_nested(one) else one
    one, other = plain_type(one), plain_type(other)
    if one.id != other.id or _labels(one) != _labels(other) or not one.num_fields:
        return None
    if _IS.is_struct(one):
        other = pa.struct([other.field(field.name) for field in one])
    children = list(map(_common_type, _children(one), _children(other)))
    if any(child is None for child in children):
        return None
    return with_children(one, lambda _: children.pop(0))


def _children(kind: Any) -> list[Any]:
    if _IS.is_map(kind):
        return [kind.key_type, kind.item_type]
    return [kind.field(index).type for index in range(kind.num_fields)]


def _labels(kind: Any) -> object:
    """What two nested types of one kind must share, beside their children's types."""
    return {field.name for field in kind} if _IS.is_struct(kind) else getattr(kind, "list_size", 0)


def contains(kind: Any, test: Callable[[Any], bool]) -> bool:
    """Whether a type, or one inside it, passes a test."""
    return test(kind) or any(contains(child, test) for child in _children(kind))


def has_null_type(schema: pa.Schema) -> bool:
    return any(contains(kind, _IS.is_null) for kind in schema.types)


def agreed(one: pa.Schema, other: pa.Schema, what: str, advice: str = "") -> pa.Schema:
    """The schema of both, with the columns in the first one's order. `what` names the batches."""
    for has, lacks in (one, other), (other, one):
        for name in set(has.names) - set(lacks.names):
            raise BadInput(
                f"{what} disagree: the column {name!r} is {has.field(name).type} in one, "
                f"and absent from another{advice}"
            )
    fields = []
    for field in one:
        if (common := _common_type(field.type, kind := other.field(field.name).type)) is None:
            raise BadInput(
                f"{what} disagree: the column {field.name!r} is {field.type} in one, "
                f"and {kind} in another{advice}"
            )
        fields.append((field.name, common))
    return pa.schema(fields)


def conformed(table: Any, schema: pa.Schema) -> Any:
    """Gives a table or a batch a schema that agrees with its own."""
    if table.schema == schema:
        return table
    columns = []
    for field in schema:
        try:
            columns.append(_laid_out(column := table[field.name], field.type))
        except (pa.ArrowNotImplementedError, pa.ArrowTypeError):
            raise BadInput(
                f"the column {field.name!r} is {column.type}, which Arrow cannot convert to "
                f"{field.type}; let map yield it as a simpler type"
            ) from None
    return type(table).from_arrays(columns, schema=schema)


def _laid_out(column: Any, kind: Any) -> Any:
    if column.type == kind:
        return column
    if _IS.is_null(column.type):
        return pa.nulls(len(column), kind)
    if _IS.is_dictionary(column.type):  # Its values may be views, which cannot be looked up.
        column = column.cast(pa.dictionary(pa.int32(), plain_type(column.type)))
    if _IS.is_dictionary(kind) and not _IS.is_dictionary(column.type):
        column = column.cast(plain_type(kind)).dictionary_encode()
    return column.cast(kind)


class Agreement:
    """The one schema of a series of batches. Its `null` types give way as values arrive."""

    def __init__(self, what: str, advice: str = "") -> None:
        self.schema: pa.Schema | None = None
        self._what = what
        self._advice = advice

    def add(self, schema: pa.Schema) -> pa.Schema:
        if self.schema is None:
            if len(set(names := schema.names)) < len(names):
                twice = next(name for name in names if names.count(name) > 1)
                raise BadInput(f"{self._what} have two columns named {twice!r}")
            self.schema = pa.schema([(field.name, _roomy(field.type)) for field in schema])
        elif schema != self.schema:
            self.schema = agreed(self.schema, schema, self._what, self._advice)
        return self.schema

    def fitted(self, table: Any) -> Any:
        return conformed(table, self.add(table.schema))


def _roomy(kind: Any) -> Any:
    """pandas gives a dictionary the narrowest indices, which a later batch may outgrow."""
    if _IS.is_dictionary(kind):
        return pa.dictionary(pa.int32(), plain_type(kind.value_type), kind.ordered)
    return kind


def concatenated(tables: list[pa.Table]) -> pa.Table:
    """Joins tables whose schemas are known to agree."""
    schema = tables[0].schema
    for table in tables:
        schema = schema if table.schema == schema else agreed(schema, table.schema, "batches")
    return pa.concat_tables([conformed(table, schema) for table in tables])


def gathered(tables: Iterable[pa.Table], enough_bytes: int) -> Iterator[pa.Table]:
    """Joins consecutive tables until each result has about `enough_bytes`."""
    held, size = [], 0
    for table in tables:
        held.append(table)
        if (size := size + table.nbytes + _TABLE_COST_BYTES) >= enough_bytes:
            held, size = [concatenated(held)], 0
            yield held.pop()  # So that nothing here keeps it in memory.
    if held:
        held = [concatenated(held)]
        yield held.pop()


def copied(table: pa.Table) -> pa.Table:
    """A slice keeps all of its table in memory, and a copy of it does not."""
    columns = [pa.concat_arrays(c.chunks) if c.num_chunks else c for c in table.columns]
    return pa.table(columns, schema=table.schema)
