"""The open log segments on one worker's disks. Each is the file `segments/ID.open`.

A segment takes entries from its writer only if this process created it, and only until it is
fenced. A restart therefore fences every segment, and a fence needs no record on disk.
"""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from asyncmr.base import durable
from asyncmr.base.background import Background
from asyncmr.base.errors import Conflict, DataLost, Error, InvalidRequest, NotFound
from asyncmr.storage.blocks import block_file
from asyncmr.storage.blocks.block_file import CHUNK_BYTES, OPEN, PARTIAL
from asyncmr.storage.blocks.block_store import BlockStore, Disk
from asyncmr.storage.log import entries
from asyncmr.storage.log.messages import Append, Call, Create, Extent, Fence, Read

_IDLE_S = 1.0


@dataclass
class _Copy:
    """This worker's copy of a segment. Its lock puts the calls on it in order."""

    disk: Disk
    path: Path
    is_fenced: bool
    size: int = 0  # Synced. It is known only until the segment is fenced.
    waiting: list[bytes] = field(default_factory=list)  # Entries that share the next sync.
    end: int = 0  # With those.
    touched: float = 0.0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class SegmentStore:
    def __init__(self, blocks: BlockStore) -> None:
        self._blocks = blocks
        self._copies: dict[str, _Copy] = {}
        self._background = Background()

    def load(self) -> None:
        """Find what the disks hold. Blocks, so it runs before serving."""
        for disk in self._blocks.disks:
            durable.make_directories(folder := disk.directory.path / "segments")
            for path in sorted(folder.glob("*" + OPEN)):
                self._copies[path.stem] = _Copy(disk, path, is_fenced=True)
            for path in folder.glob("*" + PARTIAL):
                path.unlink()

    async def answer(self, call: Call) -> object:
        if not block_file.is_block_id(call.segment):
            raise InvalidRequest(f"{call.segment!r} is not a segment")
        # A call goes on if its connection closes, or the lock would not cover its thread.
        return await self._background.shielded(self._answer(call))

    async def _answer(self, call: Call) -> object:
        match call:
            case Append(segment, offset, data, False):
                await self._append(segment, offset, data)
            case Append(segment, offset, data, True):
                await self._fill(segment, offset, data)
            case Create(segment):
                await self._create(segment)
            case Fence(segment):
                return await self._fence(segment)
            case Read(segment, start, end):
                async with self._locked(segment) as copy:
                    return (await asyncio.to_thread(copy.path.read_bytes))[start:end]
        return None

    @asynccontextmanager
    async def _locked(self, segment: str) -> AsyncIterator[_Copy]:
        if copy := self._copies.get(segment):
            async with copy.lock:
                if self._copies.get(segment) is copy and not copy.disk.failure:
                    try:
                        yield copy
                        return
                    except FileNotFoundError:
                        del self._copies[segment]
                    except OSError as error:
                        copy.is_fenced = True
                        raise self._blocks.blame(copy.disk, error) from None
        raise NotFound(f"no copy of the log segment {segment} is here")

    def _add(self, segment: str, is_fenced: bool) -> None:
        if segment in self._copies or segment in self._blocks.replicas:
            raise Conflict(f"the log segment {segment} exists")
        disk = self._blocks.next_disk(CHUNK_BYTES)
        path = disk.directory.path / "segments" / (segment + OPEN)
        self._copies[segment] = _Copy(disk, path, is_fenced)

    async def _create(self, segment: str) -> None:
        self._add(segment, is_fenced=False)
        async with self._locked(segment) as copy:
            await asyncio.to_thread(_create, copy.path)

    async def _fill(self, segment: str, offset: int, data: bytes) -> None:
        if is_new := not offset and segment not in self._copies:
            self._add(segment, is_fenced=True)
        async with self._locked(segment) as copy:
            copy.is_fenced = True
            if is_new:  # All or nothing, or a later recovery would take a part for an intact copy.
                await asyncio.to_thread(_create_whole, copy.path, data)
            else:
                await asyncio.to_thread(_write, copy.path, offset, data)

    async def _append(self, segment: str, offset: int, data: bytes) -> None:
        if (copy := self._copies.get(segment)) and offset == copy.end and not copy.is_fenced:
            copy.waiting.append(data)
            copy.end, copy.touched = offset + len(data), time.monotonic()
            async with self._locked(segment):
                if copy.waiting and not copy.is_fenced:
                    joined, copy.waiting = b"".join(copy.waiting), []
                    await asyncio.to_thread(_write, copy.path, copy.size, joined)
                    copy.size += len(joined)
                if copy.size >= offset + len(data):
                    return
        raise Conflict(f"the log segment {segment} takes no entry at {offset:,} here")

    async def _fence(self, segment: str) -> Extent:
        with suppress(NotFound):
            async with self._locked(segment) as copy:
                copy.is_fenced = True
                return await asyncio.to_thread(_measure, copy.path)
        with suppress(NotFound, DataLost):  # Metadata from a backup does not know of the seal.
            return Extent((await self._blocks.read(segment, 0))[2], True, is_sealed=True)
        return Extent(0, is_intact=False)

    def seal(self, segment: str, size: int) -> None:
        """Make the copy a replica, or delete it if it has fewer than `size` good bytes."""
        self._background.start(self._settle(segment, size))

    def delete(self, names: list[str]) -> None:
        """Delete those of the files that are open segments."""
        for name in filter(lambda name: name.endswith(OPEN), names):
            self._background.start(self._settle(name.removesuffix(OPEN), None))

    async def _settle(self, segment: str, size: int | None) -> None:
        with suppress(Error):  # If the copy is still here, the coordinator will ask again.
            async with self._locked(segment) as copy:
                copy.is_fenced, target = True, copy.disk.path(segment)
                await self._blocks.until_removed([segment])
                is_wanted = size is not None and segment not in self._blocks.replicas
                if is_wanted and await asyncio.to_thread(_seal, copy.path, size or 0, target):
                    self._blocks.adopt(segment, copy.disk)
                else:
                    await asyncio.to_thread(copy.path.unlink)
                del self._copies[segment]

    def leftovers(self) -> list[str]:
        """The segments that are not being written. Only the coordinator knows their fate."""
        long_ago = time.monotonic() - _IDLE_S
        return [
            segment + OPEN
            for segment, copy in self._copies.items()
            if copy.touched < long_ago and not copy.disk.failure
        ]

    async def close(self) -> None:
        await self._background.close()


