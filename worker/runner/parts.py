"""Writing a task's pairs as its part file, or as one in each subdirectory that the job names."""

from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any, TypeVar

from asyncmr import limits, paths
from asyncmr.formats import Csv, Format, Parquet
from asyncmr.worker import kernel
from asyncmr.worker.runner import files
from asyncmr.worker.runner.sorter import Sorter
from asyncmr.worker.runner.task import Task

PairStream = Iterator[tuple[Any, Any]]
Item = TypeVar("Item")


def unless_empty(items: Iterator[Item]) -> Iterator[Item] | None:
    first = list(islice(items, 1))
    return chain(first, items) if first else None


def write(task: Task, format_: Format, pairs: PairStream, folder: str = "") -> None:
    # An empty part would have no columns, and readers take a directory's from its first file.
    if isinstance(format_, Parquet) and format_.schema is None:
        if (found := unless_empty(pairs)) is None:
            return
        pairs = found
    is_joined = paths.is_within(task.launch.job.output, paths.RESULTS)
    if isinstance(format_, Csv) and is_joined and task.launch.index:
        task.warnings.append("the header repeats in each part; for one table, use one reducer")
    with files.create_part(task, folder) as file:
        format_.write(file, pairs)


def write_subdirectories(
    task: Task, format_: Format, pairs: PairStream, choose: Callable[[Any, Any], str]
) -> None:
    """Pairs are sorted by name first, so one file is open at a time however many there are."""
    folders: dict[str, str] = {}

    def placed() -> PairStream:
        for key, value in pairs:
            if (name := choose(key, value)) not in folders:
                folders[name] = _checked_folder(name, len(folders))
            yield folders[name], (key, value)

    sorter = Sorter(task, kernel.SortBuffer(task.settings.memory, 1), 1)
    sorter.add(placed())
    for folder, its_pairs in kernel.Groups(sorter.merged(0)):
        write(task, format_, its_pairs, folder)


def _checked_folder(name: Any, count: int) -> str:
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
