"""The step that runs a `StreamingJob`."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

from asyncmr import kernel
from asyncmr.base.errors import InvalidRequest
from asyncmr.formats import Format, Msgpack, Source, Text, lines
from asyncmr.formats.msgpack_files import Batches
from asyncmr.jobs.streaming import Command, Cut, Dialect, Filter
from asyncmr.wire.tasks import File, Slice, StepPlan
from asyncmr.worker.runner.files import task_files
from asyncmr.worker.runner.sorting.sorter import Sorter, frames_of
from asyncmr.worker.runner.steps import parts, pipes
from asyncmr.worker.runner.steps.base import Step
from asyncmr.worker.runner.task import Task
from asyncmr.worker.shuffle import Frames


class StreamingStep(Step):
    """Pipes lines through a job's commands, and sorts them as bytes without decoding them."""

    def __init__(self, job: Any, overrides: dict[str, Any]) -> None:
        super().__init__(job, overrides)
        self._dialect: Dialect = (job() if isinstance(job, type) else job)._dialect()
        self.archives, self.links = self._dialect.archives, self._dialect.links

    def has_reducer(self) -> bool:
        return self._dialect.reducer is not None

    def plan(self) -> StepPlan:
        plan = super().plan()
        plan.divides_itself = self._dialect.divides_itself
        return plan

    def check(self, input_names: list[str]) -> None:
        super().check(input_names)
        settings = self.settings
        if not lines.is_bytewise(settings.encoding):
            raise InvalidRequest(
                f"{settings.name} works on bytes, so it cannot read {settings.encoding}"
            )
        formats = self.input_formats.values()
        if not all(found == Text() or isinstance(found, Batches | Msgpack) for found in formats):
            raise InvalidRequest(f"{settings.name} reads lines, so its input is text or msgpack")
        if settings.max_bad_records or settings.secondary_sort:
            raise InvalidRequest("max_bad_records and secondary_sort need a Python job")

    def divide(self, task: Task, inputs: list[tuple[str, list[File]]]) -> list[Slice]:
        return self._dialect.divide(inputs, partial(task_files.open_source, task))

    def map_and_sort(self, task: Task, slices: list[Slice], partitions: int) -> Sorter:
        dialect, memory = self._dialect, self.settings.memory
        combine = partial(self._combined, task) if dialect.combiner else None
        capacity = memory * 3 // 4 if combine else memory
        buffer = kernel.SortBuffer(capacity, partitions, dialect.partition, task.launch.boundaries)
        sorter = Sorter(task, buffer, partitions, combine)
        self._sort(sorter, self.mapped(task, slices), dialect.mapped)
        return sorter

    def map_to_output(self, task: Task, slices: list[Slice]) -> None:
        self.write(task, self.mapped(task, slices))

    def reduce(self, task: Task, merger: kernel.Merger) -> None:
        dialect = self._dialect
        chunks = parts.unless_empty(iter(partial(merger.take_lines, dialect.reducer_joiner), b""))
        reducer = dialect.reducer if chunks or dialect.reduces_nothing else None
        reduced = self._filtered(task, reducer, chunks or ())
        self.write(task, _counted(task, "reduce_output_records", reduced))

    def _sort(self, sorter: Sorter, chunks: Iterable[bytes], cut: Cut) -> None:
        for chunk in chunks:
            start = 0
            while (
                start := sorter.buffer.fill_lines(chunk, start, *cut, self._dialect.sort_key)
            ) >= 0:
                sorter.spill()

    def _combined(self, task: Task, frames: Frames) -> Frames:
        """A combiner may print in any order, so its lines are sorted again."""
        dialect, merger = self._dialect, kernel.Merger([(frame for _, frame in frames)])
        chunks = parts.unless_empty(iter(partial(merger.take_lines, dialect.combiner_joiner), b""))
        if chunks is None:
            return ()
        sorter = Sorter(task, kernel.SortBuffer(self.settings.memory // 4, 1), 1)
        self._sort(sorter, self._filtered(task, dialect.combiner, chunks), dialect.combined)
        task.count("combine_input_records", merger.count)
        task.count("combine_output_records", sorter.count())
        return frames_of(sorter.merged(0))

    def mapped(self, task: Task, slices: list[Slice]) -> Iterator[bytes]:
        """The mapper runs once for each slice, so that it can tell which file it reads."""
        mapper = self._dialect.mapper
        runs = (self._filtered(task, mapper, self._input(task, piece), piece) for piece in slices)
        return _counted(task, "map_output_records", chain.from_iterable(runs))

    def map_lines(self, task: Task, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Run the mapper on lines that come from no file."""
        counted = _counted(task, "map_input_records", chunks)
        mapped = self._filtered(task, self._dialect.mapper, counted)
        return _counted(task, "map_output_records", mapped)

    def records_in(self, format_: Format, source: Source) -> Iterable[Any]:
        return self._dialect.read(source) if isinstance(format_, Text) else format_.read(source)

    def _input(self, task: Task, piece: Slice) -> Iterator[bytes]:
        task.count("map_input_records", 0)
        with task_files.open_source(task, piece) as source:
            format_ = self.format_of(piece.input)
            found = self._dialect.read(source)
            if not isinstance(format_, Text):
                texts = iter(partial(kernel.format_text, format_.read(source)), b"")
                found = ((kernel.count_lines(text), text) for text in texts)
            for count, chunk in islice(found, 1 if task.is_sample else None):
                task.count("map_input_records", count)
                yield chunk

    def _filtered(
        self, task: Task, filter_: Filter, chunks: Iterable[bytes], piece: Slice | None = None
    ) -> Iterator[bytes]:
        task.counter_aliases = self._dialect.counter_aliases
        if piece:
            task_files.begin_reading(task, piece)
        if not isinstance(filter_, Command):
            return filter_(chunks) if filter_ else iter(chunks)
        environment = {name: str(value) for name, value in self.params.items()}
        environment |= self._dialect.environment(task.context, piece)
        printed = pipes.run_filter(task, filter_, environment, chunks)
        whole = lines.whole_lines(printed, f"the output of `{filter_.text}`")
        return (lines.ended_by_lf(chunk) for _, chunk in whole)

    def write(self, task: Task, chunks: Iterator[bytes]) -> None:
        dialect = self._dialect
        written = (dialect.as_written(chunk, task.context.phase) for chunk in chunks)
        if self.output_format != Text():
            parts.write(task, self.output_format, self.as_pairs(task, chunks))
        elif (found := parts.unless_empty(written)) or dialect.writes_empty_parts:
            with task_files.create_part(task) as file:
                file.writelines(found or ())

    def as_pairs(self, task: Task, chunks: Iterable[bytes]) -> Iterator[tuple[str, str | None]]:
        for chunk in chunks:
            written = self._dialect.as_written(chunk, task.context.phase)
            for line in written.decode(self.settings.encoding, "surrogateescape").split("\n")[:-1]:
                key, tab, value = line.partition("\t")
                yield (key, value) if tab and self.job.key_fields else (line, None)


def _counted(task: Task, name: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
    task.count(name, 0)
    for chunk in chunks:
        task.count(name, kernel.count_lines(chunk))
        yield chunk
