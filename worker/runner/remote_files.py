"""Files at URLs such as `s3://`, through fsspec. Each worker uses its own credentials."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from posixpath import dirname, join
from typing import IO, Any

from asyncmr import errors, paths
from asyncmr.tasks import File, JobSpec, Written, by_name, sizes_by_name

_BLOCK_BYTES = 8 << 20


class _Tree:
    def __init__(self, url: str) -> None:
        try:
            from fsspec.core import url_to_fs

            # Listings change as tasks write, so none is kept.
            self.system, self.path = url_to_fs(url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise errors.InvalidRequest(
                f"{url} needs fsspec and its package for this kind of URL on every worker, "
                f"such as `pip install asyncmr[s3]` ({error})"
            ) from None

    def _node(self, path: str, found: dict[str, Any]) -> paths.Node:
        if found["type"] != "directory" and found.get("size") is None:
            raise errors.BadInput(f"the server does not tell the size of {path}")
        return paths.Node(path, found["type"] == "directory", found.get("size") or 0)

    def stat(self, path: str) -> paths.Node | None:
        with suppress(FileNotFoundError):
            return self._node(path, self.system.info(path))
        return None

    def children(self, path: str) -> Iterator[paths.Node]:
        listed = {entry["name"].rstrip("/"): entry for entry in self.system.ls(path, detail=True)}
        return (self._node(name, listed[name]) for name in sorted(listed) if name != path)


@contextmanager
def _explained(url: str) -> Iterator[None]:
    """Each store's library has errors of its own, and their tracebacks help nobody."""
    try:
        yield
    except errors.Error:
        raise
    except Exception as error:
        raise errors.BadInput(f"cannot use {url}: {type(error).__name__}: {error}") from None


def _url_of(path: str, like: str, tree: _Tree) -> str:
    """Some systems drop the scheme from a path, and some the host too."""
    return like.rstrip("/").removesuffix(tree.path.rstrip("/")) + path


def list_input(pattern: str) -> list[File]:
    tree = _Tree(pattern)
    with _explained(pattern):
        nodes = paths.input_files(tree, tree.path)
    return [File(_url_of(node.path, pattern, tree), node.size) for node in nodes]


def open_input(url: str, size: int) -> IO[bytes]:
    tree = _Tree(url)
    file: Any = tree.system.open(tree.path, "rb", block_size=_BLOCK_BYTES)
    if size and getattr(file, "size", size) != size:
        raise errors.BadInput(f"{url} has changed since the job began")
    return file  # type: ignore[no-any-return]


class Destination:
    """An object store has no atomic rename, so parts are copied in and `_SUCCESS` comes last."""

    def __init__(self, job: JobSpec) -> None:
        self._url, self._tree = job.output, _Tree(job.output)
        self._system, self._output = self._tree.system, self._tree.path.rstrip("/")
        if "/" not in self._output.strip("/") and not self._output.startswith("/"):
            raise errors.InvalidRequest(f"the output {job.output} must be a directory in a bucket")
        self._staging = join(dirname(self._output), f".asyncmr-{job.id}")
        self._begun, self._checked = join(self._staging, "begun"), join(self._staging, "checked")

    def prepare(self, overwrite: bool, inputs: list[str]) -> None:
        scheme = self._url.partition("://")[0]
        held = [_Tree(url).path for url in inputs if url.startswith(f"{scheme}://")]
        with _explained(self._url):
            paths.check_output(self._tree, self._output, overwrite, held)
            self._system.pipe_file(self._begun, b"")

    @contextmanager
    def create(self, attempt: str, written: Written) -> Iterator[IO[bytes]]:
        path = join(self._staging, f"{attempt}.{os.urandom(4).hex()}")
        with self._system.open(path, "wb", block_size=_BLOCK_BYTES) as file:
            yield file
            written.size, written.staged = file.tell(), _url_of(path, self._url, self._tree)

    def publish(self, files: list[Written], overwrite: bool) -> None:
        """Every step can be repeated, so another attempt can finish what a killed one began."""
        if not self._system.exists(self._begun):
            paths.check_published(self._tree, self._output, sizes_by_name(files))
        else:
            if not self._system.exists(self._checked):
                paths.check_output(self._tree, self._output, overwrite, [])
                self._system.pipe_file(self._checked, b"")
            try:
                self._replace(files)
            except Exception as error:
                kept = _url_of(self._staging, self._url, self._tree)
                error.add_note(f"{self._url} is incomplete, and the job's parts are kept in {kept}")
                raise
        self._remove(self._begun, self._staging)

    def _replace(self, files: list[Written]) -> None:
        self._remove(success := join(self._output, paths.SUCCESS), self._output)
        for name, pieces in by_name(files).items():
            self._copy([_Tree(piece.staged).path for piece in pieces], join(self._output, name))
        self._system.pipe_file(success, b"")

    def _copy(self, sources: list[str], target: str) -> None:
        if len(sources) == 1:
            with suppress(NotImplementedError):  # Within the store, where it can do that.
                self._system.cp_file(sources[0], target)
                return
        with self._system.open(target, "wb") as joined:
            for source in sources:
                with self._system.open(source, "rb") as file:
                    shutil.copyfileobj(file, joined)

    def discard(self) -> None:
        """Once an earlier output may be gone, the staged parts are all that is left."""
        if not (self._system.exists(self._begun) and self._system.exists(self._checked)):
            self._remove(self._begun, self._staging)

    def _remove(self, *doomed: str) -> None:
        for path in doomed:
            if self._system.exists(path):
                self._system.rm(path, recursive=True)
