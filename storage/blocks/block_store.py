"""The replicas on one worker's disks.

The index changes only on the event loop, and every change is reported in order. Disk calls run
in threads. A large block becomes a replica once its draft is synced and renamed, and its directory
is synced. A small one does once it is synced in the disk's journal.
"""

import asyncio
import errno
import logging
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path

from asyncmr.base import durable
from asyncmr.base.background import shield
from asyncmr.base.batching import Batcher
from asyncmr.base.errors import DataLost, Error, InvalidRequest, NoSpace, NotFound, Unavailable
from asyncmr.storage.blocks import block_file
from asyncmr.storage.blocks.block_file import CHUNK_BYTES, DAMAGED, PARTIAL
from asyncmr.storage.blocks.journal import Journal
from asyncmr.storage.data_directory import DataDirectory
from asyncmr.wire.protocol import BATCH_BYTES, SMALL_BYTES, Replicas, SmallBlock

log = logging.getLogger("asyncmr")

# These speak of the process, and say nothing about a disk or a replica.
_EXHAUSTED = errno.EMFILE, errno.ENFILE, errno.ENOMEM
_STALLED_WRITE_S = 2.0


@dataclass(eq=False)
class Disk:
    directory: DataDirectory
    journal: Journal
    free_bytes: int = 0
    capacity_bytes: int = 0
    file_system: int = 0  # Its device's number. Several directories may be on one.
    failure: str | None = None

    def path(self, name: str) -> Path:
        return Path(block_file.path_in(self.directory.path, name))

    def measure(self) -> None:
        # This raises for an unmounted disk, which leaves an empty directory.
        self.file_system = self.directory.identity_path.stat().st_dev
        self.capacity_bytes, _, self.free_bytes = shutil.disk_usage(self.directory.path)


@dataclass
class _Write:
    disk: Disk
    draft: Path  # Its own, so that a straggler of an abandoned write cannot touch the next one.
    checksums: dict[int, int] = field(default_factory=dict)
    touched: float = 0.0
    sealing: asyncio.Future[None] | None = None
    failure: Error | None = None  # Its other chunks give the same reason, such as a full disk.