def _create(path: Path) -> None:
    path.touch(0o600)
    durable.sync(path)
    durable.sync(path.parent)


def _write(path: Path, offset: int, data: bytes) -> None:
    descriptor = os.open(path, os.O_WRONLY)  # A file object would double the system calls.
    try:
        written = 0
        while written < len(data):
            written += os.pwrite(descriptor, data[written:], offset + written)
        durable.sync_descriptor(descriptor)
    finally:
        os.close(descriptor)


def _create_whole(path: Path, data: bytes) -> None:
    draft = path.with_suffix(PARTIAL)
    try:
        draft.touch(0o600)
        _write(draft, 0, data)
        durable.rename(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _measure(path: Path) -> Extent:
    durable.sync(path)  # A killed process may have left entries unsynced.
    size, is_damaged = entries.good_prefix(path.stem, path.read_bytes())
    return Extent(size, not is_damaged)


def _seal(path: Path, size: int, target: Path) -> bool:
    segment, data = path.stem, path.read_bytes()[:size]
    if entries.good_prefix(segment, data)[0] < size:
        return False
    checksums = [
        block_file.checksum(segment, index, data[index * CHUNK_BYTES : (index + 1) * CHUNK_BYTES])
        for index in range(block_file.chunk_count(size))
    ]
    os.truncate(path, size)
    _write(path, size, block_file.footer(checksums, size))
    durable.make_directories(target.parent)
    # A power cut could keep only one half of a rename between two folders.
    target.unlink(missing_ok=True)
    os.link(path, target)
    for changed in target, target.parent, target.parent.parent:
        durable.sync(changed)
    path.unlink()
    return True
