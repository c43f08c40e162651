"""A key has one owner at a time, and at rest every key has one."""

from contextlib import suppress

from simulation.invariants.waiting import until_settled

from asyncmr.base.errors import NotOwner


def _overlap(one, other):
    pairs = (one, other), (other, one)
    return one.resource == other.resource and all(not a.stop or b.start < a.stop for a, b in pairs)


class Owners:
    def __init__(self, world):
        self._world = world
        self._tenants = []
        self._first_answers = {}  # Their times, by tenant.

    def shard_opening(self, tenant):
        """A frozen host counts, since it may wake at any moment."""
        for other in self._tenants:
            if other.shard.id == tenant.shard.id and other.process.is_alive:
                with suppress(NotOwner):
                    other.tenure.check()
                    tenant.tenure.check()
                    names = f"{other.process.name} and {tenant.process.name}"
                    raise AssertionError(f"{names} both have a lease on {tenant.shard.id}")
        self._tenants.append(tenant)

    def shard_answered(self, tenant, call, arrived):
        """The pieces of a split go on from its epoch, so a key's epochs only rise."""
        self._first_answers.setdefault(tenant, self._world.clock.now)
        for other, since in self._first_answers.items():
            if other.shard.epoch > tenant.shard.epoch and _overlap(other.shard, tenant.shard):
                assert arrived <= since, (
                    f"{tenant.process.name} answers for keys that {other.process.name} took over"
                )

    async def at_rest(self, client):
        await until_settled(lambda: self._complaint(client))

    async def _complaint(self, client):
        for table in await client.tables():
            regions = (await client.table(table.name).info()).regions
            starts, stops = [r.start for r in regions], [r.stop for r in regions]
            assert [*starts, None] == [None, *stops], f"{table.name} has the regions {regions}"
            if not all(region.worker for region in regions):
                return f"a region of {table.name} is not served"
        return None
