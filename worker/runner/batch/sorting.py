"""Sorts tables that together may not fit in memory.

Each is sorted and spilled as a run of small frames. The frames of all runs are then read in the
order of their first rows, so every row that sorts before the next unread frame is in memory.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice

import pyarrow as pa

from asyncmr.base.errors import TooLarge
from asyncmr.base.units import format_size
from asyncmr.columnar import frames, keys, schemas
from asyncmr.worker import shuffle
from asyncmr.worker.runner.task import Task

_RUN = "\0run"  # A column that keeps equal rows in the order in which they came.
_FRAMES_PER_RUN = 128  # So that one frame of each of this many runs fits in a share.
_LEAST_FRAME_BYTES = 4 << 10


def share_of(task: Task) -> int:
    """How many bytes of rows to work on at once. Grouping them takes several times as many."""
    return task.settings.memory // 10


def release_memory() -> None:
    """Arrow keeps what is freed for a while, which in a task that spills would double its size."""
    pa.default_memory_pool().release_unused()


def sort(
    task: Task, tables: Iterable[pa.Table], names: Sequence[str], whole_groups: bool = False
) -> Iterator[pa.Table]:
    """Takes tables of about one share each. With `whole_groups`, no group is in two results."""
    runs = map(partial(keys.sorted_by, names=names), filter(len, tables))
    if len(first := list(islice(runs, 2))) < 2:
        return iter(first)
    taken = (first.pop(0) for _ in range(2))
    return _merged(task, *_spilled(task, chain(taken, runs), names), whole_groups)


def _spilled(
    task: Task, runs: Iterable[pa.Table], names: Sequence[str]
) -> tuple[list[shuffle.Segment], pa.Table]:
    """Returns the frames, and the keys and run of each one's first row."""
    segments, firsts = list[shuffle.Segment](), list[pa.Table]()
    frame_bytes = max(_LEAST_FRAME_BYTES, share_of(task) // _FRAMES_PER_RUN)
    with (path := task.scratch_path()).open("wb") as file:
        for run in runs:
            starts = [0]
            for piece in frames.pieces(run, frame_bytes):
                offset = file.tell()
                shuffle.write_partition(file, [(len(piece), frames.packed(piece))])
                segments.append(shuffle.Segment(path, offset, file.tell() - offset))
                starts.append(starts[-1] + len(piece))
            firsts.append(_of_run(run.select(names).take(starts[:-1]), len(firsts)))
            task.count("spills", 1)
            del run, piece  # Or they would stay in memory while the next run is made.
            release_memory()
            task.beat()
    return segments, schemas.concatenated(firsts)


def _of_run(table: pa.Table, number: int) -> pa.Table:
    return table.append_column(_RUN, pa.repeat(pa.scalar(number, pa.int32()), len(table)))


def _merged(
    task: Task, segments: list[shuffle.Segment], firsts: pa.Table, whole_groups: bool
) -> Iterator[pa.Table]:
    names, runs = firsts.schema.names[:-1], firsts[_RUN].to_pylist()
    order = keys.order_of(firsts, names).to_pylist()
    held, room = [], share_of(task)
    for index, following in zip(order, [*order[1:], None], strict=True):
        [frame] = shuffle.read_partition(segments[index])
        held.append(_of_run(frames.unpacked(frame), runs[index]))
        task.beat()
        if following is not None and (room := room - len(frame)) <= 0:
            cut = firsts.slice(following, 1).select(names)
            cut = _of_run(cut, 0 if whole_groups else runs[following] + 1)
            ready, rest = keys.split_at(schemas.concatenated(held), cut)
            if whole_groups:
                _check_first_group(task, rest, names)
            # Reading as much as is left over keeps the time linear.
            held, room = [schemas.copied(rest)], max(share_of(task), rest.nbytes)
            if len(ready):
                yield ready.drop_columns(_RUN)
            del ready, rest
            release_memory()
    yield keys.sorted_by(schemas.concatenated(held), [*names, _RUN]).drop_columns(_RUN)


def _check_first_group(task: Task, rows: pa.Table, names: Sequence[str]) -> None:
    if rows.nbytes > task.settings.memory:
        starts = keys.group_starts(rows, names)
        end = starts[1].as_py() if len(starts) > 1 else len(rows)
        if rows.slice(0, end).nbytes > task.settings.memory:
            raise TooLarge(
                f"the group {keys.shown(rows, names, 0)} does not fit in "
                f"{format_size(task.settings.memory)}; raise the option memory, or declare "
                "aggregates in place of a reduce method"
            )
