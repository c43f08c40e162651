"""Reads byte ranges of files from their replicas."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator

from asyncmr.base.background import cancel
from asyncmr.base.errors import DataLost, Error, Unavailable
from asyncmr.storage.blocks.block_file import CHUNK_BYTES, chunk_count
from asyncmr.storage.blocks.peers import Peers
from asyncmr.wire.protocol import Peer, Span
from asyncmr.wire.tasks import Block, File

Locate = Callable[[Block], Awaitable[list[Peer]]]


def _chunks(file: File, start: int, end: int) -> Iterator[tuple[Block, int, slice]]:
    """Yield the block, index and wanted part of each chunk that overlaps a range."""
    offset = 0
    for block in file.blocks:
        first = max(0, start - offset) // CHUNK_BYTES
        if start < offset + block.size:
            for index in range(first, chunk_count(min(block.size, end - offset))):
                at = offset + index * CHUNK_BYTES
                yield block, index, slice(max(0, start - at), end - at)
        offset += block.size


class Reader:
    """Fetches chunks from workers a few at a time, and tries another replica if one fails."""

    def __init__(self, peers: Peers, locate: Locate) -> None:
        self._peers = peers
        self._locate = locate
        self._suspects: set[str] = set()  # Workers that have failed, and are tried last.

    async def read(self, spans: list[Span], start: int, end: int) -> AsyncGenerator[bytes]:
        """Yield the bytes from `start` to `end` of the concatenated spans."""
        ahead: deque[asyncio.Task[bytes]] = deque()
        self._peers.transfers += 1
        try:
            for span in spans:
                first, last = span.start + max(0, start), span.start + min(span.size, end)
                for chunk in _chunks(span.file, first, last) if first < last else ():
                    ahead.append(asyncio.create_task(self._fetch(span.file.path, *chunk)))
                    while len(ahead) >= self._peers.window():
                        yield await ahead.popleft()
                start, end = start - span.size, end - span.size
            while ahead:
                yield await ahead.popleft()
        finally:
            self._peers.transfers -= 1
            await cancel(*ahead)

    async def read_small(self, files: list[File]) -> list[bytes]:
        """Return the contents of small files, with one request to each worker that is needed."""
        by_peer: dict[Peer, list[str]] = {}
        for block in (block for file in files for block in file.blocks):
            if peers := await self._locate(block):
                peer = next((peer for peer in peers if peer in by_peer), peers[0])
                by_peer.setdefault(peer, []).append(block.id)
        found: dict[str, bytes] = {}

        async def ask(peer: Peer) -> None:
            try:
                found.update(await self._peers.read_small(peer, by_peer[peer]))
            except Error:
                self._suspects.add(peer.name)

        await asyncio.gather(*map(ask, by_peer))
        for file in files:
            for block in file.blocks:
                if block.id not in found:
                    found[block.id] = await self._fetch(file.path, block, 0, slice(None))
        return [b"".join(found[block.id] for block in file.blocks) for file in files]

    async def _fetch(self, path: str, block: Block, index: int, wanted: slice) -> bytes:
        failures: dict[Peer, Error] = {}
        # Locations are asked for again after each failure, since replicas move.
        while untried := [peer for peer in await self._locate(block) if peer not in failures]:
            peer = min(untried, key=lambda peer: peer.name in self._suspects)
            try:
                return (await self._peers.read(peer, block.id, index))[wanted]
            except Error as error:
                failures[peer] = error
                if isinstance(error, Unavailable):
                    self._suspects.add(peer.name)
        reasons = "; ".join(f"{peer.name}: {error}" for peer, error in failures.items())
        raise DataLost(
            f"cannot read {path}: no good replica of block {block.id} "
            f"({reasons or 'no live worker holds one'})"
        )
