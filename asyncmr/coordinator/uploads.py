"""Storing blocks as a file. The file changes only once all of them are durable."""

import secrets
from collections.abc import Awaitable, Callable
from functools import partial

from aiohttp import web as http

from asyncmr import limits, web
from asyncmr.coordinator.core import Coordinator
from asyncmr.coordinator.idempotency import Once
from asyncmr.errors import Conflict, Unavailable
from asyncmr.protocol import Allocate, Allocation, Wrote
from asyncmr.storage import ledger, namespace, trash
from asyncmr.storage.database import Transaction
from asyncmr.storage.writer import Writer
from asyncmr.tasks import Block

Write = Callable[[], Awaitable[Wrote]]


class Upload:
    def __init__(
        self, coordinator: Coordinator, replication: int | None, block_size: int | None
    ) -> None:
        self.block_size = block_size or limits.DEFAULT_BLOCK_BYTES
        self._replication = replication or coordinator.config.replication
        self._database = coordinator.database
        self._blocks = coordinator.blocks
        self._owner = f"upload-{secrets.token_hex(8)}"

    async def allocate(self, wanted: Allocate) -> Allocation:
        return await self._blocks.allocate(wanted, self._owner, self._replication)

    async def write_body(self, request: http.Request) -> Wrote:
        writer = Writer(self._blocks.peers, self.allocate, self.block_size)
        blocks = await writer.write(
            partial(web.read_up_to, request.content), request.content_length
        )
        return Wrote(blocks, writer.holders)

    async def create(self, path: str, overwrite: bool, write: Write, once: Once) -> None:
        def is_done(tx: Transaction) -> bool:
            if once.earlier_answer(tx) is None:
                namespace.check_writable(tx, path, overwrite)
                return False
            return True

        def commit(tx: Transaction, written: list[Block]) -> None:
            if namespace.check_writable(tx, path, overwrite):
                trash.delete(tx, path)
            namespace.create_file(tx, path, written, self._replication, self.block_size)

        if not await self._database.run(is_done):
            await self._store(write, once, commit)

    async def append(self, path: str, file: namespace.Inode, write: Write, once: Once) -> None:
        def commit(tx: Transaction, written: list[Block]) -> None:
            if namespace.get(tx, path).id != file.id:
                raise Conflict(f"{path} was replaced during the append")
            namespace.append(tx, file, written)

        await self._store(write, once, commit)

    async def _store(
        self,
        write: Write,
        once: Once,
        commit: Callable[[Transaction, list[Block]], None],
    ) -> None:
        def change(tx: Transaction) -> str:
            commit(tx, wrote.blocks)
            return ""

        def finish(tx: Transaction) -> None:
            once.apply(tx, change)
            ledger.release(tx, self._owner)

        try:
            wrote = await write()
            await self._blocks.await_reports(wrote.holders)
            for block in wrote.blocks:
                if not await self._blocks.locate(block):
                    raise Unavailable("every worker that held a part of the file has died")
            await self._database.run(finish)
        except BaseException:
            self._database.run(ledger.release, self._owner)
            raise
