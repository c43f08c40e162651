"""An operator who drains workers and rebalances."""

from contextlib import suppress

from simulation.workloads.base import Workload

from asyncmr.base import errors


class Upkeep(Workload):
    async def run(self, client):
        has_drained = False
        while self.world.is_stormy:
            await self.pause(2)
            name = self.random.choice(self.world.cluster.workers).name
            # A drain is refused if no other worker is live.
            with self.may_fail(f"draining {name}"), suppress(errors.Conflict):
                self.note("drains", name)
                try:
                    await client.drain(name)
                except errors.NotFound:
                    # A crash can lose a worker's first joining, until a later change is stored.
                    assert not has_drained and self.world.was_troubled(0), f"{name} was forgotten"
                    continue
                has_drained = True
                await self.pause(3)
                await client.drain(name, draining=False)
                self.note("has undone the drain of", name)
                if self.random.random() < 0.5:
                    await client.rebalance()
