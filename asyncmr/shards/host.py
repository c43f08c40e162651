"""A shard host: the process beside a worker that serves its shards, and renews their leases.

It runs no user code, and keeps nothing that it would need after a crash.
"""

import asyncio
import logging
import secrets
import shutil
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Protocol

import aiohttp
from aiohttp import web as http
from aiohttp.typedefs import Handler
from msgspec import Raw, Struct
from msgspec.msgpack import Decoder
from yarl import URL

from asyncmr.base import errors
from asyncmr.base.background import Background, Signal, first_of
from asyncmr.base.lease import Lease
from asyncmr.shards import messages, permissions
from asyncmr.shards.files import FileCache
from asyncmr.shards.inbox import Inbox
from asyncmr.shards.messages import Leases, Owner, Released, Renew, Shard, ShardCall, ShardReport
from asyncmr.shards.tenure import Tenure
from asyncmr.storage.blocks.peers import Peers
from asyncmr.wire import channel, web
from asyncmr.wire.coordinators import Coordinators
from asyncmr.wire.tls import Tls
from asyncmr.wire.users import Keyring, User

log = logging.getLogger("asyncmr")

FOLDER = "shards"  # In each of the worker's data directories.
_LEASES = Decoder(Leases)
_RETRY_S = 0.1
_OPENING_S = 1.0  # How long a call waits for a shard that is not served yet.
_OPENING_AT_ONCE = 4


class HostConfig(Struct):
    worker: str
    worker_url: str
    coordinators: list[str]
    token: str
    listen: tuple[str, int]
    data_directories: list[Path]
    memory_bytes: int
    tls: Tls


class Service(Protocol):
    """What serves one shard of some kind."""

    inbox: Inbox

    @property
    def size(self) -> int: ...

    async def open(self) -> None:
        """Bring the shard's content here. That includes letting its inbox catch up."""

    async def run(self) -> None:
        """Look after the shard. Return or raise once it can no longer be served."""

    async def answer(self, message: Raw) -> object: ...

    async def close(self) -> None: ...


@dataclass
class Facilities:
    """What a host offers to each of its shards."""

    files: FileCache
    channels: channel.Channels
    memory_bytes: int  # For all of them together.
    workers: list[str]  # Those that can store data. Another list means that they have changed.


# Each makes the service of a shard, which gets an empty folder of its own.
Kinds = dict[str, Callable[[Shard, Tenure, Path], Service]]


@dataclass
class _Tenant:
    tenure: Tenure
    task: asyncio.Task[None] | None = None
    service: Service | None = None  # Once it is open.
    resource: str = ""  # Its URL.


