"""The steps that end a job whose output is a table. They sort its rows into ranges of keys."""

from collections.abc import Iterator
from itertools import chain
from typing import IO

from msgspec.structs import replace

from asyncmr import kernel
from asyncmr.base.errors import InvalidRequest
from asyncmr.formats.base import Pair
from asyncmr.formats.msgpack_files import Batches
from asyncmr.jobs.job import Job
from asyncmr.tables import job_rows
from asyncmr.wire.tasks import Slice, StepPlan
from asyncmr.worker.runner.files import task_files
from asyncmr.worker.runner.sorting import sampling
from asyncmr.worker.runner.sorting.sorter import Sorter
from asyncmr.worker.runner.steps.base import Step
from asyncmr.worker.runner.steps.python_step import PythonStep
from asyncmr.worker.runner.task import Task


def fit_to_table(last: Step) -> None:
    job, settings = last.job, last.settings
    if getattr(job, "subdirectory", None):
        raise InvalidRequest(f"{settings.name} has a subdirectory, which a table cannot have")
    if getattr(job, "key_fields", None) == 0 and not isinstance(last, PythonStep):
        raise InvalidRequest(f"{settings.name} writes lines without values, which are not rows")
    # Whatever the class says of its files does not hold for a table's.
    last.settings = replace(settings, compression="none", replication=None)


def ending(last: Step) -> list[Step]:
    """Return the steps that take the place of a job's last one."""
    fit_to_table(last)
    job, settings = last.job, last.settings
    last.output_format = _PackedRows(settings.cell, may_delete=isinstance(last, PythonStep))
    if isinstance(last, PythonStep):
        only_sorts = not (job.reduce or job.combine or job.partition or settings.secondary_sort)
        if only_sorts or not last.plan().shuffles:
            return [_MapAndLoad(last)]
    return [last, _Load(last)]


class _PackedRows(Batches):
    """A step's pairs for `_Load`, which then need not look into them."""

    def __init__(self, cell: str, may_delete: bool) -> None:
        self._cell = cell
        self._may_delete = may_delete

    def write(self, file: IO[bytes], pairs: Iterator[Pair]) -> None:
        pairs = pairs if self._may_delete else map(with_value, pairs)
        super().write(file, job_rows.packed(pairs, self._cell))


def with_value(pair: Pair) -> Pair:
    if pair[1] is None:
        raise InvalidRequest(
            f"a table takes lines of a key, a tab and a value, not {pair[0]!r:.80}"
        )
    return pair


class _MapAndLoad(PythonStep):
    """Takes the place of a step without a reduce, whose shuffle is then free to sort the rows."""

    def __init__(self, step: PythonStep) -> None:
        vars(self).update(vars(step))

    def plan(self) -> StepPlan:
        settings = replace(self.settings, ordered=True, reducers=self.settings.reducers or None)
        return replace(super().plan(), settings=settings, shuffles=True, combines=False)

    def changes(self, task: Task, slices: list[Slice]) -> Iterator[Pair]:
        pairs = self._mapped(task, self.set_up_job(task), slices)
        return job_rows.packed(pairs, self.settings.cell)

    def map_and_sort(self, task: Task, slices: list[Slice], partitions: int) -> Sorter:
        buffer = kernel.SortBuffer(self.settings.memory, partitions, None, task.launch.boundaries)
        sorter = Sorter(task, buffer, partitions)
        sorter.add(self.changes(task, slices))
        return sorter

    def reduce(self, task: Task, merger: kernel.Merger) -> None:
        from asyncmr.worker.runner.tables import load_output  # Only now, since it loads RocksDB.

        load_output.write(task, merger)


class _Load(_MapAndLoad):
    """Follows a step that needs its shuffle for itself. It runs none of the job's code."""

    def __init__(self, before: Step) -> None:
        super().__init__(PythonStep(Job, {"input_format": Batches()}))
        self.settings = replace(before.settings, name="load", reducers=None, secondary_sort=False)

    def changes(self, task: Task, slices: list[Slice]) -> Iterator[Pair]:
        def batches() -> Iterator[bytes]:
            for piece in slices:
                with task_files.open_source(task, piece) as source:
                    yield from sampling.thinned(task, Batches().packed(source), piece.path)

        return chain.from_iterable(map(kernel.unpack_value, batches()))
