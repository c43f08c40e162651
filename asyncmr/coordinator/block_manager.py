"""The shell around placement and repair: it feeds them events and performs their actions."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from random import Random
from urllib.parse import urlsplit

from asyncmr.base import errors
from asyncmr.base.background import Background
from asyncmr.base.batching import Batcher
from asyncmr.continuous import checkpoints
from asyncmr.coordinator.config import CoordinatorConfig
from asyncmr.coordinator.membership import Member, Membership
from asyncmr.shards import records
from asyncmr.storage.blocks.peers import Peers
from asyncmr.storage.blocks.writer import Writer
from asyncmr.storage.metadata import block_references, namespace
from asyncmr.storage.metadata.database import Database, Transaction
from asyncmr.storage.replication import placement, repair
from asyncmr.storage.replication.replica_map import Node, ReplicaMap
from asyncmr.wire import protocol
from asyncmr.wire.api import Health
from asyncmr.wire.protocol import (
    Allocate,
    Allocation,
    Generation,
    Heartbeat,
    Hello,
    Peer,
    Replicas,
    SmallBlock,
)
from asyncmr.wire.tasks import Block

log = logging.getLogger("asyncmr")

LEAST_COPIES = 2
_REPORT_LAG_S = 5
_SLOW_BATCH_S = 0.1  # A batch that takes longer may be waiting for a stalled worker.
ONE_COPY = (
    "data is being stored with only one copy, since the other workers are dead. It is copied once "
    "a worker joins; to refuse such writes, start the coordinator with --min-copies 2"
)
OLD_METADATA = (
    "the coordinator's metadata is older than what its workers have seen, so no block is being "
    "deleted. Start it on the newer data directory, or accept this one with "
    "`asyncmr fs fsck --purge`"
)


class BlockManager:
    def __init__(
        self,
        config: CoordinatorConfig,
        database: Database,
        members: Membership,
        replicas: ReplicaMap,
        peers: Peers,
    ) -> None:
        self.map = replicas
        self.peers = peers
        self._random = Random()
        self.repair = repair.Repair(replicas, config.repair_delay_s, self._random)
        self._database = database
        self._members = members
        self._min_copies = config.min_copies
        self._runs: dict[str, int] = {}
        self._small_writes: dict[int, Batcher[SmallBlock, str | None]] = {}  # By replication.
        self._expected: Counter[str] = Counter()
        self._background = Background()

    async def load(self) -> None:
        def read(tx: Transaction) -> None:
            """Nothing else uses the map yet, so it is filled beside the event loop."""
            self.map.load(*block_references.all_blocks(tx))
            for block in block_references.tombstones(tx):
                self.map.bury(block, time.monotonic())
            self._runs = dict(tx.rows("SELECT id, commits FROM runs"))
            self.repair.may_delete = not tx.value("SELECT value FROM settings WHERE name = 'old'")

        await self._database.read(read)
        await self._database.write(block_references.release_abandoned)
        for member in self._members.by_name.values():
            self.node_of(member)

    def node_of(self, member: Member) -> Node:
        host = urlsplit(member.url).hostname or ""
        node = self.map.know(member.name, member.rack, host, time.monotonic())
        node.draining = member.draining
        self.map.node_changed(node)
        return node

    def generation(self) -> Generation | None:
        """Withheld while the metadata is old, so that workers keep their proof of it."""
        return self._database.generation if self.repair.may_delete else None

    def welcome(self, member: Member, hello: Hello) -> None:
        seen = hello.generation
        known = self._runs | {self._database.generation.run: self._database.generation.commits}
        if seen and seen.commits > known.get(seen.run, 0) and self.repair.may_delete:
            log.error(OLD_METADATA)
            self.repair.may_delete = False
            self._database.write(_mark_old, True)
        self.map.join(self.node_of(member), hello.replicas)

    def left(self, member: Member) -> None:
        self.map.leave(self.map.nodes[member.name], time.monotonic())

    def heard(self, member: Member, message: Heartbeat | Replicas) -> None:
        node = self.map.nodes[member.name]
        if isinstance(message, Replicas):
            self.map.add(node, message.stored)
            self.map.remove(node, message.gone)
            return
        node.free_bytes, node.capacity_bytes = message.free_bytes, message.capacity_bytes
        member.pulse(protocol.Pulse(self.generation()))
        if self._members.has_settled():
            self._perform(self.repair.sweep(node, message.leftovers))

    def tick(self) -> None:
        if self._members.has_settled():
            now = time.monotonic()
            self._perform(self.repair.tick(now))
            if spent := self.repair.spent_tombstones(now):
                self._database.write(block_references.forget_tombstones, spent)

    def _perform(self, actions: Iterable[repair.Action]) -> None:
        for action in actions:
            if isinstance(action, repair.Remove):
                self._members.send(action.node.name, protocol.Delete(action.names))
            elif isinstance(action, repair.Seal):
                self._members.send(action.node.name, protocol.Seal(action.block, action.size))
            else:
                self._background.start(self._transfer(action))

    async def _transfer(self, work: repair.Copy | repair.Verify) -> None:
        succeeded = False
        try:
            peers = [self._members.get(node.name).peer for node in work.nodes]
            if isinstance(work, repair.Copy):
                answers = [await self.peers.copy(peers[0], work.block, peers[1:])]
                await self.await_reports({work.block: answers[0].holders})
            else:
                answers = [await self.peers.copy(peer, work.block, []) for peer in peers]
            succeeded = not any(answer.errors for answer in answers)
        except errors.NotFound:
            pass  # The worker has been forgotten.
        self._perform(self.repair.finished(work, succeeded, time.monotonic()))

    async def await_reports(
        self, holders: dict[str, list[str]], lag_s: float = _REPORT_LAG_S
    ) -> None:
        """A worker's own report of a replica may trail its answer to the writer."""

        def has_reported(node: Node, block: str) -> bool:
            return block in node.blocks or block not in self.map.blocks or not node.is_live

        for block, names in holders.items():
            for node in filter(None, map(self.map.nodes.get, names)):
                await self._members.changed.until(partial(has_reported, node, block), lag_s)

    async def allocate(
        self, wanted: Allocate, owner: str, replication: int, writer: str | None = None
    ) -> Allocation:
        def accepting() -> list[Node]:
            return [node for node in self.map.nodes.values() if node.accepts]

        def is_decided() -> bool:
            """A worker that is only away is waited for, if the write needs it."""
            if len(accepting()) >= (needed if self._members.has_settled() else replication):
                return True
            members = self._members.by_name.values()
            return all(m.connection or m.is_dead or m.draining for m in members)

        required = min(self._min_copies, replication)
        needed = max(required, min(LEAST_COPIES, replication))
        block = wanted.block or await self._database.write(
            block_references.allocate, owner, replication
        )
        await self._members.changed.until(is_decided)
        live = len(accepting())
        if not live:
            raise errors.Unavailable(
                "no live worker can store data; start one with `asyncmr worker`"
            )
        if live < required:
            raise errors.Unavailable(
                f"a write needs {required} copies (--min-copies), but the number of live workers "
                f"that can store data is {live}"
            )
        candidates = [node for node in accepting() if node.name not in wanted.exclude]
        targets = placement.choose_targets(
            candidates, [], replication, wanted.size_hint, self._random, writer
        )
        warning = ONE_COPY if live < min(needed, self.map.enrolled_nodes) else None
        return Allocation(block, self._peers_of(targets), replication, min(needed, live), warning)

    async def write_small(self, blocks: list[SmallBlock], replication: int) -> str | None:
        """Store allocated blocks, in a batch with those of other requests. Returns any warning."""
        if replication not in self._small_writes:
            write = partial(self._write_batch, replication)
            self._small_writes[replication] = Batcher(write, protocol.BATCH_BYTES, _SLOW_BATCH_S)
        size = sum(block.wire_bytes for block in blocks)
        return await self._small_writes[replication].add(blocks, size)

    async def _write_batch(self, replication: int, blocks: list[SmallBlock]) -> str | None:
        warning = None

        async def place(wanted: Allocate) -> Allocation:
            nonlocal warning
            allocation = await self.allocate(wanted, "", replication)
            warning = allocation.warning
            return allocation

        holders = await Writer(self.peers, place, protocol.SMALL_BYTES).write_small(blocks)
        await self.await_reports({block.id: holders for block in blocks})
        return warning

    def _peers_of(self, nodes: list[Node]) -> list[Peer]:
        return [self._members.by_name[node.name].peer for node in nodes]

    def holder_names(self, block: str) -> list[str]:
        return [node.name for node in self.map.live_holders(block)]

    def holders(self, block: Block) -> list[Peer]:
        """In an order that differs by block, so that readers spread over the workers."""
        peers = self._peers_of(self.map.live_holders(block.id))
        turn = int(block.id[:4], 16) % max(1, len(peers))
        return peers[turn:] + peers[:turn]

    async def locate(self, block: Block) -> list[Peer]:
        """Waits for a holder that is away, but not for one that is dead."""

        def is_known() -> bool:
            state = self.map.state_of(block.id)
            away = [self._members.by_name[node.name] for node in state.holders] if state else []
            is_hopeless = self._members.has_settled() and all(member.is_dead for member in away)
            return is_hopeless or bool(self.map.live_holders(block.id))

        await self._members.changed.until(is_known)
        return self.holders(block)

    def warnings(self) -> list[str]:
        old = [] if self.repair.may_delete else [OLD_METADATA]
        members = self._members.by_name.values()
        alive = sum(not (member.is_dead or member.draining) for member in members)
        is_alone = self._min_copies == alive == 1 < self.map.enrolled_nodes
        return old + [ONE_COPY] * is_alone + list(self._members.refusals.values())

    @contextmanager
    def expecting(self, block: str) -> Iterator[None]:
        """A segment that is being sealed is a block before its copies are replicas."""
        self._expected[block] += 1
        try:
            yield
        finally:
            self._expected -= Counter([block])

    async def health(self) -> Health:
        await self._members.changed.until(self._members.has_settled, _REPORT_LAG_S)
        await self._assess_all()
        short = len(self.repair.under_replicated.difference(self._expected))
        unheld = list(self.repair.missing.difference(self._expected))
        missing, files = await self._database.read(_damaged_files, unheld)
        return Health(
            healthy=not missing and not short,
            blocks=len(self.map.blocks),
            missing_blocks=missing,
            under_replicated_blocks=short,
            surplus_blocks=len(self.repair.surplus),
            unknown_blocks=len(
                set[str]().union(*(node.unknown for node in self.map.nodes.values()))
            ),
            damaged_files=files,
            warnings=self.warnings(),
        )

    async def _assess_all(self) -> None:
        while not self.repair.assess():
            await asyncio.sleep(0)

    async def purge(self) -> None:
        await self._assess_all()
        await self._database.write(_mark_old, False)
        self.repair.may_delete = True
        self._perform(self.repair.purge())

    async def close(self) -> None:
        for batcher in self._small_writes.values():
            await batcher.close()
        await self._background.close()


def _mark_old(tx: Transaction, is_old: bool) -> None:
    tx.rows("INSERT OR REPLACE INTO settings VALUES ('old', ?)", is_old)


def _damaged_files(tx: Transaction, missing: list[str]) -> tuple[int, list[str]]:
    """Blocks that only the trash or a job still has do not make the cluster unhealthy."""
    lookups = records.users_of_block, checkpoints.users_of_block, namespace.paths_with_block
    found = ([user for lookup in lookups for user in lookup(tx, block)] for block in missing)
    owners = [paths for paths in found if paths]
    return len(owners), sorted({path for paths in owners for path in paths})
