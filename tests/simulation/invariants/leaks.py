"""Once all that was stored is gone, so is every block, segment, hold, scratch file and attempt."""

from contextlib import closing

import apsw
from simulation.invariants.waiting import until_settled

from asyncmr.storage.metadata import database


class Leaks:
    def __init__(self, world):
        self._world = world

    async def at_rest(self, client):
        for job in await client.jobs():
            if not job.has_ended:  # Its client never learned that it had been submitted.
                await client.job(job.id).cancel()
        await until_settled(lambda: self._complaint(client))

    async def _complaint(self, client):
        for entry in await client.ls("/"):
            await client.delete(f"/{entry.name}", recursive=True, skip_trash=True)
        for table in await client.tables():
            await client.drop_table(table.name)
        for topic in await client.topics():
            await client.drop_topic(topic.name)
        for index in await client.indexes():
            await client.drop_index(index.name)
        for checkpoint in await client.checkpoints():
            await client.delete_checkpoint(checkpoint.name)
        await client.empty_trash()
        for worker in self._world.cluster.workers:
            state = worker.service.hello()
            places = ["blocks/*/*", "jobs/*", "segments/*"]
            if worker.has_shard_host:  # What a killed one left is cleared when the next starts.
                places += ["shards/*/*-*", "shards/*/cache/*"]
            names = [path.name for place in places for path in worker.data.glob(place)]
            if left := [*worker.replicas(), *state.attempts, *state.map_outputs, *names]:
                return f"{worker.name} still has {min(left)}"
        for name in (
            "resources",
            "shards",
            "pieces",
            "receipts",
            "state_files",
            "seen_files",
            "holds",
        ):
            if rows := self._stored_rows(name):
                return f"the metadata still has {name}: {rows}"
        blocks = (await client.fsck()).blocks
        return f"the coordinator still has {blocks} blocks" if blocks else None

    def _stored_rows(self, name):
        path = self._world.cluster.coordinator.data / database.FILE_NAME
        with closing(apsw.Connection(str(path), apsw.SQLITE_OPEN_READONLY)) as connection:
            return connection.execute(f"SELECT * FROM {name}").fetchall()
