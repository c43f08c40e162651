"""Stores uploads as files. A file changes only once all of its blocks are durable."""

import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from asyncmr.base import limits
from asyncmr.base.errors import Conflict, InvalidRequest, Unavailable
from asyncmr.coordinator.idempotency import Once
from asyncmr.coordinator.routes import preconditions
from asyncmr.coordinator.routes.files.request_body import RequestBody
from asyncmr.coordinator.routes.routing import Call
from asyncmr.storage.blocks import block_file, checksums
from asyncmr.storage.blocks.writer import Writer
from asyncmr.storage.metadata import block_references, namespace, trash
from asyncmr.storage.metadata.database import Transaction
from asyncmr.wire.protocol import SMALL_BYTES, Allocate, Allocation, SmallBlock, Wrote
from asyncmr.wire.tasks import Block

Write = Callable[[], Awaitable[Wrote]]


class Upload:
    def __init__(self, call: Call, replication: int | None, block_size: int | None) -> None:
        headers = call.request.headers
        if ranged := next((name for name in ("Content-Range", "Range") if name in headers), None):
            raise InvalidRequest(f"a file is written whole, so {ranged} cannot be honoured")
        self.block_size = block_size or limits.DEFAULT_BLOCK_BYTES
        self.small_bytes = min(SMALL_BYTES, self.block_size)
        self.warnings: list[str] = []
        self.replication = replication or call.coordinator.config.replication
        self._request, self._path = call.request, call.path
        self._database = call.coordinator.database
        self._blocks = call.coordinator.blocks
        self._owner = f"upload-{secrets.token_hex(8)}"

    async def allocate(self, wanted: Allocate) -> Allocation:
        allocation = await self._blocks.allocate(wanted, self._owner, self.replication)
        if allocation.warning:
            self.warnings = [allocation.warning]
        return allocation

    async def write_body(self, is_framed: bool = False) -> Wrote:
        body = RequestBody(self._request, is_framed)
        writer = Writer(self._blocks.peers, self.allocate, self.block_size)
        wrote = await writer.write(body.read, self._request.content_length)
        wrote.source_checksum = body.finish()
        return wrote

    async def create_from_body(self, overwrite: bool, once: Once, is_framed: bool = False) -> None:
        size = self._request.content_length
        if size is not None and size <= self.small_bytes:
            data = await RequestBody(self._request, is_framed).read_all(self._path, size)
            await self.create_small({self._path: data}, overwrite, once)
        else:
            await self.create(overwrite, lambda: self.write_body(is_framed), once)

    async def create(self, overwrite: bool, write: Write, once: Once) -> None:
        if await self._database.read(self._is_needed, overwrite, once):
            async with self._holding_blocks():
                blocks = await self._write(write)
                await self._commit(once, lambda tx: self._put(tx, self._path, blocks, overwrite))

    async def create_small(self, files: dict[str, bytes], overwrite: bool, once: Once) -> None:
        """Store files of one block each, all or none."""

        def check(tx: Transaction) -> None:
            for path in files:
                self._check_writable(tx, path, overwrite)

        await self.store_small(files, once, check, partial(self._put, overwrite=overwrite))

    async def store_small(
        self,
        files: dict[str, bytes],
        once: Once,
        check: Callable[[Transaction], object],
        put: Callable[[Transaction, str, list[Block]], object],
    ) -> None:
        """Write each file's block in a shared batch, if `check` passes. Then `put` all of them."""

        def allocate(tx: Transaction) -> dict[str, Block] | None:
            if once.earlier_answer(tx) is not None:
                return None
            check(tx)
            sizes = {path: len(data) for path, data in files.items() if data}
            ids = block_references.allocate_many(tx, self._owner, self.replication, len(sizes))
            return dict(zip(sizes, map(Block, ids, sizes.values()), strict=True))

        def put_all(tx: Transaction, blocks: dict[str, Block]) -> None:
            for path in files:
                put(tx, path, [blocks[path]] if path in blocks else [])

        async with self._holding_blocks():
            if (blocks := await self._database.write(allocate)) is None:
                return
            small = [
                SmallBlock(block.id, files[path], block_file.checksum(block.id, 0, files[path]))
                for path, block in blocks.items()
            ]
            if small and (warning := await self._blocks.write_small(small, self.replication)):
                self.warnings = [warning]
            await self._check_held(list(blocks.values()))
            await self._commit(once, lambda tx: put_all(tx, blocks))

    async def append(self, file: namespace.Inode, write: Write, once: Once) -> None:
        def add_blocks(tx: Transaction) -> None:
            preconditions.check(tx, self._request, self._path)
            if (current := namespace.get(tx, self._path)).id != file.id:
                raise Conflict(f"{self._path} was replaced during the append")
            namespace.append(tx, self._path, current, blocks)

        async with self._holding_blocks():
            blocks = await self._write(write)
            await self._commit(once, add_blocks)

    def _is_needed(self, tx: Transaction, overwrite: bool, once: Once) -> bool:
        """False if an earlier try has succeeded. Raises if the upload is bound to be refused."""
        if once.earlier_answer(tx) is not None:
            return False
        self._check_writable(tx, self._path, overwrite)
        return True

    def _check_writable(self, tx: Transaction, path: str, overwrite: bool) -> bool:
        """Returns whether a file is there now."""
        preconditions.check(tx, self._request, path)
        return namespace.check_writable(tx, path, overwrite) is not None

    def _put(self, tx: Transaction, path: str, blocks: list[Block], overwrite: bool) -> None:
        if self._check_writable(tx, path, overwrite):
            trash.delete(tx, path)
        namespace.create_file(tx, path, blocks, self.replication, self.block_size)

    @asynccontextmanager
    async def _holding_blocks(self) -> AsyncIterator[None]:
        """Blocks that are allocated inside are given up if anything goes wrong."""
        try:
            yield
        except BaseException:
            self._database.write(block_references.release, self._owner)
            raise

    async def _write(self, write: Write) -> list[Block]:
        wrote = await write()
        stored = sum(block.size for block in wrote.blocks)
        checksums.check_whole(self._path, wrote.source_checksum, wrote.checksum, stored)
        await self._blocks.await_reports(wrote.holders)
        await self._check_held(wrote.blocks)
        return wrote.blocks

    async def _check_held(self, blocks: list[Block]) -> None:
        for block in blocks:
            if not (self._blocks.map.live_holders(block.id) or await self._blocks.locate(block)):
                raise Unavailable("every worker that held a part of the file has died")

    async def _commit(self, once: Once, change: Callable[[Transaction], None]) -> None:
        def answer(tx: Transaction) -> str:
            change(tx)
            return ""

        def finish(tx: Transaction) -> None:
            once.apply(tx, answer)
            block_references.release(tx, self._owner)

        await self._database.write(finish)
