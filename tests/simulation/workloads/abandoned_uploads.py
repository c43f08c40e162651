"""Clients that are killed, or freeze for good, in the middle of an upload."""

from functools import partial

from simulation.workloads.base import Workload


class AbandonedUploads(Workload):
    def __init__(self, world, folder):
        super().__init__(world, folder)
        self._sent = {}

    async def run(self, client):
        for number in range(3):
            await self.pause(3)
            path = f"{self.folder}/{number}"
            self._sent[path] = self.random.randbytes(self.random.randint(5000, 20_000))
            process = self.world.start_client(path, partial(self._upload, path)).get_loop()
            await self.pause(0.15)
            self.note("abandons", path)
            if self.random.random() < 0.7:
                process.kill()
            else:
                process.is_frozen = True

    async def _upload(self, path, client):
        with self.may_fail(f"writing {path}"):
            await client.write(path, self._sent[path], block_size=8192, replication=2)

    async def verify(self, client):
        for path, content in self._sent.items():
            if await client.exists(path):
                assert await client.read(path) == content, f"{path} holds a part of an upload"
