"""A batch job's side of the shuffle. A partition's first frame is what its map has `Seen`."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from pathlib import Path

import pyarrow as pa

from asyncmr.columnar import frames, keys, schemas
from asyncmr.worker import shuffle
from asyncmr.worker.runner.batch import sorting
from asyncmr.worker.runner.batch.seen import Seen
from asyncmr.worker.runner.task import Task

_LEAST_FRAME_BYTES = 16 << 10


def boundaries(tables: Iterable[pa.Table], names: Sequence[str], partitions: int) -> list[bytes]:
    """Cuts the keys of a sample into equal ranges."""
    if not (found := [table.select(names) for table in tables if len(table)]):
        return []
    sample = keys.sorted_by(schemas.concatenated(found), names)
    return [
        frames.packed(sample.take([len(sample) * n // partitions for n in range(1, partitions)]))
    ]


def _shares(task: Task, table: pa.Table, names: Sequence[str]) -> list[pa.Table]:
    count = task.launch.partitions
    if not names:
        edges = (len(table) * index // count for index in range(count + 1))
        return [table.slice(start, end - start) for start, end in pairwise(edges)]
    if not task.settings.ordered:
        return keys.split_by_hash(table, names, count)
    if task.launch.boundaries:
        return keys.split_at(table, frames.unpacked(task.launch.boundaries[0]))
    return [table, *[table.slice(0, 0)] * (count - 1)]


def send(
    task: Task, tables: Iterable[pa.Table], names: Sequence[str], seen: Seen, path: Path
) -> int:
    """Writes a map's output, and returns its digest."""
    most = max(_LEAST_FRAME_BYTES, min(frames.MOST_BYTES, sorting.share_of(task) // 4))

    def spill(table: pa.Table) -> Path:
        partitions = (
            ((len(piece), frames.packed(piece)) for piece in frames.pieces(share, most))
            for share in _shares(task, table, names)
        )
        shuffle.write_output(spilled := task.scratch_path(), partitions)
        task.beat()
        return spilled

    spills = list(map(spill, tables))
    task.count("spills", max(0, len(spills) - 1))

    def joined(partition: int) -> Iterator[bytes]:
        for spilled in spills:
            task.beat()
            yield from shuffle.read_partition(shuffle.find_partition(spilled, partition))

    head = seen.packed()
    partitions_of_frames = (chain([head], joined(n)) for n in range(task.launch.partitions))
    draft = task.scratch_path()
    digest = shuffle.write_output(draft, (((0, f) for f in each) for each in partitions_of_frames))
    draft.rename(path)
    return digest


def seen_by_maps(runs: list[shuffle.Segment]) -> Seen:
    return Seen.of(next(shuffle.read_partition(run)) for run in runs)


def receive(task: Task, runs: list[shuffle.Segment]) -> Iterator[pa.Table]:
    for run in runs:
        for frame in islice(shuffle.read_partition(run), 1, None):
            task.done_bytes += len(frame)
            task.count("reduce_input_records", len(table := frames.unpacked(frame)))
            yield table
