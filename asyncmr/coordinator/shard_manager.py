"""The shell around the assignment of shards. It also answers the requests of their owners."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from functools import partial
from weakref import WeakValueDictionary

import aiohttp
from aiohttp import web as http
from msgspec import Raw
from msgspec.msgpack import Decoder
from msgspec.structs import replace

from asyncmr.base import errors
from asyncmr.base.background import Background, Signal, shield
from asyncmr.coordinator.block_manager import BlockManager
from asyncmr.coordinator.config import CoordinatorConfig
from asyncmr.coordinator.membership import Member, Membership
from asyncmr.coordinator.users.manager import UserManager
from asyncmr.shards import history, messages, permissions, records
from asyncmr.shards.assignment import Assignment, Host, SealLog, SetOwner, ShardState, StartHost
from asyncmr.shards.messages import Changed, FromOwner, Leases, Locations, Renew, Shard
from asyncmr.shards.router import Router
from asyncmr.storage.log import recovery
from asyncmr.storage.metadata.database import Database
from asyncmr.wire import channel, protocol, web
from asyncmr.wire.protocol import Allocate, Allocation, Peer
from asyncmr.wire.users import User

log = logging.getLogger("asyncmr")

_LOG_COPIES = 3
_LEASE_SHARE = 0.8  # Of the worker timeout, so that a dead worker's leases have ended.
_MOST_LEASE_S = 20.0
_REJOIN_S = 2.0  # After a start, how long shards wait for workers, so that the first gets not all.
_SECOND_LOOK_S = 5.0  # After a worker joins, since it may have brought what a shard was missing.
_STALL_S = 0.5
_REACH_S = 5.0
_PAUSING_S = 60.0
_PATIENCE_S = 60.0  # Of a REST request, for a shard that is not served.
_PROBE_INTERVAL_S = 0.1
_ANY = Decoder(Raw)


class ShardManager:
    def __init__(
        self,
        config: CoordinatorConfig,
        database: Database,
        members: Membership,
        blocks: BlockManager,
        users: UserManager,
        session: aiohttp.ClientSession,
    ) -> None:
        self.assignment = Assignment(self._stored_bytes)
        self.channels = channel.Channels(lambda: session)
        self.router = Router(self.channels, None, _PATIENCE_S)
        self.changed = Signal()
        self._config = config
        self._database = database
        self._members = members
        self._blocks = blocks
        self._users = users
        self._session = session
        self._lease_s = min(_MOST_LEASE_S, _LEASE_SHARE * config.worker_timeout_s)
        self._started_at = self._ticked_at = self._joined_at = time.monotonic()
        self._connections: list[tuple[Host, http.Request]] = []
        # Workers whose host we could not reach, with why and when.
        self._unreachable: dict[str, tuple[str, float]] = {}
        self._may_lose: set[str] = set()  # Segments whose loss an operator has accepted.
        self._sealing: set[asyncio.Future[None]] = set()
        self._backups = 0
        self._delivering: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._background = Background()

    async def load(self) -> None:
        await self._database.write(records.load)
        for host in self.assignment.hosts.values():
            self._background.start(self._watch_for_exit(host))

    def committed(self, changes: dict[str, bytes | None]) -> None:
        for shard, record in changes.items():
            decoded = records.DECODER.decode(record) if record else None
            self.assignment.stored(shard, decoded, time.monotonic())
        self.act()

    def notify_hosts(self) -> None:
        """Answer their renewals at once, with the users and workers as they are now."""
        for host in self.assignment.hosts.values():
            host.version += 1
        self.changed.notify()

    def worker_joined(self, member: Member) -> None:
        # After a power cut, its old host's connection stays open, and the host would seem stuck.
        for host, request in self._connections if member.has_restarted else ():
            if host.owner.worker == member.name and request.transport:
                request.transport.abort()
        self._joined_at = time.monotonic()
        self.act()

    def tick(self) -> None:
        now = time.monotonic()
        stalled_s, self._ticked_at = now - self._ticked_at, now
        if stalled_s > _STALL_S:
            self.assignment.stalled(stalled_s, now)
        if self.assignment.shards or self.assignment.hosts or self.assignment.rebalancing:
            self.act()

    def act(self) -> None:
        assignment, now, members = self.assignment, time.monotonic(), self._members.by_name
        accepting = {n for n, m in members.items() if m.connection and not m.draining}
        if accepting != assignment.accepting:  # Logs choose their members among these.
            assignment.accepting = accepting
            self.notify_hosts()
        assignment.leaving = {n for n, m in members.items() if m.is_dead or m.draining}
        assignment.may_assign = self._members.has_settled() or now > self._started_at + _REJOIN_S
        for action in assignment.decide(now):
            if isinstance(action, StartHost):
                self._members.send(action.worker, protocol.StartShardHost())
            else:
                self._background.start(self._perform(action))
        self.changed.notify()

    async def _perform(self, action: SetOwner | SealLog) -> None:
        failure = None
        try:
            if isinstance(action, SetOwner):
                await self._database.write(records.set_owner, action.shard, action.owner)
            elif state := self.assignment.shards.get(action.shard):
                await self._seal_log(state.record)
        except errors.Error as error:
            failure = web.info(error)
            await asyncio.sleep(_PROBE_INTERVAL_S)
        self.assignment.finished(action.shard, failure, time.monotonic())
        self.act()

    def _stored_bytes(self, shard: Shard) -> Counter[str]:
        found: Counter[str] = Counter()
        for file in shard.files + [load.file for load in shard.loads]:
            for block in file.blocks:
                found.update(dict.fromkeys(self._blocks.holder_names(block.id), block.size))
        return found

    async def _seal_log(self, shard: Shard) -> None:
        if not (segment := shard.open_segment):
            return
        names = dict.fromkeys(segment.members + self._blocks.holder_names(segment.id))
        peers = [member.peer for member in map(self._members.by_name.get, names) if member]
        size, holders = await recovery.recover(
            self.channels, segment, peers, self._spares(), segment.id in self._may_lose
        )

        async def seal() -> None:
            with self._blocks.expecting(segment.id):
                kept = await self._database.write(records.seal_segment, shard.id, segment.id, size)
                await self._make_block(segment.id, kept, names | dict.fromkeys(holders))

        # It goes on if a job or backup that asked is cancelled, since the owner needs the replicas.
        await self._background.shielded(seal())

    async def _seal_for_owner(self, call: FromOwner, shard: Shard, segment: str, size: int) -> int:
        with self._blocks.expecting(segment):
            size = await self._database.write(records.seal_own_segment, call, segment, size)
            if (opened := shard.open_segment) and opened.id == segment:
                self._make_block(segment, size, opened.members)
                # Let the task that this started enter `expecting`, before we leave it.
                await asyncio.sleep(0)
        return size

    def _spares(self) -> list[Peer]:
        """The workers that are or may soon be able to store data, most lately heard first."""
        members = sorted(
            self._members.by_name.values(), key=lambda m: (not m.connection, -m.heard_at)
        )
        return [m.peer for m in members if m.url and not (m.is_dead or m.draining)]

    def _make_block(self, segment: str, size: int, workers: Iterable[str]) -> asyncio.Future[None]:
        """Turn a sealed segment's copies into replicas. Heartbeats catch those that this misses."""

        async def await_replicas() -> None:
            reached = [name for name in workers if name in self.assignment.accepting]
            with self._blocks.expecting(segment):
                await self._blocks.await_reports({segment: reached}, _STALL_S)
                await self._members.changed.until(partial(self._is_readable, segment), _REACH_S)

        for name in workers if size else ():
            self._members.send(name, protocol.Seal(segment, size))
        self._sealing.add(sealing := self._background.start(await_replicas()))
        sealing.add_done_callback(self._sealing.discard)
        return shield(sealing)

    def _is_readable(self, block: str) -> bool:
        return block not in self._blocks.map.blocks or bool(self._blocks.holder_names(block))

    async def until_sealed(self) -> None:
        """Wait until the segments that have just been sealed have their replicas."""
        if self._sealing:
            await asyncio.wait(self._sealing)

    async def seal_logs(self, resource: str | None = None) -> None:
        """Put every write that has been acknowledged into blocks. The owners go on serving."""
        states = self.of_resource(resource) if resource else self.assignment.shards.values()
        await asyncio.gather(*(self._seal_unless_replaced(state.record) for state in states))
        await self.until_sealed()

    async def _seal_unless_replaced(self, shard: Shard) -> None:
        try:
            await self._seal_log(shard)
        except errors.Error as error:
            await self._database.flush()
            state = self.assignment.shards.get(shard.id)
            if state and state.record.open_segment == shard.open_segment:
                raise errors.from_code(error.code, f"{shard.url}: {error}") from None

    def accept_losses(self) -> None:
        for state in self.assignment.shards.values():
            if (segment := state.record.open_segment) and state.problem:
                self._may_lose.add(segment.id)

    @asynccontextmanager
    async def paused(self, resource: str) -> AsyncIterator[None]:
        """Keep a resource's shards without owners, so that all see a change at the same moment."""

        def has_no_owners() -> bool:
            return not any(s.record.owner or s.is_busy for s in self.of_resource(resource))

        self.assignment.paused[resource] += 1
        try:
            self.act()
            if not await self.changed.until(has_no_owners, _PAUSING_S):
                raise errors.Unavailable("the owners of its shards could not be stopped")
            yield
        finally:
            self.assignment.paused -= Counter([resource])
            self.act()

    @asynccontextmanager
    async def checkpoints_held_back(self) -> AsyncIterator[None]:
        self._backups += 1
        try:
            yield
        finally:
            self._backups -= 1
            self.changed.notify()

    async def until_no_backup(self) -> None:
        """Call this just before a write that replaces blocks which a backup must keep."""
        await self.changed.until(lambda: not self._backups)

    def delivering(self, resource: str) -> asyncio.Lock:
        """Held from the first notice of a delivery until it has been committed or given up."""
        return self._delivering.setdefault(resource, asyncio.Lock())

    def of_resource(self, resource: str) -> list[ShardState]:
        states = [s for s in self.assignment.shards.values() if s.record.resource == resource]
        return sorted(states, key=lambda state: state.record.start)

    async def until_owners_confirmed(self, resource: str) -> None:
        """After a backup is restored, an owner still has newer data until it has reported."""

        def is_confirmed(state: ShardState) -> bool:
            return bool(state.report) or not self.assignment.location(state).owner

        await self.changed.until(lambda: all(map(is_confirmed, self.of_resource(resource))))

    def locate(self, resource: str) -> Locations:
        states = self.of_resource(resource)
        found = list(map(self.assignment.location, states))
        for location in found if time.monotonic() < self._joined_at + _SECOND_LOOK_S else []:
            location.is_hopeless = False
        members = self._members.by_name.values()
        for location in found if all(member.is_dead for member in members) else []:
            refusal = errors.Unavailable("no worker is live; start one with `asyncmr worker`")
            location.problem, location.is_hopeless = web.info(refusal), True
        return Locations(resource, found, states[0].record.settings if states else b"")

    def needs(self, worker: str) -> bool:
        """Whether a worker still serves a shard, or holds a copy of an open segment."""
        return any(
            (record.owner and record.owner.worker == worker)
            or (record.open_segment and worker in record.open_segment.members)
            for record in (state.record for state in self.assignment.shards.values())
        )

    def warnings(self, user: User) -> list[str]:
        now = time.monotonic()
        reasons = dict.fromkeys(self.assignment.failed_to_start(now), "its log has the reason")
        # A running host keeps trying, so an old failure is that of one which has gone.
        lately = now - 3 * _REACH_S
        reasons |= {name: why for name, (why, at) in self._unreachable.items() if at > lately}
        found = [
            f"worker {name} cannot serve tables, topics or indexes: {why}"
            for name, why in reasons.items()
        ]
        problems = (problem for problem in self.troubled().items() if user.reaches(problem[0]))
        return found + [f"a part of {url} is not served: {why}" for url, why in problems]

    def troubled(self) -> dict[str, str]:
        """The resources that have a shard which could not be opened, and why."""
        states = (state for state in self.assignment.shards.values() if state.record.is_active)
        return {s.record.url: s.problem.message for s in states if s.problem and not s.is_serving}

    async def pass_on(self, user: User, call: messages.ShardCall) -> Raw:
        """Make a call for a client that cannot reach the shard's owner."""
        if not (state := self.assignment.shards.get(call.shard)):
            raise errors.NotOwner("it has been split or dropped")
        self._users.keyring.check_valid(user)
        if permissions.check(user, state.record.url, call.message):
            self._users.note_writer(user.name, state.record.url)
        try:
            return await self.router.call(self.assignment.location(state), call.message, _ANY)
        except channel.Unreachable as error:
            raise errors.NotOwner(str(error)) from None
        except channel.Disconnected as error:
            raise errors.NotAnswered(str(error)) from None

    async def serve_host(self, request: http.Request) -> http.WebSocketResponse:
        """Answer a shard host, until its connection closes."""
        met: list[Host] = []

        async def answer(call: Renew | FromOwner) -> object:
            await self._database.confirm()
            if isinstance(call, FromOwner):
                return await self._answer_owner(call)
            if not met:
                await self._check_reach(call.host)
            call.host = replace(call.host, lease_s=self._lease_s)
            host = self.assignment.heard(call, time.monotonic())
            if not met:
                met.append(host)
                self._connections.append((host, request))
                call.seen = -1
            for writer in call.writers:
                self._users.note_writer(*writer)
            self.act()
            await self.changed.until(lambda: host.version != call.seen, self._lease_s / 8)
            return self._leases(host, call.seen)

        try:
            return await channel.serve(request, Renew | FromOwner, answer)
        finally:
            for host in met:
                self._connections.remove((host, request))
                if all(other is not host for other, _ in self._connections):
                    host.is_connected = False
                    self._background.start(self._watch_for_exit(host))

    async def _check_reach(self, host: messages.Owner) -> None:
        try:
            await web.reach_new(self._session, host.url, host.identity, _REACH_S)
        except web.NETWORK_ERRORS as error:
            reason = (
                f"the coordinator cannot reach {host.url} ({errors.describe(error)}); "
                "give the worker an open port with --shard-port"
            )
            self._unreachable[host.worker] = reason, time.monotonic()
            raise errors.Unavailable(reason) from None
        self._unreachable.pop(host.worker, None)

    def _leases(self, host: Host, seen: int) -> Leases:
        return Leases(
            version=host.version,
            lease_s=self._lease_s,
            stall_s=self._blocks.peers.stall_s,
            granted=dict(host.granted),
            revoked=dict(host.revoked),
            workers=sorted(self.assignment.accepting),
            may_exit=self.assignment.may_exit(host, time.monotonic()),
            users=None if host.version == seen else self._users.keyring.users,
        )

    async def _watch_for_exit(self, host: Host) -> None:
        # A connection can close after the coordinator has, with its session.
        while not (host.is_connected or self._session.closed) and time.monotonic() < host.lease_end:
            if await web.has_exited(self._session, host.owner.url, host.owner.identity, _REACH_S):
                host.is_gone = host.is_gone or not host.is_connected
                self.act()
                return
            await asyncio.sleep(_PROBE_INTERVAL_S)

    def _record(self, shard: str) -> Shard | None:
        return state.record if (state := self.assignment.shards.get(shard)) else None

    async def _answer_owner(self, call: FromOwner) -> object:
        shard, write = records.check_owner(self._record(call.shard), call), self._database.write
        match call.request:
            case messages.Describe():
                return messages.Description(shard, len(self.of_resource(shard.resource)))
            case messages.CatchUp(taken):
                async with self.delivering(shard.resource):
                    return records.check_owner(self._record(shard.id), call).deliveries_after(taken)
            case messages.Locate(block):
                await self._members.changed.until(partial(self._is_readable, block.id), _STALL_S)
                return await self._blocks.locate(block)
            case Allocate() as wanted:
                return await self._allocate(call, shard, wanted, "files", self._config.replication)
            case messages.AllocateSegment(exclude):
                copies = min(_LOG_COPIES, self._config.replication)
                return await self._allocate(call, shard, Allocate(0, exclude), "log", copies)
            case messages.OpenSegment(segment):
                return Changed((await write(records.open_segment, call, segment)).changes)
            case messages.SealSegment(segment_id, size):
                # It goes on if the owner dies, since the next owner needs the replicas at once.
                sealing = self._seal_for_owner(call, shard, segment_id, size)
                return Changed(call.changes, await self._background.shielded(sealing))
            case messages.Checkpoint() as checkpoint:
                await self.until_no_backup()
                return Changed((await write(records.checkpoint, call, checkpoint)).changes)
            case messages.ReadHistory():
                return await self._database.read(history.read, call)
            case messages.ChangeHistory() as change:
                await self.until_no_backup()
                return Changed((await write(history.change, call, change)).changes)

    async def _allocate(
        self, call: FromOwner, shard: Shard, wanted: Allocate, purpose: str, copies: int
    ) -> Allocation:
        wanted.block = wanted.block or await self._database.write(
            records.allocate, call, purpose, self._config.replication
        )
        worker = shard.owner.worker if shard.owner else None
        return await self._blocks.allocate(wanted, "", copies, worker)

    async def close(self) -> None:
        self.assignment = Assignment(self._stored_bytes)  # Nothing more is decided.
        await self._background.close()
        await self.channels.close()
