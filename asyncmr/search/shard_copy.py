"""A shard's copy on its owner's disk: how it is built from the block store, and stored again."""

import asyncio
import shutil
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.msgpack import decode, encode
from msgspec.structs import replace

from asyncmr.base import errors
from asyncmr.base.background import shield
from asyncmr.search.engine import META, Damaged, Engine, files_of
from asyncmr.search.fields import Fields
from asyncmr.search.messages import PART, PARTS
from asyncmr.shards.files import FileCache
from asyncmr.shards.messages import Checkpoint, Shard
from asyncmr.shards.tenure import Tenure
from asyncmr.wire.tasks import File

Value = TypeVar("Value")
_MEMO = "memo"


class Memo(Struct):
    """What a checkpoint keeps of the log, beside the documents."""

    taken: int = 0
    receipts: bytes = b""


def guarded(function: Callable[..., Value], *arguments: Any) -> Value:
    """For a bad file or disk tantivy raises `ValueError`, or a panic, which is no `Exception`."""
    try:
        return function(*arguments)
    except errors.Error:
        raise
    except BaseException as error:
        raise Damaged(f"its local copy failed: {errors.describe(error)}") from None


class ShardCopy:
    engine: Engine

    def __init__(self, shard: Shard, tenure: Tenure, folder: Path, files: FileCache) -> None:
        self.size = shard.size
        self._files = shard.files  # Of the last checkpoint.
        self._shard = shard
        self._tenure = tenure
        self._folder = folder
        self._cache = files
        self._numbers = count()
        self._changing = asyncio.Lock()
        self._threads: set[asyncio.Future[Any]] = set()

    async def change(self, function: Callable[..., Value], *arguments: Any) -> Value:
        """Run a call of the engine. `close` waits for it, even if its caller is cancelled."""
        if self._tenure.has_ended:  # `close` may no longer wait, and the files go after it.
            raise errors.NotOwner("its owner has closed it")

        async def in_turn() -> Value:
            async with self._changing:
                value = await asyncio.to_thread(guarded, function, *arguments)
                if hasattr(self, "engine"):
                    self.size = await asyncio.to_thread(guarded, self.engine.size)
                return value

        self._threads.add(work := asyncio.ensure_future(in_turn()))
        work.add_done_callback(self._threads.discard)
        return await shield(work)

    async def restore(self, fields: Fields, writer_bytes: int) -> Memo:
        (folder := self._folder / "index").mkdir()
        memo = Memo()
        for file in self._files:
            if file.path == _MEMO:
                memo = decode(await self._cache.read(self._tenure, file), type=Memo)
            else:
                await self._cache.fetch(self._tenure, file, folder / file.path, file.path != META)
        self.engine = await self.change(Engine, folder, fields, writer_bytes)
        return memo

    async def take_in_loads(self) -> None:
        """No write may follow until a checkpoint has recorded this, or a replay would undo it."""
        parts = []
        await self.change(
            self.engine.rest
        )  # A merge's end would delete files that it does not know.
        for file in (load.file for load in self._shard.loads):
            if file.path == PART:
                parts.append(PARTS.decode(await self._cache.read(self._tenure, file)))
            else:
                await self._cache.fetch(self._tenure, file, self.engine.folder / file.path, True)
        await self.change(self.engine.join, parts)

    def has_unstored_files(self) -> bool:
        stored = {file.path for file in self._files}
        return not stored.issuperset(files_of(self.engine.meta()["segments"]))

    async def checkpoint(self, memo: Memo, segments: list[str], has_loads: bool) -> None:
        """Store the files that are new. The engine must have all that these segments have."""
        folder = self._folder / str(next(self._numbers))
        try:
            paths = await self.change(self.engine.snapshot, folder)
            new = [path for path in paths if path.name != META and not self._cache.stored_as(path)]
            await asyncio.to_thread(self.engine.verify, new)
            (folder / _MEMO).write_bytes(encode(memo))
            files = [await self._stored(path, path in new) for path in (*paths, folder / _MEMO)]
            size = sum(file.size for file in files)
            await self._tenure.checkpoint(
                Checkpoint(files, size, segments, has_loads, taken=memo.taken)
            )
            self._files = files
        finally:
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)

    async def _stored(self, path: Path, is_new: bool) -> File:
        if not (file := self._cache.stored_as(path)):
            file = await self._cache.upload(self._tenure, path)
            if is_new:
                self._cache.remember(file, path)
        return replace(file, path=path.name)

    async def verify(self) -> None:
        engine = self.engine
        names = files_of(guarded(engine.meta)["segments"])
        await asyncio.to_thread(engine.verify, [engine.folder / name for name in names])

    def distrust(self) -> None:
        """Make the next owner fetch every file again, even if it is this host."""
        self._cache.forget(self._files + [load.file for load in self._shard.loads])

    async def close(self) -> None:
        if self._threads:
            await asyncio.wait(self._threads)
        if hasattr(self, "engine"):
            await asyncio.to_thread(self.engine.close)
