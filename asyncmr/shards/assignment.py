"""Decides which worker serves each shard. It takes events and the time, and returns actions.

    no owner -> (its log is sealed) -> granted -> revoked -> (its lease has ended) -> no owner

A host serves a shard only while its own clock says that the lease runs. The lease has ended for
certain once the host has released the shard, once its process has exited, or a little longer after
its last renewal than the host itself allows. Only then may the shard get another owner.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from asyncmr.base.errors import DataLost
from asyncmr.shards.messages import Location, Owner, Renew, Shard, ShardReport
from asyncmr.wire.api import ErrorInfo

_DRIFT = 1.05  # Allows for a host's clock that runs slower than ours.
_RETRY_S = 1.0
_HOST_START_S = 15.0
_HOST_IDLE_S = 120.0


@dataclass(frozen=True)
class SetOwner:
    """Store a shard's next epoch and its owner, or that it has none."""

    shard: str
    owner: Owner | None


@dataclass(frozen=True)
class SealLog:
    shard: str


@dataclass(frozen=True)
class StartHost:
    worker: str


Action = SetOwner | SealLog | StartHost


@dataclass(eq=False)
class Host:
    owner: Owner
    heard_at: float
    busy_at: float  # When it last had a shard.
    is_connected: bool = False
    is_gone: bool = False  # Its process has exited, or has been told to.
    version: int = 0  # Of its leases.
    granted: dict[str, int] = field(default_factory=dict)
    revoked: dict[str, int] = field(default_factory=dict)

    @property
    def lease_end(self) -> float:
        return self.heard_at + self.owner.lease_s * _DRIFT


@dataclass(eq=False)
class ShardState:
    record: Shard
    free_at: float | None = None  # Once it is revoked, when its lease ends.
    target: str | None = None  # The worker that should serve it next.
    shunned: str | None = None  # The worker on which it last failed.
    is_busy: bool = False  # An action on it is under way.
    retry_at: float = 0.0
    report: ShardReport | None = None
    problem: ErrorInfo | None = None

    @property
    def is_serving(self) -> bool:
        return self.free_at is None and bool(self.report and self.report.is_serving)

    @property
    def size(self) -> int:
        if self.report and self.report.is_serving:
            return self.report.size
        return self.record.size + sum(load.size for load in self.record.loads)

    @property
    def worker(self) -> str | None:
        """Where it is, or where it is going."""
        owner = self.record.owner
        return owner.worker if owner and self.free_at is None else self.target


