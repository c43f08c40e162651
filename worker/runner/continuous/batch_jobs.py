"""Lets a batch job reduce continuously. Importing this needs pyarrow.

State is kept by key, as Python values. So the job's maps turn each of their groups into a pair, or
each row if `reduce` is a method, and a step is added that reduces those pairs.
"""

import copy
import decimal
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from itertools import starmap
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from asyncmr.aggregate import Aggregate
from asyncmr.base.errors import InvalidRequest
from asyncmr.columnar import keys, rows, yielded
from asyncmr.columnar.folding import STATES, Fold, State, narrowed
from asyncmr.formats import arrow_columns
from asyncmr.formats.base import Pair
from asyncmr.jobs.continuous import Rules
from asyncmr.jobs.job import Job
from asyncmr.worker.runner.batch.grouping import Folding
from asyncmr.worker.runner.batch.step import BatchStep
from asyncmr.worker.runner.steps import parts
from asyncmr.worker.runner.steps.base import Step
from asyncmr.worker.runner.steps.parts import PairStream, Sink
from asyncmr.worker.runner.steps.python_step import PythonStep
from asyncmr.worker.runner.task import Task

WINDOW_START = "window_start"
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
            found = rows.of(grouping.needed(table))
            yield from ((rows.key_of(row, grouping.group_by), row) for row in found)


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
        elif state.kind == "sum" and not (pa.types.is_floating(kind) or pa.types.is_decimal(kind)):
            column = narrowed(
                column, state.column, kind, pa.table({n: columns[n] for n in fold.group_by})
            )
        columns[state.name] = column
    for row in rows.of(pa.table(columns)):
        found = {state.name: row[state.name] for state in fold.folded}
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
        for state in self._fold.folded + self._fold.distinct:
            if (more := other[name := state.name]) is not None:
                one[name] = more if one[name] is None else _MERGING[state.kind](one[name], more)
        return one

    def finish(self, state: Any) -> Any:
        results = {}
        for name, (column, function) in self._fold.outputs.items():
            value, *others = (state[State(kind, column).name] for kind in STATES[function])
            if function == "mean" and value is not None:
                value = float(value) / others[0]
            results[name] = len(value) if function == "count_distinct" else value
        return results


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
                group = arrow_columns.table_of(list(values), None)
                for table in yielded.tables_in(method(group)):
                    yield from ((key, row) for row in rows.of(table))

            job.reduce = reduce_rows
        return job

    def write(self, task: Task, job: Job, pairs: PairStream) -> None:
        names = self._step.grouping.group_by

        def as_row(key: Any, cells: dict[str, Any]) -> Pair:
            key, *start = key if self._has_starts else [key]
            group = dict(zip(names, [key] if len(names) == 1 else key, strict=True))
            own = group if isinstance(job.reduce, Aggregate) else {}
            return None, own | dict(zip([WINDOW_START], start, strict=False)) | cells

        if isinstance(self.output_format, Sink):
            pairs = ((key, {n: v for n, v in row.items() if n not in names}) for key, row in pairs)
        else:
            pairs = starmap(as_row, pairs)
        parts.write(task, self.output_format, pairs)
