"""Opens a task's inputs and creates its outputs, whether in the cluster or outside it."""

import hashlib
import io
import posixpath
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import IO, Any, cast

from asyncmr.base import compression, limits, paths
from asyncmr.formats import Source
from asyncmr.jobs import datasets
from asyncmr.wire.tasks import File, Header, Slice, Written
from asyncmr.worker.runner.files import external
from asyncmr.worker.runner.files.cluster_files import BlockReader, BlockWriter
from asyncmr.worker.runner.task import Task

_BUFFER_BYTES = 1 << 16


def open_raw(task: Task, path: str, size: int, reads_ahead: bool = True) -> IO[bytes]:
    if paths.is_external(path):
        return external.open_input(path, size, reads_ahead)
    return cast(IO[bytes], BlockReader(task.assignment, path, size))


def open_stored(task: Task, file: File) -> IO[bytes]:
    """Open a file that `create_output` may have left inline."""
    if not file.blocks:
        return io.BytesIO(file.data)
    return io.BufferedReader(BlockReader(task.assignment, file.path, file.size), _BUFFER_BYTES)


class _ProgressReader(io.RawIOBase):
    """Wraps an input file, and counts the bytes that are read as the task's progress."""

    def __init__(self, file: IO[bytes], task: Task) -> None:
        self._file = cast(io.RawIOBase, file)
        self._task = task

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._file.seek(offset, whence)
        return self._file.tell()  # An SFTP file's `seek` returns nothing.

    def readinto(self, buffer: Any) -> int:
        size = self._file.readinto(buffer) or 0
        self._task.done_bytes += size
        return size


@contextmanager
def open_source(
    task: Task, piece: Slice, reads_ahead: bool = True, name: str = ""
) -> Iterator[Source]:
    """Open a slice of a file for a format to read.

    The file's suffix chooses the codec. A staged file has none, so `name` gives its final name.
    """
    path, done_after = name or paths.display(piece.path), task.done_bytes + piece.size
    with open_raw(task, piece.path, piece.file_size, reads_ahead) as raw:
        file: IO[bytes] = io.BufferedReader(_ProgressReader(raw, task), _BUFFER_BYTES)
        is_whole = piece.size == piece.file_size
        file = compression.inflated(file, path) if piece.file_size else file
        end = None if is_whole else piece.end
        encoding, warn = task.settings.encoding, task.warnings.append
        yield Source(path, file, start=piece.start, end=end, encoding=encoding, _warn=warn)
    task.done_bytes = done_after


def begin_reading(task: Task, piece: Slice) -> None:
    task.context.input_name = piece.input or None
    shown = task.shown_paths.get(piece.path) or paths.display(piece.path)
    task.context.input_path = None if task.launch.step else shown


@contextmanager
def create_output(task: Task, written: Written, may_inline: bool = False) -> Iterator[IO[bytes]]:
    """Create an output file. Its size and location are set in `written` once it is durable.

    With `may_inline`, a small one goes to the coordinator in `written` itself, which is quicker.
    """
    job = task.launch.job
    is_for_next_step = not task.launch.is_last_step and written.name != paths.REJECTS
    if job.has_external_output and not (is_for_next_step and task.assignment.worker_url):
        with external.destination(job).create(task.launch.attempt, written) as file:
            yield file
        return
    with BlockWriter(task.assignment) as writer:
        yield (buffered := io.BufferedWriter(writer, _BUFFER_BYTES))
        buffered.flush()
        written.data = writer.take_if_small(limits.INLINE_BYTES) if may_inline else b""
        written.blocks = writer.commit()
    written.size = len(written.data) + sum(block.size for block in written.blocks)


def part_name(task: Task, folder: str = "") -> str:
    datasets.check_folder(settings := task.settings, folder)
    suffix = (settings.part_suffix or "") + compression.SUFFIXES.get(settings.compression, "")
    return posixpath.join(folder, f"part-{task.launch.index:05d}{suffix}")


def _compressing(file: IO[bytes], codec: str) -> AbstractContextManager[IO[bytes]]:
    return nullcontext(file) if codec == "none" else compression.open_compressed(file, codec, "wb")


@contextmanager
def create_part(task: Task, name: str = "", header: bytes = b"") -> Iterator[IO[bytes]]:
    """Create a part file, by default this task's own, compressed if the job asks for that.

    A header is compressed by itself, so that it can be left out when parts are joined.
    """
    codec, written = task.settings.compression, Written(name or part_name(task), 0)
    with create_output(task, written) as file:
        if header:
            with _compressing(packed := io.BytesIO(), codec) as opened:
                opened.write(header)
            digest = hashlib.sha256(packed.getvalue()).hexdigest()[:32]
            written.header = Header(packed.tell(), digest)
            file.write(packed.getvalue())
        with _compressing(file, codec) as opened:
            yield opened
    task.written.append(written)
    task.count("output_bytes" if task.launch.is_last_step else "intermediate_bytes", written.size)
