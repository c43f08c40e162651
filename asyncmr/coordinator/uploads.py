"""Storing a stream as a file. The file appears only once all its blocks are durable."""

import secrets
from collections.abc import Callable

from asyncmr.coordinator.blocks import Blocks
from asyncmr.coordinator.idempotency import Once
from asyncmr.errors import Unavailable
from asyncmr.protocol import Allocate, Allocation
from asyncmr.storage import ledger, namespace, trash
from asyncmr.storage.database import Database, Transaction
from asyncmr.storage.writer import Read, Writer
from asyncmr.tasks import Block


class Upload:
    def __init__(
        self, database: Database, blocks: Blocks, replication: int, block_size: int
    ) -> None:
        self._database = database
        self._blocks = blocks
        self._replication = replication
        self._block_size = block_size
        self._owner = f"upload-{secrets.token_hex(8)}"

    async def create(
        self, path: str, overwrite: bool, read: Read, size: int | None, once: Once
    ) -> None:
        def is_done(tx: Transaction) -> bool:
            if once.earlier_answer(tx) is None:
                namespace.check_writable(tx, path, overwrite)
                return False
            return True

        def commit(tx: Transaction, written: list[Block]) -> str:
            if namespace.check_writable(tx, path, overwrite):
                trash.delete(tx, path)
            namespace.create_file(tx, path, written, self._replication, self._block_size)
            return path

        if not await self._database.run(is_done):
            await self._store(read, size, once, commit)

    async def _allocate(self, wanted: Allocate) -> Allocation:
        return await self._blocks.allocate(wanted, self._owner, self._replication)

    async def _store(
        self,
        read: Read,
        size: int | None,
        once: Once,
        commit: Callable[[Transaction, list[Block]], str],
    ) -> None:
        def finish(tx: Transaction) -> None:
            once.apply(tx, lambda tx: commit(tx, written))
            ledger.release(tx, self._owner)

        writer = Writer(self._blocks.peers, self._allocate, self._block_size)
        try:
            written = await writer.write(read, size)
            await self._blocks.await_reports(writer.holders)
            for block in written:
                if not await self._blocks.locate(block):
                    raise Unavailable("every worker that held a part of the file has died")
            await self._database.run(finish)
        except BaseException:
            self._database.run(ledger.release, self._owner)
            raise
