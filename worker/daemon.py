"""The worker's main process, which stores blocks and runs tasks for the coordinator."""

import asyncio
import logging
import secrets
import socket
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from pathlib import Path

import aiohttp
import msgspec
from aiohttp import web as http
from aiohttp.typedefs import Handler

from asyncmr import kernel
from asyncmr.base import durable, errors
from asyncmr.base.background import Background
from asyncmr.shards import host
from asyncmr.storage.blocks.block_store import BlockStore
from asyncmr.storage.blocks.peers import Peers
from asyncmr.storage.data_directory import DataDirectory
from asyncmr.storage.log import messages as log_messages
from asyncmr.storage.log.segment_store import SegmentStore
from asyncmr.wire import channel, metrics, protocol, replica_report, tokens, web
from asyncmr.wire.protocol import Assignment, Generation, Heartbeat, Hello, Launch
from asyncmr.worker import file_systems, replica_scanner, task_logs
from asyncmr.worker.config import WorkerConfig, address_toward
from asyncmr.worker.control_link import Link
from asyncmr.worker.fork_server import ForkServer
from asyncmr.worker.gpus import Gpus
from asyncmr.worker.routes.block_routes import BlockRoutes
from asyncmr.worker.routes.record_routes import RecordRoutes
from asyncmr.worker.routes.task_routes import TaskRoutes
from asyncmr.worker.runner_pool import RunnerPool
from asyncmr.worker.shard_host import ShardHostProcess
from asyncmr.worker.supervisor import Supervisor
from asyncmr.worker.task_account import TaskAccount

log = logging.getLogger("asyncmr")

_RUNNER_ROUTES = "read_chunk", "shuffle", "output", "locate", "state", "records"
_DISK_THREADS = 32
_CHECKPOINT_S = 5.0


