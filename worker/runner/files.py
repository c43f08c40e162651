"""A task's input and output files, wherever they are."""

import io
import posixpath
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any, cast

from asyncmr import compression, paths
from asyncmr.formats import Source
from asyncmr.tasks import Slice, Written
from asyncmr.worker.runner import external
from asyncmr.worker.runner.cluster_files import BlockReader, BlockWriter
from asyncmr.worker.runner.task import Task

_BUFFER_BYTES = 1 << 16


def open_raw(task: Task, path: str, size: int) -> IO[bytes]:
    if paths.is_external(path):
        return external.open_input(path, size)
    return cast(IO[bytes], BlockReader(task.assignment, path, size))


class _Metered(io.RawIOBase):
    """Counts what is read as the task's progress."""

    def __init__(self, file: IO[bytes], task: Task) -> None:
        self._file = cast(io.RawIOBase, file)
        self._task = task

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        size = self._file.readinto(buffer) or 0
        self._task.done_bytes += size
        return size


@contextmanager
def open_source(task: Task, piece: Slice) -> Iterator[Source]:
    path, done_after = paths.display(piece.path), task.done_bytes + piece.size
    with open_raw(task, piece.path, piece.file_size) as raw:
        file: IO[bytes] = io.BufferedReader(_Metered(raw, task), _BUFFER_BYTES)
        is_whole = piece.size == piece.file_size
        file = compression.inflated(file, path) if piece.file_size else file
        end = None if is_whole else piece.end
        yield Source(path, file, start=piece.start, end=end, encoding=task.settings.encoding)
    task.done_bytes = done_after


def begin_reading(task: Task, piece: Slice) -> None:
    task.context.input_name = piece.input or None
    task.context.input_path = None if task.launch.step else paths.display(piece.path)


@contextmanager
def create_output(task: Task, written: Written) -> Iterator[IO[bytes]]:
    """`written` is filled in once the file is durable."""
    job = task.launch.job
    is_for_next_step = not task.launch.is_last_step and written.name != paths.REJECTS
    if job.has_external_output and not (is_for_next_step and task.assignment.worker_url):
        with external.destination(job).create(task.launch.attempt, written) as file:
            yield file
        return
    writer = BlockWriter(task.assignment)
    yield (buffered := io.BufferedWriter(writer, _BUFFER_BYTES))
    buffered.flush()
    written.blocks = writer.commit()
    written.size = sum(block.size for block in written.blocks)


@contextmanager
def create_part(task: Task, folder: str = "") -> Iterator[IO[bytes]]:
    """This task's `part-NNNNN`, compressed if the job asks for that."""
    codec = task.settings.compression
    name = f"part-{task.launch.index:05d}{compression.SUFFIXES.get(codec, '')}"
    written = Written(posixpath.join(folder, name), 0)
    with ExitStack() as stack:
        file = stack.enter_context(create_output(task, written))
        if codec != "none":
            file = stack.enter_context(compression.open_compressed(file, codec, "wb"))
        yield file
    task.written.append(written)
    task.count("output_bytes" if task.launch.is_last_step else "intermediate_bytes", written.size)
