"""Maps a batch through all of a job's steps in one task, each pulling from the one before it."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeGuard, TypeVar

from msgspec.msgpack import encode

from asyncmr import kernel
from asyncmr.base import paths
from asyncmr.continuous.messages import Batch, Mapped
from asyncmr.formats.base import Pair
from asyncmr.formats.json_lines import to_json
from asyncmr.jobs.batch_job import is_batch_job
from asyncmr.jobs.job import Job
from asyncmr.wire.tasks import MapWork
from asyncmr.worker.runner.continuous import kafka, topic_ranges, watching
from asyncmr.worker.runner.continuous.event_times import EventTimes
from asyncmr.worker.runner.steps import parts
from asyncmr.worker.runner.steps.base import Step
from asyncmr.worker.runner.steps.job_step import JobStep
from asyncmr.worker.runner.steps.python_step import PythonStep
from asyncmr.worker.runner.steps.rejects import Rejects
from asyncmr.worker.runner.steps.streaming_step import StreamingStep
from asyncmr.worker.runner.task import Task

if TYPE_CHECKING:  # These load pyarrow, which other jobs need not have.
    from asyncmr.worker.runner.batch.seen import Seen
    from asyncmr.worker.runner.batch.step import BatchStep

Item = TypeVar("Item")


def is_batch_step(step: Step) -> "TypeGuard[BatchStep]":
    return is_batch_job(step.job)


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
        if is_batch_step(step):
            from asyncmr.worker.runner.continuous import batch_jobs

            return batch_jobs.pairs_of(step, self._tables(count)[0])
        assert isinstance(step, PythonStep)
        rejects = Rejects(task) if step.settings.max_bad_records else None
        records = self.pairs(count - 1) if count > 1 else self._read(rejects)
        self.job = step.set_up_job(task)
        name = self._input_name if count == 1 else ""
        pairs = step.map_records(task, self.job, [(name, records)], rejects)
        return chain(pairs, self._count_records()) if count == 1 else pairs

    def _tables(self, count: int) -> tuple[Iterator[Any], "Seen"]:
        """As `pairs`, if the last of those steps is a batch job."""
        from asyncmr.worker.runner.batch.seen import Seen

        task, step, times, seen = self._task, self._steps[count - 1], self._times, Seen()
        assert is_batch_step(step)
        rejects = Rejects(task) if step.settings.max_bad_records else None
        if count > 1 and is_batch_step(self._steps[count - 2]):
            tables = step.shaped(self._tables(count - 1)[0])
        elif count == 1 and self._work.slices and not times:
            tables = self._of_unchanged_files(step.read(task, self._work.slices, rejects))
        else:
            records = self.pairs(count - 1) if count > 1 else self._read(rejects)
            if count == 1 and self._work.slices:  # A record's place in its file is no column.
                records = ((None, v if type(v) is dict else {"line": v}) for _, v in records)
            convert = partial(step.tables_of, task)
            tables = self._by_pane(records, convert) if times else convert(records)
        name = self._input_name if count == 1 else ""
        mapped = step.map_tables(task, step.set_up_job(task), [(name, tables)], seen, rejects)
        return chain(mapped, self._count_records()) if count == 1 else mapped, seen

    def _by_pane(self, records: Iterable[Pair], convert: Callable[[Any], Any]) -> Iterator[Any]:
        """A table has one time for all of its rows, so they must be in the same windows."""
        from asyncmr.columnar import schemas

        assert self._times
        for held, panes in self._times.in_panes(records, self._batch.closed_until):
            table = schemas.concatenated(list(convert(held)))
            yield from map(table.take, panes)

    def write_tables(self) -> None:
        """Write the output of a job whose last step is a batch job, if it has any rows."""
        (tables, seen), last = self._tables(len(self._steps)), self._steps[-1]
        assert is_batch_step(last)
        if found := parts.unless_empty(filter(len, tables)):
            last.writer(self._task).write(found, seen)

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
        self._records = self._task.counters().get("job", {}).get("map_input_records", 0)
        yield from ()

    def _read(self, rejects: Rejects | None) -> Iterable[Pair]:
        first, times = self._steps[0], self._times

        def partitions() -> Iterator[tuple[int, Iterable[Pair]]]:
            task = self._task
            if self._work.slices:
                assert isinstance(first, JobStep)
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
