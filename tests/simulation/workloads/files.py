"""Writes, overwrites, renames and deletes a few files, while other tasks read them."""

import asyncio
import io
from collections import Counter

from simulation.workloads.base import Workload
from simulation.workloads.register import Register

from asyncmr.base import errors


class Pipe(io.BytesIO):
    def seekable(self):
        return False


def describe(content):
    return "no file" if content is None else f"{len(content)} bytes ({content[:4].hex()})"


class Files(Workload):
    def __init__(self, world, folder):
        super().__init__(world, folder)
        self._registers = {f"{folder}/{name}": Register(self.clock) for name in "abc"}
        self._may_be_trashed = Counter()

    async def run(self, client):
        actions = [self._write] * 4 + [
            self._delete,
            self._rename,
            self._read,
            self._read_and_delete,
        ]
        while self.world.is_stormy:
            path = self.random.choice(list(self._registers))
            exists = self._registers[path].changes[-1].content is not None
            await (self.random.choice(actions) if exists else self._write)(client, path)
            await self.pause(0.8)

    async def verify(self, client):
        for path in self._registers:
            await self._read(client, path, may_be_partial=False)
        trashed = Counter(entry.path for entry in await client.trash())
        for path in self._registers:
            assert trashed[path] <= self._may_be_trashed[path], f"a change of {path} was made twice"

    async def _write(self, client, path):
        random, register = self.random, self._registers[path]
        content = random.randbytes(random.randint(0, random.choice([200, 3000, 11_000, 20_000])))
        source = random.choice([io.BytesIO, io.BytesIO, Pipe])(content)
        replication, block_size = random.choice([1, 2, 2, 3]), random.choice([5000, 8192, None])
        self._may_be_trashed[path] += any(c is not None for c in register.possible(self.clock.now))
        self.note("writes", path, describe(content), f"x{replication}", type(source).__name__)
        change, options = register.begin(content), {"replication": replication, "overwrite": True}
        with self.may_fail(f"writing {path}"):
            await client.upload(source, path, block_size=block_size, **options)
            register.acknowledge(change)
            self.note("wrote", path)
            await self.check_copies(client, path, change.started)

    async def _delete(self, client, path):
        register, skip_trash = self._registers[path], self.random.random() < 0.7
        self._may_be_trashed[path] += not skip_trash
        self.note("deletes", path)
        change = register.begin(None)
        with self.may_fail(f"deleting {path}"):
            try:
                await client.delete(path, skip_trash=skip_trash)
                register.acknowledge(change)
            except errors.NotFound:
                was_absent = None in register.possible(change.started, without=change)
                assert was_absent, f"{path} was lost, or its deletion was made twice"

    async def _rename(self, client, path):
        """There and back. A rename that was made twice would find its source gone."""
        register, away = self._registers[path], f"{path}-{self.random.getrandbits(32):x}"
        [content, *others] = register.possible(self.clock.now)
        if others or content is None:
            return
        self.note("renames", path)
        with self.may_fail(f"renaming {path}"):
            for source, target, left in (path, away, None), (away, path, content):
                change = register.begin(left)
                try:
                    await client.rename(source, target)
                except errors.NotFound:
                    raise AssertionError(f"{source} was lost, or renamed twice") from None
                register.acknowledge(change)

    async def _read(self, client, path, may_be_partial=True):
        started = self.clock.now
        start = self.random.choice([0, 0, self.random.randrange(9000)]) if may_be_partial else 0
        with self.may_fail(f"reading {path}"):
            try:
                found = await client.read(path, start=start)
            except errors.NotFound:
                found = None
            except errors.Conflict:
                assert len(self._registers[path].possible(started)) > 1, f"{path} was not replaced"
                return
            possible = [c and c[start:] for c in self._registers[path].possible(started)]
            expected = " or ".join(map(describe, possible))
            assert found in possible, f"{path} reads as {describe(found)}, not as {expected}"
            self.world.done["reads"] += 1

    async def _read_and_delete(self, client, path):
        async def read_soon():
            await self.pause(0.01)
            await self._read(client, path)

        await asyncio.gather(self._delete(client, path), read_soon(), read_soon())
