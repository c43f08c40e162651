"""Reads a region as a job's input, from a copy that the task builds as a new owner would."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import starmap
from pathlib import Path
from typing import IO

from msgspec.msgpack import decode

from asyncmr.base import limits
from asyncmr.base.errors import DataLost
from asyncmr.formats.base import Pair
from asyncmr.storage.log import entries
from asyncmr.tables import keys, rows
from asyncmr.tables.api import TableSettings
from asyncmr.tables.job_layouts import RegionSnapshot
from asyncmr.tables.messages import Selection
from asyncmr.tables.rows import Retention
from asyncmr.tables.store import ENTRY, Memory, Store
from asyncmr.wire.tasks import File, Slice
from asyncmr.worker.runner.files import task_files
from asyncmr.worker.runner.sorting import sampling
from asyncmr.worker.runner.task import Task

_MEMORY_BYTES = 32 * limits.MIB


@contextmanager
def opened(task: Task, piece: Slice) -> Iterator[Iterator[Pair]]:
    snapshot, done_after = decode(piece.layout, type=RegionSnapshot), task.done_bytes + piece.size
    shard, now = snapshot.shard, snapshot.time
    retention = Retention(decode(shard.settings, type=TableSettings))
    (folder := task.scratch_path()).mkdir()
    with task_files.open_raw(task, piece.path, piece.file_size) as joined:
        for file in shard.files:
            _save(task, joined, file, folder / file.path)
        store = Store(folder, Memory(_MEMORY_BYTES))
        try:
            _catch_up(task, joined, store, snapshot, retention)
            found = store.scan(shard.start or keys.FIRST, shard.stop or keys.BEYOND)
            found = _metered(task, found, piece.size, store.state.size)
            found = sampling.thinned(task, found, piece.path)
            if not retention.is_transparent(whole := Selection()):
                found = (
                    (k, kept) for k, row in found if (kept := retention.select(row, whole, now))
                )
            yield starmap(rows.pair, found)
        finally:
            store.interrupt()
            store.destroy()
    task.done_bytes = done_after


def _catch_up(
    task: Task, joined: IO[bytes], store: Store, snapshot: RegionSnapshot, retention: Retention
) -> None:
    """Replay the log, and take in the loads."""
    for segment in snapshot.shard.sealed_segments():
        _copy(task, joined, segment, data := io.BytesIO())
        for payload in entries.payloads(segment.path, data.getvalue()):
            store.apply(ENTRY.decode(payload))
            task.beat()
    for load in snapshot.shard.loads:
        _save(task, joined, load.file, path := task.scratch_path())
        for _ in store.take_in(load, path, retention, snapshot.time):
            task.beat()


def _save(task: Task, joined: IO[bytes], file: File, path: Path) -> None:
    with path.open("wb") as target:
        _copy(task, joined, file, target)


def _copy(task: Task, joined: IO[bytes], file: File, target: IO[bytes]) -> None:
    left = file.size
    while left:
        if not (data := joined.read(min(left, limits.MIB))):
            raise DataLost(f"the file {file.path} of {task.context.input_path} ends early")
        left -= target.write(data)
        task.beat()


def _metered(
    task: Task, found: Iterator[tuple[bytes, bytes]], stored_bytes: int, row_bytes: int
) -> Iterator[tuple[bytes, bytes]]:
    """Count rows as progress, which is measured in the bytes that are stored."""
    done_before, seen = task.done_bytes, 0
    for key, row in found:
        seen += len(key) + len(row)
        task.done_bytes = done_before + stored_bytes * seen // max(seen, row_bytes)
        yield key, row
