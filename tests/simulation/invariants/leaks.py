"""Once every file has been deleted, nothing is left: no block, no scratch file and no attempt."""

from simulation.invariants.waiting import until_settled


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
        await client.empty_trash()
        for worker in self._world.cluster.workers:
            state = worker.service.hello()
            files = [*worker.data.glob("blocks/*/*"), *worker.data.glob("jobs/*")]
            names = [path.name for path in files]
            if left := [*state.replicas, *state.attempts, *state.map_outputs, *names]:
                return f"{worker.name} still has {min(left)}"
        blocks = (await client.fsck()).blocks
        return f"the coordinator still has {blocks} blocks" if blocks else None
