"""Lets a batch job reduce continuously. Importing this needs pyarrow.

State is kept by key, as Python values. So the job's maps turn each of their groups into a pair, or
each row if `reduce` is a method, and a step is added that reduces those pairs. Each value has
the schema of its rows with it, since Python's values do not tell their Arrow types.
"""

import copy
import decimal
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache, reduce
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from asyncmr.aggregate import Aggregate
from asyncmr.base.errors import BadInput, InvalidRequest
from asyncmr.columnar import keys, rows, schemas, yielded
from asyncmr.columnar.folding import STATES, Fold, State, narrowed
from asyncmr.formats import arrow_columns
from asyncmr.formats.base import Pair
from asyncmr.formats.parquet import parse_schema
from asyncmr.jobs.continuous import Rules
from asyncmr.jobs.job import Job
from asyncmr.wire.tasks import ConformWork
from asyncmr.worker.runner.batch.grouping import Folding
from asyncmr.worker.runner.batch.seen import Seen
from asyncmr.worker.runner.batch.step import BatchStep
from asyncmr.worker.runner.steps import parts
from asyncmr.worker.runner.steps.base import Step
from asyncmr.worker.runner.steps.parts import PairStream, Sink
from asyncmr.worker.runner.steps.python_step import PythonStep
from asyncmr.worker.runner.task import Task

WINDOW_START = "window_start"
_SCHEMA = "schema"
_ROWS_AT_ONCE = 8192
_EXACT = decimal.Context(prec=100)


def with_reducing_step(steps: list[Step], rules: Rules) -> list[Step]:
    for step in steps:
        if isinstance(step, BatchStep) and (rules.gap or rules.stateful):
            raise InvalidRequest(
                f"`gap` and `stateful` need a Job, and {step.settings.name} is not"
            )
    last = steps[-1]
    if not isinstance(last, BatchStep) or not last.plan().shuffles:
        return steps
    if last.job.reduce is None or last.partition_by:
        raise InvalidRequest(
            f"to run continuously with group_by, {last.settings.name} needs a reduce, "
            "and cannot have partition_by"
        )
    mapping = copy.copy(last)
    mapping.settings = replace(last.settings, reducers=0)
    return [*steps[:-1], mapping, _ReducingStep(last, rules.has_windows and rules.window_key)]


def pairs_of(step: BatchStep, tables: Iterable[pa.Table]) -> Iterator[Pair]:
    """What the step after a batch job gets. Each table is passed on before the next is taken."""
    grouping = step.grouping
    for table in filter(len, tables):
        if step.job.reduce is None or step.settings.reducers != 0:
            yield from ((None, row) for row in rows.of(table))
        elif isinstance(grouping, Folding):
            yield from _states(grouping.fold, grouping.needed(table))
        else:
            schema = bytes((table := grouping.needed(table)).schema.serialize())
            yield from ((rows.key_of(r, grouping.group_by), (schema, r)) for r in rows.of(table))


def _states(fold: Fold, table: pa.Table) -> Iterator[Pair]:
    states = fold.settled(fold.start(table), schema := table.schema)
    columns = {
        name: keys.restored(states[key], schema.field(name).type)
        for name, key in zip(fold.group_by, fold.keys, strict=False)
    }
    for state in fold.folded + fold.distinct:
        column = states[state.name]
        kind = schema.field(state.column).type if state.column else None
        if state.kind in ("min", "max"):
            column = keys.restored(column, kind)
        elif state.kind == "sum" and pa.types.is_duration(kind):
            column = narrowed(
                column, state.column, kind, pa.table({n: columns[n] for n in fold.group_by})
            )
        columns[state.name] = column
    typed = {_SCHEMA: bytes(schema.serialize())}
    for row in rows.of(pa.table(columns)):
        found = typed | {state.name: row[state.name] for state in fold.folded}
        found |= {state.name: {row[state.name]} - {None} for state in fold.distinct}
        yield rows.key_of(row, fold.group_by), found


def _add(one: Any, other: Any) -> Any:
    return _EXACT.add(one, other) if isinstance(one, decimal.Decimal) else one + other


def _nan_last(value: Any) -> tuple[bool, Any]:
    return value != value, value


def _joined(one: set[Any], other: set[Any]) -> set[Any]:
    one |= other
    return one


_MERGING: dict[str, Callable[[Any, Any], Any]] = {
    "sum": _add,
    "count": _add,
    "min": lambda *both: min(both, key=_nan_last),
    "max": lambda *both: max(both, key=_nan_last),
    "distinct": _joined,
}


