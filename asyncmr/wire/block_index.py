"""Finds the blocks that hold a given byte range of a file."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from asyncmr.wire.tasks import Block, File


class BlockIndex:
    """The blocks of one file, by their offsets in it."""

    def __init__(self, file: File) -> None:
        self._blocks = file.blocks
        self._offsets = list(accumulate((block.size for block in file.blocks), initial=0))

    def overlapping(self, start: int, end: int) -> Iterator[tuple[int, Block]]:
        """Yields (offset, block) for each block that has bytes between `start` and `end`."""
        for index in range(max(0, bisect_right(self._offsets, start) - 1), len(self._blocks)):
            if self._offsets[index] >= end:
                return
            yield self._offsets[index], self._blocks[index]
