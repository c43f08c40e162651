"""Running a `StreamingJob`: chunks of lines pass through the kernel as bytes."""

from collections.abc import Iterable, Iterator
from itertools import islice

from asyncmr.errors import InvalidRequest
from asyncmr.formats import Text, lines
from asyncmr.tasks import Slice
from asyncmr.worker import kernel
from asyncmr.worker.runner import files
from asyncmr.worker.runner.sorter import Sorter
from asyncmr.worker.runner.step import Step
from asyncmr.worker.runner.task import Task


class LineStep(Step):
    def has_reducer(self) -> bool:
        return False

    def check(self, task: Task) -> None:
        if not lines.is_bytewise(self.settings.encoding):
            raise InvalidRequest(
                f"{self.settings.name} works on bytes, so it cannot read {self.settings.encoding}"
            )

    def map_and_sort(self, task: Task, slices: list[Slice], partitions: int) -> Sorter:
        buffer = kernel.SortBuffer(self.settings.memory, partitions, None, task.launch.boundaries)
        sorter = Sorter(task, buffer, partitions)
        for chunk in self._input(task, slices):
            start = 0
            while (start := buffer.fill_lines(chunk, start, b"\t", self.job.key_fields, True)) >= 0:
                sorter.spill()
        return sorter

    def map_to_output(self, task: Task, slices: list[Slice]) -> None:
        self._write(task, self._input(task, slices))

    def reduce(self, task: Task, merger: kernel.Merger) -> None:
        self._write(task, iter(lambda: merger.take_lines(b""), b""))

    def _write(self, task: Task, chunks: Iterable[bytes]) -> None:
        with files.create_part(task) as file:
            if type(self.output_format) is Text:
                file.writelines(chunks)
            else:
                self.output_format.write(file, self._as_pairs(chunks))

    def _as_pairs(self, chunks: Iterable[bytes]) -> Iterator[tuple[str, str | None]]:
        for chunk in chunks:
            for line in chunk.decode(self.settings.encoding, "surrogateescape").split("\n")[:-1]:
                key, tab, value = line.partition("\t")
                yield (key, value) if tab and self.job.key_fields else (line, None)

    def _input(self, task: Task, slices: list[Slice]) -> Iterator[bytes]:
        for piece in slices:
            with files.open_source(task, piece) as source:
                for at, chunk in islice(lines.line_chunks(source), 1 if task.is_sample else None):
                    if at == 0:
                        lines.check_not_wide(source, chunk)
                    yield lines.ended_by_lf(chunk)
