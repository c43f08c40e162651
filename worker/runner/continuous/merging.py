"""The merge task: it writes several small parts as one."""

import posixpath
import shutil
from collections.abc import Iterator

from asyncmr.base import limits
from asyncmr.formats import Format, Parquet, Source
from asyncmr.formats.registry import BY_NAME
from asyncmr.wire.tasks import MergeWork, Written
from asyncmr.worker.runner.files import task_files
from asyncmr.worker.runner.task import Task


def is_possible(format_: Format) -> bool:
    """The files of a user's own format may not be valid when they are put end to end."""
    return type(format_) in BY_NAME.values()


def merge(task: Task, format_: Format, work: MergeWork) -> None:
    def sources() -> Iterator[Source]:
        for piece in work.slices:
            with task_files.open_source(task, piece) as source:
                yield source

    written = Written(posixpath.basename(work.slices[0].path), 0, header=work.header)
    with task_files.create_output(task, written) as file:
        if isinstance(format_, Parquet) and not work.are_rejects:
            format_._merge(file, sources())
        else:  # Every codec allows its streams to be put end to end, too.
            for index, piece in enumerate(work.slices):
                with task_files.open_raw(task, piece.path, piece.file_size) as raw:
                    raw.seek(work.header.size if work.header and index else 0)
                    shutil.copyfileobj(raw, file, limits.MIB)
                task.beat()
    task.written.append(written)
