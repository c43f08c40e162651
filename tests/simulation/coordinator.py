"""A simulated shell around the real scheduler, placement, repair and metadata."""

from simulation.machinery import Process

from asyncmr.coordinator.jobs import job_store, launches, submission
from asyncmr.scheduler import model, planning, status
from asyncmr.scheduler.actions import Finish, Start, Stop, Store, StoreStage
from asyncmr.scheduler.core import Scheduler
from asyncmr.storage.metadata import block_references
from asyncmr.storage.metadata.database import Transaction
from asyncmr.storage.replication import placement, repair
from asyncmr.storage.replication.replica_map import ReplicaMap
from asyncmr.wire.protocol import Peer

WORKER_TIMEOUT_S = 3
REPAIR_DELAY_S = 4


class Coordinator(Process):
    def __init__(self, world):
        super().__init__(world, "coordinator")
        self.links = {}
        self.map = ReplicaMap()
        self.repair = repair.Repair(self.map, REPAIR_DELAY_S, self.random)
        self.scheduler = Scheduler(self._locate, self.random, {})
        self.scheduler.is_paused = True
        self._active = set()
        self._stored_at = self._stages_stored_at = self.clock.now
        self._commit(block_references.load)
        self._commit(block_references.release_abandoned)
        for machine in world.machines.values():
            node = self.map.know(machine.name, machine.rack, machine.name, self.clock.now)
            node.free_bytes = node.capacity_bytes = 1 << 30
        self._take_up(self._commit(job_store.unfinished))
        self.within(WORKER_TIMEOUT_S, self._settle)

    def _locate(self, block):
        return [node.name for node in self.map.live_holders(block)]

    def _commit(self, change):
        tx = Transaction(self.world.metadata)
        answer = change(tx)
        for block in tx.blocks:
            self.map.set_block(*block)
        for block in tx.buried:
            self.map.bury(block, self.clock.now)
        return answer

    def store(self, change, then=lambda answer: None):
        """Changes become durable in order, and a crash loses those that have not."""
        self._stored_at = max(self._stored_at, self.clock.now + self.random.uniform(0, 0.3))
        self.at(self._stored_at, lambda: then(self._commit(change)))

    def submit(self, request, then):
        def submitted(job_id):
            then(job_id)
            self._take_up(self._commit(lambda tx: job_store.unfinished(tx, job_id)))

        self.store(lambda tx: submission.submit(tx, request), submitted)

    def _take_up(self, found):
        for stored in found:
            self._active.add(stored.job.id)
            self.scheduler.take_up(stored.job, stored.stages, stored.commits)
        self._act()

    def write_block(self, owner, replication, writer=None):
        nodes = self.map.nodes.values()
        targets = placement.choose_targets(nodes, [], replication, 1, self.random, writer)
        assert len(set(targets)) == len(targets), "two copies were placed on one worker"
        workers = [worker for node in targets if (worker := self._worker_of(node)).is_alive]
        if not workers:
            return None
        block = self._commit(lambda tx: block_references.allocate(tx, owner, replication))
        for worker in workers:
            worker.store(block)
        return block

    def _worker_of(self, node):
        return self.world.machines[node.name].worker

    def drain(self, name, draining):
        self.map.nodes[name].draining = draining
        self.map.node_changed(self.map.nodes[name])
        self.scheduler.set_draining(name, draining)

    def _send(self, name, *message):
        if link := self.links.get(name):
            link.send(link.worker, *message)

    def lose(self, link):
        name = link.worker.name
        if self.links.get(name) is link:
            del self.links[name]
            self.map.leave(self.map.nodes[name], self.clock.now)
            self.scheduler.worker_away(name)
            self.within(WORKER_TIMEOUT_S, self._give_up_on, self.scheduler.workers[name])

    def _give_up_on(self, worker):
        if self.scheduler.workers.get(worker.name) is worker:
            self.scheduler.worker_left(worker.name, self.clock.now)
            self._act()

    def receive(self, link, kind, *content):
        name, now = link.worker.name, self.clock.now
        node = self.map.nodes[name]
        match kind, *content:
            case "hello", replicas, attempts, map_outputs:
                if name in self.links:
                    self.lose(self.links[name])
                self.links[name] = link
                self.map.join(node, replicas)
                self._send(name, "welcome", sorted(self._active))
                worker = model.Worker(name, node.rack, link.worker.machine.slots, 1, node.draining)
                self.scheduler.worker_joined(worker, attempts, map_outputs, now)
            case "stored", blocks:
                self.map.add(node, blocks)
            case "gone", blocks:
                self.map.remove(node, blocks)
            case "ended", attempt, outcome:
                self.scheduler.attempt_ended(name, attempt, outcome, now)
                self._act()
                self.store(lambda tx: None, lambda _: self._send(name, "acknowledge", attempt))
        self._act()

    def _settle(self):
        self.scheduler.resume(self.clock.now)
        self.every(0.3, self._tick)

    def _tick(self):
        self.scheduler.tick(self.clock.now)
        self._act()
        self._perform(self.repair.tick(self.clock.now))

    def _act(self):
        actions = self.scheduler.actions(self.clock.now)
        if changes := [a for a in actions if isinstance(a, Store)]:
            self.store(lambda tx: job_store.apply(tx, changes))
            if any(isinstance(change, StoreStage) for change in changes):
                self._stages_stored_at = self._stored_at
        for action in actions:
            match action:
                case Start(attempt) if link := self.links.get(attempt.worker.name):
                    link.hold(link.worker, self._stages_stored_at)
                    launch = launches.launch_of(attempt, lambda _: [], lambda name: Peer(name, ""))
                    link.send(link.worker, "launch", launch)
                case Stop(worker, attempt):
                    self._send(worker, "kill", attempt)
                case Finish(job):
                    self._finish(job)

    def _finish(self, job):
        def end(tx):
            if not job.error:
                job_store.publish(tx, job.spec.output, planning.output_files(job), 2)
            job_store.end(tx, status.job_status(job, ()), status.task_list(job))

        def ended(_):
            self._active.remove(job.id)
            self.world.job_ended(job)
            for name in self.links:
                self._send(name, "end_job", job.id)

        self.store(end, ended)

    def _perform(self, actions):
        for action in actions:
            if isinstance(action, repair.Remove):
                self._send(action.node.name, "delete", action.names)
            else:
                self.within(1, self._transfer, action)

    def _transfer(self, work):
        workers = [self._worker_of(node) for node in work.nodes]
        if isinstance(work, repair.Verify):
            succeeded = all(worker.read(work.block) for worker in workers)
        elif succeeded := workers[0].read(work.block) and workers[1].is_alive:
            workers[1].store(work.block)
        self.world.note("transfer of", work.block, [w.name for w in workers], succeeded)
        self.within(0.5, self._transferred, work, succeeded)

    def _transferred(self, work, succeeded):
        self._perform(self.repair.finished(work, succeeded, self.clock.now))
