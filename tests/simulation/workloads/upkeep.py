"""An operator who drains workers and rebalances."""

from contextlib import suppress

from simulation.workloads.base import Workload

from asyncmr.base import errors


class Upkeep(Workload):
    async def run(self, client):
        drained = set()
        while self.world.is_stormy:
            await self.pause(2)
            name = self.random.choice(self.world.cluster.workers).name
            # A drain is refused if no other worker is live.
            with self.may_fail(f"draining {name}"), suppress(errors.Conflict):
                self.note("drains", name)
                try:
                    await client.drain(name)
                except errors.NotFound:
                    # A fault at the very start can come before a worker's joining is stored.
                    may_be_unknown = self.world.first_fault_s < 1 and name not in drained
                    assert may_be_unknown, f"{name} was forgotten"
                    continue
                drained.add(name)
                await self.pause(3)
                await client.drain(name, draining=False)
                self.note("has undone the drain of", name)
                if self.random.random() < 0.5:
                    await client.rebalance()
