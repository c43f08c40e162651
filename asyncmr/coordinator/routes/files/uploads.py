"""Storing blocks as a file. The file changes only once all of them are durable."""

import base64
import hashlib
import secrets
from collections.abc import Awaitable, Callable

from aiohttp import web as http

from asyncmr.base import limits
from asyncmr.base.errors import Conflict, InvalidRequest, Unavailable
from asyncmr.coordinator.idempotency import Once
from asyncmr.coordinator.routes import preconditions
from asyncmr.coordinator.routes.routing import Call
from asyncmr.storage.blocks.checksums import FrameReader
from asyncmr.storage.blocks.writer import Writer
from asyncmr.storage.metadata import block_references, namespace, trash
from asyncmr.storage.metadata.database import Transaction
from asyncmr.wire import web
from asyncmr.wire.protocol import Allocate, Allocation, Wrote
from asyncmr.wire.tasks import Block

Write = Callable[[], Awaitable[Wrote]]
_DIGESTS = {"md5": "md5", "sha-256": "sha256", "sha-512": "sha512"}  # HTTP's names, and hashlib's.


class Upload:
    def __init__(self, call: Call, replication: int | None, block_size: int | None) -> None:
        if ranged := {"Content-Range", "Range"} & {name.title() for name in call.request.headers}:
            raise InvalidRequest(f"a file is written whole, so {min(ranged)} cannot be honoured")
        self.block_size = block_size or limits.DEFAULT_BLOCK_BYTES
        self.warnings: list[str] = []
        self._request, self._path = call.request, call.path
        self._replication = replication or call.coordinator.config.replication
        self._database = call.coordinator.database
        self._blocks = call.coordinator.blocks
        self._owner = f"upload-{secrets.token_hex(8)}"

    async def allocate(self, wanted: Allocate) -> Allocation:
        allocation = await self._blocks.allocate(wanted, self._owner, self._replication)
        if allocation.warning:
            self.warnings = [allocation.warning]
        return allocation

    async def write_body(self, is_framed: bool = False) -> Wrote:
        request = self._request
        stated = _stated_digests(request)
        hashes = {name: hashlib.new(_DIGESTS[name], usedforsecurity=False) for name in stated}

        async def read(size: int) -> bytes:
            data = await web.read_up_to(request.content, size)
            for running in hashes.values():
                running.update(data)
            return data

        writer = Writer(self._blocks.peers, self.allocate, self.block_size)
        frames = FrameReader(read)
        wrote = await writer.write(frames.read if is_framed else read, request.content_length)
        wrote.source_checksum = frames.checksum
        for name, running in hashes.items():
            if base64.b64encode(running.digest()).decode() != stated[name]:
                raise InvalidRequest(f"the body does not have the {name} digest that was stated")
        return wrote

    async def create(self, overwrite: bool, write: Write, once: Once) -> None:
        path = self._path

        def check(tx: Transaction) -> namespace.Inode | None:
            preconditions.check(tx, self._request, path)
            return namespace.check_writable(tx, path, overwrite)

        def is_done(tx: Transaction) -> bool:
            if once.earlier_answer(tx) is None:
                check(tx)
                return False
            return True

        def commit(tx: Transaction, written: list[Block]) -> None:
            if check(tx):
                trash.delete(tx, path)
            namespace.create_file(tx, path, written, self._replication, self.block_size)

        if not await self._database.read(is_done):
            await self._store(write, once, commit)

    async def append(self, file: namespace.Inode, write: Write, once: Once) -> None:
        def commit(tx: Transaction, written: list[Block]) -> None:
            preconditions.check(tx, self._request, self._path)
            if (current := namespace.get(tx, self._path)).id != file.id:
                raise Conflict(f"{self._path} was replaced during the append")
            namespace.append(tx, current, written)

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
            block_references.release(tx, self._owner)

        try:
            wrote = await write()
            _check_whole(wrote, self._path)
            await self._blocks.await_reports(wrote.holders)
            for block in wrote.blocks:
                if not await self._blocks.locate(block):
                    raise Unavailable("every worker that held a part of the file has died")
            await self._database.write(finish)
        except BaseException:
            self._database.write(block_references.release, self._owner)
            raise


def _stated_digests(request: http.Request) -> dict[str, str]:
    """From `Content-MD5`, and `Content-Digest` with its older and newer names. In base64."""
    listed = ",".join(
        request.headers.get(f"{name}Digest", "") for name in ("", "Content-", "Repr-")
    )
    items = (item.partition("=") for item in listed.split(","))
    offered = {name.strip().lower(): value.strip(": ") for name, _, value in items if name}
    stated = {name: value for name, value in offered.items() if name in _DIGESTS}
    if offered and not stated:
        raise InvalidRequest(f"a digest must be one of: {', '.join(_DIGESTS)}")
    return stated | ({"md5": md5} if (md5 := request.headers.get("Content-MD5")) else {})


def _check_whole(wrote: Wrote, path: str) -> None:
    stored = sum(block.size for block in wrote.blocks)
    source = wrote.source_checksum or wrote.checksum
    if source != wrote.checksum or source.size != stored:
        raise Conflict(
            f"{path} was not stored: the {stored:,} bytes that arrived are not the "
            f"{source.size:,} that were read at the source. Did the file change meanwhile?"
        )
