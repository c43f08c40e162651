"""Starts a real cluster on one machine: a coordinator here, and a process for each worker."""

import asyncio
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from pathlib import Path
from typing import Self

from asyncmr.base.background import Background
from asyncmr.base.errors import InvalidRequest, Unavailable
from asyncmr.base.event_loops import LoopThread
from asyncmr.client.blocking import Client
from asyncmr.coordinator import server
from asyncmr.coordinator.config import CoordinatorConfig
from asyncmr.coordinator.core import Coordinator
from asyncmr.wire import tokens, web
from asyncmr.worker.config import WorkerConfig, machine_cpus, machine_memory_bytes

log = logging.getLogger("asyncmr")
_STOP_S = 10
_WATCH_S = 0.5
_PASSED_ON = "ASYNCMR_KERNEL", "ASYNCMR_ENVIRONMENT_CACHE"
_MOST_DELAY_S = 60.0


@asynccontextmanager
async def running(
    config: CoordinatorConfig,
    folder: Path,
    workers: int,
    slots: int | None,
    quiet: bool = False,
    shard_memory_bytes: int = WorkerConfig.shard_memory_bytes,
    gpus: Sequence[str] = (),
) -> AsyncIterator[Coordinator]:
    """Yield the coordinator once every worker has joined.

    The workers keep their data in `folder`, and exit when this process does.
    """
    if workers < 1 or (slots is not None and slots < 1):
        raise InvalidRequest("a cluster needs at least one worker with one slot")
    names = config.expected_workers = [f"worker-{number}" for number in range(1, workers + 1)]
    # Settings meant for this command must not reach the workers as their own.
    environment = {
        k: v for k, v in os.environ.items() if not k.startswith("ASYNCMR_") or k in _PASSED_ON
    }
    secured = {"CERT": config.tls.certificate, "KEY": config.tls.key, "CA": config.tls.authority}
    environment |= {f"ASYNCMR_TLS_{name}": str(path) for name, path in secured.items() if path}
    async with server.running(config) as coordinator:

        def start(name: str) -> subprocess.Popen[bytes]:
            own_gpus = gpus[names.index(name) :: workers]
            return subprocess.Popen(
                [
                    *(sys.executable, "-P", "-m", "asyncmr", "worker", "--until-stdin-closes"),
                    *("--coordinator", web.outward_url(coordinator.url, config.listen[0])),
                    *("--name", name, "--data-dir", str(folder / name)),
                    *("--slots", str(slots or -(-machine_cpus() // workers))),
                    *("--offer-memory", str(machine_memory_bytes() // workers)),
                    *("--gpus", ",".join(own_gpus) + ","),
                    *("--shard-memory", str(shard_memory_bytes)),
                    *("--log-level", "error" if quiet else "warning"),
                ],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                env=environment | {"ASYNCMR_TOKEN": config.token},
                start_new_session=True,  # Ctrl-C is for us; we stop them in order.
            )

        processes, background = {name: start(name) for name in names}, Background()
        try:
            members = coordinator.members
            while not await members.changed.until(
                lambda: all(members.get(n).connection for n in names), 0.1
            ):
                if any(process.poll() is not None for process in processes.values()):
                    raise Unavailable("a worker could not start; its message is above")
            for name in names:
                background.start(_keep_alive(name, processes, start))
            yield coordinator
        finally:
            await background.close()
            await coordinator.stop()
            coordinator.members.stop_listening()
            await asyncio.to_thread(_stop, list(processes.values()))


async def _keep_alive(
    name: str,
    processes: dict[str, subprocess.Popen[bytes]],
    start: Callable[[str], subprocess.Popen[bytes]],
) -> None:
    """Start a worker again whenever it exits, but ever later if it keeps exiting soon."""
    delay_s = 0.0
    while True:
        started = time.monotonic()
        while (code := processes[name].poll()) is None:
            await asyncio.sleep(_WATCH_S)
        if stdin := processes[name].stdin:
            stdin.close()
        has_lasted = time.monotonic() - started > _MOST_DELAY_S
        delay_s = _WATCH_S if has_lasted else min(_MOST_DELAY_S, max(_WATCH_S, 2 * delay_s))
        log.warning("%s has exited with status %d; it starts again in %g s", name, code, delay_s)
        await asyncio.sleep(delay_s)
        with suppress(OSError):  # Its old process is still there to be found, and retried.
            processes[name] = start(name)


def _stop(processes: list[subprocess.Popen[bytes]]) -> None:
    for process in processes:
        process.terminate()
    for process in processes:
        try:
            process.wait(_STOP_S)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
        if process.stdin:
            process.stdin.close()


class LocalCluster:
    """A real cluster on this machine, with temporary storage. It runs until `close`."""

    def __init__(self, workers: int = 3, *, slots: int | None = None) -> None:
        self.token = tokens.new_token()
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="asyncmr-")))
            config = CoordinatorConfig(self.token, folder / "coordinator", ("127.0.0.1", 0))
            loop = stack.enter_context(closing(LoopThread()))
            servers = running(config, folder, workers, slots, quiet=True)
            coordinator = stack.enter_context(loop.entered(servers))
            stack.callback(lambda: loop.run(coordinator.jobs.wind_up()))
            self.url = coordinator.url
            self._stack = stack.pop_all()

    def client(self) -> Client:
        return Client(self.url, token=self.token)

    def close(self) -> None:
        self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
