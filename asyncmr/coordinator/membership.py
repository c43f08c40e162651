"""The workers that the coordinator knows, and their control connections.

    live -> away (its connection closed) -> dead (after the timeout)
    live -> dead (silent for the timeout)

Any of them is live again with its next hello. A worker that is away may only have lost its link,
so its tasks count as running until it is dead, or until its process is known to have exited.
"""

import asyncio
import logging
import time
from dataclasses import dataclass, field
from typing import Protocol

import aiohttp
import msgspec
from aiohttp import web as http

from asyncmr.base import errors
from asyncmr.base.background import Background, Signal, cancel
from asyncmr.coordinator.config import CoordinatorConfig
from asyncmr.storage.metadata.database import Database, Transaction
from asyncmr.wire import protocol, web
from asyncmr.wire.protocol import FromCoordinator, FromWorker, Heartbeat, Hello, Peer, Pulse

log = logging.getLogger("asyncmr")
_DECODER = msgspec.msgpack.Decoder(list[FromWorker])
_STALL_S = 0.5
_REACH_S = 5
_PROBE_INTERVAL_S = 0.1
Outbox = asyncio.Queue[FromCoordinator | asyncio.Future[None]]


@dataclass(eq=False)
class Connection:
    """A worker's open control connection, and the messages that wait to be sent on it."""

    request: http.Request
    disks: list[str]
    # A future holds back all that follows it until it is done.
    outbox: Outbox = field(default_factory=Outbox)
    # Replies to heartbeats. They never wait for the metadata, or a slow disk would look to the
    # worker like a dead connection.
    pulses: Outbox = field(default_factory=Outbox)


@dataclass(eq=False)
class Member:
    """A worker that the coordinator knows, whether or not it is connected."""

    name: str
    url: str
    rack: str
    draining: bool = False
    is_dead: bool = False
    identity: str = ""  # Of the process that last said hello.
    has_restarted: bool = False  # Its last hello came from a new process.
    slots: int = 0
    memory_bytes: int = 0
    gpus: int = 0
    connection: Connection | None = None
    heard_at: float = field(default_factory=time.monotonic)
    has_reported: bool = False
    warnings: list[str] = field(default_factory=list)
    free_by_file_system: dict[str, int] = field(default_factory=dict)

    @property
    def peer(self) -> Peer:
        return Peer(self.name, self.url)

    def send(self, message: FromCoordinator | asyncio.Future[None]) -> None:
        if self.connection:
            self.connection.outbox.put_nowait(message)

    def pulse(self, message: Pulse) -> None:
        if self.connection:
            self.connection.pulses.put_nowait(message)


class Listener(Protocol):
    """Receives the events of workers' connections."""

    def welcome(self, member: Member, hello: Hello) -> None: ...

    def heard(self, member: Member, messages: list[FromWorker]) -> None: ...

    def disconnected(self, member: Member) -> None: ...

    def lost(self, member: Member) -> None:
        """Called when a worker's process has exited, or it has been silent for the timeout."""


