"""Running an `asyncmr.Job`."""

import copy
import inspect
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

from asyncmr import aggregate
from asyncmr.aggregate import Aggregate
from asyncmr.errors import InvalidRequest
from asyncmr.job import Job
from asyncmr.tasks import Slice
from asyncmr.worker import kernel
from asyncmr.worker.runner import files
from asyncmr.worker.runner.sorter import Sorter
from asyncmr.worker.runner.step import Step
from asyncmr.worker.runner.task import Task

Pairs = Iterator[tuple[Any, Any]]
Function = Callable[[Any, Any], Any]
_SAMPLED_RECORDS = 200_000
_MUTABLE = list, dict, set, bytearray, deque


class PythonStep(Step):
    def has_reducer(self) -> bool:
        return self.job.reduce is not None

    def check(self, task: Task) -> None:
        job = self.instantiate(task)
        if isinstance(job.reduce, Aggregate) and job.combine is not None:
            raise InvalidRequest(
                f"{self.settings.name} has a combine beside a declared aggregate, "
                "which brings its own; remove combine"
            )
        for name in "map", "reduce", "combine", "partition":
            member = getattr(job, name)
            is_declared = name == "reduce" and isinstance(member, Aggregate)
            if not (member is None or callable(member) or is_declared):
                raise InvalidRequest(f"{self.settings.name}.{name} must be a method")
        for wrong, right in ("mapper", "map"), ("reducer", "reduce"), ("combiner", "combine"):
            if hasattr(job, wrong) and getattr(type(job), right) is getattr(Job, right):
                raise InvalidRequest(f"{self.settings.name}.{wrong} is never used; name it {right}")
        if inspect.isgeneratorfunction(job.setup):
            raise InvalidRequest("setup cannot yield; map, reduce and cleanup can")
        if self.settings.ordered and job.partition:
            raise InvalidRequest("ordered output chooses the partitions itself; remove partition")

    def instantiate(self, task: Task) -> Job:
        """A fresh job for each task. Its `__init__` can already read `params` and `context`."""
        is_class = isinstance(self.job, type)
        job: Job = self.job.__new__(self.job) if is_class else copy.deepcopy(self.job)
        # A runner serves many tasks, and `seen = set()` on the class would outlive this one.
        for name, value in inspect.getmembers_static(type(job)):
            if isinstance(value, _MUTABLE) and not name.startswith("__") and name not in vars(job):
                setattr(job, name, copy.deepcopy(value))
        job.params, job.context = copy.deepcopy(self.params), task.context
        if is_class:
            self.job.__init__(job)
        return job

    def map_and_sort(self, task: Task, slices: list[Slice], partitions: int) -> Sorter:
        job = self.instantiate(task)
        combine = _combiner(job)
        memory = self.settings.memory // (2 if combine else 1)
        buffer = kernel.SortBuffer(memory, partitions, job.partition, task.launch.boundaries)
        sorter = Sorter(task, buffer, partitions)
        with self._mapping(task, job, slices) as pairs:
            if combine is None:
                sorter.add(pairs)
                return sorter
            tally = {id(aggregate.sum): "sum", id(aggregate.count): "count"}.get(id(job.reduce))
            table, is_full = kernel.KeyTable(memory, tally), True
            name = "the aggregate" if isinstance(job.reduce, Aggregate) else "combine"
            while is_full:
                is_full = table.fill(pairs)
                with task.applying(name, combine, table.drain(), same_key=True) as combined:
                    sorter.add(combined)
        return sorter

    def map_to_output(self, task: Task, slices: list[Slice]) -> None:
        with self._mapping(task, self.instantiate(task), slices) as pairs:
            self._write(task, pairs)

    def reduce(self, task: Task, merger: kernel.Merger) -> None:
        job = self.instantiate(task)
        with _running(task, job, "reduce", _reducer(job), kernel.Groups(merger)) as pairs:
            self._write(task, pairs)

    def _write(self, task: Task, pairs: Pairs) -> None:
        with files.create_part(task) as file:
            self.output_format.write(file, pairs)

    @contextmanager
    def _mapping(self, task: Task, job: Job, slices: list[Slice]) -> Iterator[Pairs]:
        def sources() -> Iterator[Iterable[tuple[Any, Any]]]:
            for piece in slices:
                with files.open_source(task, piece) as source:
                    records = self.input_format.read(source)
                    most = _SAMPLED_RECORDS // len(slices) + 1
                    yield islice(records, most) if task.is_sample else records

        with _running(task, job, "map", job.map, chain.from_iterable(sources())) as pairs:
            yield pairs


@contextmanager
def _running(
    task: Task, job: Job, phase: str, function: Function, records: Iterable[tuple[Any, Any]]
) -> Iterator[Pairs]:
    """The pairs of one whole task: `setup`, the function on each record, and `cleanup`."""
    job.setup()
    closing = kernel.Applied(lambda *_: job.cleanup(), [(None, None)])
    with task.applying(phase, function, records) as applied:
        task.meters.append(lambda: closing.pairs_out)
        yield chain(applied, closing)
    task.count("map_input_records" if phase == "map" else "reduce_input_groups", applied.records_in)
    task.count(f"{phase}_output_records", applied.pairs_out + closing.pairs_out)


def _combiner(job: Job) -> Function | None:
    declared = job.reduce
    if declared is aggregate.count:
        return lambda key, tallies: ((key, sum(tallies)),)  # The table has counted already.
    if isinstance(declared, Aggregate):
        return lambda key, values: ((key, declared.fold(values)),)
    combine: Function | None = job.combine
    return combine


def _reducer(job: Job) -> Function:
    declared = job.reduce
    if isinstance(declared, Aggregate):
        return lambda key, states: ((key, declared.finish(declared.merge(states))),)
    reduce: Function | None = declared
    return reduce or (lambda key, values: ((key, value) for value in values))
