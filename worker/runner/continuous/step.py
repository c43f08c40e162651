"""The one step of a continuous job. It stands for all the steps that the job has."""

import os

from msgspec.msgpack import encode
from msgspec.structs import replace

from asyncmr import kernel
from asyncmr.base import globs, paths
from asyncmr.base.errors import InvalidRequest, NotFound
from asyncmr.continuous.grid import Grid
from asyncmr.continuous.messages import BATCH, Batch, ContinuousPlan
from asyncmr.jobs import resource_options
from asyncmr.jobs.continuous import Continuous
from asyncmr.jobs.pipeline import declared
from asyncmr.wire.api import JobRequest
from asyncmr.wire.options import CONTINUOUS_OPTIONS, Options, checked
from asyncmr.wire.tasks import ConformWork, MergeWork, PollWork, Slice, StepPlan, TaskResult
from asyncmr.worker.runner.continuous import kafka, merging, polling, shapes
from asyncmr.worker.runner.continuous.event_times import EventTimes
from asyncmr.worker.runner.continuous.mapping import Mapping, is_batch_step
from asyncmr.worker.runner.continuous.stateful import Reducer
from asyncmr.worker.runner.continuous.table_output import TableChanges
from asyncmr.worker.runner.sorting.sorter import Sorter
from asyncmr.worker.runner.steps import parts, resource_steps
from asyncmr.worker.runner.steps.base import Step
from asyncmr.worker.runner.steps.python_step import PythonStep
from asyncmr.worker.runner.steps.streaming_step import StreamingStep
from asyncmr.worker.runner.tables import load_steps
from asyncmr.worker.runner.task import Task


class ContinuousStep(Step):
    def __init__(self, job: Continuous, steps: list[Step], request: JobRequest) -> None:
        if any(map(is_batch_step, steps)):
            from asyncmr.worker.runner.continuous import batch_jobs

            steps = batch_jobs.with_reducing_step(steps, job._rules)
        first, last = steps[0], steps[-1]
        shapes.check_steps(steps, job._rules)
        shapes.check_paths(request, first)
        if (output := request.output or "").startswith("table://"):
            load_steps.fit_to_table(last)
            last.output_format = TableChanges(last.settings.cell, isinstance(last, PythonStep))
        elif resource := paths.resource_of(output):
            resource_steps.ENDINGS[resource.kind](last)
        first.formatless = resource_options.formatless_inputs(request)
        vars(self).update(vars(last))
        self.input_formats = first.input_formats
        self.settings = replace(
            last.plan().settings,
            encoding=first.settings.encoding,
            split_size=first.settings.split_size,
            max_bad_records=max(step.settings.max_bad_records for step in steps),
            requirements=[name for step in steps for name in step.settings.requirements],
            task_gpus=max(step.settings.task_gpus for step in steps),
            files=[name for step in steps for name in step.settings.files],
        )
        self._steps, self._last = steps, last
        self._rules, self._time = job._rules, job._time
        given = {name: declared(job, name) for name in CONTINUOUS_OPTIONS} | request.given()
        self._options = checked({name: given[name] for name in CONTINUOUS_OPTIONS}, Options)
        self._shape = shapes.shape_of(last, job._rules)
        self._reducer: Reducer | None = None

    def has_reducer(self) -> bool:
        return self._shape.kind != "map-only"

    def plan(self) -> StepPlan:
        return replace(self._steps[0].plan(), settings=self.settings, shuffles=self.has_reducer())

    def check(self, input_names: list[str]) -> None:
        for step in self._steps:
            step.check(input_names if step is self._steps[0] else [""])

    def continuous_plan(self, task: Task) -> bytes:
        follow, flush = self._options.follow is not False, bool(self._options.flush)
        if flush and follow:
            raise InvalidRequest(
                "`flush` closes windows when the job ends, so it needs follow=False"
            )
        [source] = task.launch.job.request.inputs()
        # A pattern may match nothing yet. But a directory that is missing is likely a mistake.
        if (local := paths.local_path(source)) and not os.path.exists(globs.fixed_part(local)):
            raise NotFound(f"the input {local} does not exist")
        bounds = kafka.bounds_of(source) if paths.is_kafka(source) else {}
        reset, can_merge = bool(self._options.reset), merging.is_possible(self.output_format)
        return encode(
            ContinuousPlan(self._rules, self._shape, follow, flush, reset, can_merge, bounds)
        )

    def poll(self, task: Task, work: PollWork) -> TaskResult:
        return polling.poll(task, work)

    def merge(self, task: Task, work: MergeWork) -> None:
        merging.merge(task, self.output_format, work)

    def unify(self, schemas: list[bytes]) -> bytes:
        return self._last.unify(schemas)

    def conform(self, task: Task, work: ConformWork) -> None:
        self._last.conform(task, work)

    def _mapping(self, task: Task) -> tuple[Mapping, EventTimes | None, Batch]:
        batch = BATCH.decode(task.launch.batch)
        times = EventTimes(task, self._rules, self._time) if self._time else None
        return Mapping(task, self._steps, batch, times), times, batch

    def map_to_output(self, task: Task, slices: list[Slice]) -> None:
        (mapping, _, _), last = self._mapping(task), self._last
        if isinstance(last, StreamingStep):
            if lines := parts.unless_empty(filter(None, mapping.lines(len(self._steps)))):
                last.write(task, lines)
        elif is_batch_step(last):
            mapping.write_tables()
        elif pairs := parts.unless_empty(mapping.pairs(len(self._steps))):
            assert isinstance(last, PythonStep) and mapping.job
            last.write(task, mapping.job, pairs)
        task.report = mapping.report()

    def map_and_sort(self, task: Task, slices: list[Slice], partitions: int) -> Sorter:
        (mapping, times, batch), rules, last = self._mapping(task), self._rules, self._last
        pairs = mapping.pairs(len(self._steps))
        assert isinstance(last, PythonStep) and mapping.job
        # A session's bounds are not known yet, and a plain reduce needs each value's time.
        combines = bool(self._shape.aggregate) and not rules.gap
        is_timed = rules.has_windows or (rules.stateful and rules.has_time)
        if times and rules.window and rules.slide:
            grid = Grid(rules.window, rules.slide)
            pairs = times.by_window(pairs, grid, batch.closed_until, by_pane=combines)
        elif times and is_timed:
            pairs = times.by_time(pairs)
        task.may_fork = False  # To check the combiner, which would then be done in every batch.
        sorter = last.sort(task, mapping.job, pairs, partitions, is_timed, combines)
        task.report = mapping.report()
        return sorter

    def reduce(self, task: Task, merger: kernel.Merger) -> None:
        assert isinstance(self._last, PythonStep)
        self._reducer = self._reducer or Reducer(self._last, self._rules, self._shape.kind)
        self._reducer.reduce(task, merger)
