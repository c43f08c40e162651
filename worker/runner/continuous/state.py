"""A reducer's state. Its runner keeps it in RocksDB from one batch to the next.

That copy is only a cache. Each batch stores its changes as a delta, and now and then a snapshot
stores RocksDB's new files in place of the deltas. Another runner builds the state from those.
"""

import glob
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, Any

import msgspec

from asyncmr import kernel
from asyncmr.base import limits
from asyncmr.continuous.messages import DELTA, STATE_FOLDER, StateMark
from asyncmr.tables import keys
from asyncmr.tables.store import SLICE_ROWS, Entry, Memory, Store, is_immutable
from asyncmr.wire.tasks import File, Written
from asyncmr.worker.runner import worker_requests
from asyncmr.worker.runner.files import task_files
from asyncmr.worker.runner.task import Task

# Each key is a tuple that starts with one of these. Timers come last, so that looking for the next
# never has to pass the deleted keys of the others.
VALUES, KEYS, _TIMERS = range(3)
_MOST_DELTAS = 256
_MOST_DELTA_BYTES = 16 * limits.MIB  # Of them all, which a new runner has to replay.
_CHANGE_COST_BYTES = 32
_LARGE_BYTES = 16 * limits.KIB  # Such a value is written at once, and does not wait for others.
_DELTA = msgspec.msgpack.Decoder(dict[bytes, bytes | None])


