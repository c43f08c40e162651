"""Gives a job that runs in this process its input from memory.

The scheduler splits files, and tasks open them. So each input gets an empty stand-in file of its
size, and a format that ignores the file and reads the same range from memory.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from asyncmr.base.errors import InvalidRequest
from asyncmr.formats import Format, Source, Text
from asyncmr.formats.base import Pair
from asyncmr.worker.runner.steps.base import Step
from asyncmr.worker.runner.steps.streaming_step import StreamingStep


class Input(NamedTuple):
    """Records in memory that take the place of one input file."""

    name: str  # Of the job's input that it belongs to; empty if that has no name.
    path: str  # What the job and its errors call it.
    size: int
    # The records that start in this range.
    read: Callable[[int, int], Iterator[Pair]] = lambda start, end: iter(())
    table: Any = None  # For a batch job, in their place: an Arrow table.


class _InMemory(Format):
    """The format that reads a stand-in file's records from its `Input`."""

    splitting = "anywhere"

    def __init__(self, by_path: dict[str, Input]) -> None:
        self._by_path = by_path

    def read(self, source: Source) -> Iterator[Pair]:
        found = self._by_path[source.path]
        return found.read(source.start, found.size if source.end is None else source.end)

    def _arrow_tables(self, source: Source, wanted: Any) -> Iterator[Any]:
        found = self._by_path[source.path]
        if found.table is not None:
            yield wanted.shaped(found.table[source.start : source.end], found.path)


def attach(step: Step, inputs: list[Input], folders: dict[str, Path]) -> dict[str, str]:
    """Make a job's first step read `inputs`, by filling the folder of each input's name.

    Returns the path to show for each file that it has made.
    """
    by_path: dict[str, Input] = {}
    for folder in folders.values():
        folder.mkdir(parents=True)
    for index, each in enumerate(inputs):
        by_path[path := str(folders[each.name] / f"{index:09d}")] = each
        with open(path, "wb") as file:
            if isinstance(step, StreamingStep):  # A command reads real bytes.
                _write_lines(file, each, step)
            else:
                file.truncate(each.size)
    format_ = Text() if isinstance(step, StreamingStep) else _InMemory(by_path)
    step.input_formats = dict.fromkeys(step.input_formats, format_)
    return {f"file:{path}": each.path for path, each in by_path.items()}


def _write_lines(file: IO[bytes], lines: Input, step: Step) -> None:
    for _, value in lines.read(0, lines.size):
        is_text = isinstance(value, str)
        line = value.encode(step.settings.encoding, "surrogateescape") if is_text else value
        if not isinstance(line, bytes) or b"\n" in line:
            raise InvalidRequest(
                f"{step.settings.name} reads lines, so each value must be a str or bytes "
                f"without a line ending, not {value!r:.80}"
            )
        file.write(line + b"\n")
