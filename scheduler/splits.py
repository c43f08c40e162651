"""Dividing input among map tasks, and choosing the number of reducers."""

from collections.abc import Iterator
from itertools import accumulate, pairwise

from asyncmr import limits
from asyncmr.compression import codec_of
from asyncmr.errors import TooLarge
from asyncmr.tasks import File, Slice, StepPlan

_LEAST_SPLIT_BYTES = limits.MIB
_FILE_COST_BYTES = 16 * limits.KIB  # Opening a file costs about as much as reading this.
_LEAST_REDUCER_BYTES = 8 * limits.MIB
_MOST_REDUCER_BYTES = 512 * limits.MIB
_COMPRESSION_RATIO = 4
_SAMPLES = 200
_SAMPLE_BYTES = 16 * limits.KIB


def _ceiling(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def can_cut(file: File, step: StepPlan) -> bool:
    return step.splitting != "never" and not codec_of(file.path)


def even_share(total_bytes: int, slots: int) -> int:
    """The size of split that gives every slot the same number of them, none above a block."""
    waves = max(1, _ceiling(total_bytes, slots * limits.DEFAULT_BLOCK_BYTES))
    return max(1, _ceiling(total_bytes, slots * waves))


def _edges(file: File, target: int) -> Iterator[int]:
    """Each block is cut evenly, into pieces of about `target`."""
    sizes = [block.size for block in file.blocks] or [file.size]
    yield 0
    for start, end in pairwise(accumulate(sizes, initial=0)):
        pieces = max(1, round((end - start) / target))
        if pieces > limits.TASKS_PER_STAGE:
            raise _too_many_tasks()
        yield from (start + (end - start) * piece // pieces for piece in range(1, pieces + 1))


def _too_many_tasks() -> TooLarge:
    return TooLarge(f"a stage may have at most {limits.TASKS_PER_STAGE:,} tasks; raise split_size")


def make_splits(files: list[File], step: StepPlan, slots: int) -> list[list[Slice]]:
    """Splits in input order. Large files are cut, and runs of small ones are packed."""
    share = even_share(sum(file.size + _FILE_COST_BYTES for file in files), slots)
    pack_bytes = step.settings.split_size or share
    cut_bytes = step.settings.split_size or max(share, _LEAST_SPLIT_BYTES)
    splits: list[list[Slice]] = []
    room = 0
    for file in files:
        edges = list(_edges(file, cut_bytes)) if can_cut(file, step) else [0, file.size]
        slices = [Slice(file.path, file.size, start, end) for start, end in pairwise(edges)]
        cost = file.size + _FILE_COST_BYTES
        if len(slices) > 1:
            splits += [[piece] for piece in slices]
            room = 0
        elif cost <= 2 * room:
            splits[-1] += slices
            room -= cost
        else:
            splits.append(slices)
            room = pack_bytes - cost
        if len(splits) > limits.TASKS_PER_STAGE:
            raise _too_many_tasks()
    return splits


def count_reducers(files: list[File], slots: int) -> int:
    size = sum(file.size * (_COMPRESSION_RATIO if codec_of(file.path) else 1) for file in files)
    whole_waves = slots * _ceiling(size, slots * _MOST_REDUCER_BYTES)
    return max(1, min(whole_waves, size // _LEAST_REDUCER_BYTES, limits.REDUCERS))


def sample_slices(files: list[File], step: StepPlan, partitions: int) -> list[Slice]:
    """Small windows, evenly spaced over the input. A file that cannot be cut gives its start."""
    total = sum(file.size for file in files)
    stride = max(_SAMPLE_BYTES, total // max(_SAMPLES, partitions))
    windows, position = [], 0
    for file in files:
        starts = range(position, file.size, stride)
        if can_cut(file, step) and step.splitting == "anywhere":
            windows += [
                Slice(file.path, file.size, start, min(file.size, start + _SAMPLE_BYTES))
                for start in starts
            ]
        elif starts:
            windows.append(Slice(file.path, file.size, 0, file.size))
        position += len(starts) * stride - file.size
    return windows
