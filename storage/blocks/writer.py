"""Writes a stream to workers as replicated blocks.

The source may be unable to send anything twice, so a few chunks are held until their chain has
answered. A worker that fails or stalls is dropped and the others carry on. If too few copies of
a block are left at its end, a survivor copies it to fresh workers.
"""

import asyncio
from collections.abc import Awaitable, Callable

from asyncmr.base.background import cancel
from asyncmr.base.errors import Error, NoSpace, Unavailable
from asyncmr.storage.blocks import block_file
from asyncmr.storage.blocks.block_file import CHUNK_BYTES
from asyncmr.storage.blocks.checksums import Read, RunningChecksum
from asyncmr.storage.blocks.peers import Chunk, Peers
from asyncmr.wire.api import ErrorInfo
from asyncmr.wire.protocol import Allocate, Allocation, Peer, SmallBlock, Wrote
from asyncmr.wire.tasks import Block

Allocator = Callable[[Allocate], Awaitable[Allocation]]
_SECOND_CHANCES = 2  # For each block, to workers that could not be reached.


class _OpenBlock:
    """A block that is being written, and the chain of workers that still receive it."""

    def __init__(self, allocation: Allocation) -> None:
        self.id = allocation.block
        self.chain = allocation.peers
        self.size = 0
        self.least_copies = allocation.least_copies
        self.sends: list[asyncio.Task[None]] = []  # Those that a seal must still wait for.
        self.has_begun = asyncio.Event()
        self.second_chances = _SECOND_CHANCES


class Writer:
    """Writes one stream. It calls `allocate` for each block's id and chain of workers."""

    def __init__(self, peers: Peers, allocate: Allocator, block_size: int) -> None:
        self._holders: dict[str, list[str]] = {}
        self._checksum = RunningChecksum()
        self._peers = peers
        self._allocate = allocate
        self._block_size = block_size
        self._dropped: dict[str, ErrorInfo] = {}
        self._window: set[asyncio.Task[None]] = set()

    async def write(self, read: Read, size: int | None = None) -> Wrote:
        """Store all that `read` gives, which returns less than it is asked for only at the end."""
        blocks: list[Block] = []
        left = size
        self._peers.transfers += 1
        try:
            while block := await self._write_block(read, min(left or 1 << 62, self._block_size)):
                blocks.append(block)
                left = left and left - block.size
            await self._drain(0)
        finally:
            self._peers.transfers -= 1
            await cancel(*self._window)
        return Wrote(blocks, self._holders, self._checksum.result())

    async def write_small(self, blocks: list[SmallBlock]) -> list[str]:
        """Store small, allocated blocks on the same workers, and return those workers' names."""
        size = sum(len(block.data) for block in blocks)
        batch = _OpenBlock(Allocation(blocks[0].id, [], replication=0, least_copies=1))
        while len(batch.chain) < batch.least_copies:
            targets = await self._more_peers(batch, size)
            if len(batch.chain) >= batch.least_copies:
                break  # The cluster has shrunk.
            if not targets:
                raise self._failure()
            stored = await self._peers.send_small(blocks, targets)
            self._dropped |= stored.errors
            batch.chain += [peer for peer in targets if peer.name in stored.holders]
        return [peer.name for peer in batch.chain]

    async def _write_block(self, read: Read, size_hint: int) -> Block | None:
        block: _OpenBlock | None = None
        while True:
            await self._drain(self._peers.window() - 1)
            written = block.size if block else 0
            wanted = min(CHUNK_BYTES, self._block_size - written)
            data = await read(wanted)
            self._checksum.add(data)
            size = written + len(data)
            if size == 0:
                return None
            is_last = len(data) < wanted or size == self._block_size
            block = block or _OpenBlock(await self._place(size if is_last else size_hint))
            index, block.size = written // CHUNK_BYTES, size
            checksum = block_file.checksum(block.id, index, data)
            chunk = Chunk(block.id, index, data, checksum, size_hint, size if is_last else None)
            task = asyncio.create_task(self._send(block, chunk, block.sends))
            block.sends = [send for send in block.sends if send in self._window] + [task]
            self._window.add(task)
            if is_last:
                return Block(block.id, size)

    async def _drain(self, most: int) -> None:
        """Wait until at most `most` chunks are in flight."""
        while len(self._window) > most:
            done, _ = await asyncio.wait(self._window, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
                self._window.remove(task)

    async def _place(self, size_hint: int) -> Allocation:
        allocation = await self._allocate(Allocate(size_hint, list(self._dropped)))
        if not allocation.peers and self._forgive():
            allocation = await self._allocate(
                Allocate(size_hint, list(self._dropped), allocation.block)
            )
        if not allocation.peers:
            raise self._failure()
        return allocation

    async def _send(
        self, block: _OpenBlock, chunk: Chunk, earlier: list[asyncio.Task[None]]
    ) -> None:
        # The first chunk goes alone, while it is still possible to start over elsewhere.
        if chunk.index:
            await block.has_begun.wait()
        if chunk.seal is not None:
            await asyncio.gather(*earlier)
        while True:
            stored = await self._peers.send(chunk, block.chain)
            self._dropped |= stored.errors
            block.chain = [peer for peer in block.chain if peer.name in stored.holders]
            if block.chain:
                break
            if chunk.index or not (fresh := await self._more_peers(block, chunk.size_hint)):
                raise self._failure()
            block.chain = fresh
        block.has_begun.set()
        if chunk.seal is not None:
            await self._top_up(block)
            self._holders[block.id] = [peer.name for peer in block.chain]

    async def _more_peers(self, block: _OpenBlock, size: int) -> list[Peer]:
        taken = [*self._dropped, *(peer.name for peer in block.chain)]
        allocation = await self._allocate(Allocate(size, taken, block.id))
        block.least_copies = allocation.least_copies
        if not allocation.peers and block.second_chances and self._forgive():
            block.second_chances -= 1
            return await self._more_peers(block, size)
        return allocation.peers[: allocation.replication - len(block.chain)]

    def _forgive(self) -> bool:
        """Allow unreachable workers to be tried again. Return whether there were any."""
        unreached = [name for name, e in self._dropped.items() if e.code == Unavailable.code]
        for name in unreached:
            del self._dropped[name]
        return bool(unreached)

    async def _top_up(self, block: _OpenBlock) -> None:
        """Copy a finished block to more workers until it has the required number of copies."""
        while len(block.chain) < block.least_copies:
            targets = await self._more_peers(block, block.size)
            if len(block.chain) >= block.least_copies:
                return  # The cluster has shrunk.
            if not targets or not block.chain:
                raise self._failure()
            stored = await self._peers.copy(block.chain[0], block.id, targets)
            self._dropped |= stored.errors
            block.chain = [peer for peer in block.chain + targets if peer.name in stored.holders]

    def _failure(self) -> Error:
        reasons = "; ".join(f"{name}: {error.message}" for name, error in self._dropped.items())
        is_full = any(error.code == NoSpace.code for error in self._dropped.values())
        kind = NoSpace if is_full else Unavailable
        return kind(f"too few workers could store the data ({reasons or 'none is live'})")
