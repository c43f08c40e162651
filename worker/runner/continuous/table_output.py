"""Writes a batch's pairs as files of changes, which the regions of a table put into their logs."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator

from msgspec.msgpack import decode, encode

from asyncmr.base import limits
from asyncmr.formats.base import Pair
from asyncmr.tables import job_rows
from asyncmr.tables.job_layouts import Summary, Target
from asyncmr.wire.tasks import Written
from asyncmr.worker.runner.files import task_files
from asyncmr.worker.runner.steps.parts import Sink
from asyncmr.worker.runner.tables.load_steps import with_value
from asyncmr.worker.runner.task import Task

Changes = list[tuple[bytes, job_rows.Change]]
_HELD_BYTES = 16 * limits.MIB
_CHANGE_COST_BYTES = 150  # What Python needs for one, beside its data.


class TableChanges(Sink):
    def __init__(self, cell: str, may_delete: bool) -> None:
        self._cell = cell
        self._may_delete = may_delete

    def take(self, task: Task, pairs: Iterator[Pair]) -> None:
        cuts = decode(task.launch.job.output_layout, type=Target).cuts
        pairs = pairs if self._may_delete else map(with_value, pairs)
        by_region, size = defaultdict[int, Changes](list), 0
        for key, change in job_rows.packed(pairs, self._cell):
            by_region[bisect_right(cuts, key)].append((key, change))
            size += len(key) + len(change[0] if type(change) is tuple else change or b"")
            if (size := size + _CHANGE_COST_BYTES) > _HELD_BYTES:
                _store(task, by_region)
                size = 0
        _store(task, by_region)


def _store(task: Task, by_region: dict[int, Changes]) -> None:
    while by_region:
        changes = by_region.popitem()[1]
        content, keys = encode(changes), [key for key, _ in changes]
        summary = Summary(min(keys), max(keys), len(content))
        written = Written("changes", 0, summary=encode(summary))
        with task_files.create_output(task, written, may_inline=True) as file:
            file.write(content)
        task.written.append(written)
        deletes = sum(change is None for _, change in changes)
        task.count("output_bytes", written.size)
        task.count("rows_written", len(changes) - deletes)
        task.count("rows_deleted", deletes)
