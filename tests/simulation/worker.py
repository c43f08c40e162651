"""A simulated worker. A map's output is one number, and a reducer lists the numbers it read."""

import json
from dataclasses import dataclass, field

from simulation.machinery import Link, Process

from asyncmr.wire.options import Settings
from asyncmr.wire.tasks import (
    Block,
    MapWork,
    Plan,
    PlanWork,
    StepPlan,
    TaskFailure,
    TaskResult,
    Written,
)

BLOCK_BYTES = 1 << 20


@dataclass
class Machine:
    """What outlives a worker's process."""

    name: str
    rack: str
    slots: int
    replicas: dict = field(default_factory=dict)  # Whether each is good.
    map_outputs: dict = field(default_factory=dict)
    is_slow: bool = False
    worker: "Worker" = None


class Worker(Process):
    def __init__(self, world, machine):
        super().__init__(world, machine.name)
        self.machine, machine.worker = machine, self
        self.link = None
        self.launches, self.outcomes = {}, {}
        self.every(0.5, self._connect)
        self.every(5, lambda: [self.read(block) for block in list(machine.replicas)])

    def _connect(self):
        if not self.link and self.world.coordinator.is_alive:
            self.link = Link(self, self.world.coordinator)
            bases = {name: launch.basis for name, launch in self.launches.items()}
            self._send("hello", list(self.machine.replicas), bases, list(self.machine.map_outputs))

    def lose(self, link):
        if link is self.link:
            self.link = None

    def _send(self, *message):
        if self.link:
            self.link.send(self.link.coordinator, *message)

    def receive(self, link, kind, content):
        getattr(self, f"_on_{kind}")(content)

    def _on_welcome(self, jobs):
        for name in [*self.launches, *self.machine.map_outputs]:
            if name.partition(".")[0] not in jobs:
                self._on_kill(name)
        for name, outcome in self.outcomes.items():
            self._send("ended", name, outcome)

    def _on_end_job(self, job):
        for name in [*self.launches, *self.machine.map_outputs]:
            if name.startswith(job):
                self._on_kill(name)

    def _on_kill(self, name):
        self._on_acknowledge(name)
        self.machine.map_outputs.pop(name, None)

    def _on_acknowledge(self, name):
        self.launches.pop(name, None)
        self.outcomes.pop(name, None)

    def _on_delete(self, blocks):
        for block in blocks:
            self.machine.replicas.pop(block, None)
        self._send("gone", blocks)

    def store(self, block):
        self.machine.replicas.setdefault(block, True)
        self._send("stored", [block])

    def read(self, block):
        if self.is_alive and self.machine.replicas.get(block) is False:
            self._on_delete([block])
        return self.is_alive and block in self.machine.replicas

    def busy_slots(self):
        running = (launch for name, launch in self.launches.items() if name not in self.outcomes)
        return sum(not isinstance(launch.work, PlanWork) for launch in running)

    def _on_launch(self, launch):
        self.launches[launch.attempt] = launch
        self.within(30 if self.machine.is_slow else 2, self._work, launch)

    def _work(self, launch):
        if launch.attempt not in self.launches:
            return
        if isinstance(launch.work, PlanWork):
            step = StepPlan(Settings.of(launch.job.request), True, "anywhere")
            outcome = TaskResult(plan=Plan([step], {}))
        elif isinstance(launch.work, MapWork):
            outcome = self._map(launch)
        else:
            outcome = self._reduce(launch)
        if outcome is None:
            self.within(1, self._work, launch)
        else:
            self.outcomes[launch.attempt] = outcome
            self._send("ended", launch.attempt, outcome)

    def _map(self, launch):
        workers = [machine.worker for machine in self.world.machines.values()]
        for located in (located for blocks in launch.blocks.values() for located in blocks):
            if not any(worker.read(located.block.id) for worker in workers):
                return None
        is_random = launch.job.request.name == "random"
        number = self.random.getrandbits(32) if is_random else launch.index + 1
        self.machine.map_outputs[launch.attempt] = number
        return TaskResult(counters={"own": {"sum": number}}, digest=number)

    def _reduce(self, launch):
        read = {}
        for source in launch.map_outputs:
            machine = self.world.machines[source.peer.name]
            if not machine.worker.is_alive:
                return TaskFailure("machine", "fetch_failed", "", unreachable=machine.name)
            if lost := [name for _, name in source.attempts if name not in machine.map_outputs]:
                return TaskFailure("machine", "fetch_failed", "", lost_outputs=lost)
            read |= {place: machine.map_outputs[name] for place, name in source.attempts}
        coordinator = self.world.coordinator
        if not (coordinator.is_alive and coordinator.scheduler.running(self.name, launch.attempt)):
            return None
        if not (block := coordinator.write_block(launch.job.id, 2, writer=self.name)):
            return None
        part = Written(f"part-{launch.index}", BLOCK_BYTES, [Block(block, BLOCK_BYTES)])
        part.staged = json.dumps([read[place] for place in sorted(read)])
        return TaskResult(counters={"own": {"parts": 1}}, files=[part])
