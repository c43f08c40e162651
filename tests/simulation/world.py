"""One seeded history of a cluster: work and faults at random, then calm until all is repaired."""

import sqlite3
from contextlib import closing
from random import Random
from unittest import mock

from simulation import invariants
from simulation.coordinator import WORKER_TIMEOUT_S, Coordinator
from simulation.machinery import Clock, Process
from simulation.worker import BLOCK_BYTES, Machine, Worker

from asyncmr.scheduler import planning
from asyncmr.storage.metadata import block_references, database, namespace, trash
from asyncmr.wire.api import JobRequest
from asyncmr.wire.tasks import Block

STORM_S, CALM_S = 30, 400
FAULTS = 14


class World:
    def __init__(self, seed):
        self.random, self.clock = Random(seed), Clock()
        self.history = []
        self.metadata = sqlite3.connect(":memory:", isolation_level=None)
        self.metadata.executescript(database.migrations_from(0))
        self.files, self.running_jobs, self.outputs = {}, {}, []  # All acknowledged, as blocks.
        self.jobs_ended = 0
        racks = self.random.randint(1, 3)
        self.machines = {
            f"w{n}": Machine(f"w{n}", f"rack{n % racks}", self.random.randint(1, 2))
            for n in range(self.random.randint(3, 5))
        }
        self.coordinator = Coordinator(self)
        for machine in self.machines.values():
            Worker(self, machine)
        self._fate = Process(self, "fate")

    def note(self, *words):
        self.history.append((self.clock.now, *words))

    def story(self):
        return "\n".join(f"{at:8.3f} {' '.join(map(str, words))}" for at, *words in self.history)

    def run(self):
        faults = [getattr(self, name) for name in sorted(vars(World)) if name.startswith("_harm_")]
        for _ in range(FAULTS):
            self._fate.within(STORM_S, self._strike, self.random.choice(faults))
        for number in range(3):
            self._fate.within(STORM_S / 2, self._upload, f"/in{number}")
        self._fate.within(STORM_S, self._delete)
        with (
            closing(self.metadata),
            mock.patch("secrets.token_hex", lambda size: self.random.randbytes(size).hex()),
            mock.patch("time.strftime", lambda *_: "job"),
        ):
            self._run_until(STORM_S + 10)
            while unrest := invariants.unrest(self):
                assert self.clock.now < STORM_S + CALM_S, f"it never came to rest: {unrest}"
                self._run_until(self.clock.now + 3)

    def _run_until(self, moment):
        while self.clock.now < moment:
            self.clock.step()
            invariants.after_step(self)

    def promised_blocks(self):
        owners = *self.files.values(), *self.running_jobs.values(), self.outputs
        return (block.id for blocks in owners for block in blocks)

    def good_copies(self, block):
        return [machine for machine in self.machines.values() if machine.replicas.get(block)]

    def _upload(self, path):
        coordinator, replication = self.coordinator, self.random.randint(1, 3)
        ids = coordinator.is_alive and [
            coordinator.write_block(path, replication) for _ in range(self.random.randint(1, 4))
        ]
        if not ids or not all(ids):
            self._fate.within(2, self._upload, path)
            return
        blocks = [Block(block, BLOCK_BYTES) for block in ids]

        def commit(tx):
            namespace.create_file(tx, path, blocks, replication, BLOCK_BYTES)
            block_references.release(tx, path)

        def acknowledged(_):
            self.files[path] = blocks
            request = JobRequest(job="wordcount", input=path, output=path + "-out")
            request.name = self.random.choice(["random", "steady"])
            request.reducers = self.random.randint(1, 4)
            coordinator.submit(request, lambda job: self.running_jobs.update({job: blocks}))

        coordinator.store(commit, acknowledged)

    def _delete(self):
        if self.files and self.coordinator.is_alive:
            path = self.random.choice(sorted(self.files))
            self.coordinator.store(
                lambda tx: trash.delete(tx, path, skip_trash=True), lambda _: self.files.pop(path)
            )

    def job_ended(self, job):
        self.note("job", job.id, "has ended")
        invariants.at_end_of(job)
        del self.running_jobs[job.id]
        self.outputs += [block for part in planning.output_files(job) for block in part.blocks]
        self.jobs_ended += 1

    def _strike(self, fault):
        machine = self.random.choice(list(self.machines.values()))
        self.note("FAULT", fault.__name__, machine.name)
        fault(machine)

    def _harm_by_killing_a_worker(self, machine):
        if machine.worker.is_alive:
            machine.worker.is_alive = False
            if machine.worker.link:
                machine.worker.link.cut(self.random.choice([0, WORKER_TIMEOUT_S]))
            self._fate.within(10, Worker, self, machine)

    def _harm_by_cutting_a_link(self, machine):
        if machine.worker.link:
            machine.worker.link.cut(self.random.choice([0.1, 2 * WORKER_TIMEOUT_S]))

    def _harm_by_killing_the_coordinator(self, _):
        if self.coordinator.is_alive:
            self.coordinator.is_alive = False
            for machine in self.machines.values():
                if machine.worker.link:
                    machine.worker.link.cut(1)
            self._fate.within(3, lambda: setattr(self, "coordinator", Coordinator(self)))

    def _harm_by_damaging_replicas(self, machine):
        """The promise holds while one good replica remains, so one is always spared."""
        coordinator = self.coordinator
        leaving = set(coordinator.repair._busy).union(
            *(node.deleting for node in coordinator.map.nodes.values())
        )
        for block in machine.replicas:
            if len(self.good_copies(block)) > 1 and block not in leaving:
                machine.replicas[block] = False

    def _harm_by_removing_map_outputs(self, machine):
        machine.map_outputs.clear()

    def _harm_by_slowing(self, machine):
        machine.is_slow = True
        self._fate.within(10, setattr, machine, "is_slow", False)

    def _harm_by_draining(self, machine):
        if self.coordinator.is_alive:
            self.coordinator.drain(machine.name, True)
            self.coordinator.within(10, self.coordinator.drain, machine.name, False)

    def _harm_by_rebalancing(self, _):
        self.coordinator.repair.rebalancing = True
