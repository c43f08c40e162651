"""The base of the steps that run a Python class, on a fresh instance in each task."""

import inspect
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, Generic, TypeVar

from asyncmr.base.errors import InvalidRequest
from asyncmr.base.random_generators import deep_copy
from asyncmr.formats import Format, Source
from asyncmr.formats.base import Pair
from asyncmr.formats.msgpack_files import Batches
from asyncmr.jobs.job import Context, PythonJob
from asyncmr.wire.tasks import Slice
from asyncmr.worker.runner.files import shard_inputs, task_files
from asyncmr.worker.runner.steps.base import Step
from asyncmr.worker.runner.steps.rejects import Rejects
from asyncmr.worker.runner.task import Task

Instance = TypeVar("Instance", bound=PythonJob)
_MUTABLE = list, dict, set, bytearray, deque


class JobStep(Step, Generic[Instance]):
    carried_format: Format = Batches()  # Of the output of a loop's previous round.
    uses_partition = True

    def check(self, input_names: list[str]) -> None:
        super().check(input_names)
        job, name = self.instantiate(Context()), self.settings.name
        for wrong, right in ("mapper", "map"), ("reducer", "reduce"), ("combiner", "combine"):
            if hasattr(job, wrong) and inherits(job, right):
                raise InvalidRequest(f"{name}.{wrong} is never used; name it {right}")
        if isinstance(getattr(job, "reducer", None), int):
            raise InvalidRequest(f"{name}.reducer is never used; name it reducers")
        if inspect.isgeneratorfunction(job.setup):
            raise InvalidRequest("setup cannot yield; map, reduce and cleanup can")
        mapped = [each.removeprefix("map_") for each in dir(job) if each.startswith("map_")]
        if mapped and inherits(job, "map") and (stray := set(input_names) - set(mapped)):
            raise InvalidRequest(
                f"{name} has no mapper for the input {min(stray) or 'without a name'}; "
                f"name each input as one of: {', '.join(mapped)}"
            )

    def instantiate(self, context: Context) -> Instance:
        """Make a fresh job for a task. Its `__init__` can already read `params` and `context`."""
        is_class = isinstance(self.job, type)
        job: Instance = self.job.__new__(self.job) if is_class else deep_copy(self.job)
        # A runner serves many tasks, and `seen = set()` on the class would outlive this one.
        for name, value in _class_attributes(type(job)).items():
            if isinstance(value, _MUTABLE) and name not in vars(job):
                setattr(job, name, deep_copy(value))
        job.params, job.context = deep_copy(self.params), context
        if is_class:
            self.job.__init__(job)
        return job

    def prepare(self, job: Instance) -> None:
        """Give a job what it needs before its `setup`."""

    def set_up_job(self, task: Task) -> Instance:
        def carried() -> Iterator[Iterable[Pair]]:
            for piece in getattr(task.launch.work, "previous", []):
                with task_files.open_source(task, piece) as source:
                    yield self.carried_format.read(source)

        task.context._carried = chain.from_iterable(carried())
        self.prepare(job := self.instantiate(task.context))
        job.setup()
        return job

    def first_records(self, format_: Format, source: Source, count: int) -> Any:
        """A list of pairs or, for a batch job, a table."""
        return list(islice(format_.read(source), count))

    def records(
        self, task: Task, slices: Iterable[Slice], rejects: Rejects | None, most: int | None = None
    ) -> Iterable[Pair]:
        """Read the slices in turn, and up to `most` records of each that is part of a file."""

        def sources() -> Iterator[Iterable[Pair]]:
            for piece in slices:
                task_files.begin_reading(task, piece)
                if piece.layout:
                    with shard_inputs.opened(task, piece) as rows:
                        yield rows
                    continue
                format_ = self.format_of(piece.input)
                with task_files.open_source(task, piece, format_._reads_ahead) as source:
                    source._set_aside = rejects.add if rejects else None
                    records = format_.read(source)
                    yield islice(records, most) if most else records

        return chain.from_iterable(sources())


def _class_attributes(cls: type) -> dict[str, object]:
    """As `inspect.getmembers_static`, which is too slow to run for every task."""
    found = (item for base in reversed(cls.__mro__[:-1]) for item in vars(base).items())
    return {name: value for name, value in found if name[:2] != "__"}


def inherits(job: PythonJob, member: str) -> bool:
    """Whether a job leaves a member as asyncmr's own class has it."""
    base = next(each for each in type(job).__mro__ if PythonJob in each.__bases__)
    return getattr(type(job), member, None) is getattr(base, member, None)
