"""Several clients change an index and search it, while its shards move."""

import asyncio
from contextlib import suppress

from simulation.workloads.base import Workload
from simulation.workloads.upkeep import Upkeep

from asyncmr.base import errors
from support.document_clients import FIELDS, DocumentHistories


class Indexes(Workload):
    def __init__(self, world, folder):
        super().__init__(world, folder)
        self._name = folder.lstrip("/")
        self.url = f"index://{self._name}"
        self._documents = DocumentHistories(self.random, text_size=30)

    async def run(self, client):
        await self._create(client)
        work = [self._use() for _ in range(self.random.randint(1, 3))]
        if self.random.random() < 0.3:
            work.append(Upkeep(self.world, self.folder).run(client))
        await asyncio.gather(*work)

    async def verify(self, client):
        await self._documents.search(client.index(self._name))

    async def _create(self, client):
        shards = self.random.choice([1, 1, 2, 3])
        while True:
            with self.may_fail(f"creating {self._name}"):
                with suppress(errors.AlreadyExists):  # An earlier try failed, but took effect.
                    await client.create_index(self._name, fields=FIELDS, shards=shards)
                return

    async def _use(self):
        pause_s = self.random.choice([0.1, 0.4, 1])
        async with self.world.cluster.client() as client:
            while self.world.is_stormy:
                with self.may_fail(f"using {self._name}"):
                    await self._documents.choose()(client.index(self._name))
                    self.world.done["index operations"] += 1
                await self.pause(pause_s)
