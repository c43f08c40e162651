"""Inputs at `file:` paths, which must be on a disk that every worker shares."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from asyncmr.base import globs, paths
from asyncmr.base.errors import BadInput, InvalidRequest
from asyncmr.wire.tasks import File

_BAD_PATH = {
    *(errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOENT, errno.EISDIR, errno.ENOTDIR),
    *(errno.ELOOP, errno.ENAMETOOLONG),
}


class Disk:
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


def local(path: str) -> str:
    local = paths.local_path(path)
    if local is None or not os.path.isabs(local):
        raise InvalidRequest(f"{path} is neither a cluster path nor file: with an absolute path")
    return os.path.normpath(local)


@contextmanager
def as_bad_input(path: str) -> Iterator[None]:
    """Report a bad path as `BadInput`, which is not retried: every worker would fail alike."""
    try:
        yield
    except OSError as error:
        if error.errno not in _BAD_PATH:
            raise
        raise BadInput(f"{error.filename or paths.display(path)}: {error.strerror}") from None


def list_input(pattern: str, hidden: list[str]) -> list[File]:
    with as_bad_input(pattern):
        nodes = globs.input_files(Disk(), local(pattern), hidden)
    for node in nodes:
        if not os.path.isfile(node.path):
            raise BadInput(f"the input {node.path} is not a regular file; save it to one first")
        if node.path != node.path.encode(errors="replace").decode():
            raise BadInput(f"the name of the input {node.path!r} is not UTF-8")
    return [File("file:" + node.path, node.size) for node in nodes]


def open_input(path: str, size: int) -> IO[bytes]:
    with as_bad_input(path):
        file = open(local(path), "rb", buffering=0)  # noqa: SIM115
    if os.fstat(file.fileno()).st_size < size:
        file.close()
        raise BadInput(f"{paths.display(path)} has shrunk since the job began")
    return file