class Membership:
    """Admits workers, serves their connections, and detects when they are dead."""

    def __init__(
        self, config: CoordinatorConfig, database: Database, session: aiohttp.ClientSession
    ) -> None:
        self.by_name: dict[str, Member] = {}
        self.changed = Signal()
        self.refusals: dict[str, str] = {}
        self._config = config
        self._database = database
        self._session = session
        self._ticked_at = time.monotonic()
        self._has_settled = False
        self._background = Background()

    async def load(self) -> None:
        for name in self._config.expected_workers:
            self.by_name[name] = Member(name, "", "")
        for name, url, rack, draining, dead in await self._database.read(_stored_members):
            is_dead = bool(dead) and name not in self.by_name
            self.by_name[name] = Member(name, url, rack, bool(draining), is_dead)

    def has_settled(self) -> bool:
        """Whether every worker known at the start has reported or timed out."""
        members = self.by_name.values()
        self._has_settled = self._has_settled or all(m.has_reported or m.is_dead for m in members)
        return self._has_settled

    def identities(self) -> dict[str, str]:
        return {m.url: m.identity for m in self.by_name.values() if m.connection}

    def get(self, name: str) -> Member:
        if name not in self.by_name:
            raise errors.NotFound(f"there is no worker named {name}")
        return self.by_name[name]

    def send(self, name: str, message: FromCoordinator | asyncio.Future[None]) -> None:
        if name in self.by_name:
            self.by_name[name].send(message)

    def store(self, member: Member) -> asyncio.Future[None]:
        row = member.name, member.url, member.rack, member.draining, member.is_dead
        return self._database.write(_store_member, row)

    async def forget(self, member: Member) -> None:
        del self.by_name[member.name]
        self.changed.notify()
        await self._database.write(
            lambda tx: tx.rows("DELETE FROM workers WHERE name = ?", member.name)
        )

    def tick(self, listener: Listener) -> None:
        now, timeout_s = time.monotonic(), self._config.worker_timeout_s
        stalled_s, self._ticked_at = now - self._ticked_at, now
        for member in self.by_name.values():
            if stalled_s > _STALL_S:  # Time in which we were stalled does not count.
                member.heard_at = min(now, member.heard_at + stalled_s)
            if not member.is_dead and now - member.heard_at > timeout_s:
                log.warning("worker %s is dead: not heard for %g s", member.name, timeout_s)
                member.is_dead = True
                self._disconnect(member, listener)
                listener.lost(member)
                self.store(member)
                self.changed.notify()

    def _disconnect(self, member: Member, listener: Listener) -> None:
        if connection := member.connection:
            member.connection = None
            if connection.request.transport:
                connection.request.transport.abort()
            listener.disconnected(member)
            self.changed.notify()

    async def _watch_for_exit(self, member: Member, listener: Listener) -> None:
        """Probe a worker that is away. If its address refuses connections, it has exited."""

        def is_away() -> bool:
            is_known = self.by_name.get(member.name) is member
            return is_known and not (member.connection or member.is_dead)

        while is_away():
            has_exited = await web.has_exited(self._session, member.url, member.identity, _REACH_S)
            if has_exited and is_away():
                listener.lost(member)
                return
            await asyncio.sleep(_PROBE_INTERVAL_S)

    async def close(self) -> None:
        await self._background.close()

    def stop_listening(self) -> None:
        """Forget all connections at shutdown, so that their closing is not taken for failures."""
        for member in self.by_name.values():
            member.connection = None

    async def serve(self, request: http.Request, listener: Listener) -> http.WebSocketResponse:
        socket = http.WebSocketResponse(max_msg_size=0, compress=False, timeout=0.5)
        await socket.prepare(request)
        first = await socket.receive()
        if first.type != http.WSMsgType.BINARY:
            return socket
        try:
            hello = await self._admit(request, first.data)
        except errors.Error as error:
            await socket.send_bytes(msgspec.msgpack.encode(protocol.Refusal(web.info(error))))
            return socket

        # A worker that has been with a later coordinator must get no order from this one.
        await self._database.confirm(is_strict=True)
        member = self.by_name.setdefault(hello.name, Member(hello.name, hello.url, hello.rack))
        self.refusals.pop(hello.name, None)
        self._disconnect(member, listener)
        member.connection = connection = Connection(request, hello.disks)
        member.url, member.rack, member.slots = hello.url, hello.rack, hello.slots
        member.gpus = hello.gpus
        member.memory_bytes, member.heard_at = hello.memory_bytes, time.monotonic()
        member.has_restarted = member.identity not in ("", hello.identity)
        member.identity, member.is_dead, member.has_reported = hello.identity, False, True
        log.info("worker %s joined from %s, with %d slots", member.name, member.url, member.slots)
        self.store(member)
        outboxes = connection.outbox, connection.pulses
        writers = [
            asyncio.create_task(_write(socket, outbox, self._database)) for outbox in outboxes
        ]
        try:
            listener.welcome(member, hello)
            self._hear(member, [hello.heartbeat], listener)
            async for frame in socket:
                if member.connection is connection and frame.type == http.WSMsgType.BINARY:
                    self._hear(member, _DECODER.decode(frame.data), listener)
        finally:
            if member.connection is connection:
                log.warning("worker %s went away", member.name)
                self._disconnect(member, listener)
                self._background.start(self._watch_for_exit(member, listener))
            await cancel(*writers)
        return socket

    def _hear(self, member: Member, messages: list[FromWorker], listener: Listener) -> None:
        member.heard_at = time.monotonic()
        for message in messages:
            if isinstance(message, Heartbeat):
                member.warnings = message.warnings
                own = {member.name: message.free_bytes}  # For a worker of an earlier release.
                member.free_by_file_system = message.free_by_file_system or own
        listener.heard(member, messages)
        self.changed.notify()

    async def _admit(self, request: http.Request, greeting: bytes) -> Hello:
        version = request.headers.get(protocol.VERSION_HEADER)
        if version != str(protocol.VERSION):
            raise errors.Conflict(
                f"the worker speaks protocol {version} and the coordinator {protocol.VERSION}; "
                "install the same version of asyncmr on both"
            )
        hello = msgspec.msgpack.decode(greeting, type=Hello)
        connection = self._connection_of(hello.name)
        try:
            await self._check(hello)
        except errors.Error as error:
            if self._connection_of(hello.name) not in (None, connection):
                raise  # The worker has restarted and joined meanwhile, so this is no news.
            if self.refusals.get(hello.name) != str(error):
                log.warning("%s", error)
            self.refusals[hello.name] = str(error)
            raise
        return hello

    def _connection_of(self, name: str) -> object:
        return member.connection if (member := self.by_name.get(name)) else None

    async def _check(self, hello: Hello) -> None:
        cluster = self._database.cluster
        if hello.cluster not in (None, cluster):
            raise errors.Conflict(
                f"worker {hello.name} holds data of cluster {hello.cluster}, but the coordinator's "
                f"data directory {self._config.data_directory} is of cluster {cluster}. Nothing "
                "was deleted. Start the coordinator on its own directory or restore its backup, "
                "or give the worker an empty directory"
            )
        if self._config.tls.certificate and not hello.url.startswith("https:"):
            raise errors.Conflict(
                f"the cluster uses TLS, but worker {hello.name} does not; give it --tls-cert"
            )
        try:
            await web.reach_new(self._session, hello.url, hello.identity, _REACH_S)
        except web.NETWORK_ERRORS as error:
            raise errors.Unavailable(
                f"the coordinator cannot reach worker {hello.name} at {hello.url} "
                f"({errors.describe(error)}); if others must use another address, "
                "give it with --advertise"
            ) from None
        known = self.by_name.get(hello.name)
        if not (known and known.connection) or known.identity == hello.identity:
            return
        if set(known.connection.disks).isdisjoint(hello.disks):
            raise errors.Conflict(
                f"a live worker is already named {hello.name}; give another --name"
            )
        try:  # The same directory: it is either a restart that we have not noticed yet, or a copy.
            await web.is_at(self._session, known.url, known.identity, _REACH_S)
        except web.NETWORK_ERRORS:
            return
        raise errors.Conflict(
            f"worker {hello.name} is already live at {known.url}, so the data directory of the one "
            f"at {hello.url} is a copy; give that one an empty --data-dir"
        )


async def _write(socket: http.WebSocketResponse, outbox: Outbox, database: Database) -> None:
    """Send all the messages that are ready in one frame."""
    ready: list[FromCoordinator] = []
    while True:
        message = await outbox.get()
        barrier = message if isinstance(message, asyncio.Future) and not message.done() else None
        if not isinstance(message, asyncio.Future):
            ready.append(message)
        if ready and (barrier or outbox.empty()):
            await database.confirm()
            await socket.send_bytes(msgspec.msgpack.encode(ready))
            ready = []
        if barrier:
            await asyncio.wait([barrier])


def _stored_members(tx: Transaction) -> list[tuple[str, str, str, int, int]]:
    return tx.rows("SELECT name, url, rack, draining, dead FROM workers")


def _store_member(tx: Transaction, row: tuple[object, ...]) -> None:
    tx.rows("INSERT OR REPLACE INTO workers VALUES (?, ?, ?, ?, ?)", *row)
