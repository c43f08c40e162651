"""Maps a batch through all of a job's steps in one task, each pulling from the one before it."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any, TypeVar

from msgspec.msgpack import encode

from asyncmr import kernel
from asyncmr.base import paths
from asyncmr.continuous.messages import Batch, Mapped
from asyncmr.formats.base import Pair
from asyncmr.formats.json_lines import to_json
from asyncmr.jobs.job import Job
from asyncmr.wire.tasks import MapWork
from asyncmr.worker.runner.continuous import kafka, topic_ranges, watching
from asyncmr.worker.runner.continuous.event_times import EventTimes
from asyncmr.worker.runner.steps.base import Step
from asyncmr.worker.runner.steps.python_step import PythonStep
from asyncmr.worker.runner.steps.rejects import Rejects
from asyncmr.worker.runner.steps.streaming_step import StreamingStep
from asyncmr.worker.runner.task import Task

Item = TypeVar("Item")


class Mapping:
    def __init__(
        self, task: Task, steps: list[Step], batch: Batch, times: EventTimes | None
    ) -> None:
        assert isinstance(task.launch.work, MapWork)
        self.job: Job | None = None  # The last step's, once `pairs` has set it up.
        self._task = task
        self._work = task.launch.work
        self._steps = steps
        self._batch = batch
        self._times = times
        self._records = 0
        [(self._input_name, self._input)] = task.launch.job.request.named_inputs()
        task.total_bytes += sum(each.stop - each.start for each in self._work.ranges)

    def pairs(self, count: int) -> Iterator[Pair]:
        """The output of the first `count` steps."""
        task, step = self._task, self._steps[count - 1]
        if isinstance(step, StreamingStep):
            return step.as_pairs(task, self.lines(count))
        assert isinstance(step, PythonStep)
        rejects = Rejects(task) if step.settings.max_bad_records else None
        records = self.pairs(count - 1) if count > 1 else self._read(rejects)
        self.job = step.set_up_job(task)
        name = self._input_name if count == 1 else ""
        pairs = step.map_records(task, self.job, [(name, records)], rejects)
        return chain(pairs, self._count_records()) if count == 1 else pairs

    def lines(self, count: int) -> Iterator[bytes]:
        """As `pairs`, if the last of those steps is a command."""
        task, step = self._task, self._steps[count - 1]
        assert isinstance(step, StreamingStep)
        if count > 1:
            return step.map_lines(
                task, iter(partial(kernel.format_text, self.pairs(count - 1)), b"")
            )
        if self._work.ranges:
            values = map(_as_line, self._read(None))
            lines = step.map_lines(task, iter(partial(kernel.format_text, values), b""))
        else:
            lines = self._of_unchanged_files(step.mapped(task, self._work.slices))
        return chain(lines, self._count_records())

    def _count_records(self) -> Iterator[Any]:
        """Later steps add to the counter only when they end, which is after this."""
        self._records = self._task.counters()["job"]["map_input_records"]
        yield from ()

    def _read(self, rejects: Rejects | None) -> Iterable[Pair]:
        first, times = self._steps[0], self._times

        def partitions() -> Iterator[tuple[int, Iterable[Pair]]]:
            task = self._task
            if self._work.slices:
                assert isinstance(first, PythonStep)
                yield 0, first.records(task, self._work.slices, rejects)
            task.context.input_name = self._input_name or None
            for wanted in self._work.ranges:
                task.context.input_path = paths.display(self._input)
                if paths.is_kafka(self._input):
                    format_ = first.format_of(self._input_name)
                    yield (
                        wanted.partition,
                        kafka.records(task, self._input, wanted, format_, rejects),
                    )
                else:
                    yield wanted.partition, topic_ranges.records(task, self._batch.input_id, wanted)

        found = self._of_unchanged_files(partitions())
        return chain.from_iterable(times.timed(*each) if times else each[1] for each in found)

    def _of_unchanged_files(self, reading: Iterator[Item]) -> Iterator[Item]:
        """A file that has been replaced would otherwise be taken for the one that was listed."""
        versions = self._batch.file_versions
        own = {
            each.path: versions[each.path] for each in self._work.slices if each.path in versions
        }
        watching.check_versions(own)
        yield from reading
        watching.check_versions(own)

    def report(self) -> bytes:
        """Call this once the output has been taken."""
        if self._times:
            self._times.rejects.save()
        return encode(Mapped(self._records, self._times.greatest if self._times else {}))


def _as_line(record: Pair) -> Pair:
    value = record[1]
    return None, value if isinstance(value, str | bytes) else to_json(value)
