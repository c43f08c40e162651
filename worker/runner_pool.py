"""Starts and keeps a worker's runners. A runner serves one job's tasks, and is then discarded."""

import asyncio
import os
import signal
import socket
import subprocess
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import msgspec

from asyncmr.base.background import cancel
from asyncmr.wire.protocol import Assignment, FromRunner
from asyncmr.worker import fork_server
from asyncmr.worker.fork_server import ForkServer

_DECODER: msgspec.msgpack.Decoder[FromRunner] = msgspec.msgpack.Decoder(FromRunner)


class Setup(NamedTuple):
    """What libraries take in once, so that it can never change for a runner."""

    cpus: int = 1
    devices: str | None = None
    lock: str = ""
    uses_arrow: bool = False


_PLAIN = Setup()


class RunnerHandle:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        loop = asyncio.get_running_loop()
        self.job = ""  # Until it is taken.
        self.setup = _PLAIN
        self.is_resident = False  # That of a continuous job stays, and takes no other's place.
        self.reducer: int | None = None  # The one whose state it has.
        self.pid: asyncio.Future[int] = loop.create_future()
        self.exit_code: asyncio.Future[int | None] = loop.create_future()
        self.is_killed = False
        self._reader = reader
        self._writer = writer

    def assign(self, assignment: Assignment) -> None:
        message = msgspec.msgpack.encode(assignment)
        if not self._writer.is_closing():
            self._writer.write(len(message).to_bytes(4) + message)

    async def receive(self) -> FromRunner | None:
        """None once the runner is gone."""
        try:
            size = int.from_bytes(await self._reader.readexactly(4))
            return _DECODER.decode(await self._reader.readexactly(size))
        except (asyncio.IncompleteReadError, ConnectionError):
            return None

    def kill(self) -> None:
        self.is_killed = True
        self._writer.close()
        if self.pid.done():
            self._signal(signal.SIGKILL)
        else:
            self.pid.add_done_callback(lambda _: self._signal(signal.SIGKILL))

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the runner and the programs that it has started, for the time of a `with`."""
        self._signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._signal(signal.SIGCONT)

    def _signal(self, number: int) -> None:
        if self.pid.done() and not self.exit_code.done():
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid.result(), number)


class _Forker:
    """A fork server, which is started again if it dies, and the runners that came from it."""

    def __init__(self, started: ForkServer | None, with_arrow: bool = False) -> None:
        self._fork_server = started
        self._with_arrow = with_arrow
        self._watcher: asyncio.Task[None] | None = None
        self._starting: deque[RunnerHandle] = deque()
        self._alive: dict[int, RunnerHandle] = {}

    def runners(self) -> list[RunnerHandle]:
        return [*self._alive.values(), *self._starting]

    async def fork(self) -> RunnerHandle:
        ours, theirs = socket.socketpair()
        with theirs:
            runner = RunnerHandle(*await asyncio.open_connection(sock=ours))
            if not self._fork_server or (self._watcher and self._watcher.done()):
                self._fork_server, self._watcher = fork_server.start(self._with_arrow), None
            self._watcher = self._watcher or asyncio.create_task(self._watch(*self._fork_server))
            socket.send_fds(self._fork_server[1], [b"r"], [theirs.fileno()])
        self._starting.append(runner)
        return runner

    async def _watch(self, process: subprocess.Popen[bytes], channel: socket.socket) -> None:
        reader, writer = await asyncio.open_connection(sock=channel.dup())
        try:
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                while report := await reader.readexactly(fork_server.REPORT.size):
                    has_exited, pid, code = fork_server.REPORT.unpack(report)
                    if has_exited:
                        self._alive.pop(pid).exit_code.set_result(code)
                    else:
                        self._alive[pid] = self._starting.popleft()
                        self._alive[pid].pid.set_result(pid)
        finally:
            for runner in self.runners():
                runner.kill()
                runner.exit_code.set_result(None)
            self._alive.clear()
            self._starting.clear()
            writer.close()
            fork_server.stop(process, channel)

    async def close(self) -> None:
        if self._watcher:
            await cancel(self._watcher)
        if self._fork_server:
            fork_server.stop(*self._fork_server)


class RunnerPool:
    def __init__(self, slots: int, started: ForkServer, preloads_arrow: bool = False) -> None:
        """`started` is a fork server that has been loading while this process did.

        With `preloads_arrow`, the first batch job starts a second one, which keeps pyarrow loaded.
        """
        self._slots = slots
        self._forker = _Forker(started)
        self._arrow_forker = _Forker(None, with_arrow=True)
        self._preloads_arrow = preloads_arrow
        self._idle: list[RunnerHandle] = []
        self._spare: RunnerHandle | None = None

    async def take(
        self,
        job: str,
        is_resident: bool = False,
        reducer: int | None = None,
        setup: Setup = _PLAIN,
    ) -> RunnerHandle:
        """With `reducer`, it is the runner that has that reducer's state, or one that has none."""
        is_preloaded = (
            self._preloads_arrow and setup.uses_arrow and setup.cpus == 1 and not setup.lock
        )
        setup = setup._replace(uses_arrow=is_preloaded)
        idle = [
            r for r in self._idle if (r.job, r.setup) == (job, setup) and not r.exit_code.done()
        ]
        if reducer is not None:
            idle = [r for wanted in (reducer, None) for r in idle if r.reducer == wanted]
        if idle:
            self._idle.remove(runner := idle[0])
        elif is_preloaded:
            self._make_room()
            runner = await self._arrow_forker.fork()
        else:
            self._make_room()
            spare, self._spare = self._spare, None
            runner = spare if spare and not spare.exit_code.done() else await self._forker.fork()
        runner.job, runner.setup, runner.is_resident = job, setup, is_resident
        runner.reducer = runner.reducer if reducer is None else reducer
        return runner

    def free_devices(self, job: str, devices: str) -> None:
        """End the idle runners that may hold memory on a task's GPUs, unless it can use them."""
        wanted = set(devices.split(","))
        for runner in [r for r in self._idle if (r.job, r.setup.devices) != (job, devices)]:
            if wanted.intersection((runner.setup.devices or "").split(",")):
                self._idle.remove(runner)
                runner.kill()

    def _make_room(self) -> None:
        for runner in list(self._idle):
            is_surplus = not runner.is_resident and self._count_in_service() >= self._slots
            if is_surplus or runner.exit_code.done():
                self._idle.remove(runner)
                runner.kill()

    async def keep_spare(self) -> None:
        """Fork a runner before any job asks for one, since that takes as long as a short task."""
        if not self._spare:
            runner = await self._forker.fork()
            if self._spare:
                runner.kill()
            else:
                self._spare = runner

    def _count_in_service(self) -> int:
        """A killed runner is listed as alive until the fork server has reported its exit."""
        runners = self._forker.runners() + self._arrow_forker.runners()
        return sum(not (r.is_killed or r.is_resident or r is self._spare) for r in runners)

    def give_back(self, runner: RunnerHandle) -> None:
        self._idle.append(runner)

    def end_job(self, job: str) -> None:
        for runner in [runner for runner in self._idle if runner.job == job]:
            self._idle.remove(runner)
            runner.kill()

    async def close(self) -> None:
        for forker in self._forker, self._arrow_forker:
            await forker.close()
