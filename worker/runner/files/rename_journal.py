"""Changes a local directory by several renames, such that a crash between them can be repaired.

The renames are first listed in a journal in the directory. Whoever locks the directory next and
finds a journal there carries out the rest, so no job builds on an output that is half changed.
"""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import xxhash

from asyncmr.base import durable
from asyncmr.base.errors import Conflict

_JOURNAL = ".asyncmr-journal"
_DONE = "renamed"


@contextmanager
def _locked(directory: Path) -> Iterator[None]:
    """The lock is a file beside the directory, since NFS does not lock directories."""
    if not directory.is_dir():
        yield
        return
    path = directory.with_name(f".asyncmr-{xxhash.xxh3_64_hexdigest(os.fsencode(directory.name))}")
    while True:
        with path.open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if os.fstat(lock.fileno()).st_nlink:  # Or its last holder has removed it.
                try:
                    yield
                    return
                finally:
                    path.unlink()


@contextmanager
def settled(directory: Path) -> Iterator[None]:
    """Lock a directory, and finish what a process that was killed had begun in it."""
    with _locked(directory):
        if (directory / _JOURNAL).exists():
            _carry_out(directory)
        yield


def run(directory: Path, staging: Path, renames: list[tuple[Path, Path]]) -> None:
    """Call this inside `settled`. Each rename is between `directory` and `staging`."""
    # Paths are relative, since another machine may have the disk mounted elsewhere.
    relative = [[os.path.relpath(path, directory.parent) for path in pair] for pair in renames]
    durable.write(draft := staging / _JOURNAL, json.dumps([staging.name, relative]).encode())
    draft.rename(directory / _JOURNAL)
    durable.sync(directory)
    _carry_out(directory)


def is_done(staging: Path) -> bool:
    return (staging / _DONE).exists()


def _read(directory: Path) -> tuple[Path, list[tuple[Path, Path]]]:
    staging, renames = json.loads((directory / _JOURNAL).read_bytes())
    top = directory.parent
    return top / staging, [(top / source, top / target) for source, target in renames]


def _is_made(source: Path, target: Path, staging: Path) -> bool:
    """A path in the directory may hold the old file or the new one, but one in `staging` tells."""
    return not source.exists() if staging in source.parents else target.exists()


def _carry_out(directory: Path) -> None:
    staging, renames = _read(directory)
    left = [rename for rename in renames if not _is_made(*rename, staging)]
    if not staging.exists():
        raise Conflict(
            f"a job was killed while it changed {directory}, and its parts in {staging} are gone; "
            f"{_JOURNAL} lists what it was doing. Repair the directory, and remove that file"
        )
    _rename_all(left)
    durable.write(staging / _DONE, b"")
    _close(directory)


def undo(directory: Path, staging: Path) -> None:
    """Put back what a job that has failed had renamed."""
    with _locked(directory):
        if not (directory / _JOURNAL).exists():
            return
        owner, renames = _read(directory)
        if owner == staging:
            (staging / _DONE).unlink(missing_ok=True)
            made = [rename for rename in renames if _is_made(*rename, staging)]
            for source, target in reversed(made):
                if staging not in source.parents and source.is_dir():
                    _remove_empty(source)
                _rename_all([(target, source)])
            _close(directory)


def _remove_empty(folder: Path) -> None:
    for path, _, _ in os.walk(folder, topdown=False):
        os.rmdir(path)


def _rename_all(renames: list[tuple[Path, Path]]) -> None:
    for source, target in renames:
        durable.make_directories(target.parent)
        source.rename(target)
    for folder in {path.parent for pair in renames for path in pair}:
        with suppress(FileNotFoundError):  # It has itself been renamed.
            durable.sync(folder)


def _close(directory: Path) -> None:
    (directory / _JOURNAL).unlink()
    durable.sync(directory)
