"""Several clients append to a topic and follow it, while its partitions move and expire."""

import asyncio
from contextlib import suppress

from simulation.workloads.base import Workload
from simulation.workloads.upkeep import Upkeep

from asyncmr.base import errors
from support.record_clients import RecordHistories


class Topics(Workload):
    RETENTION_SIZES = (None, None, 1000)

    def __init__(self, world, folder):
        super().__init__(world, folder)
        self._name = folder.lstrip("/")
        self.url = f"topic://{self._name}"
        self._records = RecordHistories(self.random, text_size=30)
        self._partitions = self.random.choice([1, 1, 2, 3])

    async def run(self, client):
        await self._create(client)
        work = [self._use(self._append) for _ in range(self.random.randint(1, 3))]
        work.append(self._use(self._read))
        if self.random.random() < 0.3:
            work.append(Upkeep(self.world, self.folder).run(client))
        await asyncio.gather(*work)

    async def verify(self, client):
        await asyncio.sleep(2)  # For the last expiry, which a reader would meet as an error.
        await self._records.check(client.topic(self._name))

    async def _create(self, client):
        size = self.random.choice(self.RETENTION_SIZES)
        while True:
            with self.may_fail(f"creating {self._name}"):
                with suppress(errors.AlreadyExists):  # An earlier try failed, but took effect.
                    await client.create_topic(
                        self._name, partitions=self._partitions, retention_size=size
                    )
                return

    async def _use(self, operation):
        """Each client has its own connections, and its own idea of where the partitions are."""
        pause_s = self.random.choice([0.1, 0.4, 1])
        async with self.world.cluster.client() as client:
            while self.world.is_stormy:
                with self.may_fail(f"using {self._name}"):
                    await operation(client.topic(self._name))
                await self.pause(pause_s)

    async def _append(self, topic):
        await self._records.append(topic)
        self.world.done["appends"] += 1

    async def _read(self, topic):
        await self._records.describe(topic)
        with suppress(TimeoutError):
            async with asyncio.timeout(2):
                await self._records.follow(topic, self.random.randrange(self._partitions))
