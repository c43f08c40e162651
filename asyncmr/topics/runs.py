"""Consecutive records of a partition in memory, and the memory that a host's partitions share."""

from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Iterable

from asyncmr.base import limits
from asyncmr.topics.batches import Batch
from asyncmr.topics.messages import Page

PIECE_BYTES = 8 * limits.MIB  # A piece is read whole, even for one of its records.
_BATCH_COST_BYTES = 200  # What Python needs for a batch, beside its data.


class Run:
    def __init__(self, first: int, batches: Iterable[Batch] = ()) -> None:
        self.first = self.end = first
        self.batches: list[Batch] = []
        self.data_bytes = 0
        self._starts: list[int] = []
        self.extend(batches)

    def extend(self, batches: Iterable[Batch]) -> None:
        for batch in batches:
            self.batches.append(batch)
            self._starts.append(self.end)
            self.end += batch.count
            self.data_bytes += batch.size

    @property
    def size(self) -> int:
        """How much memory it takes."""
        return self.data_bytes + _BATCH_COST_BYTES * len(self.batches)

    def page(self, offset: int, limit: int) -> Page:
        """Return records from an offset that is within the run, or at its end."""
        if (count := min(limit, self.end - offset)) <= 0:
            return Page(offset, 0, 0, [])
        low, high = (bisect_right(self._starts, at) for at in (offset, offset + count - 1))
        return Page(offset, count, offset - self._starts[low - 1], self.batches[low - 1 : high])


class Memory:
    """Half is for records that are only in the log, and half for pieces that were read lately."""

    def __init__(self, size_bytes: int) -> None:
        self.with_tails: set[object] = set()  # The partitions that have such records.
        self._half_bytes = size_bytes // 2
        self._cached: OrderedDict[str, Run] = OrderedDict()
        self._cached_bytes = 0

    def tail_share(self) -> int:
        """How much a partition should archive at a time. Its tail may grow to twice that."""
        return self._half_bytes // 2 // max(1, len(self.with_tails))

    def cached(self, name: str) -> Run | None:
        if run := self._cached.get(name):
            self._cached.move_to_end(name)
        return run

    def keep(self, name: str, run: Run) -> None:
        self.forget(name)
        self._cached[name] = run
        self._cached_bytes += run.size
        while self._cached_bytes > self._half_bytes and len(self._cached) > 1:
            self.forget(next(iter(self._cached)))

    def forget(self, name: str) -> None:
        if run := self._cached.pop(name, None):
            self._cached_bytes -= run.size
