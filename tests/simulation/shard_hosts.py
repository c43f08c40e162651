"""Runs the real shard host as a second process on a worker's machine, and watches its shards."""

import asyncio
import gc
from dataclasses import dataclass

from simulation.machinery import rocks
from simulation.machinery.process import Process

from asyncmr.base import limits
from asyncmr.shards import assignment
from asyncmr.shards.messages import Shard
from asyncmr.shards.tenure import Tenure
from asyncmr.tables import region, requests, store, upkeep
from asyncmr.worker import shard_host

_START_S = 0.3


class ShardHostProcess:
    def __init__(self, config):
        self._config = config
        self._machine = asyncio.get_running_loop().machine

    def start(self):
        machine = self._machine
        if not machine.has_shard_host and machine.process.is_alive:
            machine.shard_host = Process(machine, f"{machine.name}'s host")
            machine.shard_host.start(self._serve(self._config()))

    async def _serve(self, config):
        process = asyncio.get_running_loop()
        await asyncio.sleep(self._machine.random.uniform(0, _START_S))
        self._machine.world.note(process.name, "starts")
        await shard_host.serve(config)
        self._machine.world.note(process.name, "exits")
        process.kill()

    def stop(self):
        if self._machine.has_shard_host:
            self._machine.shard_host.kill()


@dataclass(eq=False)
class Tenant:
    """A region that a host has begun to open."""

    shard: Shard
    tenure: Tenure
    process: Process


def install(world, patches):
    patches.replace(shard_host, "ShardHostProcess", ShardHostProcess)
    patches.set(store, "rocksdict", rocks)
    patches.set(gc, "freeze", lambda: None)
    for (module, name), value in _shrunk(world.random).items():
        assert hasattr(module, name), f"{module.__name__} has no constant {name}"
        patches.set(module, name, value)
    _watch_regions(world, patches)


def _shrunk(random):
    """So that a history has checkpoints, new segments, compactions and splits."""
    checkpoint_bytes = random.choice([3000, 10_000, 1 << 20])
    return {
        (limits, "MIN_REGION_BYTES"): 1,
        (assignment, "_HOST_IDLE_S"): random.choice([1, 120]),
        (region, "_PAGE_ROWS"): 2,
        (requests, "_PERIOD_US"): 600_000_001,  # One period ends 3 s into the history.
        (upkeep, "_CHECKPOINT_BYTES"): checkpoint_bytes,
        (upkeep, "_MOST_LOG_BYTES"): 3 * checkpoint_bytes,
        (upkeep, "_SEGMENT_S"): random.choice([1, 30, 30]),
        (upkeep, "_IDLE_S"): 1,
        (upkeep, "_LEAST_GARBAGE_BYTES"): 300,
    }


def _watch_regions(world, patches):
    new = region.Regions.new

    def new_and_watched(regions, shard, tenure, folder):
        service = new(regions, shard, tenure, folder)
        tenant, answer = Tenant(shard, tenure, asyncio.get_running_loop()), service.answer

        async def watched_answer(message):
            call, arrived = region._CALL.decode(message), world.clock.now
            world.tell("region_called", call)
            found = await answer(message)
            world.tell("region_answered", tenant, call, arrived)
            return found

        service.answer = watched_answer
        world.note(f"{tenant.process.name}: opens", shard.url, shard.id, "in epoch", shard.epoch)
        world.tell("region_opening", tenant)
        return service

    patches.set(region.Regions, "new", new_and_watched)