class Worker:
    """Ties together a worker's block store, supervisor, routes and control connection."""

    def __init__(
        self,
        config: WorkerConfig,
        directories: list[DataDirectory],
        url: str,
        own_url: str,
        listen_host: str,
        session: aiohttp.ClientSession,
        fork_server: ForkServer,
    ) -> None:
        identities = [directory.identity for directory in directories]
        clusters = {identity.cluster for identity in identities} - {None}
        if len(clusters) > 1:
            raise errors.Conflict("the data directories belong to different clusters")
        stored_name = next(filter(None, (identity.name for identity in identities)), None)
        self.name = config.name or stored_name or f"{socket.gethostname()}-{identities[0].id[:4]}"
        self.url = url
        self._identity = secrets.token_hex(16)
        self._cluster = clusters.pop() if clusters else None
        self._config = config
        self._own_url = own_url
        self._listen_host = listen_host
        self._keep_logs_s = float("inf")
        self.warnings = [] if kernel.IS_COMPILED else [kernel.NOT_COMPILED]
        self._account = TaskAccount(config.run_as) if config.run_as else None
        if self._account:
            secret_files = config.token_file, config.tls.key or config.tls.certificate
            self.warnings += self._account.check(filter(None, secret_files))
        for directory in directories:
            if self._account:
                self._account.prepare(directory.path)
            directory.bind(self._cluster, self.name)

        self.link = Link(self.name, config.coordinators, session)
        self._store = BlockStore(directories, self.link.send)
        self._store.load()
        self._segments = SegmentStore(self._store)
        self._segments.load()
        host.clear_folders([directory.path for directory in directories])
        self._shard_host = ShardHostProcess(self._host_config)
        self._generation = self._stored_generation = self._read_generation()
        self._peers = Peers(session, stall_s=10)
        pool = RunnerPool(config.slots, fork_server, config.preloads_arrow)
        self._supervisor = Supervisor(
            pool, self._store, self._assignment, self.link.send, Gpus(config.gpus)
        )
        self._supervisor.load()
        self._background = Background()
        self.stopped: asyncio.Future[None] = asyncio.get_running_loop().create_future()

        self.app = web.application(self._guard, self._identity)
        self.app.router.add_get("/metrics", self._metrics)
        self.app.router.add_get(log_messages.ROUTE, self._serve_log)
        self.app.add_routes(BlockRoutes(self.name, self._store, self._peers).routes())
        self.app.add_routes(
            TaskRoutes(self._supervisor, self._store, self._peers, self.link).routes()
        )
        self._channels = channel.Channels(lambda: session)
        records = RecordRoutes(self._supervisor, self.link, self._channels)
        self.app.add_routes(records.routes())

    @http.middleware
    async def _guard(self, request: http.Request, handler: Handler) -> http.StreamResponse:
        offered, token = web.bearer(request), self._config.token
        if request.path == "/healthz" or tokens.matches(offered, token):
            return await handler(request)
        if request.match_info.route.name in _RUNNER_ROUTES:
            attempt = tokens.subject_of(offered, token)
            if attempt and request.match_info.get("attempt", attempt) == attempt:
                return await handler(request)
        raise errors.Unauthorized("the token is missing or wrong")

    async def _serve_log(self, request: http.Request) -> http.WebSocketResponse:
        if (name := request.query.get("name")) != self.name:
            raise errors.Unavailable(f"this is worker {self.name}, not {name}")
        return await channel.serve(request, log_messages.Call, self._segments.answer)

    def _host_config(self) -> host.HostConfig:
        config = self._config
        return host.HostConfig(
            worker=self.name,
            worker_url=self.url,
            coordinators=config.coordinators,
            token=config.token,
            listen=(self._listen_host, config.shard_port),
            data_directories=[disk.directory.path for disk in self._store.working_disks()],
            memory_bytes=config.shard_memory_bytes,
            tls=config.tls,
        )

    async def _metrics(self, request: http.Request) -> http.Response:
        page, supervisor, disks = metrics.Page(), self._supervisor, self._store.working_disks()
        running = sum(not attempt.outcome for attempt in supervisor.attempts.values())
        free = {str(disk.directory.path): disk.free_bytes for disk in disks}
        page.gauge("worker_slots", "Slots offered.", self._config.slots)
        page.gauge("worker_attempts", "Attempts that are running.", running)
        page.counter(
            "worker_attempts_ended", "Attempts since the start.", supervisor.ended, "state"
        )
        page.gauge("worker_replicas", "Replicas stored.", len(self._store.replicas))
        page.gauge("worker_free_bytes", "Free space.", free, "directory")
        page.gauge(
            "worker_failed_disks", "Disks lost.", len(self._config.data_directories) - len(disks)
        )
        return page.response()

    def _assignment(
        self, launch: Launch, job_directory: str, log_path: str, devices: str | None
    ) -> Assignment:
        folder = "environments"
        if account := self._account:
            account.admit(Path(job_directory), Path(log_path))
            folder = account.environments
        environments = (
            self._config.environments or self._store.working_disks()[0].directory.path / folder
        )
        return Assignment(
            launch=launch,
            credential=tokens.credential(self._config.token, launch.attempt),
            worker=self.name,
            worker_url=self._own_url,
            data_directories=[str(disk.directory.path) for disk in self._store.working_disks()],
            job_directory=job_directory,
            log_path=log_path,
            stall_s=self._peers.stall_s,
            tls_authority=self._config.tls.authority,
            devices=devices,
            environments=str(environments),
            environment_bytes=self._config.environment_bytes,
            run_as=self._config.run_as,
        )

    def hello(self) -> Hello:
        self._supervisor.drop_queued()  # The coordinator takes them back when a worker joins.
        return Hello(
            name=self.name,
            url=self.url,
            rack=self._config.rack,
            slots=self._config.slots,
            memory_bytes=self._config.memory_bytes,
            gpus=len(self._config.gpus),
            identity=self._identity,
            disks=[disk.directory.identity.id for disk in self._store.disks],
            cluster=self._cluster,
            generation=self._generation,
            replicas=replica_report.pack(self._store.replicas),
            attempts={name: a.launch.basis for name, a in self._supervisor.attempts.items()},
            map_outputs=list(self._supervisor.map_outputs),
            heartbeat=self.heartbeat(),
        )

    def heartbeat(self) -> Heartbeat:
        disks = {file_systems.name_of(d.file_system): d for d in self._store.working_disks()}
        return Heartbeat(
            free_bytes=sum(disk.free_bytes for disk in disks.values()),
            capacity_bytes=sum(disk.capacity_bytes for disk in disks.values()),
            free_by_file_system={name: disk.free_bytes for name, disk in disks.items()},
            leftovers=self._store.leftovers() + self._segments.leftovers(),
            progress={name: a.progress for name, a in self._supervisor.attempts.items()},
            warnings=[disk.failure for disk in self._store.disks if disk.failure] + self.warnings,
        )

    def obey(self, message: protocol.FromCoordinator) -> None:
        match message:
            case protocol.Welcome():
                self._join(message)
            case protocol.Pulse(generation):
                self._generation = generation or self._generation
            case protocol.Launch():
                self._supervisor.launch(message)
            case protocol.Kill(attempt):
                self._supervisor.kill(attempt)
            case protocol.Acknowledge(attempts):
                self._supervisor.acknowledge(attempts)
            case protocol.EndJob(job):
                self._supervisor.end_job(job)
            case protocol.Delete(names):
                self._store.delete(names)
                self._segments.delete(names)
            case protocol.Seal(segment, size):
                self._segments.seal(segment, size)
            case protocol.StartShardHost():
                self._shard_host.start()

    def _join(self, welcome: protocol.Welcome) -> None:
        self._cluster = welcome.cluster
        self._generation = welcome.generation or self._generation
        self._keep_logs_s = welcome.keep_logs_s
        self._peers.stall_s = protocol.stall_s(welcome.worker_timeout_s)
        if not self.link.joined.is_set():
            for disk in self._store.working_disks():
                disk.directory.bind(welcome.cluster, self.name)
        for job in sorted(self._supervisor.jobs - set(welcome.jobs)):
            self._supervisor.end_job(job)
        for name, attempt in self._supervisor.attempts.items():
            if attempt.outcome:
                self.link.send(protocol.AttemptEnded(name, attempt.outcome))

    def _generation_paths(self) -> list[Path]:
        return [disk.directory.path / "generation.json" for disk in self._store.working_disks()]

    def _read_generation(self) -> Generation | None:
        for path in self._generation_paths():
            with suppress(OSError, msgspec.DecodeError):
                return msgspec.json.decode(path.read_bytes(), type=Generation)
        return None

    def _write_generation(self) -> None:
        """Save the latest generation of the metadata that the coordinator has reported.

        It is used only to detect a coordinator with outdated metadata, so a failed write is
        ignored.
        """
        generation = self._generation
        if generation != self._stored_generation:
            for path in self._generation_paths():
                with suppress(OSError):
                    durable.write(path, msgspec.json.encode(generation))
            self._stored_generation = generation

    async def _look_after_disks(self) -> None:
        await self._store.check_disks()
        await asyncio.to_thread(self._write_generation)
        if not self._store.working_disks():
            self._stop(errors.Unavailable("every data directory has failed"))

    async def _expire_logs(self) -> None:
        for disk in self._store.working_disks():
            jobs = set(self._supervisor.jobs)
            await asyncio.to_thread(task_logs.expire, disk.directory.path, self._keep_logs_s, jobs)

    def _stop(self, error: Exception) -> None:
        if not self.stopped.done():
            self.stopped.set_exception(error)

    async def _stay_joined(self) -> None:
        try:
            await self.link.run(self)
        except Exception as error:
            self._stop(error)

    def start(self) -> None:
        for warning in self.warnings:
            log.warning("%s", warning)
        self._background.start(self._stay_joined())
        self._background.start(self._supervisor.prepare_runner())
        self._background.start(
            replica_scanner.scan_for_ever(self._store, self._config.scan_bytes_per_s)
        )
        self._background.every(0.5, self._look_after_disks)
        self._background.every(_CHECKPOINT_S, self._store.checkpoint)
        self._background.every(5, self._expire_logs)

    async def joined(self) -> None:
        joining = self._background.start(self.link.joined.wait())
        await asyncio.wait([joining, self.stopped], return_when=asyncio.FIRST_COMPLETED)
        if self.stopped.done():
            self.stopped.result()

    async def close(self) -> None:
        await self._background.close()
        self._shard_host.stop()
        await self._segments.close()
        await self._supervisor.close()
        await self._channels.close()
        await self._store.close()
        self._write_generation()