class Host:
    def __init__(
        self,
        config: HostConfig,
        url: str,
        session: aiohttp.ClientSession,
        make_kinds: Callable[[Facilities], Kinds],
    ) -> None:
        self.owner = Owner(config.worker, secrets.token_hex(16), url)
        self._config = config
        self._folders = [top / FOLDER / self.owner.identity for top in config.data_directories]
        for folder in self._folders:
            (folder / "cache").mkdir(parents=True)
        self._peers = Peers(session, stall_s=10)
        caches = [folder / "cache" for folder in self._folders]
        files = FileCache(self._peers, caches, config.data_directories)
        self._facilities = Facilities(
            files, channel.Channels(lambda: session), config.memory_bytes, []
        )
        self._kinds = make_kinds(self._facilities)
        self._lease = Lease()
        self._coordinators = Coordinators(config.coordinators, lambda: session)
        self._keyring = Keyring(config.token)
        self._writers: set[tuple[str, str]] = set()
        self._tenants: dict[str, _Tenant] = {}
        self._released: dict[str, Released] = {}
        self._news = asyncio.Event()
        self._changed = Signal()
        self._opening = asyncio.Semaphore(_OPENING_AT_ONCE)
        self._numbers = count()
        self._background = Background()
        self._background.every(1, files.tidy)
        self._background.every(1, self._coordinators.review)

        self.app = web.application(self._guard, self.owner.identity)
        self.app.router.add_get(messages.CALLS_ROUTE, self._serve_calls)

    @http.middleware
    async def _guard(self, request: http.Request, handler: Handler) -> http.StreamResponse:
        if request.path != "/healthz":
            self._keyring.user_of(web.bearer(request))
        return await handler(request)

    async def _serve_calls(self, request: http.Request) -> http.WebSocketResponse:
        user = self._keyring.user_of(web.bearer(request))
        is_relayed = not user.is_named and messages.RELAYED in request.query
        return await channel.serve(request, ShardCall, partial(self._answer, user, is_relayed))

    async def _answer(self, user: User, is_relayed: bool, call: ShardCall) -> object:
        def is_decided() -> bool:
            tenant = self._tenants.get(call.shard)
            return bool(tenant.service if tenant else True) and self._lease.is_running()

        await self._changed.until(is_decided, _OPENING_S)
        if not ((tenant := self._tenants.get(call.shard)) and tenant.service):
            raise errors.NotOwner(f"worker {self.owner.worker} does not serve it now")
        self._keyring.check_valid(user)
        if permissions.check(user, tenant.resource, call.message) and not is_relayed:
            self._writers.add((user.name, tenant.resource))
        inbox = tenant.service.inbox
        if call.message == messages.NOTICE:
            inbox.give_notice()
            return inbox.taken
        await inbox.until_current()
        if call.message == messages.SETTLE:
            return inbox.taken
        return await tenant.service.answer(call.message)

    def _coordinator(self) -> channel.Channel:
        return self._facilities.channels.to(self._coordinators.url, messages.HOSTS_ROUTE)

    async def keep_leases(self) -> None:
        """Return when the coordinator has no more use for this host."""
        seen, complaint = -1, None
        await self._coordinators.choose()
        while True:
            self._news.clear()
            asked_at = time.monotonic()
            answer = self._coordinator().call(renewal := self._renewal(seen), _LEASES)
            answer.add_done_callback(self._wake)
            await self._news.wait()
            if answer.cancel():
                continue  # There is something to report.
            if error := answer.exception():
                if str(error) != complaint:
                    log.warning("the shard host cannot renew its leases: %s", error)
                complaint = str(error)
                await asyncio.sleep(_RETRY_S)
                await self._coordinators.choose()
            elif (leases := answer.result()).may_exit:
                return
            else:
                self._obey(leases, asked_at)
                self._writers.difference_update(renewal.writers)
                seen, complaint = leases.version, None

    def _wake(self, answer: asyncio.Future[Leases]) -> None:
        if not answer.cancelled():
            self._news.set()

    def _renewal(self, seen: int) -> Renew:
        running = {
            shard: ShardReport(
                t.tenure.epoch,
                t.tenure.changes,
                bool(t.service),
                t.service.size if t.service else 0,
            )
            for shard, t in self._tenants.items()
        }
        return Renew(self.owner, seen, running, dict(self._released), sorted(self._writers))

    def _obey(self, leases: Leases, asked_at: float) -> None:
        for shard, tenant in list(self._tenants.items()):
            if leases.granted.get(shard) != tenant.tenure.epoch:
                self._release(tenant, None)
                if tenant.task:
                    tenant.task.cancel()
        known = self._released
        self._released = {shard: Released(epoch) for shard, epoch in leases.revoked.items()}
        for shard, epoch in (leases.revoked | leases.granted).items():
            if shard in known and known[shard].epoch == epoch:
                self._released[shard] = known[shard]
            elif shard in leases.granted and shard not in self._tenants:
                tenant = _Tenant(Tenure(shard, epoch, self._lease, self._coordinator))
                tenant.task = self._background.start(self._serve(tenant))
                self._tenants[shard] = tenant
        if leases.workers != self._facilities.workers:
            self._facilities.workers = leases.workers
        if leases.users is not None and leases.users != self._keyring.users:
            self._keyring.replace(leases.users)
        self._peers.stall_s = leases.stall_s
        self._lease.extend(asked_at, leases.lease_s)
        self._changed.notify()

    def _release(self, tenant: _Tenant, error: errors.Error | None) -> None:
        tenure = tenant.tenure
        tenure.has_ended = True
        if self._tenants.get(tenure.shard) is tenant:
            del self._tenants[tenure.shard]
            self._released[tenure.shard] = Released(
                tenure.epoch, web.info(error) if error else None
            )
            self._news.set()
            self._changed.notify()

    async def _serve(self, tenant: _Tenant) -> None:
        tenure, service, failure = tenant.tenure, None, None
        top = self._folders[int(tenure.shard, 16) % len(self._folders)]
        folder = top / f"{tenure.shard}-{next(self._numbers)}"
        try:
            async with self._opening:
                shard = (await tenure.describe()).shard
                folder.mkdir()
                await (service := self._kinds[shard.kind](shard, tenure, folder)).open()
            tenant.service, tenant.resource = service, shard.url
            self._news.set()
            self._changed.notify()
            await first_of(service.run(), service.inbox.run())
        except errors.NotOwner:
            pass
        except (errors.Error, OSError) as error:
            log.warning("shard %s cannot be served: %s", tenure.shard, error)
            failure = error if isinstance(error, errors.Error) else errors.Unavailable(str(error))
        except Exception as error:
            log.exception("shard %s has failed", tenure.shard)
            failure = errors.Error(f"an internal error on worker {self.owner.worker}: {error!r}")
        finally:
            self._release(tenant, failure)
            self._background.start(self._clear_away(service, folder))

    async def _clear_away(self, service: Service | None, folder: Path) -> None:
        if service:
            await service.close()
        await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)

    async def close(self) -> None:
        await self._background.close()
        await self._facilities.channels.close()


def clear_folders(data_directories: list[Path]) -> None:
    """Delete what earlier hosts left. It was never synced, so it cannot be trusted. Blocks."""
    for top in data_directories:
        shutil.rmtree(top / FOLDER, ignore_errors=True)


@asynccontextmanager
async def running(
    config: HostConfig, make_kinds: Callable[[Facilities], Kinds]
) -> AsyncIterator[Host]:
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(web.listen(*config.listen))
        url = str(URL(config.worker_url).with_port(listener.getsockname()[1]).origin())
        session = await stack.enter_async_context(
            web.session(config.token, config.coordinators[0], config.tls.authority)
        )
        host = Host(config, url, session, make_kinds)
        stack.push_async_callback(host.close)
        await stack.enter_async_context(web.serving(host.app, {listener: config.tls.serving()}))
        yield host
