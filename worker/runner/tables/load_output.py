"""Writes a reducer's sorted rows as the files of a bulk load."""

import shutil
import time
from bisect import bisect_right
from collections.abc import Iterator
from itertools import chain

from msgspec.msgpack import decode, encode

from asyncmr import kernel
from asyncmr.base import limits
from asyncmr.tables import job_rows, keys
from asyncmr.tables.job_layouts import Summary, Target
from asyncmr.tables.store import LoadFile, Memory
from asyncmr.wire.tasks import Written
from asyncmr.worker.runner.files import task_files
from asyncmr.worker.runner.task import Task

Change = tuple[bytes, bytes | None]
_FILE_BYTES = 32 * limits.MIB


class _Cutter:
    """Cuts sorted rows into files, each within one region and small enough to be a part of one."""

    def __init__(self, changes: Iterator[Change], target: Target) -> None:
        self.next = next(changes, None)  # The first row of the next file.
        self.summary = Summary(b"", b"", 0)  # Of the last file.
        self.rows = self.deletes = 0
        self._changes = changes
        self._cuts = [*target.cuts, keys.BEYOND]
        self._most_bytes = min(target.settings.region_bytes // 4, _FILE_BYTES)

    def take_file(self, first: Change) -> Iterator[Change]:
        last, most, self.next = first[0], self._most_bytes, None
        stop = self._cuts[bisect_right(self._cuts, last)]
        size = deleted_bytes = 0
        for change in chain([first], self._changes):
            key, row = change
            grown = size + len(key) + (len(row) if row else 0)
            if (grown > most and size) or key >= stop:
                self.next = change
                break
            last, size = key, grown
            if row:
                self.rows += 1
            else:
                self.deletes += 1
                deleted_bytes += len(key)
            yield change
        self.summary = Summary(first[0], last, size - deleted_bytes)


def write(task: Task, merger: kernel.Merger) -> None:
    groups, memory = kernel.Groups(merger), Memory(limits.MIB)
    changes = job_rows.rows_of(groups, int(time.time() * 1e6))
    cutter = _Cutter(changes, decode(task.launch.job.output_layout, type=Target))
    while cutter.next:
        file = LoadFile(path := task.scratch_path(), memory)
        file.add(cutter.take_file(cutter.next))
        file.finish()
        name = f"load-{task.launch.index:05d}-{len(task.written):05d}.sst"
        written = Written(name, 0, summary=encode(cutter.summary))
        with task_files.create_output(task, written) as output, path.open("rb") as source:
            shutil.copyfileobj(source, output, limits.MIB)
        path.unlink()
        task.written.append(written)
        task.count("output_bytes", written.size)
    task.count("rows_written", cutter.rows)
    task.count("rows_deleted", cutter.deletes)
    task.heaviest = [(count, keys.boundary(key)) for count, key in groups.heaviest]
