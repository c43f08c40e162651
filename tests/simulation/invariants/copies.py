"""An upload is acknowledged with two copies, and at rest every block has all of its copies."""

from posixpath import join

from simulation.invariants.waiting import until_settled


async def files_under(client, folder):
    for entry in await client.ls(folder):
        path = join(folder, entry.name)
        if entry.type == "file":
            yield path
        else:
            async for inner in files_under(client, path):
                yield inner


class Copies:
    def __init__(self, world):
        self._world = world
        self._alone_at = -1.0  # When all workers but one were last dead or draining.

    def after_step(self, coordinator):
        members = coordinator.members.by_name.values()
        if sum(not (member.is_dead or member.draining) for member in members) < 2:
            self._alone_at = self._world.clock.now

    def upload_acknowledged(self, status, started, held):
        promised = 1 if self._alone_at >= started else min(2, status.replication)
        for block in status.blocks:
            copies = sum(block.id in blocks for blocks in held)
            assert copies >= promised, f"{status.path} was acknowledged with {copies} of 2 copies"

    async def at_rest(self, client):
        paths = [path async for path in files_under(client, "/")]
        files = [await client.stat(path) for path in paths]
        await until_settled(lambda: self._complaint(client, files))

    async def _complaint(self, client, files):
        workers = self._world.cluster.workers
        held, racks = {w: w.replicas() for w in workers}, len({w.rack for w in workers})
        for file in files:
            for block in file.blocks:
                holders = [worker for worker in workers if block.id in held[worker]]
                if len(holders) != min(file.replication, len(workers)):
                    return f"{file.path} has {len(holders)} copies, not {file.replication}"
                if len({holder.rack for holder in holders}) < min(2, file.replication, racks):
                    return f"{file.path} is on one rack"
        health = await client.fsck()
        return None if health.healthy and not health.warnings else f"fsck says {health}"