class BlockStore:
    def __init__(
        self, directories: list[DataDirectory], report: Callable[[Replicas], None]
    ) -> None:
        self.disks = [Disk(directory, Journal(directory.path)) for directory in directories]
        self.replicas: dict[str, Disk] = {}
        self._damaged: dict[str, Disk] = {}
        self._writes: dict[str, _Write] = {}
        self._removals: dict[str, asyncio.Future[None]] = {}
        self._report = report
        self._turn = 0
        self._draft_numbers = count()
        self._small_writes = Batcher(self._write_batch, 4 * BATCH_BYTES)

    def load(self) -> None:
        """Find what the disks hold. Blocks, so it runs before serving."""
        for disk in self.disks:
            durable.make_directories(disk.directory.path / "blocks")
            disk.journal.recover()
            disk.measure()
            for path in disk.directory.path.glob("blocks/*/*"):
                if block_file.is_block_id(path.name):
                    self.replicas[path.name] = disk
                elif path.suffix == DAMAGED:
                    self._damaged[path.name] = disk
                elif path.suffix == PARTIAL:
                    path.unlink()

    def working_disks(self) -> list[Disk]:
        return [disk for disk in self.disks if not disk.failure]

    def next_disk(self, size_bytes: int) -> Disk:
        """Disks take turns, among those with room."""
        disks = self.working_disks()
        if not disks:
            raise Unavailable("every disk has failed")
        roomy = [disk for disk in disks if disk.free_bytes >= size_bytes]
        self._turn += 1
        return roomy[self._turn % len(roomy)] if roomy else max(disks, key=lambda d: d.free_bytes)

    async def check_disks(self) -> None:
        for disk in self.working_disks():
            try:
                await asyncio.to_thread(disk.measure)
            except OSError as error:
                self.blame(disk, error)

    async def checkpoint(self) -> None:
        for disk in self.working_disks():
            try:
                await asyncio.to_thread(disk.journal.checkpoint)
            except OSError as error:
                self.blame(disk, error)

    def blame(self, disk: Disk, error: OSError) -> Error:
        """Note what an error says about a disk, and return the error to answer with."""
        if error.errno in NoSpace.ERRNOS:
            disk.free_bytes = 0
            return NoSpace(f"no space left in {disk.directory.path}")
        if error.errno not in _EXHAUSTED and not disk.failure:
            disk.failure = f"the disk at {disk.directory.path} has failed: {error}"
            log.error("%s", disk.failure)
            gone = [block for block, holder in self.replicas.items() if holder is disk]
            for block in gone:
                del self.replicas[block]
            self._report(Replicas(gone=gone))
        return Unavailable(f"cannot write in {disk.directory.path}: {error}")

    async def write(
        self, block: str, index: int, data: bytes, checksum: int, size_hint: int, seal: int | None
    ) -> None:
        """Store a chunk. With `seal`, the block's size, also make the block durable.

        Chunks may come in any order and more than once, but the seal comes last.
        """
        if seal == len(data) <= SMALL_BYTES:
            await self.write_small([SmallBlock(block, data, checksum)])
            return
        await self.until_removed([block])
        if block in self.replicas:
            self._report(Replicas(stored=[block]))
            return
        if block not in self._writes:
            disk, draft = self.next_disk(size_hint), f"{block}.{next(self._draft_numbers)}{PARTIAL}"
            self._writes[block] = _Write(disk, disk.path(draft))
        write = self._writes[block]
        write.touched = time.monotonic()
        try:
            if not write.sealing:
                await asyncio.to_thread(_write_at, write.draft, index * CHUNK_BYTES, data)
                if data:
                    write.checksums[index] = checksum
            if seal is not None:
                write.sealing = write.sealing or self._begin_seal(block, write, seal)
                await shield(write.sealing)
        except OSError as error:
            if self._writes.get(block) is not write:
                raise write.failure or _abandoned(block) from None
            self.delete([block + PARTIAL])
            write.failure = self.blame(write.disk, error)
            raise write.failure from None
        finally:
            # This chunk may have made the draft again, after it was renamed or removed.
            if self._writes.get(block) is not write:
                await asyncio.to_thread(_remove, [write.draft])

    async def write_small(self, blocks: list[SmallBlock]) -> None:
        """Make whole blocks durable, with one sync for all that arrive at about the same time."""
        await self._small_writes.add(blocks, sum(block.wire_bytes for block in blocks))

    async def _write_batch(self, blocks: list[SmallBlock]) -> None:
        await self.until_removed([block.id for block in blocks])
        if new := {block.id: block for block in blocks if block.id not in self.replicas}:
            disk = self.next_disk(2 * sum(block.wire_bytes for block in new.values()))
            try:
                await asyncio.to_thread(disk.journal.store, list(new.values()))
            except OSError as error:
                raise self.blame(disk, error) from None
            self.replicas |= dict.fromkeys(new, disk)
        self._report(Replicas(stored=[block.id for block in blocks if block.id in self.replicas]))

    def _begin_seal(self, block: str, write: _Write, size_bytes: int) -> asyncio.Future[None]:
        if self._writes.get(block) is not write:
            raise write.failure or _abandoned(block)
        indexes = range(block_file.chunk_count(size_bytes))
        if write.checksums.keys() != set(indexes):
            self.delete([block + PARTIAL])
            raise Unavailable(f"some chunks of block {block} never arrived")
        footer = block_file.footer([write.checksums[index] for index in indexes], size_bytes)
        return asyncio.create_task(self._seal(block, write, size_bytes, footer))

    async def _seal(self, block: str, write: _Write, size_bytes: int, footer: bytes) -> None:
        def complete() -> None:
            _write_at(write.draft, size_bytes, footer)
            durable.rename(write.draft, write.disk.path(block))
            durable.sync(write.draft.parent.parent)  # The draft's directory may be new.

        await asyncio.to_thread(complete)
        del self._writes[block]
        self.adopt(block, write.disk)

    def adopt(self, block: str, disk: Disk) -> None:
        """Take a durable file that is at the block's path on this disk as a replica."""
        self.replicas[block] = disk
        self._report(Replicas(stored=[block]))

    async def read(self, block: str, index: int) -> tuple[bytes, int, int]:
        """As `block_file.read_chunk`. A bad replica is set aside and reported."""
        disk = self.replicas.get(block)
        if disk is None:
            raise NotFound(f"no replica of block {block} is here")
        try:
            return await asyncio.to_thread(block_file.read_chunk, disk.path(block), index)
        except IndexError as error:
            raise InvalidRequest(str(error)) from None
        except (block_file.Damaged, OSError) as error:
            if isinstance(error, OSError) and error.errno in _EXHAUSTED:
                raise Unavailable(str(error)) from None
            if self.replicas.get(block) is disk:
                log.warning("setting aside the replica of block %s: %s", block, error)
                del self.replicas[block]
                self._damaged[block + DAMAGED] = disk
                self._clear_away([block], partial(_set_aside, disk.path(block)))
            raise DataLost(f"the replica is bad: {error}") from None

    async def read_small(self, blocks: list[str]) -> list[SmallBlock]:
        """Those that can be read. Asked for again through `read`, the others give their reason."""

        def read_all(disks: dict[str, Disk]) -> list[SmallBlock]:
            found = []
            for block, disk in disks.items():
                with suppress(block_file.Damaged, OSError):
                    path = block_file.path_in(disk.directory.path, block)
                    found.append(SmallBlock(block, *block_file.read_chunk(path, 0)[:2]))
            return found

        disks = {block: self.replicas[block] for block in blocks if block in self.replicas}
        return await asyncio.to_thread(read_all, disks)

    def leftovers(self) -> list[str]:
        """Files that only the coordinator can judge."""
        long_ago = time.monotonic() - _STALLED_WRITE_S
        stalled = [block for block, write in self._writes.items() if write.touched < long_ago]
        return [block + PARTIAL for block in stalled] + list(self._damaged)

    def delete(self, names: list[str]) -> None:
        """Forget the files now, so that no later report counts them, and remove them soon."""
        doomed = []
        for name in names:
            write = self._writes.get(name.removesuffix(PARTIAL)) if PARTIAL in name else None
            # A seal is left to end: without its draft, it would make a replica of holes.
            if write and (not write.sealing or write.sealing.done()):
                doomed.append(self._writes.pop(name.removesuffix(PARTIAL)).draft)
            elif disk := self.replicas.pop(name, None) or self._damaged.pop(name, None):
                doomed.append(disk.path(name))
        self._clear_away(names, partial(_remove, doomed))

    def _clear_away(self, names: list[str], remove: Callable[[], None]) -> None:
        """Run `remove` in a thread, after any earlier removal of one of these blocks."""
        blocks = [name.partition(".")[0] for name in names]
        earlier = self._removals_of(blocks)

        async def remove_in_turn() -> None:
            if earlier:
                await asyncio.wait(earlier)
            await asyncio.to_thread(remove)

        removal = asyncio.ensure_future(remove_in_turn())
        self._removals.update(dict.fromkeys(blocks, removal))

        def forget(_: object) -> None:
            for block in blocks:
                if self._removals.get(block) is removal:
                    del self._removals[block]

        removal.add_done_callback(forget)
        if gone := list(filter(block_file.is_block_id, names)):
            self._report(Replicas(gone=gone))

    def _removals_of(self, blocks: list[str]) -> set[asyncio.Future[None]]:
        return {self._removals[block] for block in blocks if block in self._removals}

    async def until_removed(self, blocks: list[str]) -> None:
        """Call this just before making their files, or a removal could take the new ones."""
        while removals := self._removals_of(blocks):
            await asyncio.wait(removals)

    async def close(self) -> None:
        await self._small_writes.close()


def _write_at(path: Path, offset: int, data: bytes) -> None:
    path.parent.mkdir(exist_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.seek(offset)
        file.write(data)


def _abandoned(block: str) -> Error:
    return Unavailable(f"the write of block {block} was abandoned")


def _set_aside(path: Path) -> None:
    """It may be the last copy, and most of its bytes are probably good."""
    with suppress(OSError):
        path.rename(path.with_suffix(DAMAGED))


def _remove(paths: list[Path]) -> None:
    for path in paths:
        with suppress(OSError):
            path.unlink()
