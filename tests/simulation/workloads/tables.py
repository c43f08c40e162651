"""Several clients read and change a few rows, while their table splits, moves and is dropped."""

import asyncio
from contextlib import contextmanager, suppress
from math import inf

from simulation.workloads.base import Workload
from simulation.workloads.upkeep import Upkeep

from asyncmr.base import errors
from support.row_clients import RowHistories

_KEYS = "abcdef"
_SLOWEST_S = 10  # Slow disks and killed hosts excuse no more.


class Tables(Workload):
    DROP_CHANCE = 0.3

    def __init__(self, world, folder):
        super().__init__(world, folder)
        self._name = folder.lstrip("/")
        self.url = f"table://{self._name}"
        self._rows = RowHistories(_KEYS, self.random, lambda: self.clock.now, text_size=30)
        self._restored_at = -1.0  # Infinite while the table may be in the trash.
        self._dropped_at = inf  # Finite while it certainly is.

    async def run(self, client):
        await self._create(client)
        work = [self._use_rows() for _ in range(self.random.randint(2, 4))]
        if self.random.random() < self.DROP_CHANCE:
            work.append(self._drop_and_restore(client))
        if self.random.random() < 0.3:
            work.append(Upkeep(self.world, self.folder).run(client))
        await asyncio.gather(*work)

    async def verify(self, client):
        if self._restored_at == inf:
            with suppress(errors.NotFound):
                await client.restore_table(self._name)
        await self._rows.read_range(client.table(self._name))
        self._rows.check(self._name)

    async def _create(self, client):
        splits = self.random.sample(_KEYS, self.random.choice([0, 0, 1, 2]))
        size = self.random.choice([120, 200, 10_000])
        while True:
            with self.may_fail(f"creating {self._name}"):
                with suppress(errors.AlreadyExists):  # An earlier try failed, but took effect.
                    await client.create_table(self._name, splits=splits, region_size=size)
                return

    async def _use_rows(self):
        """Each client has its own connections, and its own idea of where the regions are."""
        pause_s = self.random.choice([0.1, 0.4, 1])
        async with self.world.cluster.client() as client:
            while self.world.is_stormy:
                await self._operate(self._rows.choose(), client.table(self._name))
                await self.pause(pause_s)

    async def _operate(self, operation, table):
        started = self.clock.now
        what = f"{operation.__name__} on {self._name}"
        with self._in_time(what), self.may_fail(what):
            try:
                await operation(table)
            except errors.NotFound:
                assert self._restored_at >= started, f"{self._name} was lost"
            else:
                assert started <= self._dropped_at, f"{self._name} answers after it was dropped"
                self.world.done["row operations"] += 1
                return
        await asyncio.sleep(0.5)  # Each failure doubles the orders that the check may have to try.

    @contextmanager
    def _in_time(self, what):
        started = self.clock.now
        yield
        long_ago = self.clock.now - _SLOWEST_S
        is_explained = started > long_ago or self.world.was_troubled(long_ago)
        assert is_explained, f"{what} hung from {started:.3f}, with no fault to explain it"

    async def _drop_and_restore(self, client):
        await self.pause(self.world.scenario.storm_s)
        self._restored_at = inf
        with self.may_fail(f"dropping and restoring {self._name}"):
            self.note("drops", self._name)
            await client.drop_table(self._name)
            self._dropped_at = self.clock.now
            await self.pause(1)
            self._dropped_at = inf
            self.note("restores", self._name)
            await client.restore_table(self._name)
            self._restored_at = self.clock.now