class Declared(Aggregate):
    """A batch job's declared aggregates, on the states that `_states` yields."""

    def __init__(self, fold: Fold) -> None:
        self._fold = fold
        self._described = f"{fold.outputs} by {fold.group_by}"

    def fold(self, values: Iterator[Any]) -> Any:
        return self.merge(values)

    def merge(self, states: Iterator[Any]) -> Any:
        return reduce(self._merged, states)

    def _merged(self, one: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
        if one[_SCHEMA] != other[_SCHEMA]:
            both = parse_schema(one[_SCHEMA]), parse_schema(other[_SCHEMA])
            one[_SCHEMA] = bytes(schemas.agreed(*both, "the job's batches").serialize())
        for state in self._fold.folded + self._fold.distinct:
            if (more := other[name := state.name]) is not None:
                one[name] = more if one[name] is None else _MERGING[state.kind](one[name], more)
        return one

    def finish(self, state: Any) -> tuple[pa.Schema, dict[str, Any]]:
        schema, results = _result_schema(self._fold, state[_SCHEMA]), {}
        for name, (column, function) in self._fold.outputs.items():
            value, *others = (state[State(kind, column).name] for kind in STATES[function])
            if function == "mean" and value is not None:
                value = float(value) / others[0]
            elif function == "sum" and value is not None:
                value = _checked_sum(column, value, schema.field(name).type)
            results[name] = len(value) if function == "count_distinct" else value
        return schema, results

    def __deepcopy__(self, memo: object) -> "Declared":
        return self  # Each task would otherwise add its own copy to the cache below.


@cache
def _result_schema(fold: Fold, serialized: bytes) -> pa.Schema:
    schema = parse_schema(serialized)
    empty = fold.settled(fold.start(schema.empty_table()), schema)
    return next(fold.finish([empty], schema)).schema


def _checked_sum(column: str, total: Any, kind: Any) -> Any:
    if not pa.types.is_integer(kind):
        return total
    least = 0 if kind == pa.uint64() else -(1 << 63)
    if not least <= total < least + (1 << 64):
        raise BadInput(f"the sum of {column!r} overflows {kind}: it is {total}")
    return int(total)


def _tables_of(typed_rows: Iterable[tuple[pa.Schema, dict[str, Any]]]) -> Iterator[pa.Table]:
    for schema, alike in groupby(typed_rows, itemgetter(0)):
        while some := [row for _, row in islice(alike, _ROWS_AT_ONCE)]:
            yield arrow_columns.table_of(some, schema)


class _ReducingStep(PythonStep):
    def __init__(self, step: BatchStep, has_starts: bool) -> None:
        super().__init__(Job(), {})
        self.settings = replace(step.plan().settings, max_bad_records=0)
        self.output_format = step.output_format
        self._step = step
        self._has_starts = has_starts
        grouping = step.grouping
        # A method is bound to the task's own instance, in `set_up_job`.
        self.job.reduce = (
            Declared(grouping.fold) if isinstance(grouping, Folding) else step.job.reduce
        )

    def set_up_job(self, task: Task) -> Job:
        job = super().set_up_job(task)
        if task.context.phase == "reduce" and not isinstance(job.reduce, Aggregate):
            method = self._step.set_up_job(task).reduce

            def reduce_rows(key: Any, values: Iterable[Any]) -> Iterator[Pair]:
                typed = ((_parsed(schema), row) for schema, row in values)
                for table in yielded.tables_in(
                    method(schemas.concatenated(list(_tables_of(typed))))
                ):
                    schema = schemas.plain(table.schema)
                    yield from ((key, (schema, row)) for row in rows.of(table))

            job.reduce = reduce_rows
        return job

    def write(self, task: Task, job: Job, pairs: PairStream) -> None:
        """Each value is a row with its schema."""
        names, is_declared = self._step.grouping.group_by, isinstance(job.reduce, Aggregate)
        if isinstance(self.output_format, Sink):
            cells = ((k, {n: v for n, v in row.items() if n not in names}) for k, (_, row) in pairs)
            parts.write(task, self.output_format, cells)
            return

        def whole_rows() -> Iterator[tuple[pa.Schema, dict[str, Any]]]:
            for key, (schema, row) in pairs:
                if self._has_starts:
                    key, start = key
                    schema, row = _with_start(schema), row | {WINDOW_START: start}
                if is_declared:
                    row |= zip(names, [key] if len(names) == 1 else key, strict=True)
                yield schema, row

        seen = Seen()
        self._step.writer(task).write(map(seen.output.fitted, _tables_of(whole_rows())), seen)

    def unify(self, schemas: list[bytes]) -> bytes:
        return self._step.unify(schemas)

    def conform(self, task: Task, work: ConformWork) -> None:
        self._step.conform(task, work)


_parsed = lru_cache(64)(parse_schema)


def _with_start(schema: pa.Schema) -> pa.Schema:
    if WINDOW_START in schema.names:
        raise InvalidRequest(f"the job yields a column {WINDOW_START!r}, which windows add")
    return schema.append(pa.field(WINDOW_START, pa.float64()))
