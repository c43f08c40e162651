"""Moves shards' files between the block store and a host's disk, which is only a cache of it.

Stored files never change. The cache keeps a hard link to each, so that a shard which opens again on
the same host needs no download, and a checkpoint can tell which of its files are stored already.
"""

import asyncio
import os
import time
from collections.abc import Iterable
from contextlib import aclosing, suppress
from functools import partial
from pathlib import Path

from asyncmr.base import limits
from asyncmr.base.errors import DataLost
from asyncmr.shards.tenure import Tenure
from asyncmr.storage.blocks import block_file
from asyncmr.storage.blocks.peers import Peers
from asyncmr.storage.blocks.reader import Reader
from asyncmr.storage.blocks.writer import Writer
from asyncmr.wire.protocol import Span
from asyncmr.wire.tasks import File

_KEEP_S = 5.0  # After the last shard has let go of a file.
Inode = tuple[int, int]  # With its device.


def _inode(path: Path) -> Inode:
    status = path.stat()
    return status.st_dev, status.st_ino


class FileCache:
    def __init__(self, peers: Peers, folders: list[Path], data_directories: list[Path]) -> None:
        """`folders` has one empty folder on each disk, since a link cannot cross disks."""
        self._peers = peers
        self._folders = {_inode(folder)[0]: folder for folder in folders}
        self._data_directories = data_directories
        self._stored: dict[Inode, File] = {}
        self._unused_since: dict[Path, float] = {}

    def _link_of(self, file: File, beside: Path) -> Path:
        return self._folders[_inode(beside)[0]] / file.blocks[0].id

    async def read(self, tenure: Tenure, file: File) -> bytes:
        pieces = Reader(self._peers, tenure.locate).read([Span(file)], 0, file.size)
        return b"".join([piece async for piece in pieces])

    async def fetch(self, tenure: Tenure, file: File, path: Path, is_shared: bool) -> None:
        """Put a stored file at `path`. One that `is_shared` must never be written to."""
        if is_shared:
            with suppress(FileNotFoundError):
                os.link(self._link_of(file, path.parent), path)
                return
        if not await asyncio.to_thread(self._copy_own_replicas, file, path):
            pieces = Reader(self._peers, tenure.locate).read([Span(file)], 0, file.size)
            with path.open("wb") as target:
                async with aclosing(pieces):
                    async for piece in pieces:
                        await asyncio.to_thread(target.write, piece)
        if is_shared:
            self.remember(file, path)

    def _copy_own_replicas(self, file: File, path: Path) -> bool:
        """Read this worker's disks directly, which is several times faster than asking it."""
        with path.open("wb") as target:
            for block in file.blocks:
                places = (block_file.path_in(top, block.id) for top in self._data_directories)
                if not (replica := next(filter(os.path.exists, places), None)):
                    return False
                for index in range(block_file.chunk_count(block.size)):
                    try:
                        data = block_file.read_chunk(replica, index)[0]
                    except (block_file.Damaged, OSError):
                        return False
                    target.write(data)
        return True

    def remember(self, file: File, path: Path) -> None:
        with suppress(FileExistsError):
            os.link(path, self._link_of(file, path.parent))
        if _inode(path) == _inode(self._link_of(file, path.parent)):
            self._stored[_inode(path)] = file

    def stored_as(self, path: Path) -> File | None:
        return self._stored.get(_inode(path))

    async def upload(self, tenure: Tenure, path: Path) -> File:
        size = path.stat().st_size
        with path.open("rb") as source:
            writer = Writer(self._peers, tenure.allocate, limits.DEFAULT_BLOCK_BYTES)
            wrote = await writer.write(partial(asyncio.to_thread, source.read), size)
        if wrote.checksum.size != size:
            raise DataLost(f"{path} changed while it was being stored")
        return File(path.name, size, wrote.blocks)

    def forget(self, files: Iterable[File]) -> None:
        """Drop files whose local copies may be damaged, so that they are fetched again."""
        for file in filter(lambda file: file.blocks, files):
            for folder in self._folders.values():
                self._drop(folder / file.blocks[0].id)

    def _drop(self, link: Path) -> None:
        self._unused_since.pop(link, None)
        with suppress(FileNotFoundError):
            self._stored.pop(_inode(link), None)
            link.unlink()

    async def tidy(self) -> None:
        now, before = time.monotonic(), self._unused_since
        unused = await asyncio.to_thread(self._unused_links)
        self._unused_since = {link: before.get(link, now) for link in unused}
        for link in unused:
            if now - before.get(link, now) > _KEEP_S and link.stat().st_nlink == 1:
                self._drop(link)

    def _unused_links(self) -> list[Path]:
        found = []
        for link in (link for folder in self._folders.values() for link in folder.iterdir()):
            with suppress(FileNotFoundError):
                found += [link] * (link.stat().st_nlink == 1)
        return sorted(found)
