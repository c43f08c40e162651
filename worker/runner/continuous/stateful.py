"""The reduce task of a continuous job, which brings a batch's values and the state together."""

from collections.abc import Iterator
from typing import Any

from msgspec.msgpack import encode

from asyncmr import kernel
from asyncmr.aggregate import Aggregate
from asyncmr.continuous.messages import BATCH, Kind, Reduced
from asyncmr.formats.base import Pair
from asyncmr.jobs.continuous import Rules
from asyncmr.jobs.job import Context
from asyncmr.worker.runner.continuous.keyed import KeyedState, RunningAggregates
from asyncmr.worker.runner.continuous.reducing import WITHDRAWN, Reducing
from asyncmr.worker.runner.continuous.sessions import Sessions
from asyncmr.worker.runner.continuous.state import State
from asyncmr.worker.runner.continuous.windows import FixedWindows
from asyncmr.worker.runner.steps import parts
from asyncmr.worker.runner.steps.python_step import Function, PythonStep, task_output
from asyncmr.worker.runner.task import Task

_WAYS: dict[Kind, type[Reducing]] = {
    "running aggregate": RunningAggregates,
    "windows": FixedWindows,
    "sessions": Sessions,
    "keyed state": KeyedState,
    "timed state": KeyedState,
}


class Reducer:
    """It lasts as long as its runner, which is given the tasks of only one reducer."""

    def __init__(self, step: PythonStep, rules: Rules, kind: Kind) -> None:
        self._step = step
        self._rules = rules
        self._way = _WAYS[kind]
        self._state: State | None = None

    def reduce(self, task: Task, merger: kernel.Merger) -> None:
        batch = BATCH.decode(task.launch.batch)
        mark = batch.states[task.launch.index]
        state, job = self._state_at(task, mark.version), self._step.set_up_job(task)
        state.begin(task, mark)
        declared = job.reduce if isinstance(job.reduce, Aggregate) else None
        way = self._way(task, state, self._rules, batch, declared)
        function = _finishing(declared) if declared else job.reduce
        pairs = task_output(task, job, "reduce", [(function, way.calls(merger))])
        if self._rules.has_windows and self._rules.window_key:
            pairs = _with_starts(pairs, task.context)
        if found := parts.unless_empty(pairs):
            self._step.write(task, job, found)
        task.report = encode(Reduced(*state.save(mark, batch.number), way.last_end))

    def _state_at(self, task: Task, version: str) -> State:
        """The copy here is of no use if its last batch was not committed, or ran elsewhere."""
        if self._state and self._state.version != version:
            self._state.discard()
            self._state = None
        if not self._state:
            self._state = State(task, version)
            task.count("state_loads", 1)
        return self._state


def _finishing(declared: Aggregate) -> Function:
    def finish(key: Any, state: Any) -> tuple[Pair]:
        return ((key, None if state is WITHDRAWN else declared.finish(state)),)

    return finish


def _with_starts(pairs: Iterator[Pair], context: Context) -> Iterator[Pair]:
    for key, value in pairs:
        yield (key, context.window[0]) if context.window else key, value
