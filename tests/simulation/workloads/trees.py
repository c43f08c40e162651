"""Uploads directories of small files, and downloads them again."""

from simulation.workloads.base import Workload


def files_in(top):
    return {str(p.relative_to(top)): p.read_bytes() for p in sorted(top.rglob("*")) if p.is_file()}


class Trees(Workload):
    def __init__(self, world, folder):
        super().__init__(world, folder)
        self._local = world.cluster.clients.disk.path / folder.strip("/")
        self._tried, self._acknowledged = {}, set()
        self._downloads = 0

    async def run(self, client):
        for name in "first", "second":
            await self.pause(4)
            self._tried[name] = self._make_tree(self._local / name)
            self.note("uploads", name)
            with self.may_fail(f"uploading {name}"):
                replication = self.random.randint(2, 3)
                await client.upload(
                    self._local / name, f"{self.folder}/{name}", replication=replication
                )
                self._acknowledged.add(name)
                self.note("uploaded", name)
                await self.pause(1)
                await self._download(client, name)

    async def verify(self, client):
        for name in self._tried:
            if name in self._acknowledged or await client.exists(f"{self.folder}/{name}"):
                await self._download(client, name)

    def _make_tree(self, top):
        random = self.random
        (top / "inner").mkdir(parents=True)
        for number in range(random.randint(2, 6)):
            size = random.randint(0, random.choice([300, 300, 300, 6000]))
            (top / random.choice([".", "inner"]) / f"{number}").write_bytes(random.randbytes(size))
        return files_in(top)

    async def _download(self, client, name):
        self._downloads += 1
        path, target = f"{self.folder}/{name}", self._local / f"download{self._downloads}"
        await client.download(path, target, merge=False)
        found, sent = files_in(target), self._tried[name]
        # An upload that failed may have stored some of its files, but each of those is whole.
        expected = sent if name in self._acknowledged else {file: sent.get(file) for file in found}
        assert found == expected, f"{path} does not hold what was uploaded"
        self.world.done["trees"] += 1
