"""The step that runs an `asyncmr.Job`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import groupby, islice
from typing import Any

from asyncmr import aggregate, kernel
from asyncmr.aggregate import Aggregate
from asyncmr.base.errors import InvalidRequest
from asyncmr.formats.msgpack_files import Batches
from asyncmr.jobs.job import Context, Job
from asyncmr.wire.tasks import Slice, StepPlan
from asyncmr.worker.runner.sorting.sorter import Sorter
from asyncmr.worker.runner.steps import combiner_check, parts
from asyncmr.worker.runner.steps.job_step import JobStep
from asyncmr.worker.runner.steps.parts import PairStream
from asyncmr.worker.runner.steps.rejects import Rejects
from asyncmr.worker.runner.task import Task

Function = Callable[[Any, Any], Any]
Records = Iterable[tuple[Any, Any]]
_SAMPLED_RECORDS = 200_000
# How much of a job its combiner is tried on.
_CHECKED_TASKS, _CHECKED_PAIRS, _CHECKED_KEYS = 4, 5000, 10


class PythonStep(JobStep[Job]):
    """Calls a job's `map`, `combine` and `reduce`."""

    def has_reducer(self) -> bool:
        return self.job.reduce is not None

    def plan(self) -> StepPlan:
        plan = super().plan()
        plan.combines = _combiner_of(self.job) is not None
        return plan

    def check(self, input_names: list[str]) -> None:
        super().check(input_names)
        job, settings = self.instantiate(Context()), self.settings
        is_declared = isinstance(job.reduce, Aggregate)
        if is_declared and job.combine is not None:
            raise InvalidRequest(
                f"{settings.name} has a combine beside a declared aggregate, "
                "which brings its own; remove combine"
            )
        for name in "map", "reduce", "combine", "partition", "subdirectory":
            member = getattr(job, name)
            if not (member is None or callable(member) or (name == "reduce" and is_declared)):
                raise InvalidRequest(f"{settings.name}.{name} must be a method")
        if job.reduce in (sum, min, max):
            name = job.reduce.__name__
            raise InvalidRequest(f"reduce cannot be Python's {name}; use asyncmr.aggregate.{name}")
        if settings.ordered and job.partition:
            raise InvalidRequest("ordered output chooses the partitions itself; remove partition")
        if settings.secondary_sort and _combiner_of(job):
            raise InvalidRequest("secondary_sort cannot go with a combiner or a declared aggregate")
        if job.subdirectory and isinstance(self.output_format, Batches):
            raise InvalidRequest(
                "only the last step, and outside any loop, can choose subdirectories"
            )

    def map_and_sort(self, task: Task, slices: list[Slice], partitions: int) -> Sorter:
        job = self.set_up_job(task)
        pairs = self._mapped(task, job, slices)
        return self.sort(task, job, pairs, partitions, self.settings.secondary_sort)

    def sort(
        self,
        task: Task,
        job: Job,
        pairs: PairStream,
        partitions: int,
        secondary: bool,
        combines: bool = True,
    ) -> Sorter:
        combine = _combiner_of(job) if combines else None
        memory = self.settings.memory // (2 if combine else 1)
        partition = job.partition if self.uses_partition else None
        buffer = kernel.SortBuffer(memory, partitions, partition, task.launch.boundaries, secondary)
        sorter = Sorter(task, buffer, partitions)
        if combine is None:
            sorter.add(pairs)
            return sorter
        tally = {id(aggregate.sum): "sum", id(aggregate.count): "count"}.get(id(job.reduce))
        table, is_full = kernel.KeyTable(memory, tally), True
        with ExitStack() as stack:
            is_checked = task.launch.index < _CHECKED_TASKS and not task.is_sample
            if is_checked and task.may_fork and combiner_check.is_needed(job):
                table.fill(islice(pairs, _CHECKED_PAIRS))
                check = lambda: combiner_check.find_fault(job, table.drain(), _CHECKED_KEYS)  # noqa: E731
                stack.enter_context(combiner_check.in_background(check, task.warnings))
            name = "combine" if job.combine else "the aggregate"
            while is_full:
                is_full = table.fill(pairs)
                with task.applying(name, combine, table.drain(), same_key=True) as combined:
                    sorter.add(task.observe("combine", combined))
        return sorter

    def map_to_output(self, task: Task, slices: list[Slice]) -> None:
        job = self.set_up_job(task)
        self.write(task, job, self._mapped(task, job, slices))

    def reduce(self, task: Task, merger: kernel.Merger) -> None:
        job = self.set_up_job(task)
        groups = kernel.Groups(merger, self.settings.secondary_sort, keyed=job.reduce is None)
        pairs = task_output(task, job, "reduce", [(_reducer_of(job), groups)], self.keeps_keys)
        self.write(task, job, pairs)
        task.heaviest = groups.heaviest

    def write(self, task: Task, job: Job, pairs: PairStream) -> None:
        if job.subdirectory:
            parts.write_subdirectories(task, self.output_format, pairs, job.subdirectory)
        else:
            parts.write(task, self.output_format, pairs)

    def _mapped(self, task: Task, job: Job, slices: list[Slice]) -> PairStream:
        rejects = Rejects(task) if self.settings.max_bad_records else None
        most = _SAMPLED_RECORDS // max(1, len(slices)) + 1 if task.is_sample else None
        named = groupby(slices, lambda piece: piece.input)
        inputs = ((name, self.records(task, pieces, rejects, most)) for name, pieces in named)
        return self.map_records(task, job, inputs, rejects)

    def map_records(
        self, task: Task, job: Job, inputs: Iterable[tuple[str, Records]], rejects: Rejects | None
    ) -> PairStream:
        """`inputs` has the name of each input, with its records."""

        def work() -> Iterator[tuple[Function, Records]]:
            for name, records in inputs:
                function = _mapper_of(job, name)
                yield rejects.guarded(function) if rejects else function, records
            if rejects:
                rejects.save()

        return task_output(task, job, "map", work())


def task_output(
    task: Task,
    job: Job,
    phase: str,
    work: Iterable[tuple[Function, Records]],
    same_key: bool = False,
) -> PairStream:
    """All the pairs of a task: those of each function on its records, then those of `cleanup`."""

    def runs() -> Iterator[kernel.Applied]:
        counted = "map_input_records" if phase == "map" else "reduce_input_groups"
        for function, records in work:
            with task.applying(phase, function, records, same_key) as applied:
                yield applied
            task.count(counted, applied.records_in)
            task.count(f"{phase}_output_records", applied.pairs_out)
        closing = kernel.Applied(lambda *_: job.cleanup(), [(None, None)])
        task.meters.append(lambda: closing.pairs_out)
        yield closing
        task.count(f"{phase}_output_records", closing.pairs_out)

    return task.observe(phase, kernel.Chained(runs()))


def _mapper_of(job: Job, input_name: str) -> Function:
    return getattr(job, f"map_{input_name}", job.map)


def _combiner_of(job: Job) -> Function | None:
    declared = job.reduce
    if declared is aggregate.count:
        return lambda key, tallies: ((key, sum(tallies)),)  # The table has counted already.
    if isinstance(declared, Aggregate):
        return lambda key, values: ((key, declared.fold(values)),)
    combine: Function | None = job.combine
    return combine


def _reducer_of(job: Job) -> Function:
    """The function to call on each group. Without a `reduce`, it passes the group's pairs on."""
    declared = job.reduce
    if isinstance(declared, Aggregate):
        return lambda key, states: ((key, declared.finish(declared.merge(states))),)
    reduce: Function | None = declared
    return reduce or (lambda key, pairs: pairs)
