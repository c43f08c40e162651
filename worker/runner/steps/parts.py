"""Writes a task's pairs as its part file, or as one in each subdirectory that the job names."""

from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any, TypeVar

from asyncmr import kernel
from asyncmr.base import limits, paths
from asyncmr.formats import Format, Source
from asyncmr.formats.base import Part
from asyncmr.wire.tasks import ConformWork
from asyncmr.worker.runner.files import task_files
from asyncmr.worker.runner.sorting.sorter import Sorter
from asyncmr.worker.runner.task import Task

PairStream = Iterator[tuple[Any, Any]]
Item = TypeVar("Item")


class Sink(Format):
    """Stands in for the format of an output that has no parts, such as a topic."""

    needs_keys = True

    def take(self, task: Task, pairs: PairStream) -> None:
        raise NotImplementedError


def unless_empty(items: Iterator[Item]) -> Iterator[Item] | None:
    first = list(islice(items, 1))
    return chain(first, items) if first else None


def write(task: Task, format_: Format, pairs: PairStream, folder: str = "") -> None:
    if isinstance(format_, Sink):
        format_.take(task, pairs)
        return
    if format_._needs_rows():
        if (found := unless_empty(pairs)) is None:
            return
        pairs = found
    header, write_rest = format_._part(pairs)
    with task_files.create_part(task, task_files.part_name(task, folder), header) as file:
        write_rest(file)
    task.written[-1].schema = format_._written_schema


def conform(task: Task, rewrite: Callable[[Source], Part], work: ConformWork) -> None:
    """Rewrite parts with the schema that the step's `unify` has found."""
    task.total_bytes = sum(piece.size for piece in work.slices)
    task.count("output_bytes", -task.total_bytes)  # The first versions are dropped.
    for piece, name in zip(work.slices, work.names, strict=True):
        with task_files.open_source(task, piece, name=name) as source:
            header, write_rest = rewrite(source)
            with task_files.create_part(task, name, header) as file:
                write_rest(file)


def write_subdirectories(
    task: Task, format_: Format, pairs: PairStream, choose: Callable[[Any, Any], str]
) -> None:
    """Write a part in each subdirectory. Pairs are sorted by it, so one file is open at a time."""
    folders: dict[str, str] = {}

    def placed() -> PairStream:
        for key, value in pairs:
            if (name := choose(key, value)) not in folders:
                folders[name] = checked_folder(name, len(folders))
            yield folders[name], (key, value)

    sorter = Sorter(task, kernel.SortBuffer(task.settings.memory, 1), 1)
    sorter.add(placed())
    for folder, its_pairs in kernel.Groups(sorter.merged(0)):
        write(task, format_, its_pairs, folder)


def checked_folder(name: Any, count: int) -> str:
    if count >= limits.SUBDIRECTORIES:
        raise ValueError(f"a task may write to at most {limits.SUBDIRECTORIES:,} subdirectories")
    is_text = isinstance(name, str)
    parts = name.split("/") if is_text and name else []
    if not is_text or any(
        not part or paths.is_hidden(part) or part.startswith("part-") for part in parts
    ):
        raise ValueError(
            "subdirectory must return a relative path whose names do not start with _, a dot "
            f"or part-, not {name!r:.80}"
        )
    return paths.normalize(name)[1:]