class Assignment:
    def __init__(self, stored_bytes: Callable[[Shard], Counter[str]]) -> None:
        """`stored_bytes` says how much of a shard's files each worker has on its own disks."""
        self.shards: dict[str, ShardState] = {}
        self.hosts: dict[str, Host] = {}  # By identity.
        self.paused: Counter[str] = Counter()  # Resources that must have no owners for now.
        self.rebalancing = False
        self.accepting: set[str] = set()  # Workers that may be given shards.
        self.leaving: set[str] = set()  # Those that are draining or dead.
        self.may_assign = False
        self._stored_bytes = stored_bytes
        self._starting: dict[str, float] = {}  # Workers whose host is awaited, and since when.

    def stored(self, shard_id: str, record: Shard | None, now: float) -> None:
        """Note a change in the metadata."""
        state = self.shards.get(shard_id)
        if state and (not record or record.epoch != state.record.epoch):
            if host := self._host_of(state):
                host.granted.pop(shard_id, None)
                host.revoked.pop(shard_id, None)
                host.version += 1
            state.free_at = state.report = None
        if not record:
            self.shards.pop(shard_id, None)
            return
        state = self.shards.setdefault(shard_id, ShardState(record))
        state.record = record
        if record.owner and state.free_at is None:
            # After a restart, a stored owner may have renewed its lease until just now.
            host = self.hosts.setdefault(record.owner.identity, Host(record.owner, now, now))
            host.version += host.granted.get(shard_id) != record.epoch
            host.granted[shard_id], state.target = record.epoch, None

    def _host_of(self, state: ShardState) -> Host | None:
        return self.hosts.get(state.record.owner.identity) if state.record.owner else None

    def heard(self, renew: Renew, now: float) -> Host:
        host = self.hosts.setdefault(renew.host.identity, Host(renew.host, now, now))
        host.owner, host.heard_at, host.is_connected = renew.host, now, True
        for shard_id, report in renew.running.items():
            if host.granted.get(shard_id) == report.epoch:
                state = self.shards[shard_id]
                state.report = report
                if report.changes > state.record.changes:
                    self._revoke(state)
                elif report.is_serving:
                    state.problem = state.shunned = None
        for shard_id, released in renew.released.items():
            if released.epoch in (host.granted.get(shard_id), host.revoked.get(shard_id)):
                self._revoke(state := self.shards[shard_id])
                if released.error and state.free_at != 0:
                    state.retry_at = now + _RETRY_S if state.problem else now
                    state.problem, state.shunned = released.error, host.owner.worker
                state.free_at = 0
        return host

    def stalled(self, seconds: float, now: float) -> None:
        """Time in which the coordinator could not listen does not count against a host."""
        for host in self.hosts.values():
            if host.lease_end > now - seconds:
                host.heard_at = min(now, host.heard_at + seconds)

    def may_exit(self, host: Host, now: float) -> bool:
        is_awaited = any(state.target == host.owner.worker for state in self._unowned())
        if host.granted or host.revoked or is_awaited:
            host.busy_at = now
        host.is_gone = host.is_gone or now - host.busy_at > _HOST_IDLE_S
        return host.is_gone

    def _unowned(self) -> Iterator[ShardState]:
        return (state for state in self.shards.values() if not state.record.owner)

    def finished(self, shard_id: str, error: ErrorInfo | None, now: float) -> None:
        if state := self.shards.get(shard_id):
            state.is_busy = False
            if error:
                state.problem, state.retry_at = error, now + _RETRY_S / 4

    def _revoke(self, state: ShardState) -> None:
        if (host := self._host_of(state)) and state.free_at is None:
            host.revoked[state.record.id] = host.granted.pop(state.record.id)
            host.version += 1
            state.free_at = host.lease_end

    def decide(self, now: float) -> list[Action]:
        ready, usable = self._review_hosts(now)
        actions: list[Action] = []
        homeless = []
        for state in self.shards.values():
            record, host = state.record, self._host_of(state)
            is_wanted = record.is_active and not self.paused[record.resource]
            if host and state.free_at is None:
                is_silent = host.is_gone or now >= host.lease_end
                is_leaving = host.owner.worker in self.leaving and bool(usable)
                if is_silent or is_leaving or not is_wanted:
                    state.target = host.owner.worker
                    self._revoke(state)
            if state.is_busy:
                continue
            if host and state.free_at is not None and (host.is_gone or now >= state.free_at):
                state.is_busy = True
                actions.append(SetOwner(record.id, None))
            elif not record.owner and now >= state.retry_at:
                if is_wanted and self.may_assign:
                    homeless.append(state)
                if record.open_segment:
                    state.is_busy = True
                    actions.append(SealLog(record.id))
        if homeless:
            actions += self._place(homeless, ready, usable, now)
        elif self.rebalancing and usable:
            self._rebalance(usable)
        return actions

    def _review_hosts(self, now: float) -> tuple[dict[str, Host], list[str]]:
        """Return the working hosts by worker, and the workers that have or can start one."""
        for identity, host in list(self.hosts.items()):
            is_over = host.is_gone or (now >= host.lease_end and not host.is_connected)
            if is_over and not (host.granted or host.revoked or host.is_connected):
                del self.hosts[identity]
        connected = [host for host in self.hosts.values() if host.is_connected and not host.is_gone]
        ready = {host.owner.worker: host for host in connected if now < host.lease_end}
        stuck = {host.owner.worker for host in connected} - ready.keys()
        self._starting = {
            worker: since
            for worker, since in self._starting.items()
            if worker not in ready and now - since < 2 * _HOST_START_S
        }
        return ready, sorted(self.accepting - stuck - set(self.failed_to_start(now)))

    def failed_to_start(self, now: float) -> list[str]:
        return [worker for worker, since in self._starting.items() if now - since > _HOST_START_S]

    def _loads(self) -> Counter[tuple[str | None, str | None]]:
        """Count shards by worker and resource, and under the resource None by worker alone."""
        loads: Counter[tuple[str | None, str | None]] = Counter()
        for state in self.shards.values():
            if state.record.is_active:
                loads.update([(state.worker, state.record.resource), (state.worker, None)])
        return loads

    def _place(
        self, homeless: list[ShardState], ready: dict[str, Host], usable: list[str], now: float
    ) -> Iterator[Action]:
        loads, awaited = self._loads(), set()
        for state in homeless if usable else []:
            record = state.record
            if state.target not in usable:
                held = self._stored_bytes(record)
                ranks = {
                    w: (w == state.shunned, loads[w, record.resource], loads[w, None], -held[w])
                    for w in usable
                }
                state.target = min(usable, key=ranks.__getitem__)
                loads.update([(state.target, record.resource), (state.target, None)])
            if state.target not in ready:
                awaited.add(state.target)
            elif not state.is_busy:
                state.is_busy = True
                yield SetOwner(record.id, ready[state.target].owner)
        for worker in sorted(awaited):
            self._starting.setdefault(worker, now)
            yield StartHost(worker)

    def _rebalance(self, usable: list[str]) -> None:
        """Move one shard at a time, so that few clients wait."""
        states = [state for state in self.shards.values() if state.record.is_active]
        if not all(state.is_serving or state.problem for state in states):
            return
        loads = self._loads()
        for state in filter(lambda state: state.is_serving, states):
            resource, source = state.record.resource, state.worker
            ranks = {w: (loads[w, resource], loads[w, None]) for w in usable}
            target = min(usable, key=ranks.__getitem__)
            own_gap = loads[source, resource] - loads[target, resource]
            if own_gap > 1 or (own_gap == 1 and loads[source, None] - loads[target, None] > 1):
                self._revoke(state)
                state.target = target
                return
        self.rebalancing = False

    def location(self, state: ShardState) -> Location:
        record, problem = state.record, state.problem
        is_hopeless = bool(problem and problem.code == DataLost.code)
        owner = record.owner if state.free_at is None else None
        return Location(record.id, record.start, record.stop, owner, problem, is_hopeless)
