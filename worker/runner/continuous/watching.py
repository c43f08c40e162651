"""Lists the files of an input outside the cluster, and tells which are still being written."""

import os
import time
from contextlib import suppress
from functools import lru_cache
from typing import Any

import xxhash

from asyncmr.base import errors, globs, paths
from asyncmr.continuous.messages import Listing, Stamp
from asyncmr.worker.runner.files import local_files, remote_files

SETTLE_S = 1.0  # A file must have been left alone for this long.
_TRIES = 3
_END_BYTES = 4096
_CACHED_DIGESTS = 200_000


class _StampedStore(remote_files.Store):
    """Keeps what the store says of each file while it is listed."""

    def __init__(self, url: str) -> None:
        super().__init__(url)
        self.stamps: dict[str, Stamp] = {}

    def _node(self, path: str, found: dict[str, Any]) -> paths.Node:
        node = super()._node(path, found)
        when = found.get("LastModified") or found.get("mtime") or found.get("modify") or 0
        modified = when.timestamp() if hasattr(when, "timestamp") else float(when)
        version = f"{node.size}:{found.get('ETag') or modified}"
        self.stamps[path] = Stamp(node.size, modified, version, "")
        return node


def _local_stamp(path: str) -> Stamp:
    found = os.stat(local := paths.display(path))
    digest = _digest_of_ends(local, found.st_ino, found.st_ctime_ns)
    version = f"{found.st_size}:{found.st_mtime_ns}:{digest}"
    return Stamp(found.st_size, found.st_mtime, version, f"{found.st_ino}:{version}")


@lru_cache(_CACHED_DIGESTS)
def _digest_of_ends(path: str, inode: int, changed_ns: int) -> str:
    """A new file may get a removed one's inode, and from an archive its size and time as well."""
    with open(path, "rb") as file:
        head = file.read(_END_BYTES)
        file.seek(max(0, file.seek(0, os.SEEK_END) - _END_BYTES))
        return xxhash.xxh3_64_hexdigest(head + file.read(_END_BYTES))


def _stamps(pattern: str) -> dict[str, Stamp]:
    if paths.local_path(pattern):
        for _ in range(_TRIES - 1):  # A file may be renamed or removed while it is listed.
            with suppress(errors.BadInput, FileNotFoundError):
                return _local_stamps(pattern)
        return _local_stamps(pattern)
    store = _StampedStore(pattern)
    try:
        nodes = globs.input_files(store, store.path, [])
    except (errors.Error, PermissionError):
        raise
    except Exception as error:  # Each store's library has its own, and most of them pass.
        raise errors.Unavailable(f"cannot list {pattern}: {errors.describe(error)}") from None
    return {store.url_of(node.path): store.stamps[node.path] for node in nodes}


def _local_stamps(pattern: str) -> dict[str, Stamp]:
    """A file that has several names, through links, is listed under the first."""
    names: dict[Stamp, str] = {}
    for file in local_files.list_input(pattern, []):
        names.setdefault(_local_stamp(file.path), file.path)
    return {path: stamp for stamp, path in names.items()}


def check_versions(listed: dict[str, str]) -> None:
    """Raise an error that has the input listed again, unless each file still has its version."""
    for path, version in listed.items():
        with suppress(FileNotFoundError):
            if _stamps(path)[path].version == version:
                continue
        raise errors.Unavailable(f"{paths.display(path)} has changed or gone since it was listed")


class Watcher:
    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        self._is_local = bool(paths.local_path(pattern))
        self._is_atomic = pattern.startswith(
            ("s3://", "s3a://", "gs://", "gcs://", "az://", "abfs")
        )
        self._seen_at: dict[tuple[str, Stamp], float] = {}
        self._ready: set[tuple[str, Stamp]] = set()
        self._writers: dict[str, Any] = {}  # The process that had each file open when last looked.

    def first_look(self) -> Listing:
        """Wait for the files that have just been written, since they are a part of the backlog."""
        if set((listing := self.look()).unready) - self._writers.keys():
            time.sleep(SETTLE_S)
            return self.look()
        return listing

    def look(self) -> Listing:
        try:
            found = _stamps(self._pattern)
        except FileNotFoundError:
            top = globs.fixed_part(paths.display(self._pattern))
            return Listing({}, exists=self._is_local and os.path.exists(top))
        now = time.monotonic()
        self._ready &= found.items()
        self._seen_at = {each: self._seen_at.get(each, now) for each in found.items() - self._ready}
        settled = {
            path: stamp
            for (path, stamp), seen_at in self._seen_at.items()
            if self._is_atomic
            or now - seen_at >= SETTLE_S
            or (self._is_local and time.time() - stamp.modified >= SETTLE_S)
        }
        self._writers = self._find_writers(set(settled)) if self._is_local else {}
        self._ready.update(each for each in settled.items() if each[0] not in self._writers)
        ready = {path: stamp for path, stamp in found.items() if (path, stamp) in self._ready}
        return Listing(ready, sorted(found.keys() - ready.keys()))

    def _find_writers(self, files: set[str]) -> dict[str, Any]:
        """Looking through all processes is slow, so those that were writing are asked first."""
        import psutil

        real = {os.path.realpath(paths.display(path)): path for path in files}
        writers: dict[str, Any] = {}
        for processes in set(self._writers.values()), psutil.process_iter():
            for process in processes if len(writers) < len(real) else ():
                with suppress(psutil.Error):
                    for opened in process.open_files():
                        if opened.path in real and getattr(opened, "mode", "w") != "r":
                            writers[real[opened.path]] = process
        return writers
