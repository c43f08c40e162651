"""Runs the real shard host as a second process on a worker's machine, and watches its shards."""

import asyncio
import gc
from dataclasses import dataclass

from simulation.machinery import rocks, search_engine
from simulation.machinery.process import Process

from asyncmr.base import limits
from asyncmr.search import engine, shard_copy
from asyncmr.search import shard as index_shard
from asyncmr.shards import assignment, sealing
from asyncmr.shards.messages import Shard
from asyncmr.shards.tenure import Tenure
from asyncmr.tables import region, requests, store, upkeep
from asyncmr.topics import partition, runs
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
    """A shard that a host has begun to open."""

    shard: Shard
    tenure: Tenure
    process: Process


def install(world, patches):
    patches.replace(shard_host, "ShardHostProcess", ShardHostProcess)
    patches.set(store, "rocksdict", rocks)
    patches.set(shard_copy, "Engine", search_engine.Engine)
    patches.set(engine, "_SEGMENT_SUFFIXES", search_engine.SUFFIXES)
    patches.set(gc, "freeze", lambda: None)
    for (module, name), value in _shrunk(world.random).items():
        assert hasattr(module, name), f"{module.__name__} has no constant {name}"
        patches.set(module, name, value)
    _watch(world, patches, region.Regions, region._CALL)
    _watch(world, patches, partition.Partitions, partition._CALL)
    _watch(world, patches, index_shard.IndexShards, index_shard._CALL)


def _shrunk(random):
    """So that a history has checkpoints, new segments, compactions, splits and merged pieces."""
    checkpoint_bytes = random.choice([3000, 10_000, 1 << 20])
    return {
        (limits, "MIN_REGION_BYTES"): 1,
        (assignment, "_HOST_IDLE_S"): random.choice([1, 120]),
        (region, "_PAGE_ROWS"): 2,
        (requests, "_PERIOD_US"): 600_000_001,  # One period ends 3 s into the history.
        (upkeep, "_CHECKPOINT_BYTES"): checkpoint_bytes,
        (upkeep, "_MOST_LOG_BYTES"): 3 * checkpoint_bytes,
        (sealing, "_SEGMENT_S"): random.choice([1, 30, 30]),
        (upkeep, "_IDLE_S"): 1,
        (upkeep, "_LEAST_GARBAGE_BYTES"): 300,
        (limits, "MIN_RETENTION_BYTES"): 1,
        (partition, "_TAIL_S"): random.choice([0.5, 2, 30]),
        (index_shard, "_CHECKPOINT_BYTES"): checkpoint_bytes,
        (index_shard, "_MOST_LOG_BYTES"): 3 * checkpoint_bytes,
        (index_shard, "_IDLE_S"): 1,
        (runs, "PIECE_BYTES"): random.choice([1500, 1 << 20]),
    }


def _watch(world, patches, maker, calls):
    new = maker.new

    def new_and_watched(self, shard, tenure, folder):
        service = new(self, shard, tenure, folder)
        tenant, answer = Tenant(shard, tenure, asyncio.get_running_loop()), service.answer

        async def watched_answer(message):
            call, arrived = calls.decode(message), world.clock.now
            world.tell("shard_called", call)
            found = await answer(message)
            world.tell("shard_answered", tenant, call, arrived)
            return found

        service.answer = watched_answer
        world.note(f"{tenant.process.name}: opens", shard.url, shard.id, "in epoch", shard.epoch)
        world.tell("shard_opening", tenant)
        return service

    patches.set(maker, "new", new_and_watched)
