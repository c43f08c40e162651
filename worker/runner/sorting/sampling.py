"""Samples input that is sorted, and whose first records therefore say nothing of the rest."""

from collections.abc import Iterable, Iterator
from random import Random
from typing import TypeVar

from asyncmr.base import limits
from asyncmr.wire.tasks import SampleWork
from asyncmr.worker.runner.task import Task

Item = TypeVar("Item")
_LEAST_BYTES = 4 * limits.MIB
_BYTES_PER_PARTITION = limits.MIB // 2


def thinned(task: Task, items: Iterable[Item], source: str) -> Iterator[Item]:
    """Yield all of the items, or in a sample task a share of them from all over `source`."""
    if not isinstance(work := task.launch.work, SampleWork):
        return iter(items)
    wanted = max(_LEAST_BYTES, work.partitions * _BYTES_PER_PARTITION)
    share, draw = wanted / max(1, sum(piece.size for piece in work.slices)), Random(source).random
    return (item for item in items if draw() < share)