class State:
    def __init__(self, task: Task, version: str) -> None:
        """Build the state that has been committed."""
        self.version: str | None = version  # None while a batch is changing it.
        self.due: float | None = None
        self._task = task
        self._unwritten: dict[bytes, bytes | None] = {}
        self._delta: dict[bytes, bytes | None] | None = {}  # None once a snapshot is certain.
        self._deltas = self._delta_bytes = 0
        self._stored: set[str] = set()  # RocksDB's files that never change.
        self._restore(_committed_files(task) if version else [], _new_folder(task))

    def _restore(self, files: list[File], folder: Path) -> None:
        named = {file.path.rpartition("/")[2]: file for file in files}
        deltas = [named.pop(name) for name in sorted(named) if name.startswith(DELTA)]
        for name, file in named.items():
            with (
                task_files.open_stored(self._task, file) as source,
                (folder / name).open("wb") as copy,
            ):
                self._copy(source, copy)
        self._store = Store(folder, Memory(max(self._task.settings.memory // 4, 8 * limits.MIB)))
        for file in deltas:
            with task_files.open_stored(self._task, file) as source:
                self._store.apply(Entry(_DELTA.decode(source.read())))
            self._task.beat()
        self._stored = set(filter(is_immutable, named))
        self._deltas, self._delta_bytes = len(deltas), sum(file.size for file in deltas)

    def _copy(self, source: IO[bytes], target: IO[bytes]) -> None:
        while data := source.read(limits.MIB):
            target.write(data)
            self._task.beat()

    def begin(self, task: Task, mark: StateMark) -> None:
        self._task, self.version, self.due = task, None, mark.due

    def get(self, key: bytes) -> Any:
        """None if there is no such key."""
        packed = self._unwritten[key] if key in self._unwritten else self._store.get(key)
        return packed and kernel.unpack_value(packed)

    def put(self, key: bytes, value: Any) -> None:
        self._change(key, kernel.pack_value(value))

    def delete(self, key: bytes) -> None:
        self._change(key, None)

    def _change(self, key: bytes, packed: bytes | None) -> None:
        self._unwritten[key] = packed
        self._delta_bytes += (size := len(key) + len(packed or b"") + _CHANGE_COST_BYTES)
        if len(self._unwritten) >= SLICE_ROWS or size > _LARGE_BYTES:
            self._write()

    def _write(self) -> None:
        if self._unwritten:
            self._store.apply(Entry(self._unwritten))
            if self._delta is not None and self._delta_bytes < _MOST_DELTA_BYTES:
                self._delta |= self._unwritten
            else:
                self._delta = None
            self._unwritten = {}
            self._task.beat()

    def take(self, start: tuple[Any, ...], count: int) -> Iterator[Any]:
        """Remove and yield the first values whose keys begin with `start`, or follow it."""
        entries = self._scan(start)
        for _ in range(count):
            key, packed = next(entries)
            self.delete(key)
            yield kernel.unpack_value(packed)

    def _scan(self, start: tuple[Any, ...]) -> Iterator[tuple[bytes, bytes]]:
        self._write()
        return self._store.scan(kernel.encode_key(start)[:-1], keys.BEYOND)

    def timer(self, time: float, key: Any) -> bytes:
        """Return where the timer of a key and a time is kept. Its value is given by `set_timer`."""
        return kernel.encode_key((_TIMERS, time, key))

    def set_timer(self, timer: bytes, time: float, *content: Any) -> None:
        self.put(timer, [time, *content])
        self.due = time if self.due is None else min(self.due, time)

    def fired(self, until: float) -> Iterator[list[Any]]:
        """Remove and yield the timers up to a time, each as that time and its content."""
        if self.due is None or self.due > until:
            return
        entries, self.due = self._scan((_TIMERS, self.due)), None
        for timer, packed in entries:
            if (fields := kernel.unpack_value(packed))[0] > until:
                self.due = fields[0] if self.due is None else min(self.due, fields[0])
                return
            self.delete(timer)
            yield fields

    def save(self, earlier: StateMark, batch: int) -> tuple[StateMark, list[str] | None]:
        """Add what the batch has changed to the task's files. Return the fields of `Reduced`."""
        self._write()
        delta, self._delta, kept = self._delta, {}, None
        self.version = earlier.version if delta == {} else self._task.launch.attempt
        if delta is None or (delta and self._deltas >= _MOST_DELTAS):
            kept = self._save_snapshot()
        elif delta:
            with self._creating(f"{DELTA}{batch:015d}") as file:
                file.write(msgspec.msgpack.encode(delta))
            self._deltas += 1
        own = (file for file in self._task.written if file.name.startswith(STATE_FOLDER))
        self._task.count("state_bytes", sum(file.size for file in own))
        return StateMark(self.version, self.due), kept

    def _save_snapshot(self) -> list[str]:
        paths = self._store.checkpoint(folder := self._task.scratch_path())
        new = [path for path in paths if path.name not in self._stored]
        self._store.verify([path for path in new if is_immutable(path.name)], folder / "verified")
        for path in new:
            with path.open("rb") as source, self._creating(path.name) as file:
                self._copy(source, file)
        kept = [path.name for path in paths if path.name in self._stored]
        self._stored = {path.name for path in paths if is_immutable(path.name)}
        self._deltas = self._delta_bytes = 0
        return kept

    def _creating(self, name: str) -> AbstractContextManager[IO[bytes]]:
        self._task.written.append(written := Written(STATE_FOLDER + name, 0))
        return task_files.create_output(self._task, written, may_inline=True)

    def discard(self) -> None:
        self._store.interrupt()
        self._store.destroy()


def _committed_files(task: Task) -> list[File]:
    url = worker_requests.own_route(task.assignment, "state")
    with worker_requests.request(task.assignment, "GET", url, timeout_s=None) as response:
        return msgspec.json.decode(response.read(), type=list[File])


def _new_folder(task: Task) -> Path:
    """Also remove the copies that this reducer's earlier runners have left."""
    launch = task.launch
    for top in task.assignment.data_directories:
        job_folder = Path(top, "jobs", launch.job.id)
        for name in glob.glob(f"state-{launch.index}-*", root_dir=job_folder):
            shutil.rmtree(job_folder / name, ignore_errors=True)
    (folder := task.job_directory / f"state-{launch.index}-{launch.attempt}").mkdir()
    return folder
