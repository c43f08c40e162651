"""The real coordinator and workers, each on a simulated machine that starts it again if it dies."""

import asyncio

from simulation.machinery import etcd
from simulation.machinery.machine import Machine
from simulation.machinery.process import Process

from asyncmr.base import errors
from asyncmr.client.asynchronous import AsyncClient
from asyncmr.coordinator import server
from asyncmr.coordinator.config import CoordinatorConfig, EtcdConfig
from asyncmr.coordinator.core import Coordinator
from asyncmr.wire import web
from asyncmr.worker import daemon
from asyncmr.worker.config import WorkerConfig

TOKEN = "simulated-cluster-token"
PORT = 7000
WORKER_TIMEOUT_S = 2.5


class Server(Machine):
    """`service` is the object that the latest process made. It stays readable after a crash."""

    def __init__(self, name, world):
        super().__init__(name, world.network, world.home)
        self.world = world
        self.data = self.disk.path / "data"
        self.process = self.service = None
        self.is_serving = False

    def boot(self):
        if not self.living():
            self.world.note(self.name, "starts")
            self.has_power = True
            self.process = Process(self, self.name)
            self.process.start(self._serve())

    def crash(self, loses_power=False):
        self.is_serving = False
        super().crash(loses_power)


class CoordinatorMachine(Server):
    def __init__(self, name, world):
        super().__init__(name, world)
        self.url = f"http://{self.address}:{PORT}"
        self.config = CoordinatorConfig(
            TOKEN,
            self.data,
            listen=(self.address, PORT),
            worker_timeout_s=WORKER_TIMEOUT_S,
            repair_delay_s=self.random.choice([1, 3, 60]),
            client_timeout_s=6,
            min_copies=world.scenario.min_copies,
        )

    async def _serve(self):
        async with server.running(self.config) as self.service:
            self.is_serving = self.process.is_alive
            self.process.after_turn = self.world.check_step
            await asyncio.Future()


class GroupMachine(CoordinatorMachine):
    """One of several coordinators. It counts as serving only while it is the active one."""

    def __init__(self, name, world, etcd_url):
        super().__init__(name, world)
        self.group = None
        self._etcd = EtcdConfig([etcd_url])

    def crash(self, loses_power=False):
        self.group = None
        super().crash(loses_power)

    async def _serve(self):
        async with server.running_in_group(self.config, self._etcd) as group:
            if self.process.is_alive:
                self.group, self.process.after_turn = group, self._after_turn
            await asyncio.Future()

    def _after_turn(self):
        target = self.group and self.group.front.target
        self.is_serving = isinstance(target, Coordinator) and not target.term.ended.done()
        if self.is_serving and target is not self.service:
            self.service, self.world.cluster.coordinator = target, self
        self.world.tell("after_step_in_group")
        if self.is_serving and self.world.cluster.coordinator is self:
            self.world.check_step()


class EtcdMachine(Server):
    def __init__(self, world):
        super().__init__("etcd", world)
        self.url = f"http://{self.address}:{PORT}"
        self._store = etcd.Store()

    async def _serve(self):
        async with web.serving(self._store.application(), {web.listen(self.address, PORT): None}):
            await asyncio.Future()


class WorkerMachine(Server):
    def __init__(self, name, world, coordinator_urls, rack):
        super().__init__(name, world)
        self.rack, self.slots = rack, self.random.randint(1, 2)
        self.spoiled = set()  # Blocks of which a fault has ruined a replica here.
        self.spoiled_at = -1.0
        self.shard_host = None  # The latest process.
        self.config = WorkerConfig(
            coordinator_urls,
            TOKEN,
            [self.data],
            name,
            listen=(self.address, self.random.choice([0, PORT])),
            shard_port=self.random.choice([0, PORT + 1]),
            rack=rack,
            slots=self.slots,
            memory_bytes=1 << 30,
            scan_bytes_per_s=self.random.choice([8 << 10, 64 << 10]),
        )

    @property
    def has_shard_host(self):
        return self.shard_host in self.living()

    def spoil(self, blocks):
        self.spoiled.update(blocks)
        self.spoiled_at = self.clock.now

    def segments(self):
        """The log segments of which it has a copy that is not yet a replica."""
        return {path.stem for path in self.data.glob("segments/*")}

    def replicas(self):
        return set(self.service._store.replicas) if self.service else set()

    async def _serve(self):
        async with daemon.running(self.config, None) as self.service:
            self.is_serving = self.process.is_alive
            try:
                await self.service.stopped
            except errors.Error as error:  # A worker exits if its first hello is refused.
                self.world.note(self.name, "exits:", error)
                self.crash()
                self.clock.after(1, self.boot)
                await asyncio.Future()


class Cluster:
    def __init__(self, world):
        scenario = world.scenario
        self.etcd = [EtcdMachine(world)] if scenario.standbys else []
        self.coordinators = [
            GroupMachine(f"c{number}", world, etcd_machine.url)
            for etcd_machine in self.etcd
            for number in range(1 + scenario.standbys)
        ] or [CoordinatorMachine("coordinator", world)]
        self.coordinator = self.coordinators[0]  # The last that became active.
        self.urls = [machine.url for machine in self.coordinators]
        self.workers = [
            WorkerMachine(f"w{number}", world, self.urls, f"rack{number % scenario.racks}")
            for number in range(scenario.workers)
        ]
        self.servers = [*self.coordinators, *self.etcd, *self.workers]
        self.clients = Machine("clients", world.network, world.home)

    def client(self):
        return AsyncClient(self.urls, TOKEN, retry_timeout=20)

    async def until_all_are_live(self, client):
        while [w.state for w in (await client.cluster()).workers] != ["live"] * len(self.workers):
            await asyncio.sleep(0.25)
