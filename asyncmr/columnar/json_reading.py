"""Reads JSON Lines with Arrow's parser, a chunk at a time.

A column that `schema` does not type takes its type from the top of its file, whichever part of the
file a task reads. Arrow is not left to infer it, since it would take some texts for timestamps.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.json

from asyncmr.base import limits
from asyncmr.base.errors import InvalidRequest
from asyncmr.columnar import schemas
from asyncmr.columnar.wanted import Wanted, parse_or_reject, parsed_as, transcoded
from asyncmr.formats import JsonLines, Source, Text, arrow_columns, lines
from asyncmr.formats.arrow_columns import ColumnError
from asyncmr.formats.base import Pair

_IS = pa.types
_TOP_LINES = 10_000
_TEXT_OR_NOT_FINITE = re.compile(rb'("(?:[^"\\]++|\\.)*+")|NaN|Infinity')
_ADVICE = "; types come from the top of each file, unless the job's `schema` gives them"


def tables(format_: JsonLines, source: Source, wanted: Wanted) -> Iterator[pa.Table]:
    quiet = replace(source, _set_aside=lambda *_: None)  # Bad lines at the top are met again.
    if not lines.is_bytewise(source.encoding):
        top = list(islice(texts := Text().read(source), _TOP_LINES))
        parser = _Parser(format_, source, wanted, format_._values(quiet, top))
        yield from parser.carefully(chain(top, texts))
        return
    marked = lines.marked_chunks(replace(source, start=0, end=None))
    first = list(islice(marked, 2))  # A line with a BOM is a chunk of its own.
    top = list(islice(Text()._lines(quiet, first), _TOP_LINES))
    parser = _Parser(format_, source, wanted, format_._values(quiet, top))
    for each in chain(first, marked) if source.end is None else lines.marked_chunks(source):
        if (table := parser.at_once(transcoded(each[2], source))) is not None:
            yield table
        else:
            yield from parser.carefully(Text()._lines(source, [each]))


def _inferred(name: str, values: list[Any]) -> Any:
    """If the values have no one type, the first counts, and the others will be bad records."""
    for some in chain([values], ([value] for value in values if value is not None)):
        with suppress(ValueError):
            return arrow_columns.array_of(some, name).type
    return pa.null()


def _parsed_as(kind: Any) -> Any:
    """Times are cast from text, since the parser would take one without a zone for UTC."""
    kind = parsed_as(kind)
    if _IS.is_temporal(kind):
        return pa.string()
    if _IS.is_map(kind):
        raise InvalidRequest(f"JSON cannot be read as {kind}; give `schema` a struct in its place")
    if _IS.is_fixed_size_list(kind):
        kind = pa.list_(kind.value_type)
    return schemas.with_children(kind, _parsed_as)


class _Parser:
    def __init__(
        self, format_: JsonLines, source: Source, wanted: Wanted, top: Iterable[Pair]
    ) -> None:
        self._format = format_
        self._source = source
        self._wanted = wanted
        rows = [value for _, value in top if isinstance(value, dict)]
        self._schema = pa.schema(
            (name, _parsed_as(wanted.types[name]))
            if name in wanted.types
            else (name, _inferred(name, [row.get(name) for row in rows]))
            for name in wanted.among(dict.fromkeys(chain(*rows, wanted.types)))
        )
        # Ignoring the columns that are not wanted would also ignore a new field of a struct.
        inferred = (field.type for field in self._schema if field.name not in wanted.types)
        self._may_ignore = wanted.columns is not None and not any(map(_IS.is_nested, inferred))

    def _parse(self, data: bytes) -> pa.Table:
        table = _read(data, self._schema, "ignore" if self._may_ignore else "infer")
        table = table.select(self._wanted.among(table.schema.names))
        for field in (field for field in table.schema if field.name not in self._wanted.types):
            if field.name not in self._schema.names or field != self._schema.field(field.name):
                raise pa.ArrowInvalid("a line has a new field")
        return self._wanted.parsed(table)

    def _parse_with_nans(self, data: bytes) -> pa.Table:
        """Python writes NaN and Infinity, which Arrow's parser refuses, so it gets other floats."""
        table = self._parse(finite := _with_finite_floats(data))
        if finite == data:
            return table
        rows, stand_ins = (list(map(json.loads, each.splitlines())) for each in (data, finite))
        for index, field in enumerate(table.schema):
            values = [row.get(field.name) for row in rows]
            if values != [row.get(field.name) for row in stand_ins]:
                try:
                    exact = arrow_columns.array_of(values, field.name, field.type)
                except ColumnError as error:
                    raise pa.ArrowInvalid(str(error)) from None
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

    def carefully(self, texts: Iterable[Pair]) -> Iterator[pa.Table]:
        objects = self._objects(texts)
        while some := list(islice(objects, _TOP_LINES)):
            yield from parse_or_reject(some, self._parse_with_nans, self._reject)

    def _objects(self, texts: Iterable[Pair]) -> Iterator[tuple[int, bytes]]:
        """The lines that are JSON objects, as they are: Python would round their decimals."""
        for offset, line in texts:
            for _, value in self._format._values(self._source, [(offset, line)]):
                if isinstance(value, dict):
                    yield offset, line.removeprefix("\ufeff").encode() + b"\n"
                else:
                    self._source.reject(offset, "a line is not an object, so has no columns", line)

    def _reject(self, offset: int, line: bytes, error: Exception) -> None:
        row = json.loads(_with_finite_floats(line))
        problems = (self._problem(name, row[name]) for name in self._wanted.among(row))
        self._source.reject(offset, next(filter(None, problems), str(error)), line.decode().strip())

    def _problem(self, name: str, value: Any) -> str:
        with suppress(pa.ArrowInvalid):
            self._parse(json.dumps({name: value}).encode())
            return ""
        found = f"{_inferred(name, [value])} ({value!r:.80})"
        if name in self._wanted.types:
            return f"the column {name!r} is {self._wanted.types[name]}, but here is {found}"
        if name not in self._schema.names:
            return f"the column {name!r} is absent at first, and here is {found}{_ADVICE}"
        return (
            f"the column {name!r} is {self._schema.field(name).type}, but here is {found}{_ADVICE}"
        )


def _with_finite_floats(data: bytes) -> bytes:
    if b"NaN" not in data and b"Infinity" not in data:
        return data
    return _TEXT_OR_NOT_FINITE.sub(lambda found: found[1] or b"0.5", data)


def _read(data: bytes, schema: pa.Schema, other_fields: str) -> pa.Table:
    return pyarrow.json.read_json(
        pa.BufferReader(data),
        pyarrow.json.ReadOptions(use_threads=False, block_size=4 * limits.RECORD_BYTES),
        pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior=other_fields),
    )
