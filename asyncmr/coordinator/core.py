"""The coordinator's parts, and the events that pass between them."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from posixpath import join

import aiohttp

from asyncmr import __version__
from asyncmr.base import clock, errors, paths
from asyncmr.base.background import Background
from asyncmr.continuous import checkpoints
from asyncmr.coordinator import idempotency
from asyncmr.coordinator.block_manager import BlockManager
from asyncmr.coordinator.config import DAY_S, CoordinatorConfig
from asyncmr.coordinator.continuous.commits import Stores
from asyncmr.coordinator.jobs import job_store
from asyncmr.coordinator.jobs.manager import JobManager
from asyncmr.coordinator.membership import Member, Membership
from asyncmr.coordinator.objects import multipart
from asyncmr.coordinator.resources.indexes import IndexManager
from asyncmr.coordinator.resources.tables import TableManager
from asyncmr.coordinator.resources.topics import TopicManager
from asyncmr.coordinator.shard_manager import ShardManager
from asyncmr.coordinator.standbys.term import ActiveTerm
from asyncmr.coordinator.users import audit
from asyncmr.coordinator.users.manager import UserManager
from asyncmr.shards import catalogue, history, records
from asyncmr.storage.blocks.peers import Peers
from asyncmr.storage.data_directory import DataDirectory
from asyncmr.storage.metadata import database, namespace, trash
from asyncmr.storage.metadata.database import Database, Transaction
from asyncmr.storage.metadata.journaled import JournaledDatabase
from asyncmr.storage.replication.replica_map import ReplicaMap
from asyncmr.wire import protocol
from asyncmr.wire.api import ClusterStatus, Health, WorkerState, WorkerStatus
from asyncmr.wire.protocol import AttemptEnded, FromWorker, Hello, Replicas
from asyncmr.wire.users import ADMIN, User

_TICK_S = 0.1
_TIDY_S = 1.0
_LISTED_FILES = 1000
_PREVIEWS = 2


class Coordinator:
    standing = "active"

    def __init__(
        self,
        config: CoordinatorConfig,
        session: aiohttp.ClientSession,
        url: str,
        term: ActiveTerm | None,
    ) -> None:
        """It has a term only if it is one of several coordinators."""
        self.config = config
        self.term = term
        self.session = session
        self.url = url
        self._replicas = ReplicaMap()
        path, on_commit = config.data_directory / database.FILE_NAME, self._committed
        self.database = (
            JournaledDatabase(path, on_commit, term) if term else Database(path, on_commit)
        )
        self.cluster = self.database.cluster
        self.users = UserManager(config.token, self.database)
        self.members = Membership(config, self.database, session)
        peers = Peers(session, protocol.stall_s(config.worker_timeout_s))
        self.blocks = BlockManager(config, self.database, self.members, self._replicas, peers)
        self.shards = ShardManager(
            config, self.database, self.members, self.blocks, self.users, session
        )
        self.tables = TableManager(self.database, self.shards)
        self.topics = TopicManager(self.database, self.shards)
        self.indexes = IndexManager(self.database, self.shards)
        self.resources: dict[str, TableManager | TopicManager | IndexManager] = {
            "table": self.tables,
            "topic": self.topics,
            "index": self.indexes,
        }
        stores = Stores(self.database, self.shards, self.topics, self.resources)
        self.jobs = JobManager(config, self.members, self.blocks, stores)
        self.preview_turns = asyncio.Semaphore(_PREVIEWS)  # Each preview is a process.
        self._background = Background()

    async def start(self) -> None:
        await self.users.load()
        if self.term:  # This also gives the standbys of a new cluster their first entry.
            self.users.note(audit.Deed(audit.NOBODY, "take_over", [self.url]))
        await self.members.load()
        await self.blocks.load()
        # Until this returns, an earlier coordinator may still renew shards' leases.
        await self.database.confirm()
        await self.shards.load()
        await self.jobs.load()
        self._background.every(_TICK_S, self._tick)
        self._background.every(_TIDY_S, self._tidy)

    async def stop(self) -> None:
        await self._background.close()
        await self.members.close()
        await self.blocks.close()
        await self.jobs.close()
        await self.shards.close()

    def _committed(self, tx: Transaction) -> None:
        for block, size, replication in tx.blocks:
            self._replicas.set_block(block, size, replication)
        for block in tx.buried:
            self._replicas.bury(block, time.monotonic())
        if tx.shards:
            self.shards.committed(tx.shards)
        if tx.touched:
            self.jobs.continuous.touched(tx.touched)
        if tx.users is not None:
            self.users.keyring.replace(tx.users)
            self.shards.notify_hosts()

    async def _tick(self) -> None:
        self.members.tick(self)
        self.blocks.tick()
        self.shards.tick()
        self.jobs.tick()

    def cancel_jobs_of_revoked_tokens(self) -> list[str]:
        """Returns their ids. It is done regularly, since a crash may follow a revocation."""
        scheduler, is_revoked = self.jobs.scheduler, self.users.keyring.is_revoked
        orphans = [job for job in scheduler.jobs.values() if is_revoked(job.spec.user)]
        for job in orphans:
            with suppress(errors.Conflict):  # It is publishing its output, and about to end.
                scheduler.cancel(job, clock.now())
        self.jobs.act()
        return [job.id for job in orphans]

    async def _tidy(self) -> None:
        self.users.drop_invalid_requests()
        self.cancel_jobs_of_revoked_tokens()
        await self.database.write(self._expire)
        while await self.database.write(namespace.clear_destroyed):
            pass

    def _expire(self, tx: Transaction) -> None:
        now = time.time()
        self.expire_trash(tx, now - self.config.trash_s)
        records.expire_backups(tx, now - self.config.trash_s)
        history.expire_receipts(tx, now)
        job_store.expire(tx, now - self.config.history_s)
        audit.expire(tx, now - self.config.audit_s)
        idempotency.expire(tx, now - DAY_S)
        multipart.expire(tx, now)
        for folder in paths.STAGING, paths.RESULTS:  # What a client that died left behind.
            found = namespace.find(tx, folder)
            for child in namespace.children(tx, found) if found else []:
                if child.modified < now - DAY_S:
                    trash.delete(tx, join(folder, child.name))

    def expire_trash(self, tx: Transaction, before: float) -> int:
        return trash.expire(tx, before) + catalogue.expire(tx, before)

    def welcome(self, member: Member, hello: Hello) -> None:
        self.blocks.welcome(member, hello)
        member.send(
            protocol.Welcome(
                cluster=self.database.cluster,
                generation=self.blocks.generation(),
                worker_timeout_s=self.config.worker_timeout_s,
                keep_logs_s=self.config.history_s,
                jobs=list(self.jobs.active),
            )
        )
        self.jobs.welcome(member, hello)
        self.shards.worker_joined(member)

    def heard(self, member: Member, messages: list[FromWorker]) -> None:
        for message in messages:
            if not isinstance(message, AttemptEnded):
                self.blocks.heard(member, message)
            if not isinstance(message, Replicas):
                self.jobs.heard(member, message)
        self.jobs.act()

    def disconnected(self, member: Member) -> None:
        self.blocks.left(member)
        self.jobs.scheduler.worker_away(member.name)

    def lost(self, member: Member) -> None:
        self.jobs.lost(member)

    @asynccontextmanager
    async def backed_up(self, target: Path) -> AsyncIterator[None]:
        """Copy the metadata, and keep its shards' blocks unless the caller fails to deliver it."""
        with suppress(errors.Error):  # A shard that is in trouble must not prevent a backup.
            await self.shards.seal_logs()
        now = time.time()
        try:
            # A checkpoint between the hold and the copy would refer to blocks that are not held.
            async with self.shards.checkpoints_held_back():
                await self.database.write(_hold_for_backup, now)
                await asyncio.to_thread(self.database.back_up, target)
            yield
        except BaseException:
            await self.database.write(records.abandon_backup, now)
            raise

    async def drain(self, name: str, draining: bool) -> WorkerStatus:
        member = self.members.get(name)
        others = [m for m in self.members.by_name.values() if m is not member]
        if draining and not any(m.connection and not m.draining for m in others):
            raise errors.Conflict(f"no other live worker could take the blocks of {name}")
        member.draining = draining
        self.blocks.node_of(member)
        self.jobs.scheduler.set_draining(name, draining)
        self.members.changed.notify()
        await self.members.store(member)
        return self.worker_status(member)

    async def forget(self, name: str) -> None:
        member = self.members.get(name)
        if member.connection:
            raise errors.Conflict(f"worker {name} is still connected; drain it and stop it first")
        self.jobs.lost(member)
        self.blocks.map.forget(self.blocks.map.nodes[name])
        await self.members.forget(member)

    def worker_status(self, member: Member) -> WorkerStatus:
        node, worker = (
            self.blocks.map.nodes[member.name],
            self.jobs.scheduler.workers.get(member.name),
        )
        state: WorkerState = "live"
        if worker is None or worker.is_away:
            state = "dead" if member.is_dead else "away"
        elif member.draining:
            is_idle = not worker.attempts and not self.jobs.scheduler.needs_outputs_of(member.name)
            is_idle = is_idle and not self.shards.needs(member.name)
            state = "drained" if is_idle and self.blocks.repair.is_drained(node) else "draining"
        return WorkerStatus(
            name=member.name,
            url=member.url,
            rack=member.rack,
            slots=member.slots,
            state=state,
            busy_slots=worker.busy_slots if worker else 0,
            memory_bytes=member.memory_bytes,
            blocks=len(node.blocks),
            used_bytes=node.used_bytes,
            free_bytes=node.free_bytes,
            avoided=bool(worker and worker.avoided_until > clock.now()),
            warnings=member.warnings,
            gpus=member.gpus,
            busy_gpus=worker.busy_gpus if worker else 0,
        )

    def status(self, user: User = ADMIN) -> ClusterStatus:
        members = [member for _, member in sorted(self.members.by_name.items()) if member.url]
        connected = (member for member in members if member.connection)
        free = {name: size for m in connected for name, size in m.free_by_file_system.items()}
        return ClusterStatus(
            id=self.database.cluster,
            version=__version__,
            workers=[self.worker_status(member) for member in members],
            queues=self.jobs.queues(),
            rebalancing=self.blocks.repair.rebalancing or self.shards.assignment.rebalancing,
            warnings=self.blocks.warnings() + self._other_warnings(user),
            coordinators=self.term.coordinators() if self.term else [],
            free_bytes=sum(free.values()),
        )

    async def health(
        self, user: User = ADMIN, offset: int = 0, limit: int = _LISTED_FILES
    ) -> Health:
        """`offset` and `limit` choose a page of the damaged files."""
        await self.shards.until_sealed()
        health = await self.blocks.health()
        if troubled := self.shards.troubled():
            health.healthy = False
            health.damaged_files += sorted(set(troubled) - set(health.damaged_files))
        damaged = list(filter(user.reaches, health.damaged_files))
        health.damaged_files, health.damaged_total = damaged[offset : offset + limit], len(damaged)
        health.warnings += self._other_warnings(user)
        return health

    def _other_warnings(self, user: User) -> list[str]:
        return self.shards.warnings(user) + (self.term.warnings() if self.term else [])


@asynccontextmanager
async def running(
    config: CoordinatorConfig,
    directory: DataDirectory,
    session: aiohttp.ClientSession,
    url: str,
    term: ActiveTerm | None = None,
) -> AsyncIterator[Coordinator]:
    coordinator = Coordinator(config, session, url, term)
    try:
        directory.bind(coordinator.database.cluster)
        await coordinator.start()
        yield coordinator
    finally:
        await coordinator.stop()
        coordinator.database.close()


def _hold_for_backup(tx: Transaction, now: float) -> None:
    records.hold_for_backup(tx, now, checkpoints.passing_blocks(tx))
