"""Reads the pieces of a partition's history for its owner, merges them and lets them expire."""

import asyncio
import math
import time
from bisect import bisect_right
from itertools import takewhile
from pathlib import Path
from typing import Any

from asyncmr.base import merging
from asyncmr.base.errors import DataLost, Error
from asyncmr.shards.files import FileCache
from asyncmr.shards.messages import ChangeHistory, Load, Piece, Shard
from asyncmr.shards.tenure import Tenure
from asyncmr.topics import pieces, runs
from asyncmr.topics.api import TopicSettings
from asyncmr.topics.runs import Memory, Run
from asyncmr.wire.tasks import File

_OVERSTAY = 1 / 4  # Of the retention. Records go a whole piece at a time, so that bounds a piece.


class Archive:
    def __init__(
        self,
        shard: Shard,
        settings: TopicSettings,
        tenure: Tenure,
        folder: Path,
        files: FileCache,
        memory: Memory,
    ) -> None:
        self.end, self.size = shard.history_end, shard.size
        self._keep_s = settings.retention or math.inf
        self._keep_bytes = settings.retention_bytes or math.inf
        self.piece_s = self._keep_s * _OVERSTAY
        self.piece_bytes = int(min(runs.PIECE_BYTES, self._keep_bytes * _OVERSTAY))
        self._pieces: list[Piece] = []
        self._tenure = tenure
        self._folder = folder
        self._files = files
        self._memory = memory
        self._fetching = asyncio.Lock()
        self._changing = asyncio.Lock()

    @property
    def start(self) -> int:
        return self._pieces[0].first if self._pieces else self.end

    async def open(self) -> list[bytes]:
        """Return the receipts that are stored with the history."""
        history = await self._tenure.read_history()
        self._pieces = history.pieces
        return history.receipts

    def _holding(self, offset: int) -> Piece | None:
        index = bisect_right(self._pieces, offset, key=lambda piece: piece.first)
        return self._pieces[index - 1] if index else None

    async def run_with(self, offset: int) -> Run | None:
        """Return the piece that has an offset below `end`, or None if it has expired."""
        while piece := self._holding(offset):
            try:
                return self._memory.cached(_name(piece)) or await self._fetch(piece)
            except Error:
                async with self._changing:
                    if self._holding(offset) is piece:  # Or it was merged, or expired, meanwhile.
                        raise
        return None

    async def _fetch(self, piece: Piece) -> Run:
        async with self._fetching:
            if not (run := self._memory.cached(_name(piece))):
                self._memory.keep(_name(piece), run := await self._read(piece))
            return run

    async def _read(self, piece: Piece) -> Run:
        run = Run(piece.first)
        for file in piece.files:
            run.extend(pieces.batches_in(file.path, await self._files.read(self._tenure, file)))
        if run.end != piece.end:
            raise DataLost(f"the records from offset {piece.first} are not all in their piece")
        return run

    async def add_log(self, run: Run, segments: list[File], receipts: bytes, taken: int) -> None:
        """Make a piece of the segments that hold a run."""
        piece = Piece(run.first, run.end - run.first, segments, now := time.time(), now)
        names = [file.path for file in segments]
        await self._change([], [piece], segments=names, receipts=receipts, taken=taken)
        self._memory.keep(_name(piece), run)

    async def add_loads(self, loads: list[Load]) -> None:
        """The log must be empty, since their records get the next offsets."""
        added, first, now = [], self.end, time.time()
        for load in loads:
            added.append(Piece(first, load.count, [load.file], now, now))
            first += load.count
        await self._change([], added, has_loads=True)

    async def expire(self) -> None:
        count, size, now = 0, self.size, time.time()
        for piece in self._pieces:
            if piece.ended + self._keep_s > now and size - piece.size < self._keep_bytes:
                break
            count, size = count + 1, size - piece.size
        if count:
            await self._change(self._pieces[:count], [])

    async def merge(self) -> None:
        """A quiet partition gets a small piece every half minute, and each is a block to track."""
        since = time.time() - self.piece_s
        recent = takewhile(lambda piece: piece.began > since, reversed(self._pieces))
        if not (count := merging.count_to_merge((p.size for p in recent), self.piece_bytes)):
            return
        small, path = self._pieces[-count:], self._folder / pieces.new_name()
        batches = [batch for piece in small for batch in (await self._read(piece)).batches]
        try:
            with path.open("wb") as file:
                pieces.write(file, path.name, batches)
            stored = await self._files.upload(self._tenure, path)
        finally:
            path.unlink(missing_ok=True)
        first, ended = small[0].first, max(piece.ended for piece in small)
        await self._change(small, [Piece(first, self.end - first, [stored], small[0].began, ended)])

    async def _change(self, removed: list[Piece], added: list[Piece], **more: Any) -> None:
        """Remove pieces from either end, and add pieces at the newer."""
        firsts = {piece.first for piece in removed}
        async with self._changing:
            await self._tenure.change_history(ChangeHistory(sorted(firsts), added, **more))
            if removed:
                self._pieces = [piece for piece in self._pieces if piece.first not in firsts]
            self._pieces += added
        self.end = max([self.end, *(piece.end for piece in added)])
        self.size += sum(piece.size for piece in added) - sum(piece.size for piece in removed)
        for piece in removed:
            self._memory.forget(_name(piece))

    def close(self) -> None:
        for piece in self._pieces:
            self._memory.forget(_name(piece))


def _name(piece: Piece) -> str:
    return piece.files[0].path
