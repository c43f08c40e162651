"""Inputs and outputs at `file:` paths, which must be on a disk that every worker shares."""

import errno
import fcntl
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from asyncmr.base import durable, globs, paths
from asyncmr.base.errors import BadInput, InvalidRequest
from asyncmr.wire.tasks import File, JobSpec, Written, by_name, sizes_by_name

_BAD_PATH = {
    *(errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOENT, errno.EISDIR, errno.ENOTDIR),
    *(errno.ELOOP, errno.ENAMETOOLONG),
}


class _Tree:
    """The local file system, as a `paths.Tree`."""

    def stat(self, path: str) -> paths.Node | None:
        try:
            found = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return paths.Node(path, stat.S_ISDIR(found.st_mode), found.st_size)

    def children(self, path: str) -> Iterator[paths.Node]:
        for name in sorted(os.listdir(path)):
            child = os.path.join(path, name)
            yield self.stat(child) or paths.Node(child, False, 0)


def _local(path: str) -> str:
    local = paths.local_path(path)
    if local is None or not os.path.isabs(local):
        raise InvalidRequest(f"{path} is neither a cluster path nor file: with an absolute path")
    return os.path.normpath(local)


@contextmanager
def _as_bad_input(path: str) -> Iterator[None]:
    """Report a bad path as `BadInput`, which is not retried: every worker would fail alike."""
    try:
        yield
    except OSError as error:
        if error.errno not in _BAD_PATH:
            raise
        raise BadInput(f"{error.filename or paths.display(path)}: {error.strerror}") from None


def list_input(pattern: str, hidden: list[str]) -> list[File]:
    with _as_bad_input(pattern):
        nodes = globs.input_files(_Tree(), _local(pattern), hidden)
    for node in nodes:
        if not os.path.isfile(node.path):
            raise BadInput(f"the input {node.path} is not a regular file; save it to one first")
        if node.path != node.path.encode(errors="replace").decode():
            raise BadInput(f"the name of the input {node.path!r} is not UTF-8")
    return [File("file:" + node.path, node.size) for node in nodes]


def open_input(path: str, size: int) -> IO[bytes]:
    with _as_bad_input(path):
        file = open(_local(path), "rb", buffering=0)  # noqa: SIM115
    if os.fstat(file.fileno()).st_size < size:
        file.close()
        raise BadInput(f"{paths.display(path)} has shrunk since the job began")
    return file


class Destination:
    """A job's output directory. Attempts write in a hidden one, and a rename publishes it."""

    def __init__(self, job: JobSpec, on_progress: Callable[[], None]) -> None:
        self._on_progress = on_progress
        self._output = Path(os.path.realpath(_local(job.output)))
        self._staging = self._output.parent / f".asyncmr-{job.id}"
        self._ready, self._replaced = self._staging / "ready", self._staging / "replaced"

    def prepare(self, overwrite: bool, inputs: list[str]) -> None:
        local_inputs = [os.path.realpath(p) for p in map(paths.local_path, inputs) if p]
        with _as_bad_input(str(self._output)):
            paths.check_output(_Tree(), str(self._output), overwrite, local_inputs)
            durable.make_directories(self._staging)

    @contextmanager
    def create(self, attempt: str, written: Written) -> Iterator[IO[bytes]]:
        # The staging directory is never made here, so a late attempt cannot bring it back.
        path = self._staging / f"{attempt}.{os.urandom(4).hex()}"
        with path.open("wb") as file:
            yield file
            file.flush()
            durable.sync_descriptor(file.fileno())
            durable.sync(self._staging)
            written.size, written.staged = file.tell(), f"file:{path}"

    def publish(self, files: list[Written], overwrite: bool) -> list[str]:
        """Returns warnings. Each step can be repeated, to finish what a killed attempt began."""
        if not self._staging.exists():
            paths.check_published(_Tree(), str(self._output), sizes_by_name(files))
            return []
        with (self._staging / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (assembled := self._staging / "assembled").exists():
                self._assemble(files)
                durable.write(assembled, b"")
            if self._ready.exists():
                paths.check_output(_Tree(), str(self._output), overwrite, [])
                if self._output.exists():
                    self._output.rename(self._replaced)
                self._ready.rename(self._output)
                durable.sync(self._output.parent)
        self.discard()
        return []

    def _assemble(self, files: list[Written]) -> None:
        self._ready.mkdir(exist_ok=True)
        for name, pieces in by_name(files).items():
            target, staged = self._ready / name, [Path(_local(piece.staged)) for piece in pieces]
            target.parent.mkdir(parents=True, exist_ok=True)
            if not target.exists():
                (staged[0] if len(staged) == 1 else self._joined(staged)).rename(target)
            self._on_progress()
        (self._ready / paths.SUCCESS).touch()
        for folder, _, _ in os.walk(self._ready):
            durable.sync(folder)

    def _joined(self, staged: list[Path]) -> Path:
        with (path := self._staging / "joined").open("wb") as joined:
            for piece in staged:
                with piece.open("rb") as file:
                    shutil.copyfileobj(file, joined)
        durable.sync(path)
        return path

    def discard(self) -> None:
        if self._replaced.exists() and not self._output.exists():
            self._replaced.rename(self._output)
        # Renamed first, so that a publish that is repeated never finds it half removed.
        doomed = self._staging.with_name(self._staging.name + ".done")
        if self._staging.exists():
            self._staging.rename(doomed)
        shutil.rmtree(doomed, ignore_errors=True)
