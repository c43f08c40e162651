"""Divides input among map tasks, and chooses the number of reducers."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise

from asyncmr.base import limits
from asyncmr.base.compression import codec_of
from asyncmr.base.errors import TooLarge
from asyncmr.wire.tasks import File, ScanWork, Slice, Splitting, StepPlan

_LEAST_SPLIT_BYTES = limits.MIB
FILE_COST_BYTES = 16 * limits.KIB  # Opening a file costs about as much as reading this.
_SLACK = 1.1  # A split may be this many blocks long, so that a short rest costs no task or wave.
_LEAST_REDUCER_BYTES = 8 * limits.MIB
_MOST_REDUCER_BYTES = 512 * limits.MIB
_COMPRESSION_RATIO = 4
_SAMPLES = 200
_SAMPLE_BYTES = 16 * limits.KIB


def _ceiling(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def _splitting(file: File, step: StepPlan) -> Splitting:
    if codec_of(file.path) or file.is_sequential or file.layout:
        return "never"
    return step.named_splitting.get(file.input, step.splitting)


def even_share(total_bytes: int, slots: int) -> int:
    """Return a split size that gives all slots equally many splits, none far above a block."""
    waves = max(1, _ceiling(total_bytes, slots * int(_SLACK * limits.DEFAULT_BLOCK_BYTES)))
    return max(1, _ceiling(total_bytes, slots * waves))


def _edges(file: File, target: int) -> Iterator[int]:
    """Yield the offsets at which to cut a file into pieces of about `target` bytes.

    Short blocks are first merged with their neighbours, and each block is then cut evenly.
    """
    sizes: list[int] = []
    for size in [block.size for block in file.blocks] or [file.size]:
        if sizes and sizes[-1] + size <= _SLACK * file.block_size:
            sizes[-1] += size
        else:
            sizes.append(size)
    yield 0
    for start, end in pairwise(accumulate(sizes, initial=0)):
        pieces = max(1, round((end - start) / target))
        if pieces > limits.TASKS_PER_STAGE:
            raise _too_many_tasks()
        yield from (start + (end - start) * piece // pieces for piece in range(1, pieces + 1))


def _too_many_tasks() -> TooLarge:
    return TooLarge(f"a stage may have at most {limits.TASKS_PER_STAGE:,} tasks; raise split_size")


def _targets(files: list[File], step: StepPlan, slots: int) -> tuple[int, int]:
    """Return the size up to which small files are packed, and the size to which large are cut."""
    share = even_share(sum(file.size + FILE_COST_BYTES for file in files), slots)
    chosen = step.settings.split_size
    return chosen or share, chosen or max(share, _LEAST_SPLIT_BYTES)


def scans(files: list[File], step: StepPlan, slots: int) -> list[ScanWork]:
    """Return a scan task for each large file that must be read to find where its records start."""
    pack_bytes, cut_bytes = _targets(files, step, slots)
    if step.settings.max_bad_files:
        return _checks(files, pack_bytes, cut_bytes)
    wanted = {(f.path, f.input): f for f in files if _splitting(f, step) == "scan"}.values()
    counts = [(file, round(file.size / cut_bytes)) for file in wanted]
    if any(count > limits.TASKS_PER_STAGE for _, count in counts):
        raise _too_many_tasks()
    return [ScanWork([file.slice()], _ceiling(file.size, n)) for file, n in counts if n > 1]


def _checks(files: list[File], pack_bytes: int, cut_bytes: int) -> list[ScanWork]:
    """A file is set aside whole, so each must be read to its end before any of it is mapped."""
    works, room = list[ScanWork](), 0
    for file in {(f.path, f.input): f for f in files if not f.layout}.values():
        if room <= 0:
            works.append(ScanWork([], cut_bytes, checks=True))
            room = pack_bytes
        works[-1].slices.append(file.slice())
        room -= file.size + FILE_COST_BYTES
        if len(works) > limits.TASKS_PER_STAGE:
            raise _too_many_tasks()
    return works


def _by_file(scanned: Sequence[Slice]) -> dict[tuple[str, str], list[Slice]]:
    found: dict[tuple[str, str], list[Slice]] = {}
    for piece in scanned:
        found.setdefault((piece.path, piece.input), []).append(piece)
    return found


def make_splits(
    files: list[File], step: StepPlan, slots: int, scanned: Sequence[Slice] = ()
) -> list[list[Slice]]:
    """Return the splits in input order. Large files are cut, and runs of small ones are packed."""
    pack_bytes, cut_bytes = _targets(files, step, slots)
    cut = _by_file(scanned)
    splits: list[list[Slice]] = []
    room = 0
    for file in files:
        slices = list(cut.get((file.path, file.input), [file.slice()]))
        if _splitting(file, step) == "anywhere":
            slices = [file.slice(*ends) for ends in pairwise(_edges(file, cut_bytes))]
        cost = file.size + FILE_COST_BYTES
        if len(slices) > 1 or file.layout:  # A shard has a task of its own.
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


def sample_slices(
    files: list[File], step: StepPlan, partitions: int, scanned: Sequence[Slice] = ()
) -> list[Slice]:
    """Choose small slices spread evenly over the input, from which to sample keys.

    A file that cannot be cut is sampled from its start.
    """
    total = sum(file.size for file in files)
    stride = max(_SAMPLE_BYTES, total // max(_SAMPLES, partitions))
    windows, position, cut = [], 0, _by_file(scanned)
    for file in files:
        starts = range(position, file.size, stride)
        if _splitting(file, step) == "anywhere":
            windows += [file.slice(at, min(file.size, at + _SAMPLE_BYTES)) for at in starts]
        elif starts:
            windows += cut.get((file.path, file.input), [file.slice()])
        position += len(starts) * stride - file.size
    return windows


def share_blocks(
    files: list[File], count: int, locate: Callable[[str], list[str]]
) -> list[list[Slice]]:
    """Divide whole blocks into `count` even shares, each on one worker as far as possible."""
    load: Counter[str] = Counter()
    placed: list[tuple[str, int, Slice]] = []
    for file in files:
        hosts = [locate(block.id) for block in file.blocks]
        sizes = [block.size for block in file.blocks]
        # A file outside the cluster has no blocks, so it is cut evenly.
        even = sorted({file.size * share // count for share in range(count + 1)})
        for index, ends in enumerate(pairwise(accumulate(sizes, initial=0) if sizes else even)):
            host = min(sorted(hosts[index]) if hosts else [], key=load.__getitem__, default="")
            load[host] += ends[1] - ends[0]
            placed.append((host, len(placed), file.slice(*ends)))
    placed.sort(key=lambda entry: entry[:2])
    edges = (_ceiling(len(placed) * share, count) for share in range(count + 1))
    shares = (
        sorted(placed[start:end], key=lambda entry: entry[1]) for start, end in pairwise(edges)
    )
    return [[piece for _, _, piece in share] for share in shares]