def _reachable_url(listener: socket.socket, config: WorkerConfig) -> str:
    host, port = listener.getsockname()[:2]
    host = address_toward(config.coordinators) if host in ("0.0.0.0", "::") else host
    return web.url_of(host, port, bool(config.tls.certificate))


@asynccontextmanager
async def running(config: WorkerConfig, fork_server: ForkServer) -> AsyncIterator[Worker]:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_DISK_THREADS))
    async with AsyncExitStack() as stack:
        directories, broken = [], []
        for path in config.data_directories:
            try:
                directories.append(stack.enter_context(closing(DataDirectory(path, "worker"))))
            except OSError as error:
                broken.append(f"the disk at {path.absolute()} has failed: {error}")
        if not directories:
            raise errors.Unavailable(f"no data directory can be used: {'; '.join(broken)}")
        address = config.listen or (address_toward(config.coordinators), 0)
        listener = stack.enter_context(web.listen(*address))
        # The worker's own runners connect over loopback, which needs no TLS.
        secured = config.tls.serving()
        own = stack.enter_context(web.listen("127.0.0.1", 0)) if secured else listener
        url = config.advertise or _reachable_url(listener, config)
        session = await stack.enter_async_context(
            web.session(config.token, config.coordinators[0], config.tls.authority)
        )
        worker = Worker(
            config, directories, url, web.own_url(own), address[0], session, fork_server
        )
        worker.warnings += broken
        await stack.enter_async_context(web.serving(worker.app, {own: None} | {listener: secured}))
        stack.push_async_callback(worker.close)
        worker.start()
        yield worker
