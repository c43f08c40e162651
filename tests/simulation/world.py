"""One seeded history: a storm of work and faults, then calm, in which all must come right."""

import asyncio
import logging
import os
import tempfile
import warnings
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import replace
from math import inf
from pathlib import Path
from random import Random

from simulation import invariants, real_runner, runner, shard_hosts
from simulation.cluster import WORKER_TIMEOUT_S, Cluster
from simulation.machinery import seams
from simulation.machinery.clock import Clock
from simulation.machinery.network import Network
from simulation.machinery.process import Process
from simulation.scenario import Scenario

from asyncmr.coordinator.standbys import journal, term
from asyncmr.worker import runner_pool

CALM_S = 120
TAKEOVER_S = 10
# Small, so that a few kilobytes take the paths that large files take.
SHRUNK = {
    "SMALL_BYTES": 2048,
    "CHUNK_BYTES": 4096,
    "DIRECT_BYTES": 12_000,
    "CHUNKS_IN_FLIGHT": 2,
    "FILED_AT_ONCE": 20,
}
_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


class Story(logging.Handler):
    """What happened, with the real code's log. An exception in that log fails the seed."""

    def __init__(self, clock):
        super().__init__()
        self.lines = []
        self._clock = clock

    def note(self, *words):
        self.lines.append(f"{self._clock.now:8.3f} {' '.join(map(str, words))}")

    def emit(self, record):
        self.note(f"{getattr(asyncio._get_running_loop(), 'name', '')}:", record.getMessage())
        if record.exc_info and not isinstance(record.exc_info[1], ConnectionError):
            self._clock.fail(record.exc_info[1])


class World:
    def __init__(self, seed, **fixed):
        """`fixed` are fields of the scenario that the seed is not to choose."""
        self.random, self.clock = Random(seed), Clock()
        self.scenario = replace(Scenario.draw(self.random), **fixed)
        self.network = Network(self.clock, self.random)
        self.done = Counter()  # What the workloads achieved.
        self.user_failures = Counter()  # By task.
        self.job_files = {}  # Jobs that run real task code, by the file that stands for each.
        self.is_stormy = self.has_erased_a_coordinator = False
        self.first_fault_s = inf  # From the start of the storm.
        self._story = Story(self.clock)
        self.note = self._story.note
        self._troubled_until = -100.0

    def story(self):
        return "\n".join(self._story.lines).replace(str(self.home), "")

    def trouble(self, length_s, machines):
        self.note(f"  for {length_s:.2f} s:", *(machine.name for machine in machines))
        # Workers take a while to find that a link is dead, and to join again.
        over_at = self.clock.now + length_s + 3 * WORKER_TIMEOUT_S
        over_at += TAKEOVER_S * bool(self.scenario.standbys)
        self._troubled_until = max(self._troubled_until, over_at)

    def was_troubled(self, since):
        """Whether a fault could explain the failure of a request that began then."""
        return self._troubled_until >= since

    def tell(self, event, *details):
        """Call the method of that name on each invariant that has one."""
        for invariant in self.invariants:
            if method := getattr(invariant, event, None):
                try:
                    method(*details)
                except AssertionError as error:
                    self.clock.fail(error)

    def check_step(self):
        self.tell("after_step", self.cluster.coordinator.service)

    def start_client(self, name, work):
        """Run `work(client)` in a new process."""

        async def run():
            async with self.cluster.client() as client:
                await work(client)

        return Process(self.cluster.clients, name).start(run())

    def run(self):
        with self._installed():
            self.cluster = Cluster(self)
            self.invariants = [kind(self) for kind in invariants.ALL]
            self._live()

    def _live(self):
        self.note(self.scenario)
        for machine in self.cluster.servers:
            machine.boot()
        self._finish("the start", [self.start_client("start", self.cluster.until_all_are_live)])

        self.is_stormy, scenario = True, self.scenario
        kinds = enumerate(scenario.workloads)
        loads = [kind(self, f"/{kind.__name__.lower()}{number}") for number, kind in kinds]
        running = [self.start_client(load.folder, load.run) for load in loads]
        for _ in range(scenario.strikes if scenario.faults else 0):
            fault = self.random.choice(scenario.faults)
            delay_s = self.random.uniform(0, scenario.storm_s)
            self.clock.after(delay_s, self._strike, fault)
            self.first_fault_s = min(self.first_fault_s, delay_s)
        self.clock.run(scenario.storm_s)

        self.is_stormy = False
        self.note("the storm is over")
        self._finish("the work", running)
        self._finish("the recovery", [self.start_client("calm", self._recover)])
        self._troubled_until = -100.0
        self._finish("the checks", [self.start_client(load.folder, load.verify) for load in loads])
        for invariant in self.invariants:
            if hasattr(invariant, "at_rest"):
                self._finish("the checks", [self.start_client("rest", invariant.at_rest)])

    def _strike(self, fault):
        self.note("FAULT", fault.__name__)
        fault(self)

    async def _recover(self, client):
        await asyncio.sleep(max(0, self._troubled_until - 3 * WORKER_TIMEOUT_S - self.clock.now))
        for worker in (await client.cluster()).workers:
            if worker.state != "live":
                await client.drain(worker.name, draining=False)
        await self.cluster.until_all_are_live(client)

    def _finish(self, what, tasks):
        has_ended = self.clock.run(CALM_S, until=lambda: all(map(asyncio.Task.done, tasks)))
        assert has_ended, f"{what} never ended"
        for task in tasks:
            task.result()

    @contextmanager
    def _installed(self):
        with (
            tempfile.TemporaryDirectory(prefix="asyncmr-simulation-", dir=_MEMORY) as home,
            seams.installed(self.network) as patches,
            warnings.catch_warnings(action="ignore"),
        ):
            self.home = Path(home).resolve()
            patches.replace(runner_pool, "RunnerPool", runner.RunnerPool)
            shard_hosts.install(self, patches)
            real_runner.install(self, patches)
            for name, value in SHRUNK.items():
                patches.set_constant(name, value)
            # So that entries come in pieces, and standbys that are away need snapshots.
            patches.set(journal, "PIECE_BYTES", 1500)
            patches.set(term, "_LEAST_TRIMMED_BYTES", 5000)
            patches.set(term, "_TRIM_S", 1.0)
            for logger in map(logging.getLogger, ["asyncmr", "aiohttp.server"]):
                patches.set(logger, "handlers", [self._story])
                patches.set(logger, "propagate", False)
                patches.callback(logger.setLevel, logger.level)
                logger.setLevel(logging.INFO)
            try:
                yield
            finally:
                self._dismantle()

    def _dismantle(self):
        """Let every process close its files. What they do now is no part of the history."""
        lines, self.is_stormy, self.invariants = list(self._story.lines), False, []
        self.clock.forget_plans()
        processes = [p for machine in self.network.machines.values() for p in machine.processes]
        while sum(process.unwind() for process in processes):
            self.clock.failure = None
            with suppress(Exception):
                self.clock.run(0.5)
        self._story.lines = lines
