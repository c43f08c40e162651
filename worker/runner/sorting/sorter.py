"""An external merge sort: full buffers are spilled to disk as sorted runs, and then merged."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from asyncmr import kernel
from asyncmr.kernel.plain.records import read_frame
from asyncmr.worker import shuffle
from asyncmr.worker.runner.task import Task
from asyncmr.worker.shuffle import Frames, Segment

FAN_IN = 64


def frames_of(merger: kernel.Merger) -> Iterator[tuple[int, bytes]]:
    return iter(merger.take_frame, (0, b""))


def merge(task: Task, runs: list[Segment], as_progress: bool = False) -> kernel.Merger:
    """Merge sorted runs, at most `FAN_IN` at a time.

    Only neighbouring runs are merged with each other, which keeps equal keys in order.
    """

    def read(run: Segment, counts: bool = False) -> Iterator[bytes]:
        for frame in shuffle.read_partition(run):
            task.heartbeats += 1
            task.done_bytes += counts * len(frame)
            yield frame

    while len(runs) > FAN_IN:
        merged: list[Segment] = []
        path, start = task.scratch_path(), 0
        with path.open("wb") as file:
            # Stop as soon as what is left can be merged in one go.
            while (excess := len(merged) + len(runs) - start - FAN_IN) > 0 and start < len(runs):
                group, offset = runs[start : start + min(FAN_IN, excess + 1)], file.tell()
                shuffle.write_partition(file, frames_of(kernel.Merger(map(read, group))))
                merged.append(Segment(path, offset, file.tell() - offset))
                start += len(group)
        runs = merged + runs[start:]
    return kernel.Merger(read(run, as_progress) for run in runs)


class Sorter:
    """Sorts a task's pairs by partition and key, spilling to disk whenever its buffer fills.

    `combine`, if given, replaces each partition's sorted frames as they leave the buffer.
    """

    def __init__(
        self,
        task: Task,
        buffer: kernel.SortBuffer,
        partitions: int,
        combine: Callable[[Frames], Frames] | None = None,
    ) -> None:
        self.buffer = buffer
        self._task = task
        self._partitions = partitions
        self._combine = combine or (lambda frames: frames)
        self._spills: list[Path] = []
        self._spilled_records = 0

    def count(self) -> int:
        return self._spilled_records + self.buffer.count

    def add(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        pairs = iter(pairs)
        while self.buffer.fill(pairs):
            self.spill()

    def spill(self) -> int:
        self._spills.append(self._task.scratch_path())
        partitions = map(self._combine, map(self.buffer.frames, range(self._partitions)))
        digest = shuffle.write_output(self._spills[-1], partitions)
        self._spilled_records += self.buffer.count
        self.buffer.clear()
        self._task.heartbeats += 1
        return digest

    def merged(self, partition: int) -> kernel.Merger:
        """Read one partition in sorted order. Nothing may be added afterwards."""
        if not self._spills:
            return kernel.Merger([(frame for _, frame in self.buffer.frames(partition))])
        if self.buffer.count:
            self.spill()
        return merge(self._task, [shuffle.find_partition(path, partition) for path in self._spills])

    def boundaries(self, partitions: int) -> list[bytes]:
        """Cut the keys of its only partition into ranges with equally many records."""
        wanted = deque(self.count() * index // partitions for index in range(1, partitions))
        cuts, seen = [], 0
        for count, frame in frames_of(self.merged(0)):
            records = list(read_frame(frame)) if wanted and wanted[0] < seen + count else []
            while wanted and wanted[0] < seen + count:
                cuts.append(records[wanted.popleft() - seen].group)
            seen += count
        return cuts

    def save(self, path: Path) -> int:
        """Write all partitions to one file, and return its digest."""
        self._task.count("spills", len(self._spills))
        if self._spills:
            draft = self._task.scratch_path()
            partitions = map(frames_of, map(self.merged, range(self._partitions)))
            digest = shuffle.write_output(draft, partitions)
        else:
            digest, draft = self.spill(), self._spills[0]
        draft.rename(path)
        return digest
