"""Reads JSON Lines with Arrow's parser, a chunk at a time.

A column that `schema` does not type takes its type from the top of its file, whichever part of the
file a task reads. Arrow is not left to infer it, since it would take some texts for timestamps.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.json

from asyncmr.base import limits
from asyncmr.base.errors import BadInput
from asyncmr.columnar import schemas
from asyncmr.columnar.wanted import Wanted, parse_or_reject, transcoded
from asyncmr.formats import JsonLines, Source, Text, arrow_columns, lines
from asyncmr.formats.arrow_columns import ColumnError
from asyncmr.formats.base import Pair

_IS = pa.types
_TOP_LINES = 10_000
_ADVICE = "; types come from the top of each file, unless the job's `schema` gives them"


def tables(format_: JsonLines, source: Source, wanted: Wanted) -> Iterator[pa.Table]:
    if not lines.is_bytewise(source.encoding):
        values = format_.read(source)
        if top := list(islice(values, _TOP_LINES)):
            yield from _Parser(source, wanted, top).carefully(chain(top, values))
        return
    marked = lines.marked_chunks(replace(source, start=0, end=None))
    first = list(islice(marked, 2))  # A line with a BOM is a chunk of its own.
    quiet = replace(source, _set_aside=lambda *_: None)  # Bad lines are met again below.
    top = list(islice(format_._values(quiet, Text()._lines(quiet, first)), _TOP_LINES))
    parser = _Parser(source, wanted, top)
    for each in chain(first, marked) if source.end is None else lines.marked_chunks(source):
        if (table := parser.at_once(transcoded(each[2], source))) is not None:
            yield table
        else:
            yield from parser.carefully(format_._values(source, Text()._lines(source, [each])))


def _inferred(source: Source, wanted: Wanted, top: list[Pair]) -> dict[str, Any]:
    rows = [value for _, value in top if isinstance(value, dict)]
    types = {}
    for name in wanted.among(dict.fromkeys(chain(*rows, wanted.types))):
        if name in wanted.types:
            types[name] = _parsed_as(wanted.types[name])
            continue
        try:
            types[name] = arrow_columns.array_of([row.get(name) for row in rows], name).type
        except ColumnError as error:
            raise BadInput(f"{source.path}: {error}{_ADVICE}") from None
    return types


def _parsed_as(kind: Any) -> Any:
    """Arrow's parser lacks some types, which are then cast from what it has."""
    if _IS.is_date(kind) or _IS.is_time(kind):
        return pa.string()
    if _IS.is_fixed_size_list(kind):
        return pa.list_(schemas.plain_type(kind.value_type))
    return schemas.plain_type(kind)


class _Parser:
    def __init__(self, source: Source, wanted: Wanted, top: list[Pair]) -> None:
        self._source = source
        self._wanted = wanted
        self._schema = pa.schema(_inferred(source, wanted, top))
        # Ignoring the columns that are not wanted would also ignore a new field of a struct.
        inferred = (field.type for field in self._schema if field.name not in wanted.types)
        self._may_ignore = wanted.columns is not None and not any(map(_IS.is_nested, inferred))

    def _parse(self, data: bytes) -> pa.Table:
        table = _read(data, self._schema, "ignore" if self._may_ignore else "infer")
        table = table.select(self._wanted.among(table.schema.names))
        if table.schema != self._schema:
            raise pa.ArrowInvalid("a line has a new field")
        return table

    def _parse_with_nans(self, data: bytes) -> pa.Table:
        """Python writes NaN and Infinity, which Arrow's parser refuses, so it gets other floats."""
        if b"NaN" not in data and b"Infinity" not in data:
            return self._parse(data)
        rows = list(map(json.loads, data.splitlines()))
        finite = list(map(_with_finite_floats, data.splitlines()))
        table = self._parse("\n".join(map(json.dumps, finite)).encode())
        for index, field in enumerate(self._schema):
            values = [row.get(field.name) for row in rows]
            if values != [row.get(field.name) for row in finite]:
                exact = arrow_columns.array_of(values, field.name, field.type)
                table = table.set_column(index, field, exact)
        return table

    def at_once(self, text: bytes | None) -> pa.Table | None:
        """None if the lines must be looked at one by one."""
        if text is not None:
            text = lines.ended_by_lf(text)
            count = text.count(b"\n")
            if text.startswith(b"{") and text.count(b"}\n{") == count - 1:
                with suppress(pa.ArrowInvalid):
                    if len(table := self._parse(text)) == count:
                        return table
        return None

    def carefully(self, values: Iterable[Pair]) -> Iterator[pa.Table]:
        cleaned = self._cleaned(values)
        while some := list(islice(cleaned, _TOP_LINES)):
            yield from parse_or_reject(some, self._parse_with_nans, self._reject)

    def _cleaned(self, values: Iterable[Pair]) -> Iterator[tuple[int, bytes]]:
        for offset, value in values:
            if isinstance(value, dict):
                own = {name: value[name] for name in self._wanted.among(value)}
                yield offset, json.dumps(own).encode() + b"\n"
            else:
                self._source.reject(offset, "a line is not a JSON object, so has no columns", value)

    def _reject(self, offset: int, line: bytes, error: Exception) -> None:
        row = _with_finite_floats(line)
        problems = (self._problem(name, value) for name, value in row.items())
        self._source.reject(offset, next(filter(None, problems), str(error)), line.decode())

    def _problem(self, name: str, value: Any) -> str:
        try:
            found = f"{arrow_columns.array_of([value], name).type} ({value!r:.80})"
        except ValueError:
            found = f"{value!r:.80}"
        if name not in self._schema.names:
            return f"the column {name!r} is absent at first, and here is {found}{_ADVICE}"
        own = pa.schema([self._schema.field(name)])
        with suppress(pa.ArrowInvalid):
            if _read(json.dumps({name: value}).encode(), own, "infer").schema == own:
                return ""
        return f"the column {name!r} is {own.types[0]}, but here is {found}{_ADVICE}"


def _with_finite_floats(line: bytes) -> Any:
    return json.loads(line, parse_constant=lambda _: 0.5)


def _read(data: bytes, schema: pa.Schema, other_fields: str) -> pa.Table:
    return pyarrow.json.read_json(
        pa.BufferReader(data),
        pyarrow.json.ReadOptions(use_threads=False, block_size=4 * limits.RECORD_BYTES),
        pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior=other_fields),
    )
