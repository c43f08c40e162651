"""Faults at moments that are too short for a few seeds to hit by chance."""

from simulation import faults, workloads
from simulation.world import World

from asyncmr.coordinator.shard_manager import ShardManager
from asyncmr.shards.messages import SealSegment


def test_an_owner_that_dies_while_its_seal_is_stored_leaves_a_readable_log(monkeypatch):
    answer, killed = ShardManager._answer_owner, []

    def kill_and_answer(manager, call):
        if isinstance(call.request, SealSegment) and world.is_stormy:
            killed.append(call)
            faults.kill_a_shard_host(world)
        return answer(manager, call)

    monkeypatch.setattr(ShardManager, "_answer_owner", kill_and_answer)
    for seed in range(3):
        world = World(seed, workloads=[workloads.Topics], faults=[], standbys=1)
        world.run()
        assert "cannot be served" not in world.story()

    assert killed
